"""Make ``napari.png``, with strokes that this script draws. It needs the extra ``napari``.

xvfb-run -a python doc/napari_screenshot.py
"""

import time
from itertools import pairwise
from pathlib import Path

import napari
import numpy as np
import PIL.Image
from qtpy.QtWidgets import QApplication
from skimage import data

# Lines through (row, column) points, by label.
STROKES = [
    (1, [(290, 130), (335, 190), (360, 260)]),
    (1, [(130, 440), (200, 455), (270, 440)]),
    (1, [(130, 110), (190, 100), (240, 110)]),
    (1, [(190, 215), (220, 260), (225, 330)]),
    (1, [(75, 205), (45, 260), (45, 330), (70, 380)]),
    (2, [(30, 30), (200, 30), (370, 50)]),
    (2, [(30, 470), (120, 560), (370, 550), (380, 460)]),
    (3, [(135, 240), (150, 290), (135, 340)]),
]


def main() -> None:
    viewer = napari.Viewer()
    viewer.window.resize(1180, 640)
    viewer.add_image(data.coffee(), name="coffee")
    _, widget = viewer.window.add_plugin_dock_widget("sklearn-dtf")
    widget.new.click()
    strokes = viewer.layers["coffee strokes"]
    strokes.brush_size = 7
    for label, points in STROKES:
        for start, end in pairwise(points):
            for point in np.linspace(start, end, 100):
                strokes.paint(point, label, refresh=False)
    strokes.refresh()
    widget.job.setCurrentText("Cut this out")
    while widget.is_busy:
        QApplication.processEvents()
        time.sleep(0.01)
    viewer.reset_view()
    picture = PIL.Image.fromarray(viewer.screenshot(canvas_only=False, flash=False))
    small = picture.convert("RGB").quantize(256, PIL.Image.Quantize.FASTOCTREE)
    small.save(Path(__file__).with_name("napari.png"), optimize=True)
    viewer.close()


if __name__ == "__main__":
    main()
