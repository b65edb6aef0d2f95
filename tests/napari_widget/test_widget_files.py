"""Saving the model, and labelling a folder."""

import subprocess
import sys

import joblib
import numpy as np
import PIL.Image
import pytest
import tifffile
from _painter import SHAPE, discs, shows_the_discs
from qtpy.QtWidgets import QFileDialog


@pytest.fixture
def save(painter, monkeypatch):
    def press(path):
        monkeypatch.setattr(QFileDialog, "getSaveFileName", lambda *_: (str(path), ""))
        painter.widget.save.click()

    return press


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "in").mkdir()
    return tmp_path / "in"


@pytest.fixture
def label_folder(painter, folder, monkeypatch):
    def press():
        answers = iter([str(folder), str(folder.parent)])
        monkeypatch.setattr(QFileDialog, "getExistingDirectory", lambda *_: next(answers))
        painter.widget.folder.click()

    return press


def write(folder, *names):
    for seed, name in enumerate(names, 1):
        PIL.Image.fromarray(discs(seed)).save(folder / name)


def read(folder):
    return {path.name: tifffile.imread(path) for path in folder.iterdir()}


def test_a_script_loads_the_saved_model_without_napari(painted, save, tmp_path):
    path = tmp_path / "model.joblib"
    save(path)
    labels = joblib.load(path).predict([discs()], known=[painted.strokes.data])[0]
    np.testing.assert_array_equal(labels, painted.result.data)
    script = "import sys, joblib; print(type(joblib.load(sys.argv[1])).__name__, *sys.modules)"
    words = subprocess.check_output([sys.executable, "-c", script, path], text=True).split()
    assert words[0] == "DecisionTreeField"
    assert not {"napari", "qtpy", "sklearn_dtf._napari"} & set(words)


def test_a_save_that_fails_is_told(painted, save, tmp_path):
    save(tmp_path / "missing" / "model.joblib")
    assert "Could not save" in painted.widget.report.text()


def test_a_folder_is_labelled_past_its_bad_files_and_nothing_is_replaced(
    painted, folder, label_folder
):
    write(folder, "a.png", "a.jpg", "c.tif")
    (folder / "b.png").write_text("no picture")
    for name in ("in_labels", "in_labels_2"):
        label_folder()
        painted.settle()
        maps = read(folder.with_name(name))
        assert len(maps) == 3
        assert all(map(shows_the_discs, maps.values()))
    assert "Labelled 3 of 4" in painted.widget.report.text()
    assert "b.png" in painted.widget.report.text()


def test_cancel_stops_after_the_running_image(painted, folder, label_folder, gate):
    write(folder, "a.png", "b.png", "c.png")
    widget, predictions = painted.widget, gate("predict")
    label_folder()
    predictions.wait_for_a_call()
    assert (widget.progress.value(), widget.progress.maximum()) == (0, 3)
    assert not widget.cancel.isHidden()
    widget.cancel.click()
    predictions.open()
    painted.settle()
    assert "Cancelled. Labelled 1 of 3" in widget.report.text()
    assert list(read(folder.with_name("in_labels"))) == ["a.tif"]
    assert widget.cancel.isHidden()
    assert widget.folder.isEnabled()


def test_an_empty_folder_is_told(painted, folder, label_folder):
    label_folder()
    painted.settle()
    assert str(folder) in painted.widget.report.text()
    assert list(folder.parent.iterdir()) == [folder]


@pytest.mark.parametrize("options", [{}, {"planarconfig": "separate"}])
def test_channels_are_found_at_either_end_of_a_file(painter, folder, label_folder, options):
    painter.start(discs(shape=(5, *SHAPE)), first_axis="channels")
    tifffile.imwrite(folder / "a.tif", discs(1, (5, *SHAPE)), photometric="minisblack", **options)
    label_folder()
    painter.settle()
    assert shows_the_discs(read(folder.with_name("in_labels"))["a.tif"])


@pytest.mark.parametrize("mode", ["L", "RGB", "RGBA", "P"])
def test_a_file_that_napari_opened_is_labelled_alike_in_its_folder(
    painter, folder, label_folder, mode
):
    PIL.Image.fromarray(discs()).convert(mode).save(folder / "a.png")
    painter.viewer.open(folder / "a.png")
    painter.widget.new.click()
    painter.paint_both()
    assert shows_the_discs(painter.result.data)
    label_folder()
    painter.settle()
    assert "Labelled 1 of 1" in painter.widget.report.text()
    assert shows_the_discs(read(folder.with_name("in_labels"))["a.tif"])
