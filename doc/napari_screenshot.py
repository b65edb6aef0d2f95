"""Make ``napari.png``, with strokes that this script draws. It needs the extra ``napari``.

xvfb-run -a python doc/napari_screenshot.py
"""

import time
from itertools import pairwise
from pathlib import Path

import napari
import numpy as np
from qtpy.QtWidgets import QApplication
from skimage import data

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
    viewer = napari.Viewer()
    viewer.window.resize(1180, 700)
    viewer.add_image(data.coins(), name="coins")
    _, widget = viewer.window.add_plugin_dock_widget("sklearn-dtf")
    widget.new.click()
    strokes = viewer.layers["coins strokes"]
    strokes.brush_size = 5
    for label, points in STROKES:
        for start, end in pairwise(points):
            for point in np.linspace(start, end, 100):
                strokes.paint(point, label, refresh=False)
    strokes.refresh()
    widget.doubt.click()
    while widget.is_busy:
        QApplication.processEvents()
        time.sleep(0.01)
    viewer.reset_view()
    viewer.screenshot(str(Path(__file__).with_name("napari.png")), canvas_only=False, flash=False)
    viewer.close()


if __name__ == "__main__":
    main()
