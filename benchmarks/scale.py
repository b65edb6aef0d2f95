"""How time and memory grow: with the images, their size, the classes and wrong labels.

python benchmarks/scale.py DATA [--parts many huge classes noise]

Each part runs in its own process. Times are processor time on one thread.
"""

import argparse
import tempfile
import tracemalloc
from functools import partial
from pathlib import Path
from typing import Any
from unittest import mock

import _datasets
import numpy as np
from _dense_sets import load, pipeline
from _measuring import cpu_timed, in_own_process, in_turns, peak_gigabytes
from numpy.lib.format import open_memmap
from scipy.spatial import KDTree
from threadpoolctl import threadpool_limits

from sklearn_dtf import DecisionTreeField
from sklearn_dtf._images.sequences import LazySequence
from sklearn_dtf._model import tiling

SIDE, PIECE, UNLABELLED = 10_000, 500, 255
N_TREES = 100
CLASS_COUNTS = (2, 5, 10, 25, 50)
WRONG_SHARE = 0.1


def many(root: str) -> None:
    X, y, more_X, more_y = _datasets.labelmefacade(root)

    def both(first: Any, second: Any) -> LazySequence:
        return LazySequence(lambda i: first[i] if i < 100 else second[(i - 100) % 845], range(1000))

    images, labels, model = both(X, more_X), both(y, more_y), pipeline(y, n_estimators=N_TREES)
    for n in (100, 1000):
        seconds = cpu_timed(model.fit, images[:n], labels[:n])[1]
        print(f"fit on {n} lazy photographs: {seconds:.0f} s, {peak_gigabytes():.2f} GB resident")


def fill_with(parts: Any, out: Any) -> None:
    """Cover ``out`` with square pieces of the parts, in turn."""
    for number, (row, column) in enumerate(np.ndindex(len(out) // PIECE, len(out) // PIECE)):
        window = np.s_[row * PIECE : (row + 1) * PIECE, column * PIECE : (column + 1) * PIECE]
        out[window] = parts[number % len(parts)][:PIECE, :PIECE]


def huge(root: str) -> None:
    X, y, _, _ = _datasets.labelmefacade(root)
    X, y = zip(
        *(pair for pair in zip(X, y, strict=True) if min(pair[1].shape) >= PIECE), strict=True
    )
    window = np.s_[3000:5000, 3000:5000]
    with tempfile.TemporaryDirectory() as folder:
        image = open_memmap(Path(folder, "image"), "w+", np.uint8, (SIDE, SIDE, 3))
        labels = open_memmap(Path(folder, "labels"), "w+", np.uint8, (SIDE, SIDE))
        fill_with(X, image)
        fill_with(y, labels)
        kept, labels[:] = np.array(labels[window]), UNLABELLED
        labels[window] = kept
        field = DecisionTreeField(N_TREES, ignore_label=UNLABELLED, stride=4, random_state=0)
        print(f"fit on one labelled window: {cpu_timed(field.fit, [image], [labels])[1]:.0f} s")
        # The process's own peak would count the pages of the memory maps.
        tracemalloc.start()
        for side in (1000, 3162, SIDE):
            label = partial(field.predict, [image[:side, :side]], out=[labels[:side, :side]])
            seconds, peak = cpu_timed(label)[1], tracemalloc.get_traced_memory()[1]
            print(f"label {side} x {side}: {seconds:.2f} s, {peak / 1e9:.2f} GB allocated")
        tracemalloc.stop()
        corner = np.array(image[:5000, :5000])
    tiled = field.predict([corner])[0]
    with mock.patch.object(tiling, "TILE_BYTES", 2**40):
        print(f"labels as without tiles: {np.mean(tiled == field.predict([corner])[0]):.4%}")


def mosaics(n_classes: int, n_images: int = 16, side: int = 192) -> tuple[Any, Any]:
    """Return noisy images of 60 regions each, in the colours of their classes, and the labels."""
    rng = np.random.default_rng(0)
    pixels = np.moveaxis(np.indices((side, side)), 0, -1)
    regions = [KDTree(rng.uniform(0, side, (60, 2))).query(pixels)[1] for _ in range(n_images)]
    y = np.stack([rng.permutation(np.arange(60) % n_classes)[own] for own in regions])
    noise = rng.normal(0, 60, (*y.shape, 3))
    return np.uint8(np.clip(rng.uniform(64, 192, (n_classes, 3))[y] + noise, 0, 255)), y


def classes(root: str) -> None:
    for n_classes in CLASS_COUNTS:
        X, y = mosaics(n_classes)
        for name, settings in (("unary", {"offsets": []}), ("field", {})):
            field = DecisionTreeField(stride=2, random_state=0, **settings)
            fitting = cpu_timed(field.fit, X[:12], y[:12])[1]
            (labels,), (seconds,) = in_turns([partial(field.predict, X[12:])], 3)
            print(
                f"{n_classes:2} classes, {name}: fit {fitting:.1f} s, {field.n_estimators_} trees; "
                f"an image {1e3 * seconds / 4:.1f} ms, accuracy {np.mean(labels == y[12:]):.1%}",
                flush=True,
            )


def noise(root: str) -> None:
    for name, every in (("isbi", 2), ("stanford1", 10)):
        X, y, X_test, y_test = (list(part[::every]) for part in load(root, name))
        rng, n_classes = np.random.default_rng(0), 1 + max(labels.max() for labels in y)

        def spoiled(labels: Any, rng: Any = rng, n_classes: int = n_classes) -> Any:
            wrong = (rng.random(labels.shape) < WRONG_SHARE) & (labels != _datasets.VOID)
            others = (labels + rng.integers(1, n_classes, labels.shape)) % n_classes
            return np.where(wrong, others, labels)

        for kind, labels in (("right", y), ("noisy", list(map(spoiled, y)))):
            model, seconds = cpu_timed(pipeline(y).fit, X, labels)
            score = 100 * model.score(X_test, y_test)
            print(f"{name}, {kind} labels: fit {seconds:.0f} s, mean IoU {score:.1f}", flush=True)


def on_one_thread(part: Any, root: str) -> None:
    with threadpool_limits(1):
        part(root)


def main() -> None:
    parts = {part.__name__: part for part in (many, huge, classes, noise)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data")
    parser.add_argument("--parts", nargs="+", choices=parts, default=list(parts))
    options = parser.parse_args()
    for name in options.parts:
        in_own_process(on_one_thread, parts[name], options.data)


if __name__ == "__main__":
    main()
