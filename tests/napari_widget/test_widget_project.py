"""Painting on the images of a folder."""

import os
import subprocess
import sys
from pathlib import Path

import napari
import nibabel
import numpy as np
import pandas as pd
import pytest
import tifffile
from _discs import RIGHT, SHAPE, discs, fading_discs, read_picture, shows_the_discs, write_discs
from _painter import AROUND_IT, ON_THE_DISC, PATIENCE, Painter, choose, wait_until
from qtpy.QtCore import Qt
from qtpy.QtGui import QColor
from qtpy.QtTest import QTest
from qtpy.QtWidgets import QColorDialog, QFileDialog

from sklearn_dtf._app.command import main
from sklearn_dtf._app.project import Project
from sklearn_dtf._app.skops_files import load_model
from sklearn_dtf._utils.array_cache import CACHE
from sklearn_dtf.extractors._patch_grid import WindowReader

ON_THE_RIGHT = [(19, 48), (29, 48), (24, 43), (24, 53)]


@pytest.fixture
def folder(tmp_path):
    return write_discs(tmp_path / "in", "a.png", "b.png", "c.png")


@pytest.fixture
def open_folder(monkeypatch):
    def press(painter, folder):
        monkeypatch.setattr(QFileDialog, "getExistingDirectory", lambda *_: str(folder))
        painter.widget.open.click()
        painter.widget.features.setCurrentText("Filters only")
        painter.settle()
        return painter

    return press


@pytest.fixture
def painted(painter, open_folder, folder):
    open_folder(painter, folder).paint_both()
    painter.settle()
    return painter


def move(painter, button):
    getattr(painter.widget.panel, button).click()
    painter.settle()


@pytest.fixture
def paint(viewer, folder, monkeypatch):
    """Run the command, and return a user of the window that it opens."""
    monkeypatch.setattr(napari, "run", lambda: None)

    def command(*options):
        assert main(["paint", str(folder), *options]) == 0
        painter = Painter(napari.current_viewer())
        assert painter.viewer is not viewer
        painter.settle()
        return painter

    return command


def test_paint_two_images_close_reopen_and_export(paint, folder, monkeypatch):
    painted = paint("--features", "filters")
    widget = painted.widget
    widget.window().activateWindow()
    wait_until(widget.isActiveWindow)
    for row, points in enumerate([ON_THE_DISC, AROUND_IT]):
        QTest.keyClick(widget.window(), str(row + 1), Qt.ControlModifier)
        painted.drag(points)
        assert painted.strokes.data[points[1]] == row + 1
    widget.classes.items.item(0).setText("<b>disc</b>")
    monkeypatch.setattr(QColorDialog, "getColor", lambda *_: QColor("#00ff00"))
    widget.classes.items.setCurrentRow(0)
    widget.classes.color.click()
    viewer = painted.viewer
    viewer.layers["a.png"].contrast_limits = 20, 150
    painted.result.opacity, painted.result.contour, painted.strokes.brush_size = 0.25, 0, 4
    QTest.keyClick(widget.window(), Qt.Key_PageDown)
    wait_until(lambda: "b.png" in viewer.layers)
    assert not painted.strokes.data.any()
    assert shows_the_discs(painted.result.data)
    widget.classes.add.click()
    assert painted.strokes.selected_label == 3
    painted.drag([(46, 40), (46, 60)])
    widget.job.setCurrentText("Cut this out")
    assert "3 classes, from strokes on 2 images" in painted.message
    strokes, result = painted.strokes.data.copy(), painted.result.data.copy()
    painted.viewer.close()

    again = paint()
    widget, viewer = again.widget, again.viewer
    assert [layer.name for layer in viewer.layers] == ["b.png", "result", "strokes"]
    np.testing.assert_array_equal(again.strokes.data, strokes)
    np.testing.assert_array_equal(again.result.data, result)
    assert viewer.layers["b.png"].contrast_limits == [20, 150]
    assert (again.result.opacity, again.result.contour, again.strokes.brush_size) == (0.25, 0, 4)
    assert widget.classes.items.item(0).text() == "<b>disc</b>"
    for layer in (again.strokes, again.result):
        np.testing.assert_array_equal(layer.get_color(1), (0, 1, 0, 1))
    assert "2 of 3 images painted" in widget.panel.saving.label.text()
    answers = iter([str(folder), str(folder.parent)])
    monkeypatch.setattr(QFileDialog, "getExistingDirectory", lambda *_: next(answers))
    widget.export.folder.click()
    again.settle()
    viewer.close()
    labels = folder.with_name("in_labels")
    np.testing.assert_array_equal(read_picture(labels / "b.tif"), result)
    assert shows_the_discs(read_picture(labels / "c.tif"))
    table = pd.read_csv(labels / "areas.csv")
    assert table["class"].tolist() == ["<b>disc</b>", "class 2", "class 3"] * 3

    assert main(["train", str(folder), "-o", str(folder.parent / "model.skops")]) == 0
    model = load_model(folder.parent / "model.skops").estimator
    np.testing.assert_array_equal(model.predict([discs(2)], known=[strokes])[0], result)


@pytest.mark.pretrained
@pytest.mark.filterwarnings("ignore:a.png has another range")
def test_each_image_passes_the_network_once_ahead_of_time_and_for_all_sessions(
    painter, tmp_path, gate, monkeypatch
):
    folder, passes, compute = tmp_path / "in", [], WindowReader._compute
    for name, gain in [("a.png", 13), ("b.png", 10), ("c.png", 11)]:
        write_discs(folder, name, pixels=discs(gain).astype(np.uint16) * gain)
    monkeypatch.setattr(WindowReader, "_compute", lambda *a: passes.append(1) or compute(*a))
    painter.widget.open_project(Project(folder))
    painter.settle()
    move(painter, "next")
    painter.paint_both()
    assert shows_the_discs(painter.result.data)
    assert len(passes) == 3
    move(painter, "previous")
    painter.paint_both()
    result, fits = painter.result.data, gate("fit")
    fits.open()
    CACHE.clear()
    painter.widget.open_project(Project(folder))
    np.testing.assert_array_equal(painter.result.data, result)
    assert (len(passes), fits.threads) == (3, [])


def test_the_next_image_is_labelled_ahead(painter, open_folder, folder, gate, monkeypatch):
    monkeypatch.setattr("sklearn_dtf._napari.uncertainty.N_CANDIDATES", 0)
    open_folder(painter, folder).paint_both()
    painter.settle()
    predictions = gate("predict_proba")
    painter.widget.panel.next.click()
    wait_until(lambda: "b.png" in painter.viewer.layers and "result" in painter.viewer.layers)
    predictions.open()
    assert shows_the_discs(painter.result.data)


def test_an_image_that_is_replaced_is_learned_from_anew(painted, open_folder, folder):
    write_discs(folder, "a.png", pixels=255 - discs())
    open_folder(painted, folder)
    assert shows_the_discs(painted.result.data)


def test_strokes_from_another_window_stay_and_an_erased_one_goes(painted, folder):
    other, theirs = Project(folder), np.zeros(SHAPE, np.uint8)
    theirs[24, 44:52] = 3
    other.keep("a.png", theirs)
    other.save()
    painted.strokes.fill(ON_THE_DISC[0], 0)
    assert "2 classes" in painted.message
    assert np.unique(Project(folder).example("a.png").strokes).tolist() == [0, 2, 3]


def test_moving_refits_nothing_and_keeps_the_brush_and_the_last_stroke(painted, gate):
    fits = gate("fit")
    fits.open()
    painted.strokes.selected_label, painted.strokes.brush_size = 2, 7
    move(painted, "next")
    assert (painted.strokes.selected_label, painted.strokes.brush_size) == (2, 7)
    assert painted.viewer.layers.selection.active is painted.strokes
    assert not fits.threads
    painted.stroke(3, ON_THE_RIGHT)
    move(painted, "previous")
    assert 3 not in painted.strokes.data
    assert "3 classes" in painted.message
    painted.strokes.undo()
    assert painted.strokes.data.any()


def test_the_advice_leads_to_the_unpainted_image_that_is_unlike_the_others(
    painter, open_folder, folder
):
    odd = fading_discs(5)
    open_folder(painter, write_discs(folder, "b2.png", pixels=odd)).paint_both()
    assert "IoU" not in painter.message
    assert "on b2.png, which has none yet" in painter.widget.hint.text()
    painter.widget.go.click()
    painter.settle()
    (place,) = painter.viewer.layers["paint here"].data.astype(int)
    assert "b2.png" in painter.viewer.layers
    assert RIGHT[tuple(place)]
    camera = getattr(painter.viewer, "scene", painter.viewer).camera
    assert camera.center[-2:] == pytest.approx(place)
    zoom = camera.zoom
    painter.viewer.reset_view()
    assert zoom > 2 * camera.zoom
    assert painter.viewer.layers.selection.active is painter.strokes
    painter.stroke(1, ON_THE_RIGHT)
    painter.settle()
    assert "paint here" not in painter.viewer.layers


def test_an_undo_and_a_deleted_layer_lose_nothing(painted, folder):
    before = painted.strokes.data.copy()
    painted.stroke(3, ON_THE_RIGHT)
    painted.settle()
    painted.strokes.undo()
    painted.viewer.layers.clear()
    assert "choose the image again" in painted.message
    np.testing.assert_array_equal(Project(folder).example("a.png").strokes, before)
    painted.widget.panel.image.activated.emit(0)
    assert shows_the_discs(painted.result.data)


def test_only_a_class_without_strokes_on_any_image_is_removed(painted, folder):
    classes = painted.widget.classes
    move(painted, "next")
    classes.remove.click()
    assert "erase them first" in painted.message
    classes.add.click()
    painted.settle()
    assert list(Project(folder).styles) == [1, 2, 3]
    classes.remove.click()
    painted.settle()
    assert (list(Project(folder).styles), painted.strokes.selected_label) == ([1, 2], 1)


def test_a_damaged_image_is_named_and_passed(painted, folder):
    (folder / "b.png").write_text("no picture")
    move(painted, "next")
    assert "b.png" in painted.message
    assert not len(painted.viewer.layers)
    move(painted, "next")
    assert shows_the_discs(painted.result.data)


def test_work_that_cannot_be_saved_is_told_and_the_folder_stays_open(painted, folder, monkeypatch):
    def fail(*_):
        raise OSError("No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr(os, "replace", fail)
        painted.stroke(3, ON_THE_RIGHT)
        painted.settle()
        assert "NOT SAVED" in painted.widget.panel.saving.label.text()
        painted.widget.leave.click()
        assert "stays open" in painted.message
    painted.widget.leave.click()
    assert "Open a folder" in painted.message
    assert 3 in Project(folder).example("a.png").strokes


@pytest.mark.parametrize("kind", ["rgb", "channels", "pages", "one slice"])
def test_kinds_of_file(painter, open_folder, tmp_path, kind):
    if kind == "rgb":
        write_discs(tmp_path, "a.png", pixels=np.dstack([discs(n) for n in range(3)]))
    elif kind == "one slice":
        nibabel.save(nibabel.Nifti1Image(discs()[..., None], np.eye(4)), tmp_path / "a.nii")
    else:
        told = {"imagej": True, "metadata": {"axes": "CYX"}} if kind == "channels" else {}
        tifffile.imwrite(
            tmp_path / "a.tif", discs(shape=(5, *SHAPE)), photometric="minisblack", **told
        )
    axes = open_folder(painter, tmp_path).widget.panel.axes
    assert axes.isHidden() == (kind != "pages")
    if kind == "pages":
        choose(axes, "Channels first")
        painter.settle()
    painter.paint_both()
    assert painter.result.data.shape == SHAPE
    assert shows_the_discs(painter.result.data)


SESSION = """
import os, napari
from _painter import ON_THE_DISC, Painter, wait_until
from sklearn_dtf._app.command import main

def work():
    painter = Painter(napari.current_viewer())
    painter.settle()
    painter.stroke(1, ON_THE_DISC)
    painter.settle()
    os._exit(3)

napari.run = work
main(["paint", sys.argv[1], "--features", "filters"])
"""


def test_strokes_from_the_command_survive_a_crash(folder):
    script = f"import sys; sys.path += {list(map(str, Path(__file__).parents[:2]))!r}\n{SESSION}"
    command = [sys.executable, "-c", script, folder]
    done = subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE)
    assert done.returncode == 3, done.stderr
    assert Project(folder).example("a.png").strokes[ON_THE_DISC[0]] == 1
