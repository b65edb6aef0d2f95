"""These tests open the real napari. Without it or a screen they are left out: see .ci/napari."""

import gc
import os
import sys
from importlib.util import find_spec

import pytest

from sklearn_dtf._napari import disk_cache

HAS_QT = any(find_spec(binding) for binding in ("PySide6", "PyQt6", "PyQt5"))
HAS_SCREEN = sys.platform != "linux" or bool({"DISPLAY", "WAYLAND_DISPLAY"} & set(os.environ))
collect_ignore_glob = [] if find_spec("napari") and HAS_QT and HAS_SCREEN else ["*.py"]


@pytest.fixture(scope="package")
def window():
    """One hidden viewer serves all tests, since opening it and drawing take seconds."""
    import napari

    viewer = napari.Viewer(show=False)
    yield viewer
    viewer.close()
    gc.unfreeze()


@pytest.fixture
def viewer(window, monkeypatch, tmp_path_factory):
    """Qt hands the exceptions of its slots to ``sys.excepthook``, and carries on."""
    errors, cache = [], tmp_path_factory.mktemp("cache")
    monkeypatch.setattr(disk_cache, "cache_folder", lambda: cache)
    monkeypatch.setattr(sys, "excepthook", lambda kind, error, trace: errors.append(error))
    gc.freeze()  # napari collects garbage for each layer that is removed, which takes most time.
    yield window
    for widget in list(window.window.dock_widgets.values()):
        if type(widget).__name__ == "StrokesWidget":
            window.window.remove_dock_widget(widget)
    window.layers.clear()
    if errors:
        raise errors[0]


@pytest.fixture
def painter(viewer):
    from _painter import Painter

    return Painter(viewer)


@pytest.fixture
def painted(painter):
    """A grey image with two discs, strokes on one of them and around it, and their result."""
    painter.start()
    return painter


@pytest.fixture
def gate(monkeypatch):
    from _painter import Gate

    gates = []

    def close(method):
        gates.append(Gate(monkeypatch, method))
        return gates[-1]

    yield close
    for closed in gates:
        closed.open()
