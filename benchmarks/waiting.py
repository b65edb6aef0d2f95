"""How long each feature keeps a user waiting, beside another checkout of this package.

    python benchmarks/waiting.py DATA OTHER_CHECKOUT [--parts refit generated command maps threads]

Both checkouts need their kernels built. Each part runs in a process of its own on either, and the
ratio is ours over the other's. Times are processor time on one thread, except in the part
"threads", which needs two idle cores. The part "widget" is ``napari_update.py``, and needs a
screen.
"""

import argparse
import json
import os
import subprocess
import sys
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import tifffile
from _dense_sets import SMALL_SETS, common_settings, load
from _measuring import cpu_timed, least_time, timed
from _painter import VOID, corrected, first_strokes, off_outlines
from scipy import ndimage
from suite import DataSet, field

import sklearn_dtf
import sklearn_dtf.extractors
from sklearn_dtf import DecisionTreeField

HERE = Path(__file__).resolve().parent
FEATURES = {"filters": None, "network": "pretrained"}
SHAPES = {"small": (128, 160), "large": (900, 1200), "volume": (40, 96, 96)}

Times = Iterator[tuple[str, float]]


def balls(shape: tuple[int, ...], seed: int) -> tuple[Any, Any]:
    """Return a noisy image of bright balls, and their numbers."""
    rng = np.random.default_rng(seed)
    centres, _ = ndimage.label(rng.random(shape) < 0.3 / 16 ** len(shape))
    distances, nearest = ndimage.distance_transform_edt(centres == 0, return_indices=True)
    objects = np.where(distances < 7, centres[tuple(nearest)], 0).astype(np.uint16)
    image = 300 + 500 * ndimage.gaussian_filter(np.float32(objects > 0), 1.5)
    return rng.normal(image, 60).astype(np.uint16), objects


def refit(root: Path) -> Times:
    """A fit after a round of corrections on three images, and their labels."""
    for name in ("aerial", "blood", "facades", "membranes"):
        data, rng = DataSet.load(root / "suite" / name), np.random.default_rng(0)
        X, truths = data.X[::2], list(map(off_outlines, data.y[::2]))
        strokes = [first_strokes(truth, rng) for truth in truths]
        strokes = [corrected(*pair, 0 * pair[1], rng) for pair in zip(strokes, truths, strict=True)]
        for kind, features in FEATURES.items():
            _, seconds = least_time(
                lambda f=features, X=X, y=strokes: field(X, y, 0, features=f)(X), 4
            )
            yield f"refit and labels, {name}, {kind}", seconds


def generated(root: Path) -> Times:
    """Strokes, label maps and objects from Python, on images that no setting was chosen with."""
    for size, shape in SHAPES.items():
        X, objects = zip(*(balls(shape, seed) for seed in range(3)), strict=True)
        masks = [np.int8(numbers > 0) for numbers in objects]
        in_rows = np.indices(shape)[-2] % (shape[-2] // 3) == 20
        strokes = [np.where(in_rows, off_outlines(mask), VOID) for mask in masks]
        model = DecisionTreeField(spatial_ndim=len(shape), ignore_label=VOID, random_state=0)
        for kind, y in (("strokes", strokes), ("maps", masks)):
            yield f"fit to {kind}, {size}", cpu_timed(model.fit, X[:2], y[:2])[1]
            yield f"predict after {kind}, {size}", cpu_timed(model.predict, X[2:])[1]
        if hasattr(sklearn_dtf, "objects"):
            yield (
                f"split_objects, {size}",
                cpu_timed(sklearn_dtf.objects.split_objects, masks[0] > 0)[1],
            )


def command(root: Path) -> Times:
    def run(*arguments: Any) -> float:
        before = sum(os.times()[2:4])
        call = [sys.executable, "-m", "sklearn_dtf", *map(str, arguments)]
        subprocess.run(call, capture_output=True, check=arguments[0] != "wrong")
        return sum(os.times()[2:4]) - before

    yield "--help", run("--help")
    yield "an error in the arguments", run("wrong")
    for size in ("small", "large"):
        with TemporaryDirectory() as name:
            images, masks, model = (Path(name, part) for part in ("images", "masks", "model.skops"))
            images.mkdir(), masks.mkdir()
            for seed in range(3):
                image, objects = balls(SHAPES[size], seed)
                tifffile.imwrite(images / f"{seed}.tif", image)
                tifffile.imwrite(masks / f"{seed}.tif", np.uint8(objects > 0))
            options = "--features", "filters", "--jobs", 1
            yield f"train, {size}", run("train", images, masks, "-o", model, *options)
            labels = Path(name, "labels")
            yield f"predict, {size}", run("predict", model, images, "-o", labels, "--jobs", 1)
            yield f"score, {size}", run("score", masks, labels)


def maps(root: Path, features: Any = None) -> Times:
    """The whole sets with label maps. The mean IoU is listed among the times."""
    for name in SMALL_SETS:
        data = DataSet(*load(root, name))
        model = DecisionTreeField(features=features, **common_settings(data.y))
        yield f"fit, {name}", cpu_timed(model.fit, data.X, data.y)[1]
        score, seconds = cpu_timed(data.score, model.predict)
        yield f"predict, {name}", seconds
        yield f"mean IoU, {name}", score


def threads(root: Path) -> Times:
    """The time on one thread over that on two, in place of seconds."""
    X, y, X_test, _ = load(root, "isbi")
    models = [DecisionTreeField(n_jobs=n_jobs, random_state=0) for n_jobs in (1, 2)]
    one, two = (timed(model.fit, X[:8], y[:8])[1] for model in models)
    yield "gain of two threads, fit", one / two
    one, two = (timed(model.predict, X_test)[1] for model in models)
    yield "gain of two threads, predict", one / two
    extractor = sklearn_dtf.extractors.PretrainedExtractor()
    extractor(X[0])
    features = sklearn_dtf.ImageFeatures(extractor=extractor)
    small = DecisionTreeField(4, features=features, n_stages=1, offsets=[]).fit(X[:1], y[:1])
    one, two = (timed(small.set_params(n_jobs=n).predict, X[n : n + 6 : 2])[1] for n in (1, 2))
    yield "gain of two threads, with the network", one / two


PARTS = {part.__name__: part for part in (refit, generated, command, maps, threads)}
PARTS["maps-network"] = partial(maps, features="pretrained")


def on_checkout(checkout: Path, root: Path, part: str) -> dict[str, float]:
    settings = {"PYTHONPATH": str(checkout), "OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
    call = [sys.executable, HERE / "waiting.py", root, checkout, "--worker", part]
    done = subprocess.run(
        call, env=os.environ | settings, cwd=checkout, stdout=subprocess.PIPE, check=True
    )
    return json.loads(done.stdout)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path)
    parser.add_argument("other", type=Path)
    parser.add_argument("--parts", nargs="+", choices=[*PARTS, "widget"], default=list(PARTS))
    parser.add_argument("--worker", help=argparse.SUPPRESS)
    options = parser.parse_args()
    root, other = options.data.resolve(), options.other.resolve()
    if options.worker:
        print(json.dumps(dict(PARTS[options.worker](root))))
        return
    print(f"{'':44}{'other':>8}{'ours':>8}{'ratio':>8}")
    for part in options.parts:
        if part == "widget":
            subprocess.run([sys.executable, HERE / "napari_update.py", other], check=True)
            continue
        before, now = (on_checkout(checkout, root, part) for checkout in (other, HERE.parent))
        for name, value in now.items():
            earlier = before.get(name, np.nan)
            print(f"{name:44}{earlier:8.2f}{value:8.2f}{value / earlier:8.2f}", flush=True)


if __name__ == "__main__":
    main()
