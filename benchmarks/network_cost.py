"""What ``features="pretrained"`` costs beside the filters alone: a refit's time, and memory.

    python benchmarks/network_cost.py DATA

A refit follows one round of corrections on three images, and includes labelling them again. Its
ratio should be at most 1.5. The memory is the peak of a process that labels one image.
"""

import argparse
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from _measuring import in_own_process, in_turns, peak_gigabytes
from _painter import corrected, first_strokes
from suite import DataSet, field
from threadpoolctl import threadpool_limits

FEATURES = (None, "pretrained")


def painted(folder: Path) -> tuple[list[Any], list[Any]]:
    data, rng = DataSet.load(folder), np.random.default_rng(0)
    X, truths = data.X[::2], data.y[::2]
    strokes = [first_strokes(truth, rng) for truth in truths]
    shown = field(X, strokes, 0, features="pretrained")(X)
    return X, [corrected(*own, rng) for own in zip(strokes, truths, shown, strict=True)]


def refit(X: Any, strokes: Any, features: Any) -> Any:
    return field(X, strokes, 0, features=features)(X)


def peak(folder: Path, n_tiles: int) -> float:
    X, strokes = painted(folder)
    large = np.tile(X[0], (n_tiles, n_tiles, 1))
    noise = np.random.default_rng(0).integers(2, size=large.shape, dtype=np.uint8)
    field(X, strokes, 0, features="pretrained")([large ^ noise])  # No two windows are equal.
    return peak_gigabytes()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path)
    parser.add_argument("--sets", nargs="+", default=["aerial", "blood", "hearts", "membranes"])
    parser.add_argument("--tiles", type=int, nargs="*", default=[1, 3, 10], help="along a side")
    options = parser.parse_args()
    suite = options.data / "suite"
    print("set          filters, s  pretrained, s  ratio")
    for name in options.sets:
        X, strokes = painted(suite / name)
        with threadpool_limits(1):
            _, (plain, ours) = in_turns([partial(refit, X, strokes, own) for own in FEATURES], 5)
        print(f"{name:12} {plain:10.2f} {ours:14.2f} {ours / plain:6.2f}", flush=True)
    for n_tiles in options.tiles:
        gigabytes = in_own_process(peak, suite / "aerial", n_tiles)
        print(f"{n_tiles**2:4} times the pixels: {gigabytes:.2f} GB", flush=True)


if __name__ == "__main__":
    main()
