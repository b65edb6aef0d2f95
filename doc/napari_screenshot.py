"""Make ``napari.png``, with strokes that this script draws. It needs the extra ``napari``.

xvfb-run -a python doc/napari_screenshot.py
"""

import time
from itertools import pairwise
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import napari
import numpy as np
from qtpy.QtWidgets import QApplication
from skimage import data, io

from sklearn_dtf._app.project import Project

# Lines through (row, column) points, by label.
STROKES = [
    (1, [(42, 198), (60, 230)]),
    (1, [(252, 30), (272, 62)]),
    (1, [(186, 90), (204, 112)]),
    (2, [(14, 12), (10, 130), (14, 240)]),
    (2, [(160, 14), (160, 290)]),
    (2, [(224, 78), (294, 82)]),
]


def main() -> None:
    with TemporaryDirectory() as parent:
        (folder := Path(parent, "photographs")).mkdir()
        for name, pixels in [("coins", data.coins()), ("coins_mirrored", data.coins()[:, ::-1])]:
            io.imsave(folder / f"{name}.png", pixels)
        paint(Project(folder))


def settle(widget: Any) -> None:
    while widget.is_busy:
        QApplication.processEvents()
        time.sleep(0.01)
    QApplication.processEvents()


def paint(project: Project) -> None:
    viewer = napari.Viewer()
    _, widget = viewer.window.add_plugin_dock_widget("sklearn-dtf")
    widget.open_project(project)
    settle(widget)
    for row, name in enumerate(["coin", "cloth"]):
        widget.classes.items.item(row).setText(name)
    strokes = viewer.layers["strokes"]
    strokes.brush_size = 5
    for label, points in STROKES:
        for start, end in pairwise(points):
            for point in np.linspace(start, end, 100):
                strokes.paint(point, label, refresh=False)
    strokes.refresh()
    settle(widget)
    widget.views.objects.setCurrentText("coin")
    widget.views.objects.activated.emit(widget.views.objects.currentIndex())
    settle(widget)
    viewer.reset_view()
    viewer.screenshot(str(Path(__file__).with_name("napari.png")), canvas_only=False, flash=False)
    viewer.close()


if __name__ == "__main__":
    main()
