"""A user of the widget, who paints through the labels layer's own calls."""

import threading
import time

import numpy as np
from _discs import discs
from qtpy.QtCore import QPoint, Qt
from qtpy.QtTest import QTest
from qtpy.QtWidgets import QApplication, QOpenGLWidget

from sklearn_dtf import DecisionTreeField

PATIENCE = 120
"""Seconds until a wait counts as a hang."""
ON_THE_DISC = [(18, 16), (30, 16), (24, 10), (24, 22)]
AROUND_IT = [(44, 32), (44, 2), (3, 2), (3, 32), (44, 32)]


def wait_until(condition):
    end = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < end
        QApplication.processEvents()
        time.sleep(0.002)


def choose(box, text):
    """Choose an item of a combo box, as the mouse does."""
    box.setCurrentText(text)
    assert box.currentText() == text
    box.activated.emit(box.currentIndex())


class Painter:
    def __init__(self, viewer):
        """Open the widget, or take the one that is open."""
        self.viewer = viewer
        _, self.widget = viewer.window.add_plugin_dock_widget("sklearn-dtf")
        self.widget.features.setCurrentText("Filters only")

    @property
    def strokes(self):
        return self.viewer.layers[self.widget._source.shown()[1].name]

    @property
    def result(self):
        self.settle()
        return self.viewer.layers["result"]

    @property
    def message(self):
        self.settle()
        return self.widget.status.text()

    def settle(self):
        wait_until(lambda: not self.widget.is_busy)

    def open(self, data=None, first_axis="depth", **options):
        """Add an image, and press New."""
        self.viewer.add_image(discs() if data is None else data, name="discs", **options)
        if self.widget.choice.new.menu() is None:
            self.widget.choice.new.click()
        else:
            (action,) = (
                a for a in self.widget.choice.new.menu().actions() if first_axis in a.text()
            )
            action.trigger()

    def stroke(self, label, points, plane=(), layer=None):
        """Draw one stroke, as the mouse does between press and release."""
        layer = self.strokes if layer is None else layer
        layer.brush_size = 3
        with layer.block_history():
            for start, end in zip(points, points[1:] or points, strict=False):
                for point in np.linspace(start, end, 25):
                    layer.paint((*plane, *point), label, refresh=False)

    def drag(self, points):
        """Draw one stroke with the mouse, on the canvas of a visible window."""
        canvas = self.widget.window().findChild(QOpenGLWidget)
        camera = getattr(self.viewer, "scene", self.viewer).camera
        middle = np.array([canvas.height(), canvas.width()]) / 2
        places = (np.array(points) - camera.center[-2:]) * camera.zoom + middle
        first, *others = (QPoint(int(x), int(y)) for y, x in places)
        QTest.mousePress(canvas, Qt.LeftButton, pos=first)
        for place in others:
            QTest.qWait(30)  # napari drops moves that come faster.
            QTest.mouseMove(canvas, place)
        QTest.qWait(30)
        QTest.mouseRelease(canvas, Qt.LeftButton, pos=others[-1])

    def count(self, name):
        """Choose the class whose objects are counted."""
        choose(self.widget.views.objects, name)
        self.settle()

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
