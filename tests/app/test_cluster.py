"""``predict --scheduler``, on worker processes of this machine."""

from pathlib import Path

from _discs import write_discs
from distributed import LocalCluster


def test_a_cluster_writes_what_one_process_does(run, model, tmp_path):
    write_discs(tmp_path / "in", *(f"{n}.png" for n in range(8)))
    Path("in/bad.png").write_text("no picture")
    run("predict model.skops in -o here")
    options = {"n_workers": 2, "threads_per_worker": 1, "dashboard_address": None}
    with LocalCluster(host="127.0.0.1", **options) as cluster:
        done = run("predict model.skops in -o there --scheduler", cluster.scheduler_address)
        assert cluster.scheduler.n_tasks == 1 + 9
    assert done.status == 1
    assert "error: bad.png" in done.err
    here, there = (
        {path.name: path.read_bytes() for path in Path(name).glob("[!.]*")}
        for name in ("here", "there")
    )
    assert here == there
    assert len(there) == 8 + 1
