"""Labels of any type, in memory or not, as the numbers that a file can hold."""

import math
import warnings
from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import pairwise, product
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from .._images.image import Window, load_masked, relative, whole
from .._images.sequences import is_dask
from .._utils.labels import check_classes, distinct_labels
from ._record import Colour, Raster, to_colour

PIECE_VALUES = 2**22


class Spool:
    """Pieces of an array that wait in a file: they may be costly to compute, and many.

    ``dask.array.store`` cannot do this: a cluster's workers do not share the file, and a full disk
    under a memory map ends the process.
    """

    def __init__(self, file: IO[bytes]) -> None:
        self._file = file
        self._pieces: list[tuple[Window, int, np.dtype[Any], tuple[int, ...]]] = []

    def add(self, window: Window, values: NDArray[Any]) -> None:
        self._pieces.append((window, self._file.tell(), values.dtype, values.shape))
        self._file.write(np.ascontiguousarray(values).data)
        self._file.flush()

    def read(self, window: Window) -> NDArray[Any]:
        _, _, dtype, shape = self._pieces[-1]  # The last piece has the widest type.
        values = np.empty([part.stop - part.start for part in window] + [shape[-1]], dtype)
        for place, offset, dtype, shape in self._pieces:
            ends = zip(place, window, strict=True)
            both = tuple(slice(max(a.start, b.start), min(a.stop, b.stop)) for a, b in ends)
            if all(part.start < part.stop for part in both):
                piece = np.memmap(self._file, dtype, "r", offset, shape)
                values[relative(both, window)] = piece[relative(both, place)]
        return values


def indexed(labels: NDArray[Any]) -> tuple[list[Any], NDArray[np.signedinteger[Any]]]:
    """Return the sorted labels of a map, and each pixel's place among them; -1 if it is masked."""
    used = np.ma.compressed(labels)
    # Label maps are mostly long runs, and text is slow to look up.
    starts = np.flatnonzero(np.concatenate([[True], used[1:] != used[:-1]])[: len(used)])
    found = distinct_labels(used[starts])
    places = np.full(labels.shape, -1, np.min_scalar_type(-1 - len(found)))
    runs = np.searchsorted(found, used[starts]).astype(places.dtype)
    places[~np.ma.getmaskarray(labels)] = runs.repeat(np.diff(starts, append=len(used)))
    return found.tolist(), places


def encode_reals(grid: Raster, array: Any, classes: Any, spool: Spool) -> Raster:
    """Return the record of marginals or another map of real numbers, with NaN for no data."""
    ndim, dtype = len(grid.shape), np.promote_types(array.dtype, np.float32)
    has_bands = len(array.shape) > ndim
    names = classes.values() if isinstance(classes, Mapping) else classes
    names = tuple(map(str, names)) if has_bands and classes is not None else ()
    if names and len(names) != array.shape[-1]:
        raise ValueError(
            f"classes has {len(names)} labels, but the marginals have {array.shape[-1]}."
        )

    def filled(values: NDArray[Any]) -> NDArray[Any]:
        values = np.ma.filled(values.astype(dtype, copy=False), np.nan)
        return values if has_bands else values[..., None]

    if is_dask(array):
        for window, values in _pieces(array, ndim):
            spool.add(window, filled(values))
    return replace(
        grid,
        read=spool.read if is_dask(array) else lambda window: filled(load_masked(array[window])),
        n_bands=array.shape[-1] if has_bands else 1,
        bands="bands" if has_bands else None,
        band_names=names,
        names=dict(enumerate(names)),
        no_data=math.nan,
    )


def encode_label_map(
    grid: Raster, array: Any, classes: Any, colors: Any, spool: Spool, types: tuple[Any, ...]
) -> Raster:
    """Return the record of labels, in the first of ``types`` that holds them and no data.

    That type is known only when all labels are, so the pieces wait as indices into those found.
    """
    found: dict[Any, int] = {}
    has_gaps = False
    for window, values in _pieces(array, len(array.shape)):
        present, places = indexed(values)
        codes = [found.setdefault(label, len(found)) for label in present]
        indices = np.array([*codes, -1], np.min_scalar_type(-1 - len(found)))[places]
        spool.add(window, indices[..., None])
        has_gaps |= np.ma.is_masked(values)
    labels = sorted(found) if classes is None else check_classes(list(classes), None).tolist()
    if unknown := found.keys() - set(labels):
        raise ValueError(f"The labels {sorted(unknown)[:5]} are not among classes.")
    is_text = any(isinstance(label, str | bytes) for label in labels)
    numbers = {label: n if is_text else int(label) for n, label in enumerate(labels)}
    names = dict(enumerate(np.array(labels).astype(str).tolist())) if is_text else {}
    if isinstance(classes, Mapping):
        names = {numbers[label]: str(name) for label, name in classes.items()}
    elif is_text and classes is None and grid.path.suffix.lower() not in (".geojson", ".gpkg"):
        warnings.warn(
            f"The file holds numbers for the names: {names}. For the same numbers in every file, "
            "pass classes=model.classes_.",
            stacklevel=3,
        )
    dtype, no_data = _smallest_type(set(numbers.values()), has_gaps, types)
    table = np.array([*(numbers[label] for label in found), no_data or 0], dtype)
    return replace(
        grid,
        read=lambda window: table[spool.read(window)],
        no_data=no_data,
        names=names,
        colors={} if colors is None else _colours(colors, numbers, classes is not None),
        highest_label=max(numbers.values(), default=0),
    )


def _colours(colors: Any, numbers: dict[Any, int], are_listed: bool) -> dict[int, Colour]:
    """Return the colour of each number in the file."""
    if not isinstance(colors, Mapping):
        colors = list(colors)
        if len(colors) == len(numbers):
            colors = dict(zip(numbers, colors, strict=True))
        elif not are_listed and all(n in range(len(colors)) for n in numbers):
            colors = {n: colors[n] for n in numbers.values()}
        else:
            raise ValueError(
                f"colors has {len(colors)} colours for {len(numbers)} classes. Give one for each, "
                "in the order of classes, or a dict from label to colour."
            )
    if colors and numbers and are_listed and not colors.keys() & numbers.keys():
        raise ValueError(
            f"colors names {list(colors)[:5]}, but the labels are {list(numbers)[:5]}."
        )
    return {numbers[label]: to_colour(rgb) for label, rgb in colors.items() if label in numbers}


def _smallest_type(
    numbers: set[int], has_gaps: bool, types: tuple[Any, ...]
) -> tuple[np.dtype[Any], int | None]:
    """Return a type for the numbers and, if there are gaps, its highest value that is none."""
    for dtype in types:
        limits = np.iinfo(dtype)
        highest = min(limits.max, 2**53)  # GDAL passes the value on as a float.
        free = next((n for n in range(highest, limits.min - 1, -1) if n not in numbers), None)
        fits = limits.min <= min(numbers, default=0) and max(numbers, default=0) <= limits.max
        if fits and not (has_gaps and free is None):
            return np.dtype(dtype), free if has_gaps else None
    raise ValueError(f"Labels from {min(numbers)} to {max(numbers)} do not fit {np.dtype(dtype)}.")


def _pieces(array: Any, ndim: int) -> Iterator[tuple[Window, NDArray[Any]]]:
    """Yield an array in pieces, of which each is computed once and has all of any last axis."""
    if not is_dask(array):
        rows = max(PIECE_VALUES // math.prod(array.shape[1:]), 1)
        for start in range(0, array.shape[0], rows):
            window = (slice(start, min(start + rows, array.shape[0])), *whole(array.shape[1:ndim]))
            yield window, load_masked(array[window])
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
        yield from zip(batch, map(load_masked, parts), strict=True)
