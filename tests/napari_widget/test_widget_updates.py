"""What follows a stroke, an undo, a deletion or the end of the session."""

import subprocess
import sys
import threading
from pathlib import Path

import numpy as np
import pytest
from _discs import RIGHT, discs, shows_the_discs
from _painter import AROUND_IT, PATIENCE, Painter, wait_until

from sklearn_dtf import DecisionTreeField
from sklearn_dtf._napari import dock
from sklearn_dtf._napari.painting import Painting

CORRECTION = [(19, 48), (29, 48), (24, 43), (24, 53)]


def test_a_correction_shows_and_undo_and_redo_bring_back_each_result(painted):
    layer, before = painted.result, painted.result.data.copy()
    painted.stroke(3, CORRECTION)
    after = painted.result.data.copy()
    assert np.sum(after == 3) > np.sum(painted.strokes.data == 3)
    painted.strokes.undo()
    np.testing.assert_array_equal(painted.result.data, before)
    painted.strokes.redo()
    np.testing.assert_array_equal(painted.result.data, after)
    assert painted.result is layer


def test_the_strokes_the_image_and_the_brush_stay_as_they_are(painter):
    painter.open()
    painter.paint_both()
    layer, copy = painter.strokes, painter.strokes.data.copy()
    painter.widget.views.uncertainty.click()
    np.testing.assert_array_equal(painter.result.data[copy > 0], copy[copy > 0])
    np.testing.assert_array_equal(layer.data, copy)
    np.testing.assert_array_equal(painter.viewer.layers["discs"].data, discs())
    assert painter.viewer.layers.selection.active is layer is painter.viewer.layers[-1]
    assert layer.mode == "paint"


def test_erasing_a_class_is_told_and_painting_it_again_recovers(painted):
    painted.strokes.fill(AROUND_IT[0], 0)
    assert "Only one class" in painted.message
    painted.stroke(2, AROUND_IT)
    assert "2 classes" in painted.message


def test_a_newer_stroke_supersedes_a_running_update(painted, gate):
    fits, shown, result = gate("fit"), [], painted.result
    result.events.data.connect(lambda event: shown.append(np.unique(event.value).tolist()))
    painted.stroke(3, CORRECTION)
    fits.wait_for_a_call()
    for label in (4, 5):
        painted.stroke(label, CORRECTION)
        wait_until(lambda: not painted.widget._soon.isActive())
    assert not painted.widget.export.save.isEnabled()
    fits.open()
    painted.settle()
    assert shown == [[1, 2, 5]]
    assert len(fits.threads) == 2
    assert threading.main_thread() not in fits.threads


def test_stop_drops_an_update_and_the_next_stroke_starts_another(painted, gate):
    fits = gate("fit")
    painted.stroke(3, CORRECTION)
    fits.wait_for_a_call()
    assert not painted.widget._updates.progress.isHidden()
    painted.widget._updates.button.click()
    assert "Stopped" in painted.message
    fits.open()
    wait_until(lambda: fits.n_done)
    assert 3 not in painted.result.data
    painted.stroke(4, CORRECTION)
    assert 4 in painted.result.data


def test_an_update_tells_what_it_does_and_stop_ends_its_work(painted, monkeypatch):
    status, reads, may_go_on = painted.widget._updates.activity, [], threading.Event()

    def fit(_, X, y):
        for _ in range(2):
            reads.append(X[0])
            assert may_go_on.wait(PATIENCE)

    monkeypatch.setattr(DecisionTreeField, "fit", fit)
    painted.stroke(3, CORRECTION)
    wait_until(lambda: status.text() == "Learning from discs (1 of 1)...")
    assert painted.widget._updates.bar.value() == 50
    step = painted.widget._updates._step
    painted.widget._updates.button.click()
    may_go_on.set()
    wait_until(step.done)
    assert len(reads) == 1


def test_scrolling_through_a_volume_refits_nothing(painter, gate):
    painter.start(discs(shape=(4, *RIGHT.shape)), plane=(1,))
    calls = gate("predict_proba")
    calls.open()
    for plane in range(4):
        painter.viewer.dims.set_current_step(0, plane)
        painter.settle()
    assert not calls.threads


def test_a_redraw_as_an_update_ends_does_not_repeat_it(painted, gate, monkeypatch):
    calls = gate("predict_proba")
    monkeypatch.setattr(Painting, "advice", lambda *_: (step for step in ()))
    painted.stroke(3, CORRECTION)
    calls.wait_for_a_call()
    monkeypatch.setattr(dock, "SETTLE_MILLISECONDS", 5000)
    painted.strokes.events.set_data()
    calls.open()
    assert 3 in painted.result.data
    assert calls.n_done == 1


def test_new_values_in_the_same_array_are_seen(painted):
    image = painted.viewer.layers["discs"]
    image.data[RIGHT] -= 110
    image.data = image.data
    assert np.mean(painted.result.data[RIGHT] == 2) > 0.5


@pytest.mark.parametrize(("name", "ask"), [("discs", "an image"), ("discs strokes", "press New")])
def test_a_layer_deleted_during_an_update_is_asked_for_and_can_come_back(painted, gate, name, ask):
    fits, layers, result = gate("fit"), painted.viewer.layers, painted.result
    painted.stroke(3, CORRECTION)
    fits.wait_for_a_call()
    layer = layers.pop(layers.index(name))
    fits.open()
    wait_until(lambda: fits.n_done)
    assert ask in painted.message
    assert 3 not in result.data
    layers.append(layer)
    assert 3 in painted.result.data


def test_a_deleted_result_comes_back_with_the_next_stroke(painted):
    painted.viewer.layers.remove("result")
    assert "was deleted" in painted.message
    painted.stroke(3, CORRECTION)
    assert 3 in painted.result.data


def test_paint_in_the_result_is_never_overwritten(painted):
    edited = painted.result
    painted.stroke(9, CORRECTION, layer=edited)
    assert "You painted in a result" in painted.message
    copy = edited.data.copy()
    painted.stroke(3, CORRECTION)
    assert 3 in painted.result.data
    np.testing.assert_array_equal(edited.data, copy)


def test_a_layer_of_the_users_with_the_results_name_is_left_alone(painter):
    painter.open()
    theirs = painter.viewer.add_labels(np.full(RIGHT.shape, 9), name="result")
    painter.paint_both()
    painter.settle()
    assert (theirs.data == 9).all()
    assert shows_the_discs(painter.viewer.layers["result [1]"].data)


def test_renamed_layers_stay_chosen(painted):
    result = painted.result
    for layer in painted.viewer.layers:
        layer.name += " renamed"
    painted.stroke(3, CORRECTION)
    painted.settle()
    assert 3 in result.data
    assert len(painted.viewer.layers) == 3


@pytest.mark.parametrize(
    ("typed", "name"), [(" disc ", "disc"), ("", "class 1"), ("class 2", "class 1")]
)
def test_a_class_takes_only_a_name_of_its_own(painter, typed, name):
    classes = painter.widget.classes
    classes.items.item(0).setText(typed)
    assert classes.items.item(0).text() == classes.styles[1].name == name


def test_a_failed_fit_is_told_and_keeps_the_last_model(painted, monkeypatch):
    def fail(*_):
        raise MemoryError("Unable to allocate 9 TiB")

    monkeypatch.setattr(DecisionTreeField, "fit", fail)
    painted.stroke(3, CORRECTION)
    assert "Unable to allocate 9 TiB" in painted.message
    assert shows_the_discs(painted.result.data)
    assert painted.widget.export.save.isEnabled()


def test_a_closed_widget_writes_no_more_and_a_new_one_takes_up_the_strokes(painted, gate):
    fits, strokes, result = gate("fit"), painted.strokes, painted.result
    painted.stroke(3, CORRECTION)
    fits.wait_for_a_call()
    painted.viewer.window.remove_dock_widget(painted.widget)
    painted.stroke(4, CORRECTION, layer=strokes)
    fits.open()
    wait_until(lambda: fits.n_done)
    assert not painted.widget.is_busy
    assert result.data.max() == 2
    assert "3 classes" in Painter(painted.viewer).message


SESSION = """
import napari, pytest
from _painter import Gate, Painter, wait_until
painter = Painter(napari.Viewer())
painter.widget.views.uncertainty.click()
painter.start()
assert len(painter.viewer.layers) == 4 and painter.viewer.screenshot(flash=False)[..., :3].any()
fits = Gate(pytest.MonkeyPatch(), "fit")
painter.stroke(3, [(24, 48)])
fits.wait_for_a_call()
painter.viewer.close()
wait_until(iter([False] * 20 + [True]).__next__)
fits.open()
print("closed")
"""


def test_a_visible_viewer_draws_and_is_closed_quietly_during_an_update():
    folders = [str(folder) for folder in Path(__file__).parents[:2]]
    script = f"import sys; sys.path += {folders!r}\n{SESSION}"
    command = [sys.executable, "-c", script]
    done = subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE)
    assert (done.returncode, done.stdout.strip()) == (0, "closed"), done.stderr
    assert "Traceback" not in done.stderr
