"""Labels of any type, in memory or not, as the numbers that a file can hold."""

import math
import pickle
import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import pairwise, product
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from .._images.image import Window
from .._images.lazy import is_dask
from .._images.sequences import load
from .._validation.labels import UNLABELLED, check_classes, distinct_labels, encode_labels

PIECE_VALUES = 2**22
INTEGER_TYPES = (np.uint8, np.uint16, np.int16, np.int32, np.uint32, np.int64, np.uint64)
"""In the order in which other programs take them."""

Pieces = Iterator[tuple[Window, NDArray[Any]]]


@dataclass(frozen=True)
class Encoded:
    """What is to be written: labels, or for each pixel one or more real numbers."""

    shape: tuple[int, ...]
    ndim: int
    """The number of spatial axes. Marginals have one more."""
    dtype: np.dtype[Any]
    no_data: float | None
    names: list[str]
    """Of the values 0, 1, ... or of the last axis; empty where the values are the labels."""
    pieces: Callable[[], Pieces]

    def whole(self) -> NDArray[Any]:
        array = np.empty(self.shape, self.dtype)
        for window, values in self.pieces():
            array[window] = values
        return array


def encode_reals(array: Any, ndim: int, classes: Any) -> Encoded:
    """Encode marginals or another map of real numbers, with NaN for no data."""
    shape, dtype = tuple(array.shape), np.promote_types(array.dtype, np.float32)
    names = [] if classes is None or len(shape) == ndim else [str(name) for name in classes]
    if names and len(names) != shape[-1]:
        raise ValueError(f"classes has {len(names)} labels, but the marginals have {shape[-1]}.")

    def pieces() -> Pieces:
        for window, values in _read(array, ndim):
            yield window, np.ma.filled(values.astype(dtype, copy=False), np.nan)

    return Encoded(shape, ndim, dtype, math.nan, names, pieces)


def encode_label_map(array: Any, classes: Any, spool: IO[bytes]) -> Encoded:
    """Encode labels in the smallest type that holds them and a value for no data.

    That type is known only when all are, and they may be costly to compute and too many to hold.
    So each piece waits in ``spool``, as indices into its own labels.
    """
    found, has_gaps = [], False
    for window, values in _read(array, len(array.shape)):
        data, labelled = np.ma.getdata(values), ~np.ma.getmaskarray(values)
        found.append(distinct_labels(data[labelled]))
        indices = encode_labels(data, labelled, found[-1], "labels")
        pickle.dump((window, indices.astype(np.min_scalar_type(-1 - len(found[-1])))), spool)
        has_gaps |= not labelled.all()
    present = distinct_labels(np.concatenate(found))
    labels = present if classes is None else check_classes(classes, None)
    if unknown := set(present.tolist()) - set(labels.tolist()):
        raise ValueError(f"The labels {sorted(unknown)[:5]} are not among classes.")
    names = []
    if any(isinstance(label, str | bytes) for label in labels.tolist()):
        names = labels.astype(str).tolist()
        if classes is None:
            warnings.warn(
                f"The file holds numbers for the names: {dict(enumerate(names))}. For the same "
                "numbers in every file, pass classes=model.classes_.",
                stacklevel=3,
            )
    numbers = {label: n if names else int(label) for n, label in enumerate(labels.tolist())}
    dtype, no_data = _smallest_type(set(numbers.values()), has_gaps)

    def pieces() -> Pieces:
        spool.seek(0)
        for own in found:
            table = np.array([*(numbers[label] for label in own.tolist()), 0], dtype)
            table[UNLABELLED] = no_data or 0
            window, indices = pickle.load(spool)
            yield window, table[indices]

    return Encoded(tuple(array.shape), len(array.shape), dtype, no_data, names, pieces)


def _smallest_type(numbers: set[int], has_gaps: bool) -> tuple[np.dtype[Any], int | None]:
    """Return a type for the numbers and, if there are gaps, its highest value that is none."""
    for dtype in INTEGER_TYPES:
        limits = np.iinfo(dtype)
        highest = min(limits.max, 2**53)  # GDAL passes the value on as a float.
        free = next((n for n in range(highest, limits.min - 1, -1) if n not in numbers), None)
        fits = limits.min <= min(numbers, default=0) and max(numbers, default=0) <= limits.max
        if fits and not (has_gaps and free is None):
            return np.dtype(dtype), free if has_gaps else None
    raise ValueError(f"Labels from {min(numbers)} to {max(numbers)} fit no type of 64 bits.")


def _read(array: Any, ndim: int) -> Pieces:
    """Yield an array in pieces, of which each is computed once and has all of any last axis."""
    if not is_dask(array):
        rows = max(PIECE_VALUES // math.prod(array.shape[1:]), 1)
        for start in range(0, array.shape[0], rows):
            window = tuple(slice(0, n) for n in array.shape[1:ndim])
            window = (slice(start, min(start + rows, array.shape[0])), *window)
            yield window, load(array[window])
        return
    import dask

    edges = [np.cumsum([0, *sizes]).tolist() for sizes in array.chunks[:ndim]]
    windows = list(product(*([slice(*pair) for pair in pairwise(axis)] for axis in edges)))
    n_workers = dask.config.get("num_workers", None) or 1
    # Each thread that has worked on a tile keeps much of its memory, so use no more than asked.
    scheduler = dask.config.get("scheduler", "threads" if n_workers > 1 else "synchronous")
    for start in range(0, len(windows), n_workers):
        batch = windows[start : start + n_workers]
        parts = dask.compute(*(array[window] for window in batch), scheduler=scheduler)
        yield from zip(batch, map(load, parts), strict=True)
