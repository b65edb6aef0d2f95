"""Saving the model, and labelling a folder."""

import joblib
import numpy as np
import pandas as pd
import PIL.Image
import pytest
import rasterio
import skops.io
import tifffile
from _discs import LEFT, RIGHT, SHAPE, STROKES, TRUTH, discs, shows_the_discs, write_discs
from _painter import ON_THE_DISC
from qtpy.QtWidgets import QFileDialog

from sklearn_dtf import DecisionTreeField
from sklearn_dtf._app.models import Model
from sklearn_dtf._app.skops_files import load_model, save_model
from sklearn_dtf.datasets import _reading
from sklearn_dtf.objects import ObjectSegmenter


@pytest.fixture
def save(painter, monkeypatch):
    def press(path):
        monkeypatch.setattr(QFileDialog, "getSaveFileName", lambda *_: (str(path), ""))
        painter.widget.export.save.click()
        painter.settle()

    return press


@pytest.fixture
def open_model(painter, monkeypatch):
    def press(path):
        monkeypatch.setattr(QFileDialog, "getOpenFileName", lambda *_: (str(path), ""))
        painter.widget.export.open.click()
        painter.settle()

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
        painter.widget.export.folder.click()

    return press


def read(folder):
    return {path.name: tifffile.imread(path) for path in folder.glob("*.tif")}


def test_a_script_loads_the_saved_model_without_napari(painted, save, tmp_path):
    path = tmp_path / "model.skops"
    save(path)
    trusted = skops.io.get_untrusted_types(file=path)
    assert trusted == ["sklearn_dtf._field.DecisionTreeField"]
    model = skops.io.load(path, trusted=trusted)
    labels = model.predict([discs()], known=[painted.strokes.data])[0]
    np.testing.assert_array_equal(labels, painted.result.data)


def test_an_opened_model_is_shown_until_the_next_stroke(painted, open_model, tmp_path):
    names = np.ma.masked_array(np.where(STROKES == 1, "disc", "around"), STROKES == 0)
    save_model(Model(DecisionTreeField().fit([discs()], [names])), tmp_path / "theirs.skops")
    open_model(tmp_path / "theirs.skops")
    assert shows_the_discs(3 - painted.result.data)
    assert "Showing theirs.skops" in painted.message
    assert "IoU" not in painted.message
    painted.stroke(2, [(2, 50), (2, 60)])
    assert shows_the_discs(painted.result.data)


def test_a_model_of_label_maps_tells_its_held_out_score(painted, open_model, tmp_path):
    field = DecisionTreeField(n_estimators=8, random_state=0)
    save_model(Model(field.fit([discs(0), discs(1)], [TRUTH] * 2)), tmp_path / "maps.skops")
    open_model(tmp_path / "maps.skops")
    assert f"IoU was {field.validation_score_:.2f}." in painted.message


def test_a_model_of_objects_shows_and_counts_them(painted, open_model, tmp_path):
    segmenter = ObjectSegmenter(DecisionTreeField(n_estimators=8, random_state=0))
    segmenter.fit([discs(1), discs(2)], [LEFT + 2 * RIGHT] * 2)
    save_model(Model(segmenter), tmp_path / "objects.skops")
    open_model(tmp_path / "objects.skops")
    assert shows_the_discs(3 - painted.result.data)
    assert painted.widget.views.counting.label.text() == "2 here"
    objects = painted.viewer.layers["objects"].data
    np.testing.assert_array_equal(objects, segmenter.predict([discs()])[0])


def test_the_objects_that_are_counted_are_exported(painted, folder, label_folder):
    write_discs(folder, "a.png", pixels=discs())
    painted.widget.classes.items.item(0).setText("disc")
    painted.count("disc")
    label_folder()
    painted.settle()
    target = folder.with_name("in_labels")
    assert len(pd.read_csv(target / "objects.csv")) == painted.viewer.layers["objects"].data.max()
    assert set(read(target / "objects")["a.tif"][24, [16, 32, 48]]) == {0, 1, 2}


def test_a_pickle_is_not_opened(painter, open_model, tmp_path):
    joblib.dump(DecisionTreeField(), tmp_path / "model.joblib")
    open_model(tmp_path / "model.joblib")
    assert "convert it" in painter.widget.export.report.text()


def test_a_save_that_fails_is_told(painted, save, tmp_path):
    save(tmp_path / "missing" / "model.skops")
    assert "Could not save" in painted.widget.export.report.text()


def test_the_last_model_is_saved_though_one_of_its_classes_was_removed(painted, save, tmp_path):
    painted.strokes.fill(ON_THE_DISC[0], 0)
    assert "Only one class" in painted.message
    painted.widget.classes.items.setCurrentRow(0)
    painted.widget.classes.remove.click()
    assert list(painted.widget.classes.styles) == [2]
    painted.settle()
    save(tmp_path / "model.skops")
    assert list(load_model(tmp_path / "model.skops").classes) == [1, 2]


def test_a_folder_is_labelled_past_its_bad_files_and_nothing_is_replaced(
    painted, folder, label_folder
):
    write_discs(folder, "a.png", "a.jpg", "c.tif")
    (folder / "b.png").write_text("no picture")
    for name in ("in_labels", "in_labels_2"):
        painted.stroke(2, [(1, len(name)), (1, 40 + len(name))])  # So the model is another.
        painted.settle()
        label_folder()
        painted.settle()
        maps = read(folder.with_name(name))
        assert len(maps) == 3
        assert all(map(shows_the_discs, maps.values()))
    assert "Labelled 3 of 4" in painted.widget.export.report.text()
    assert "b.png" in painted.widget.export.report.text()


def test_stop_ends_after_the_running_image(painted, folder, label_folder, gate):
    write_discs(folder, "a.png", "b.png", "c.png")
    widget, predictions = painted.widget.export, gate("predict_proba")
    label_folder()
    predictions.wait_for_a_call()
    assert "Labelled 0 of 3" in widget.report.text()
    assert not widget.batch.progress.isHidden()
    widget.batch.button.click()
    predictions.open()
    widget.batch._pool.submit(int).result()
    assert "again to go on" in widget.report.text()
    assert list(read(folder.with_name("in_labels"))) == ["a.tif"]
    assert widget.batch.progress.isHidden()
    label_folder()
    painted.settle()
    assert len(read(folder.with_name("in_labels"))) == len(predictions.threads) == 3


def test_stop_ends_within_a_large_image_and_frees_the_folder(
    painted, folder, label_folder, gate, monkeypatch
):
    write_discs(folder, "a.tif")
    monkeypatch.setattr(_reading, "MOST_PIXELS_IN_MEMORY", 99)
    predictions = gate("predict_proba")
    label_folder()
    predictions.wait_for_a_call()
    painted.widget.export.batch.button.click()
    predictions.open()
    painted.widget.export.batch._pool.submit(int).result()
    assert not read(folder.with_name("in_labels"))
    label_folder()
    painted.settle()
    assert shows_the_discs(read(folder.with_name("in_labels"))["a.tif"])


def test_an_empty_folder_is_told(painted, folder, label_folder):
    label_folder()
    painted.settle()
    assert str(folder) in painted.widget.export.report.text()
    assert list(folder.parent.iterdir()) == [folder]


@pytest.mark.parametrize("options", [{}, {"planarconfig": "separate"}])
def test_channels_are_found_at_either_end_of_a_file(painter, folder, label_folder, options):
    painter.start(discs(shape=(5, *SHAPE)), first_axis="channels")
    tifffile.imwrite(folder / "a.tif", discs(1, (5, *SHAPE)), photometric="minisblack", **options)
    label_folder()
    painter.settle()
    assert shows_the_discs(read(folder.with_name("in_labels"))["a.tif"])


@pytest.mark.parametrize("kind", ["miniswhite", "palette", "scaled"])
def test_a_tiff_is_labelled_by_the_values_that_napari_shows(painter, folder, label_folder, kind):
    if kind == "scaled":
        place = {"crs": "EPSG:32633", "transform": rasterio.Affine.scale(10, -10)}
        with rasterio.open(
            folder / "a.tif", "w", "GTiff", 64, 48, 1, dtype="uint8", **place
        ) as file:
            file.write(discs(), 1)
            file.scales = (1e-4,)
    else:
        colors = np.random.default_rng(0).integers(2**16, size=(3, 256), dtype=np.uint16)
        table = {"colormap": colors} if kind == "palette" else {}
        tifffile.imwrite(folder / "a.tif", discs(), photometric=kind, **table)
    painter.viewer.open(folder / "a.tif")
    painter.widget.choice.new.click()
    painter.paint_both()
    painter.settle()
    label_folder()
    painter.settle()
    assert shows_the_discs(read(folder.with_name("in_labels"))["a.tif"])


@pytest.mark.parametrize("mode", ["L", "RGB", "RGBA", "P"])
def test_a_file_that_napari_opened_is_labelled_alike_in_its_folder(
    painter, folder, label_folder, mode
):
    PIL.Image.fromarray(discs()).convert(mode).save(folder / "a.png")
    painter.viewer.open(folder / "a.png")
    painter.widget.choice.new.click()
    painter.paint_both()
    assert shows_the_discs(painter.result.data)
    label_folder()
    painter.settle()
    assert "Labelled 1 of 1" in painter.widget.export.report.text()
    assert shows_the_discs(read(folder.with_name("in_labels"))["a.tif"])
