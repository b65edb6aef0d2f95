"""Memory and time on much data: many images, one huge image, and ten times the work.

python benchmarks/scale.py DATA [--parts many huge]

Each part runs in its own process, with two threads.
"""

import argparse
import tempfile
import tracemalloc
from pathlib import Path
from typing import Any

import _datasets
import numpy as np
from _scoring import in_own_process, peak_gigabytes, timed
from numpy.lib.format import open_memmap

from sklearn_dtf import DecisionTreeField
from sklearn_dtf._data.lazy import LazySequence
from sklearn_dtf._model import tiling
from sklearn_dtf.datasets import make_shapes

SIDE = 10_000


def small_field(**settings: Any) -> DecisionTreeField:
    return DecisionTreeField(100, n_jobs=2, random_state=0, **settings)


def many(root: str) -> str:
    X, y, more_X, more_y = _datasets.labelmefacade(root)

    def both(first: Any, second: Any) -> LazySequence:
        return LazySequence(lambda i: first[i] if i < 100 else second[(i - 100) % 845], range(1000))

    images, labels = both(X, more_X), both(y, more_y)
    few, all_of_them = (timed(small_field().fit, images[:n], labels[:n])[1] for n in (100, 1000))
    return (
        f"fit on 1,000 lazy photographs: {all_of_them:.0f} s, {all_of_them / few:.1f} times that "
        f"on 100; peak {peak_gigabytes():.1f} GB"
    )


def mosaic(parts: Any, side: int, out: Any) -> Any:
    size = parts[0].shape[0]
    for number, (row, column) in enumerate(np.ndindex(side // size, side // size)):
        out[row * size : (row + 1) * size, column * size : (column + 1) * size] = parts[
            number % len(parts)
        ]
    return out


def huge(root: str) -> str:
    X, y = make_shapes(23, shape=(250, 250), random_state=0)
    with tempfile.TemporaryDirectory() as folder:
        image = mosaic(X, SIDE, open_memmap(Path(folder, "x"), "w+", np.uint8, (SIDE, SIDE, 3)))
        labels = open_memmap(Path(folder, "y"), "w+", np.uint8, (SIDE, SIDE))
        labels[:] = 255
        labels[3000:3750, 3000:3750] = mosaic(y, SIDE, np.empty((SIDE, SIDE), np.uint8))[
            3000:3750, 3000:3750
        ]
        field = small_field(ignore_label=255, stride=2)
        fitting = timed(field.fit, [image], [labels])[1]
        tenth = timed(field.predict, [image[:3162, :3162]])[1]
        # The process's own peak would count the pages of the memory maps.
        tracemalloc.start()
        seconds = timed(lambda: field.predict([image], out=[labels]))[1]
        peak = tracemalloc.get_traced_memory()[1] / 2**30
        tracemalloc.stop()
        corner = np.array(image[:2500, :2500])
    tiled = field.predict([corner])[0]
    tiling.TILE_BYTES = 2**40
    agreement = np.mean(tiled == field.predict([corner])[0])
    return (
        f"{SIDE} x {SIDE}: fit on one labelled window {fitting:.0f} s; predict {seconds:.0f} s, "
        f"{seconds / tenth:.1f} times that on a tenth of the pixels; {peak:.2f} GB allocated; "
        f"{agreement:.4%} of labels as without tiles"
    )


def main() -> None:
    parts = {part.__name__: part for part in (many, huge)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data")
    parser.add_argument("--parts", nargs="+", choices=parts, default=list(parts))
    options = parser.parse_args()
    for name in options.parts:
        print(in_own_process(parts[name], options.data), flush=True)


if __name__ == "__main__":
    main()
