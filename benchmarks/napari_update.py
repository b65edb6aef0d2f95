"""From a stroke in napari to its result, beside the bare refit and prediction.

xvfb-run -a python benchmarks/napari_update.py [--rounds 5] [--features filters]
"""

import argparse
import time
from itertools import product
from typing import Any

import napari
import numpy as np
from qtpy.QtCore import QEventLoop, QTimer
from skimage import data
from sklearn.base import clone

# Each image is 512 x 512. A stroke is a label, and its ends as (row, column).
SCENES = {
    "grey": (
        data.camera,
        [
            (1, (170, 150), (400, 70)),
            (1, (90, 210), (230, 170)),
            (2, (30, 30), (60, 480)),
            (2, (250, 470), (480, 450)),
        ],
    ),
    "RGB": (
        data.astronaut,
        [
            (1, (280, 90), (470, 200)),
            (2, (90, 220), (150, 225)),
            (3, (20, 130), (40, 330)),
            (3, (60, 490), (230, 490)),
        ],
    ),
}


def paint(layer: Any, label: int, start: Any, end: Any) -> None:
    with layer.block_history():
        for point in np.linspace(start, end, 100):
            layer.paint(point, label, refresh=False)


def run_events(signal: Any = None, milliseconds: int = 120_000) -> None:
    """Leave the interface to itself, until napari's ``signal`` or for so long."""
    loop = QEventLoop()
    timer = QTimer(singleShot=True, timeout=loop.quit)
    timer.start(milliseconds)

    def leave() -> None:
        timer.start(0)  # Only after the rest of the widget's call, which may write more layers.

    if signal is not None:
        signal.connect(leave)
    loop.exec()
    if signal is not None:
        signal.disconnect(leave)


def settle(widget: Any) -> None:
    run_events(milliseconds=200)
    while widget.is_busy:
        run_events(milliseconds=50)


def now() -> np.ndarray:
    """Return the seconds on the wall, and on the processors."""
    return np.array([time.perf_counter(), time.process_time()])


def bare(model: Any, image: np.ndarray, strokes: np.ndarray) -> None:
    clone(model).fit([image], [strokes]).predict([image], known=[strokes])


def measure(viewer: Any, widget: Any, lines: list[Any], rounds: int) -> np.ndarray:
    """Paint beside each line in turn. Return seconds by round, (bare, written, drawn) and clock."""
    image, strokes, result = (viewer.layers[name] for name in ("scene", "scene strokes", "result"))
    seconds, written, show = [], [], widget._updates._on_step
    widget._updates._on_step = lambda step: (show(step), written.append(now()))
    for turn in range(rounds):
        label, *ends = lines[turn % len(lines)]
        settle(widget)
        paint(strokes, label, *np.add(ends, 4 + turn))
        start = now()
        run_events(result.events.data)
        update = written[-1] - start, now() - start
        settle(widget)
        start = now()
        bare(widget._result.model.field, image.data, strokes.data)
        seconds.append([now() - start, *update])
    widget._updates._on_step = show
    for _ in range(rounds):
        strokes.undo()
    return np.array(seconds)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--features", choices=("pretrained", "filters"), default="pretrained")
    arguments = parser.parse_args()
    viewer = napari.Viewer()
    _, widget = viewer.window.add_plugin_dock_widget("sklearn-dtf")
    widget.features.setCurrentIndex(widget.features.findData(arguments.features))
    print(f"{'wall / processor':32} {'bare, s':>14} {'written / bare':>14} {'drawn / bare':>14}")
    for name, (load, lines) in SCENES.items():
        viewer.layers.clear()
        viewer.add_image(load(), name="scene")
        widget.choice.new.click()
        viewer.layers["scene strokes"].brush_size = 5
        for line in lines:
            paint(viewer.layers["scene strokes"], *line)
        for job, with_doubt in product(range(widget.job.count()), (False, True)):
            widget.job.setCurrentIndex(job)
            widget.doubt.setChecked(with_doubt)
            settle(widget)
            seconds = measure(viewer, widget, lines, arguments.rounds)
            ratios = np.median(seconds[:, 1:] / seconds[:, :1], axis=0)
            row = f"{name}, {widget.job.currentText()}{', doubt' * with_doubt}"
            cells = (np.median(seconds[:, 0], axis=0), *ratios)
            print(f"{row:32}", *(f"{wall:7.2f} / {cpu:.2f}" for wall, cpu in cells), flush=True)
    viewer.close()


if __name__ == "__main__":
    main()
