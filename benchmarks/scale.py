"""Memory and time on much data: many images, one huge image, and ten times the work.

python benchmarks/scale.py DATA [--parts many huge]

Each part runs in its own process, with two threads.
"""

import argparse
import tempfile
import tracemalloc
from functools import partial
from pathlib import Path
from typing import Any

import _datasets
import numpy as np
from _measuring import in_own_process, in_turns, peak_gigabytes, timed
from numpy.lib.format import open_memmap
from sklearn.pipeline import make_pipeline

from sklearn_dtf import DecisionTreeField, IoUDecisionRule
from sklearn_dtf._images.lazy import LazySequence
from sklearn_dtf._prediction import tiling

SIDE, PIECE, UNLABELLED = 10_000, 500, 255


def small_field(**settings: Any) -> DecisionTreeField:
    return DecisionTreeField(100, n_jobs=2, random_state=0, **settings)


def many(root: str) -> None:
    X, y, more_X, more_y = _datasets.labelmefacade(root)

    def both(first: Any, second: Any) -> LazySequence:
        return LazySequence(lambda i: first[i] if i < 100 else second[(i - 100) % 845], range(1000))

    images, labels = both(X, more_X), both(y, more_y)
    pipeline = make_pipeline(small_field(), IoUDecisionRule(n_jobs=2))
    few, more = (timed(pipeline.fit, images[:n], labels[:n])[1] for n in (100, 1000))
    print(f"pipeline on 1,000 lazy photographs: {more:.0f} s, {more / few:.1f} times that on 100")
    print(f"peak resident memory: {peak_gigabytes():.1f} GB")
    _, (few, more) = in_turns([partial(pipeline.predict, images[:n]) for n in (20, 200)], 3)
    print(f"labelling 200: {more:.1f} s, {more / few:.1f} times that of 20", flush=True)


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
        field = small_field(ignore_label=UNLABELLED, stride=4)
        print(f"fit on one labelled window: {timed(field.fit, [image], [labels])[1]:.0f} s")

        def label(side: int) -> None:
            field.predict([image[:side, :side]], out=[labels[:side, :side]])

        sides = (1000, 3162, SIDE)
        for n_jobs, own in ((1, sides[:2]), (2, sides[1:])):
            field.set_params(n_jobs=n_jobs)
            _, (less, more) = in_turns([partial(label, side) for side in own], 3 // n_jobs)
            print(
                f"{n_jobs} thread(s), side {own[1]}: {more:.1f} s, {more / less:.1f} times {own[0]}"
            )
        # The process's own peak would count the pages of the memory maps.
        tracemalloc.start()
        label(SIDE)
        print(f"allocated at most {tracemalloc.get_traced_memory()[1] / 1e9:.2f} GB", flush=True)
        tracemalloc.stop()
        corner = np.array(image[:5000, :5000])
    tiled = field.predict([corner])[0]
    tiling.TILE_BYTES = 2**40
    print(
        f"labels as without tiles: {np.mean(tiled == field.predict([corner])[0]):.4%}", flush=True
    )


def main() -> None:
    parts = {part.__name__: part for part in (many, huge)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data")
    parser.add_argument("--parts", nargs="+", choices=parts, default=list(parts))
    options = parser.parse_args()
    for name in options.parts:
        in_own_process(parts[name], options.data)


if __name__ == "__main__":
    main()
