"""A user of the widget, who paints through the labels layer's own calls."""

import threading
import time

import numpy as np
from qtpy.QtWidgets import QApplication

from sklearn_dtf import DecisionTreeField

PATIENCE = 120
"""Seconds until a wait counts as a hang."""
SHAPE = (48, 64)
ROWS, COLUMNS = np.indices(SHAPE)
RADII = np.array([np.hypot(ROWS - 24, COLUMNS - centre) for centre in (16, 48)])
LEFT, RIGHT = RADII < 10
TRUTH = np.where(LEFT | RIGHT, 1, 2)
ON_THE_DISC = [(18, 16), (30, 16), (24, 10), (24, 22)]
AROUND_IT = [(44, 32), (44, 2), (3, 2), (3, 32), (44, 32)]


def discs(seed=0, shape=SHAPE):
    """Return two bright discs in noise, on the last two axes of ``shape``."""
    noise = np.random.default_rng(seed).normal(0, 12, shape)
    return (np.where(TRUTH == 1, 180, 70) + noise).clip(0, 255).astype(np.uint8)


def shows_the_discs(labels):
    """Is most of each disc right, and most of the rest? How well edges are drawn is not asked."""
    parts = *(RADII < 7), RADII.min(axis=0) > 13
    return all(np.mean((labels == TRUTH)[..., part]) > 0.6 for part in parts)


def wait_until(condition):
    end = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < end
        QApplication.processEvents()
        time.sleep(0.002)


class Painter:
    def __init__(self, viewer):
        self.viewer = viewer
        _, self.widget = viewer.window.add_plugin_dock_widget("sklearn-dtf")

    @property
    def strokes(self):
        return self.viewer.layers[self.widget.strokes.currentText()]

    @property
    def result(self):
        self.settle()
        return self.viewer.layers[f"{self.widget.image.currentText()} result"]

    @property
    def message(self):
        self.settle()
        return self.widget.status.text()

    def settle(self):
        wait_until(lambda: not self.widget.is_busy)

    def open(self, data=None, first_axis="depth", **options):
        """Add an image, and press New."""
        self.viewer.add_image(discs() if data is None else data, name="discs", **options)
        if self.widget.new.menu() is None:
            self.widget.new.click()
        else:
            (action,) = (a for a in self.widget.new.menu().actions() if first_axis in a.text())
            action.trigger()

    def stroke(self, label, points, plane=(), layer=None):
        """Draw one stroke, as the mouse does between press and release."""
        layer = self.strokes if layer is None else layer
        layer.brush_size = 3
        with layer.block_history():
            for start, end in zip(points, points[1:] or points, strict=False):
                for point in np.linspace(start, end, 25):
                    layer.paint((*plane, *point), label, refresh=False)

    def paint_both(self, plane=()):
        self.stroke(1, ON_THE_DISC, plane)
        self.stroke(2, AROUND_IT, plane)

    def start(self, data=None, plane=(), **options):
        self.open(data, **options)
        self.paint_both(plane)
        self.settle()


class Gate:
    """Holds up calls of one of the field's methods until it is opened, and records them."""

    def __init__(self, monkeypatch, method):
        self.threads, self.n_done, self._open = [], 0, threading.Event()
        original = getattr(DecisionTreeField, method)

        def held(*arguments, **options):
            self.threads.append(threading.current_thread())
            assert self._open.wait(PATIENCE)
            try:
                return original(*arguments, **options)
            finally:
                self.n_done += 1

        monkeypatch.setattr(DecisionTreeField, method, held)

    def wait_for_a_call(self):
        wait_until(lambda: self.threads)

    def open(self):
        self._open.set()
