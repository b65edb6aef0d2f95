"""From a stroke in napari to its result, beside the bare refit and prediction.

xvfb-run -a python benchmarks/napari_update.py [--rounds 5]
"""

import argparse
import time
from collections.abc import Callable
from functools import partial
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


def clocks(function: Callable[[], Any]) -> np.ndarray:
    """Return the seconds that a call takes, on the wall and on the processors."""
    start = np.array([time.perf_counter(), time.process_time()])
    function()
    return np.array([time.perf_counter(), time.process_time()]) - start


def bare(model: Any, image: np.ndarray, strokes: np.ndarray) -> None:
    clone(model).fit([image], [strokes]).predict([image], known=[strokes])


def measure(viewer: Any, widget: Any, lines: list[Any], rounds: int) -> np.ndarray:
    """Paint beside each of the lines in turn; return the clocks by round, side and clock."""
    image, strokes, result = (viewer.layers[f"scene{end}"] for end in ("", " strokes", " result"))
    seconds = []
    for turn in range(rounds):
        label, *ends = lines[turn % len(lines)]
        settle(widget)
        paint(strokes, label, *np.add(ends, 4 + turn))
        update = clocks(partial(run_events, result.events.data))
        settle(widget)
        seconds.append([update, clocks(partial(bare, widget._model, image.data, strokes.data))])
    for _ in range(rounds):
        strokes.undo()
    return np.array(seconds)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=5)
    rounds = parser.parse_args().rounds
    viewer = napari.Viewer()
    _, widget = viewer.window.add_plugin_dock_widget("sklearn-dtf")
    print(f"{'':31}  update, s  bare, s  ratio  ratio of processor time")
    for name, (load, lines) in SCENES.items():
        viewer.layers.clear()
        viewer.add_image(load(), name="scene")
        widget.new.click()
        viewer.layers["scene strokes"].brush_size = 5
        for line in lines:
            paint(viewer.layers["scene strokes"], *line)
        for job, with_doubt in product(range(widget.job.count()), (False, True)):
            widget.job.setCurrentIndex(job)
            widget.doubt.setChecked(with_doubt)
            settle(widget)
            seconds = measure(viewer, widget, lines, rounds)
            update, alone = np.median(seconds[..., 0], axis=0)
            wall, processor = np.median(seconds[:, 0] / seconds[:, 1], axis=0)
            row = f"{name}, {widget.job.currentText()}{', doubt' * with_doubt}"
            print(f"{row:32} {update:9.2f} {alone:8.2f} {wall:6.2f} {processor:6.2f}", flush=True)
    viewer.close()


if __name__ == "__main__":
    main()
