"""How long the widget keeps a user waiting, beside another checkout of this package.

xvfb-run -a python benchmarks/napari_update.py OTHER_CHECKOUT [--shape 700 1100]

A program paints three of eight generated frames of nuclei, pausing after each step, and then
reopens the folder in a new process. Times are those of the processors, in a hidden window.
"""

import argparse
import json
import os
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import tifffile
from scipy import ndimage

GAINS = (1.0, 1.3, 0.9, 1.1, 1.2, 1.0, 0.8, 1.1)
"""The brightness of each frame."""


def frame(shape: list[int], index: int) -> tuple[np.ndarray, np.ndarray]:
    """Return an image of nuclei, and strokes along two of its rows, which keep off the outlines."""
    rng = np.random.default_rng(index)
    distance = ndimage.distance_transform_edt(rng.random(shape) > 3e-4)
    nuclei = ndimage.gaussian_filter((distance < 12) * 1.0, 2)
    image = 200 + GAINS[index] * 900 * nuclei + rng.normal(0, 30, shape)
    strokes = np.select([distance < 8, distance > 18], [1, 2])
    strokes[np.arange(shape[0]) % (shape[0] // 2) > 4] = 0
    return image.astype(np.uint16), strokes.astype(np.uint8)


class Session:
    """The widget in a hidden viewer, which counts the patches that the network is shown."""

    def __init__(self) -> None:
        import napari

        from sklearn_dtf.extractors._dinov2 import Dinov2

        self.viewer, self.n_patches, self.n_results = napari.Viewer(show=False), 0, 0
        _, self.widget = self.viewer.window.add_plugin_dock_widget("sklearn-dtf")
        tokens, show = Dinov2._tokens, self.widget._updates._on_step

        def counted(network: Any, colours: np.ndarray, *options: Any) -> Any:
            self.n_patches += colours[..., 0].size
            return tokens(network, colours, *options)

        def shown(result: Any) -> None:
            show(result)
            self.n_results += result is not None

        Dinov2._tokens, self.widget._updates._on_step = counted, shown  # type: ignore[assignment]

    def wait(self, is_done: Callable[[], bool]) -> float:
        from qtpy.QtWidgets import QApplication

        start = time.process_time()
        while not is_done():
            if not self.widget.is_busy:
                raise RuntimeError(self.widget.status.text())
            time.sleep(0.02)
            QApplication.processEvents()
        return time.process_time() - start

    def pause(self) -> None:
        self.wait(lambda: not self.widget.is_busy)

    def until_result(self, action: Callable[[], Any]) -> tuple[float, int]:
        """Return the seconds and the patches from an action to the result that it brings."""
        start, n_patches, n_results = time.process_time(), self.n_patches, self.n_results
        action()
        self.wait(lambda: self.n_results > n_results)
        return time.process_time() - start, self.n_patches - n_patches

    def until_advice(self) -> float:
        return self.wait(lambda: not self.widget.go.isHidden())


def paint(folder: Path, shape: list[int]) -> dict[str, float]:
    from qtpy.QtWidgets import QCheckBox

    from sklearn_dtf._app.project import Project

    session = Session()

    def stroke(index: int) -> tuple[float, int]:
        layer, strokes = session.viewer.layers["strokes"], frame(shape, index)[1]
        return session.until_result(lambda: setattr(layer, "data", strokes))

    session.widget.open_project(Project(folder))
    session.pause()
    first, one_pass = stroke(0)
    figures = {"first strokes, s": first, '"Go there" after them, s': session.until_advice()}
    moves, strokes = [], []
    for index in (1, 2):
        session.pause()
        moves.append(session.until_result(session.widget.panel.next.click))
        session.pause()
        strokes.append(stroke(index))
    session.pause()
    start = time.process_time()
    session.widget.findChild(QCheckBox).click()
    session.pause()
    figures["ticking a view's box, until idle, s"] = time.process_time() - start
    session.widget.findChild(QCheckBox).click()
    session.widget.leave.click()
    (move_seconds, move_patches), (seconds, patches) = np.mean([moves, strokes], axis=1)
    return figures | {
        "moving to the next image, s": move_seconds,
        "moving to the next image, passes": move_patches / one_pass,
        "first strokes on one more image, s": seconds,
        "one more image, passes with its own": 1 + patches / one_pass,
    }


def reopen(folder: Path) -> dict[str, float]:
    from sklearn_dtf._app.project import Project

    session = Session()
    seconds, _ = session.until_result(lambda: session.widget.open_project(Project(folder)))
    figures = {"reopening, s": seconds, '"Go there" after reopening, s': session.until_advice()}
    session.widget.leave.click()
    return figures


def measure(checkout: Path, shape: list[int]) -> dict[str, float]:
    """Run both sessions with a checkout's package, on a new folder and an empty cache."""
    from huggingface_hub.constants import HF_HOME

    figures: dict[str, float] = {}
    with TemporaryDirectory() as folder, TemporaryDirectory() as cache:
        for index in range(len(GAINS)):
            tifffile.imwrite(Path(folder, f"{index}.tif"), frame(shape, index)[0])
        paths = {"PYTHONPATH": str(checkout), "XDG_CACHE_HOME": cache, "HF_HOME": HF_HOME}
        for step in ("paint", "reopen"):
            options = [folder, "--step", step, "--shape", *map(str, shape)]
            output = subprocess.check_output(
                [sys.executable, __file__, *options], env=os.environ | paths
            )
            figures |= json.loads(output.splitlines()[-1])
    return figures


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("path", type=Path, help="another checkout, with its kernels built")
    parser.add_argument("--shape", type=int, nargs=2, default=[700, 1100])
    parser.add_argument("--step", choices=("paint", "reopen"), help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.step == "paint":
        print(json.dumps(paint(arguments.path, arguments.shape)))
    elif arguments.step == "reopen":
        print(json.dumps(reopen(arguments.path)))
    else:
        other = measure(arguments.path, arguments.shape)
        this = measure(Path(__file__).resolve().parents[1], arguments.shape)
        print(f"{'':38} {'other':>7} {'this':>7} {'ratio':>7}")
        for name, before in other.items():
            ratio = f"{this[name] / before:7.2f}" if before else ""
            print(f"{name:38} {before:7.2f} {this[name]:7.2f} {ratio}")


if __name__ == "__main__":
    main()
