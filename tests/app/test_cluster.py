"""``predict --scheduler``, on worker processes of this machine."""

import socket
from pathlib import Path

import dask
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
    assert "Failed: bad.png" in done.out
    here, there = (
        {path.name: path.read_bytes() for path in Path(name).glob("[!.]*")}
        for name in ("here", "there")
    )
    assert here == there
    assert len(there) == 8 + 2


def test_a_cluster_that_cannot_work_is_named_and_leaves_the_table(run, model, tmp_path):
    write_discs(tmp_path / "in", "a.png")
    run("predict model.skops in -o out")
    table = Path("out/areas.csv").read_bytes()
    options = {"n_workers": 0, "processes": False, "dashboard_address": None}
    line = "predict model.skops in -o out --pixel-size 2um --scheduler"
    with dask.config.set({"distributed.comm.timeouts.connect": "1s"}):
        with LocalCluster(host="127.0.0.1", protocol="tcp", **options) as cluster:
            empty = run(line, cluster.scheduler_address)
        with socket.socket() as silent:  # It holds the port, and does not listen.
            silent.bind(("127.0.0.1", 0))
            down = run(line, f"tcp://127.0.0.1:{silent.getsockname()[1]}")
    assert (empty.status, "has had no workers" in empty.err) == (1, True)
    assert (down.status, "connect" in down.err) == (1, True)
    assert Path("out/areas.csv").read_bytes() == table
