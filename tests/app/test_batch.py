"""A batch loses nothing."""

import errno
import os
import shutil
from pathlib import Path

import filelock
import nibabel
import numpy as np
import pandas as pd
import pytest
import rasterio
import tifffile
from _discs import TRUTH, discs, read_picture, shows_the_discs, write_discs
from hypothesis import given
from hypothesis import strategies as st

from sklearn_dtf import DecisionTreeField
from sklearn_dtf._app.batch import label_files
from sklearn_dtf._app.manifests import Manifest, choose_stems
from sklearn_dtf._app.models import Model
from sklearn_dtf._app.skops_files import save_model

PREDICT = "predict model.skops in -o out"


@pytest.fixture(autouse=True)
def images(model, tmp_path):
    return write_discs(tmp_path / "in", "a.png", "b.png", "c.png")


@pytest.fixture
def predictions(monkeypatch):
    calls, predict = [], DecisionTreeField.predict_proba
    monkeypatch.setattr(
        DecisionTreeField, "predict_proba", lambda *a, **k: calls.append(1) or predict(*a, **k)
    )
    return calls


def visible(folder="out"):
    return sorted({path.name for path in Path(folder).glob("[!.]*")} - {"report.html"})


def contents(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


def table():
    return pd.read_csv("out/areas.csv")


def test_bad_files_are_named_and_the_others_go_on(run, images):
    (images / "a.png").write_bytes((images / "a.png").read_bytes()[:500])
    write_discs(images, "colour.png", pixels=np.dstack([discs(n) for n in range(3)]))
    (images / "b2.tif").touch()
    done = run(PREDICT)
    assert done.status == 1
    errors = [line for line in done.err.splitlines() if "error: " in line]
    names = "a.png", "b2.tif", "colour.png"
    assert [line.count(name) for line, name in zip(errors, names, strict=True)] == [1, 1, 1]
    assert "image 0" not in done.err
    assert done.out.startswith("Labelled 2 of 5")
    assert done.out.endswith("Failed: a.png, b2.tif, colour.png.\n")
    assert visible() == ["areas.csv", "b.tif", "c.tif"]
    assert shows_the_discs(read_picture("out/c.tif"))
    assert set(table()["image"]) == {"b.png", "c.png"}


def test_a_missing_source_is_named_and_the_others_go_on(run):
    done = run("predict model.skops in/a.png in/gone.png in/c.png -o out")
    assert (done.status, "in/gone.png" in done.err) == (1, True)
    assert visible() == ["a.tif", "areas.csv", "c.tif"]


def test_no_image_of_a_mixed_folder_is_passed_over_in_silence(run, images):
    nibabel.save(nibabel.Nifti1Image(discs()[..., None], np.eye(4)), "in/d.nii.gz")
    np.save("in/e.npy", discs())
    for name in ("f.czi", "notes.txt", "notes.json", "._a.png", "Thumbs.db"):
        (images / name).touch()
    done = run(PREDICT)
    assert visible() == ["a.tif", "areas.csv", "b.tif", "c.tif", "d.nii.gz"]
    assert (done.status, "notes" in done.err) == (0, False)
    assert all(word in done.err for word in ("e.npy", "f.czi", "bfconvert"))


def test_a_second_run_is_kept_out_while_one_is_writing(run, field, images):
    first = label_files(Model(field), [(images / "a.png",)], Path("out"))
    next(first)
    assert "Another run is writing" in run(PREDICT).err
    assert visible() == []
    first.close()
    assert run(PREDICT).status == 0


def test_a_second_run_does_only_what_is_missing_or_has_changed(run, images, predictions):
    run(PREDICT)
    first = contents("out")
    assert (run(PREDICT).status, len(predictions), contents("out")) == (0, 3, first)
    Path("out/b.tif").unlink()
    assert "2 of them had been done" in run(PREDICT).out
    assert (len(predictions), contents("out")) == (4, first)
    write_discs(images, "c.png", pixels=np.roll(discs(), 24, axis=0))
    run(PREDICT)
    assert len(predictions) == 5
    assert shows_the_discs(np.roll(read_picture("out/c.tif"), 24, axis=0))
    run(PREDICT, "--probabilities")
    assert (len(predictions), len(visible("out/probabilities"))) == (8, 3)


def test_another_model_replaces_the_labels_and_their_areas(run, field, model):
    run(PREDICT)
    first = table()
    other = DecisionTreeField(ignore_label=0).fit([discs()], [(3 - TRUTH) * (discs() % 9 == 0)])
    save_model(Model(other), model)
    assert run(PREDICT).status == run(PREDICT, "--format", "png").status == 0
    assert shows_the_discs(3 - read_picture("out/a.tif"))
    assert table()["pixels"][0] == np.sum(read_picture("out/a.tif") == 1) > first["pixels"][0]
    save_model(Model(field), model)
    run(PREDICT)
    pd.testing.assert_frame_equal(table(), first)


def test_an_interruption_at_any_move_of_a_file_is_made_good(run, images, monkeypatch):
    (images / "c.png").unlink()
    run(PREDICT)
    whole, replace = contents("out"), os.replace
    for n_moves in range(99):
        shutil.rmtree("out")
        left = iter(range(n_moves))

        def move(*paths, left=left):
            if next(left, None) is None:
                raise KeyboardInterrupt
            replace(*paths)

        with monkeypatch.context() as patch:
            patch.setattr(os, "replace", move)
            status = run(PREDICT).status
        if status == 0:
            break
        assert status == 130
        assert all(whole[path] == path.read_bytes() for path in Path("out").glob("*.tif"))
        if Path("out/areas.csv").exists():
            assert len(table()) == 2 * len(list(Path("out").glob("*.tif")))
        assert (run(PREDICT).status, contents("out")) == (0, whole)
    assert 4 < n_moves < 98


def test_what_a_killed_run_left_is_cleared(run):
    write_discs(Path("out/.sklearn-dtf/a.partial"), "a.tif")
    assert run(PREDICT).status == 0
    assert shows_the_discs(read_picture("out/a.tif"))
    assert not list(Path("out").rglob("*.partial"))


def test_files_that_others_made_or_edited_are_kept(run, field, model):
    run(PREDICT)
    write_discs(Path("out"), "a.tif", "b.png", pixels=TRUTH)
    Path("out/areas.csv").write_text("my notes")
    before = {path: path.read_bytes() for path in map(Path("out").joinpath, visible())}
    assert "b.png was made or edited" in run(PREDICT, "--format", "png").err
    save_model(
        Model(
            DecisionTreeField(**field.get_params() | {"random_state": 1}).fit(
                [discs()], [TRUTH * (discs() % 9 == 0)]
            )
        ),
        model,
    )
    done = run(PREDICT)
    assert (done.status, done.err.count("is kept")) == (1, 2)
    for name in ("a.tif", "b.png", "areas.csv"):
        assert Path("out", name).read_bytes() == before[Path("out", name)]


@pytest.mark.parametrize("way", ["same", "linked folder", "linked file", "hard link"])
def test_no_input_is_overwritten(run, images, way):
    before, target = contents(images), "in/../in" if way == "same" else "out"
    if way == "linked folder":
        Path("out").symlink_to(images)
    elif way != "same":
        Path("out").mkdir()
        (os.link if way == "hard link" else os.symlink)(images / "a.png", "out/a.png")
    assert run(f"predict model.skops in --format png -o {target}").status == 1
    assert contents(images) == before


def test_images_of_one_name_get_different_outputs(run, images):
    write_discs(images, "a.jpg", "one/t.png", "two/t.png")
    assert run(PREDICT).status == run("predict model.skops in/*/t.png -o out").status == 0
    stems = ["a.jpg", "a.png", "b", "c", "one_t", "two_t"]
    assert visible() == sorted(["areas.csv", *(f"{stem}.tif" for stem in stems)])
    assert (
        run("predict model.skops -o out", write_discs(Path("more"), "b.png") / "b.png").status == 0
    )
    assert "b.png.tif" in visible()
    assert table()["image"].nunique() == 7


def test_a_folder_that_has_moved_keeps_its_outputs(run, images, predictions):
    run(PREDICT)
    images.rename("moved")
    assert (run("predict model.skops moved -o out").status, len(predictions)) == (0, 3)
    assert visible() == ["a.tif", "areas.csv", "b.tif", "c.tif"]
    write_discs(images, "a.png", pixels=discs()[::-1])
    assert (run(PREDICT).status, table()["image"].nunique()) == (0, 4)


def test_a_changed_image_of_the_same_size_and_time_is_labelled_again(run):
    for shift in (0, 24):
        tifffile.imwrite("d.tif", np.roll(discs(), shift, axis=0))
        os.utime("d.tif", (10**9, 10**9))
        run("predict model.skops d.tif -o out")
        assert shows_the_discs(np.roll(read_picture("out/d.tif"), shift, axis=0))


@pytest.mark.parametrize("name", ["a.pgw", "a.pngw", "a.wld"])
def test_labels_follow_a_changed_world_file(run, images, name):
    for west in (100, 900):
        (images / name).write_text(f"2\n0\n0\n-2\n{west + 1}\n499\n")
        run(PREDICT)
        with rasterio.open("out/a.tif") as file:
            assert file.transform.c == west


@pytest.mark.parametrize(
    "renamed", [{"a.png": "d.png"}, {"b.png": "d.png", "a.png": "b.png"}, {"a.png": "a.gif"}]
)
def test_a_renamed_image_has_one_result(run, images, renamed):
    run(PREDICT, "--probabilities")
    for old, new in renamed.items():
        (images / old).rename(images / new)
    assert "warning" not in run(PREDICT, "--probabilities").err
    assert sorted(set(table()["image"])) == visible("in")
    stems = [Path(name).stem for name in visible("in")]
    assert visible("out/probabilities") == [f"{stem}.tif" for stem in stems]
    assert [path.name for path in sorted(Path("out").glob("*.tif"))] == visible("out/probabilities")


def test_an_image_that_is_gone_leaves_the_tables_but_keeps_its_labels(run, images, predictions):
    run(PREDICT, "--objects", 1)
    (images / "a.png").rename("a.png")
    assert "are gone, such as" in run(PREDICT).err
    assert (
        set(table()["image"]) == set(pd.read_csv("out/objects.csv")["image"]) == {"b.png", "c.png"}
    )
    assert "a.tif" in visible()
    Path("a.png").rename(images / "a.png")
    assert "warning" not in run(PREDICT).err
    assert ("a.png" in set(table()["image"]), len(predictions)) == (True, 3)


def test_an_image_that_is_both_renamed_and_changed_counts_once(run, images):
    run(PREDICT)
    (images / "a.png").unlink()
    write_discs(images, "d.png", pixels=discs()[::-1])
    assert "are gone, such as" in run(PREDICT).err
    assert sorted(set(table()["image"])) == visible("in")
    Path("out/a.tif").unlink()
    assert "warning" not in run(PREDICT).err


def test_an_image_that_is_moved_over_its_namesake_has_one_result(run, images):
    write_discs(images, "new/a.png", pixels=discs()[::-1])
    run(PREDICT)
    (images / "new/a.png").replace(images / "a.png")
    assert "warning" not in run(PREDICT).err
    assert len(list(Path("out").glob("*.tif"))) == table()["image"].nunique() == 3


def test_equal_images_of_one_name_keep_their_outputs_when_they_move(run, images, predictions):
    write_discs(images, "one/t.png", "two/t.png")
    run(PREDICT)
    before = visible()
    images.rename("moved")
    run("predict model.skops moved -o out")
    assert (visible(), len(predictions)) == (before, 5)


def test_no_result_of_an_earlier_image_passes_for_a_new_one(run, images):
    run(PREDICT, "--probabilities", "--objects", 1, "--format", "png")
    write_discs(images, "a.png", pixels=discs()[::-1])
    (images / "b.png").write_text("no picture")
    assert run(PREDICT).status == 1
    assert not [path for path in Path("out").glob("[!.]*/a.*")] + list(Path("out").glob("a.png"))
    assert set(table()["image"]) == {"a.png", "c.png"}
    assert not list(Path("out").glob("b.*"))


@pytest.mark.filterwarnings("ignore::rasterio.errors.NotGeoreferencedWarning")
def test_statistics_that_a_gis_notes_beside_an_image_do_not_outdate_it(run, images, predictions):
    run(PREDICT)
    with rasterio.open(images / "a.png") as file:
        file.stats()
    assert (images / "a.png.aux.xml").exists()
    assert (run(PREDICT).status, len(predictions)) == (0, 3)


@pytest.mark.parametrize("end", [".aux.xml", ".ovr", ".msk"])
def test_what_a_gis_keeps_beside_the_labels_is_not_deleted(run, images, end):
    run(PREDICT)
    Path(f"out/a.tif{end}").write_text("<PAMRasterBand>my notes")
    write_discs(images, "a.png", pixels=discs()[::-1])
    assert run(PREDICT).status == 0
    assert b"<PAMRasterBand>my notes" in contents("out").values()


def test_a_table_that_is_open_elsewhere_stops_no_image(run, images, monkeypatch):
    run(PREDICT)
    write_discs(images, "d.png")
    unlink = Path.unlink

    def as_on_windows(path, **options):
        if path.name == "areas.csv":
            raise PermissionError(errno.EACCES, "It is in use")
        unlink(path, **options)

    with monkeypatch.context() as patch:
        patch.setattr(Path, "unlink", as_on_windows)
        done = run(PREDICT)
    assert (done.status, "close it" in done.err, "d.tif" in visible()) == (1, True, True)
    assert table()["image"].nunique() == 3
    assert (run(PREDICT).status, table()["image"].nunique()) == (0, 4)


def test_a_drive_without_locks_is_used(run, monkeypatch):
    def fail(*_, **__):
        raise OSError(errno.ENOLCK, "No locks available")

    monkeypatch.setattr(filelock.FileLock, "acquire", fail)
    done = run(PREDICT)
    assert (done.status, "cannot be locked" in done.err) == (0, True)


NAMES = st.tuples(
    st.sampled_from(["", "a", "A", "a_a", "a/a"]),
    st.sampled_from(["a", "A", "a.png", "a_a", "a.png_1", "\u00e9", "e\u0301"]),
    st.sampled_from([".png", ".PNG", ".tif", ".nii.gz"]),
).map(lambda parts: (Path("/nowhere", parts[0], parts[1] + parts[2]),))


@given(st.lists(NAMES, min_size=2, unique=True), st.data())
def test_stems_differ_on_any_file_system_and_last_from_run_to_run(images, data):
    first = images[: data.draw(st.integers(1, len(images)))]
    stems = choose_stems(first, {})
    manifests = {
        stem: Manifest(str(path), "old") for stem, (path,) in zip(stems, first, strict=True)
    }
    later = choose_stems(images, manifests)
    assert later[: len(first)] == stems
    assert len({stem.lower().replace("e\u0301", "\u00e9") for stem in later}) == len(images)
