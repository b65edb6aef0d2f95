"""Cut arrays of marginals into tiles that fit the processor's cache, without copying them."""

import itertools
import math
import pickle
import tempfile
import threading
import weakref
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..._images.lazy import LazySequence

VALUES_PER_TILE = 1 << 18
VALUES_PER_READ = 1 << 24
TILES_HELD = 32
"""Up to this many tiles are converted once and held; more are converted again in each pass."""

Key = tuple[slice, ...]


@dataclass(frozen=True)
class Place:
    """Where a tile lies: it is ``X[item][region][key]``, leaving aside the class axis."""

    item: int | None  # None when X is one array
    whole: tuple[int, ...]  # the shape of the item
    axis: int | None  # where the item has its class axis, if it has one
    region: Key  # the part of the item that was read at once
    key: Key
    shape: tuple[int, ...]

    @property
    def start(self) -> tuple[int, ...]:
        """Return the position of the tile's first pixel in the item."""
        return tuple(a.start + b.start for a, b in zip(self.region, self.key, strict=True))

    def name(self, array: str = "X") -> str:
        """Return what errors call the item."""
        return array if self.item is None else f"image {self.item} of {array}"


@dataclass(frozen=True)
class Tile:
    """Values as the user gave them, of shape ``(*place.shape, n_columns)``."""

    place: Place
    values: NDArray[Any]


def cut(shape: tuple[int, ...], n_columns: int, *, by_image: bool = False) -> Iterator[Key]:
    """Yield tiles of ``shape`` in C order; with ``by_image`` none spans two items of axis 0."""
    room = max(1, VALUES_PER_TILE // max(n_columns, 1))
    steps: list[int] = []
    for size in reversed(shape):
        steps.insert(0, max(1, min(size, room)))
        room = room // max(size, 1)
    if by_image:
        steps[0] = 1
    return _grid(shape, steps)


def regions(array: Any, axis: int | None, *, by_image: bool) -> Iterator[Key]:
    """Yield the parts in which to read an array that is not in memory: its chunks, if any."""
    shape = tuple(size for i, size in enumerate(array.shape) if i != axis)
    chunks = getattr(array, "chunks", None)
    if chunks is not None and not by_image:
        return _grid(shape, [size for i, size in enumerate(chunks) if i != axis])
    step = 1 if by_image else VALUES_PER_READ * shape[0] // max(1, math.prod(array.shape))
    return _grid(shape, [step, *shape[1:]])


def _grid(shape: tuple[int, ...], steps: Sequence[Any]) -> Iterator[Key]:
    """Yield the cells of a grid. An axis has one step, or the size of each cell."""
    axes = []
    for size, step in zip(shape, steps, strict=True):
        if isinstance(step, tuple):
            edges = np.cumsum([0, *step]).tolist()
        else:
            edges = [*range(0, max(size, 1), max(step, 1)), size]
        axes.append([slice(start, stop) for start, stop in itertools.pairwise(edges)])
    return itertools.product(*axes)


def extent(key: Key) -> tuple[int, ...]:
    return tuple(part.stop - part.start for part in key)


def spool(tiles: Iterable[Tile]) -> Sequence[Tile]:
    """Write the tiles to a temporary file, so that each is computed once and none is held."""
    file = tempfile.TemporaryFile()  # noqa: SIM115  It lives as long as the sequence.
    lock = threading.Lock()
    offsets: list[int] = []

    def read(index: int) -> Tile:
        with lock:
            file.seek(offsets[index])
            return pickle.load(file)

    weakref.finalize(read, file.close)
    for tile in tiles:
        offsets.append(file.tell())
        pickle.dump(replace(tile, values=tile.values.copy()), file, protocol=5)
    return LazySequence(read, range(len(offsets)))
