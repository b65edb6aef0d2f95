"""From the files of one image to its array, in memory or by window."""

import math
import warnings
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._images.description import Description, describe
from .._images.image import Window, whole
from ._formats import TIFF, absolute, extension, open_raster
from ._grids import in_words, onto, steps_in_world, upright
from ._record import Raster, Read, look_up, masked, require

MOST_VALUES_IN_MEMORY = 2**26
MOST_PIXELS_IN_MEMORY = 2**24
CHUNK_PIXELS = 2**20
BORDER_RUN = 4
"""So many pixels of zeros, from a corner along an edge, are the start of a border."""

Sources = Path | Sequence[Path]
"""An image's file, or one for each of its channels."""


def open_image(files: Sources, stored: bool = False, must_fit: bool = False) -> Raster:
    """Return the record of an image as it is shown, with its bands on the finest of their grids.

    With ``stored``, a TIFF keeps its values, whatever palette, inversion or scale it has. With
    ``must_fit``, files of one shape that lie apart are an error, and not a warning.
    """
    rasters: list[Raster] = []
    for path in map(absolute, [files] if isinstance(files, str | Path) else files):
        if not any(path.resolve() in own.companions for own in rasters):
            raster = open_raster(path)
            if stored and extension(path) in TIFF:
                raster = replace(raster, table=None, scaling=None)
            rasters.append(upright(_in_colour(raster), raster.orientation))
    if len(rasters) == 1:
        return rasters[0]
    grid = max(rasters, key=lambda raster: math.prod(raster.shape))
    rasters = [_as_band_of(raster, grid, must_fit) for raster in rasters]
    names = tuple(name for raster in rasters for name in raster.band_names)
    n_bands, scaling = sum(raster.n_bands for raster in rasters), None
    if any(raster.scaling is not None for raster in rasters):
        unscaled = [np.array([[1], [0]], np.float32).repeat(own.n_bands, 1) for own in rasters]
        pairs = zip(rasters, unscaled, strict=True)
        scaling = np.hstack([same if own.scaling is None else own.scaling for own, same in pairs])
    return replace(
        grid,
        read=partial(_read_bands, [raster.read for raster in rasters]),
        n_bands=n_bands,
        bands="bands",
        band_names=names if len(names) == n_bands else (),
        no_data=next((own.no_data for own in rasters if own.no_data is not None), None),
        by_window=all(raster.by_window for raster in rasters),
        scaling=scaling,
    )


def read_image(files: Sources, lazy: bool | None = None, stored: bool = False) -> Any:
    """Return an image with any channels last; with ``lazy=None``, a Dask array if it is large."""
    raster = open_image(files, stored)
    lazy = is_large(raster) if lazy is None else lazy
    return describe(as_array(measured(raster, lazy), lazy), description(raster))


def description(raster: Raster) -> Description:
    return Description(raster.shape, steps_in_world(raster), raster.band_names)


def is_large(raster: Raster) -> bool:
    n_pixels = math.prod(raster.shape)
    return n_pixels > MOST_PIXELS_IN_MEMORY or n_pixels * raster.n_bands > MOST_VALUES_IN_MEMORY


def measured(raster: Raster, lazy: bool) -> Raster:
    """Return an image's record with its scale applied, and a map's border of zeros masked."""
    if not (lazy and raster.by_window):
        raster = raster.holding(raster.read(whole(raster.shape)))
    has_border = raster.place is not None and raster.no_data is None and _has_border(raster)
    if has_border:
        warnings.warn(
            f"{raster.path} has a border of zeros, but no no-data value. Pixels that are 0 in all "
            "bands are masked; if they are data, give the file another no-data value.",
            stacklevel=3,
        )
    return replace(raster, read=partial(_measure, raster.read, has_border, raster.scaling))


def as_array(raster: Raster, lazy: bool) -> Any:
    if not lazy:
        values = raster.values()
        return values if values.flags.c_contiguous else values.copy(order="C")
    corner = raster.values(whole((1,) * len(raster.shape)))
    source = _Windowed(raster, raster.shape + corner.shape[len(raster.shape) :], corner.dtype)
    side = round(CHUNK_PIXELS ** (1 / len(raster.shape)))
    chunks = (side,) * len(raster.shape) + (-1,) * raster.has_bands
    return require("dask.array").from_array(
        source, chunks, name=False, asarray=False, fancy=False, meta=corner[:0]
    )


def _in_colour(raster: Raster) -> Raster:
    if raster.table is None or raster.is_false_colour:
        return raster
    read, width = partial(_read_colours, raster.read, raster.table), raster.table.shape[1]
    bands = "colours" if width > 1 else raster.bands
    return replace(raster, read=read, n_bands=raster.n_bands * width, bands=bands, scaling=None)


def _read_colours(read: Read, table: NDArray[Any], window: Window) -> NDArray[Any]:
    return look_up(table, read(window))


def _as_band_of(raster: Raster, grid: Raster, must_fit: bool) -> Raster:
    fitted = onto(raster, grid)
    if fitted is None and raster.shape == grid.shape and not must_fit:
        warn_of_other_grid(raster, grid)
        return raster
    # A band of another resolution shows the same ground, give or take one of its pixels.
    steps = [
        (a or 1, b or 1) for a, b in zip(raster.spacing or (), grid.spacing or (), strict=False)
    ]
    misses = [
        abs(n * a - m * b) / a
        for n, m, (a, b) in zip(raster.shape, grid.shape, steps, strict=False)
    ]
    is_turned = sorted(raster.shape) == sorted(grid.shape)
    if fitted is None or fitted.shape != grid.shape or not (is_turned or max(misses) < 1):
        raise ValueError(
            f"The bands lie on different grids: {grid.path.name} has {in_words(grid)}, but "
            f"{raster.path} has {in_words(raster)}. Leave that band out, or resample it onto the "
            f"other; for maps: rio warp {raster.path.name} resampled.tif --like {grid.path.name}."
        )
    return fitted


def warn_of_other_grid(raster: Raster, grid: Raster) -> None:
    warnings.warn(
        f"By its {'affine' if raster.place is None else 'georeferencing'}, {raster.path} lies on "
        f"another grid than {grid.path.name}, but they are matched pixel by pixel. If both are "
        "placed rightly, resample it onto the image.",
        stacklevel=2,
    )


def _read_bands(reads: list[Read], window: Window) -> NDArray[Any]:
    parts = [read(window) for read in reads]
    join: Any = np.ma.concatenate if any(map(np.ma.isMaskedArray, parts)) else np.concatenate
    return join(parts, axis=-1)


def _has_border(raster: Raster) -> bool:
    if len(raster.shape) != 2 or min(raster.shape) < BORDER_RUN:
        return False
    ends = [[(slice(0, BORDER_RUN), 0), (slice(n - BORDER_RUN, n), -1)] for n in raster.shape]
    for (rows, row), (columns, column) in product(*ends):
        corner = raster.read((rows, columns))
        # In one band of signed numbers, such as heights, 0 is a value like any other.
        if corner.dtype.kind == "b" or (raster.n_bands == 1 and corner.dtype.kind != "u"):
            return False
        is_zero: Any = ~np.ma.filled(corner, 1).any(axis=-1)
        if is_zero[row].all() or is_zero[:, column].all():
            return True
    return False


def _measure(read: Read, has_border: bool, scaling: Any, window: Window) -> NDArray[Any]:
    values = read(window)
    if has_border:
        values = masked(values, np.all(np.ma.getdata(values) == 0, axis=-1, keepdims=True))
    return values if scaling is None else values * scaling[0] + scaling[1]


@dataclass(frozen=True)
class _Windowed:
    """What Dask needs of an array."""

    raster: Raster
    shape: tuple[int, ...]
    dtype: np.dtype[Any]

    @property
    def ndim(self) -> int:
        return len(self.shape)

    def __getitem__(self, key: Any) -> NDArray[Any]:
        # Dask joins the user's index with that of the chunk, so it may have steps or integers.
        key = key if isinstance(key, tuple) else (key,)
        key += (slice(None),) * (self.ndim - len(key))
        wanted = [np.arange(n)[part] for part, n in zip(key, self.raster.shape, strict=False)]
        window = tuple(
            slice(int(part.min()), int(part.max()) + 1) if part.size else slice(0, 1)
            for part in wanted
        )
        inside = [
            slice(None, None if places.size else 0, part.step) if isinstance(part, slice) else 0
            for part, places in zip(key, wanted, strict=False)
        ]
        return self.raster.values(window)[(*inside, *key[len(wanted) :], ...)].copy()
