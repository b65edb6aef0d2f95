"""A chunk of the user's input, and how arrays are cut into chunks without being copied."""

import itertools
import math
import pickle
import tempfile
import weakref
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..._images.sequences import LazySequence, is_elsewhere

VALUES_PER_CHUNK = 1 << 18
"""A chunk of this size stays in the processor's cache."""
VALUES_PER_READ = 1 << 24
VALUES_HELD = 1 << 23

Window = tuple[slice, ...]


@dataclass(frozen=True)
class Chunk:
    """A window of one array of marginals, with its labels and weights, all as they were given.

    Each array has its columns first, and then the axes of the window. The columns of ``values``
    are classes, channels or samples. ``y`` has one column, or one for each channel of multilabel
    input, and ``sample_weight`` has one.
    """

    item: int | None  # the array's index in X, or None if X is one array
    item_shape: tuple[int, ...]  # without the class axis
    class_axis: int | None
    window: Window
    values: NDArray[Any]
    y: NDArray[Any] | None
    sample_weight: NDArray[Any] | None

    @property
    def first_image(self) -> int:
        return self.window[0].start if self.item is None else self.item

    @cached_property
    def has_data(self) -> NDArray[np.bool_] | None:
        """Tell which pixels are not masked; None unless X is a masked array."""
        if not np.ma.isMaskedArray(self.values):
            return None
        return ~np.ma.getmaskarray(self.values).any(axis=0).ravel()

    def images(self) -> NDArray[np.float64]:
        """Return the number of the image of each pixel that is not masked."""
        shape = self.values.shape[1:]
        numbers = self.first_image + np.arange(shape[0] if self.item is None else 1, dtype=float)
        return self.pixels(numbers.repeat(math.prod(shape) // max(len(numbers), 1))[np.newaxis])[0]

    def pixels(self, array: NDArray[Any]) -> NDArray[Any]:
        """Return an array of this chunk as (n_columns, n_pixels), without the masked pixels."""
        array = array.reshape(len(array), -1)
        return array if self.has_data is None else array.compress(self.has_data, axis=1)


def item_name(item: int | None, argument: str = "X") -> str:
    """Return what errors call an item of an argument."""
    return argument if item is None else f"image {item} of {argument}"


def without_axis(sizes: Sequence[Any], axis: int | None) -> tuple[Any, ...]:
    return tuple(size for index, size in enumerate(sizes) if index != axis)


def regions(array: Any, class_axis: int | None, *, by_image: bool = False) -> Iterator[Window]:
    """Yield the parts in which to read an array: all of it, if it is in memory."""
    shape = without_axis(array.shape, class_axis)
    if not is_elsewhere(array):
        return _grid(shape, shape)
    if array.chunks is not None and not by_image:
        return _grid(shape, without_axis(array.chunks, class_axis))
    n_rows = 1 if by_image else VALUES_PER_READ * shape[0] // max(1, math.prod(array.shape))
    return _grid(shape, [n_rows, *shape[1:]])


def cut(shape: tuple[int, ...], n_columns: int, *, by_image: bool = False) -> Iterator[Window]:
    """Yield the windows of the chunks, in C order; ``by_image``, none spans two items of axis 0."""
    room = VALUES_PER_CHUNK // n_columns
    steps: list[int] = []
    for size in reversed(shape):
        steps.insert(0, min(size, room))
        room //= max(size, 1)
    if by_image:
        steps[0] = 1
    return _grid(shape, steps)


def _grid(shape: tuple[int, ...], steps: Sequence[Any]) -> Iterator[Window]:
    """Yield the windows of a grid. An axis has one step, or as in Dask a tuple of steps."""
    axes = []
    for size, step in zip(shape, steps, strict=True):
        if isinstance(step, tuple):
            edges = np.cumsum([0, *step]).tolist()
        else:
            edges = [*range(0, max(size, 1), max(step, 1)), size]
        axes.append([slice(start, stop) for start, stop in itertools.pairwise(edges)])
    return itertools.product(*axes)


def for_many_passes(convert: Callable[[Any], Any], parts: Sequence[Any]) -> Sequence[Any]:
    """Return ``convert`` of each part. The first are held; the rest are computed in each pass."""
    held: list[Any] = []
    size = 0
    while len(held) < len(parts) and size < VALUES_HELD:
        held.append(convert(parts[len(held)]))
        size += held[-1].size
    return LazySequence(
        lambda i: held[i] if i < len(held) else convert(parts[i]), range(len(parts))
    )


def spool(chunks: Iterable[Chunk]) -> Sequence[Chunk]:
    """Write the chunks to a temporary file, so that each is computed once and none is held.

    The sequence is for one thread.
    """
    file = tempfile.TemporaryFile()  # noqa: SIM115  It lives as long as the sequence.
    offsets: list[int] = []

    def read(index: int) -> Chunk:
        file.seek(offsets[index])
        return pickle.load(file)

    weakref.finalize(read, file.close)
    for chunk in chunks:
        offsets.append(file.tell())
        pickle.dump(chunk, file, protocol=5)
    return LazySequence(read, range(len(offsets)))
