"""From the files of one image to its array, in memory or by window."""

import math
import uuid
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._images.description import Description, describe
from .._images.image import Window, whole
from ._formats import TIFF, absolute, extension, open_raster
from ._grids import as_band_of, steps_in_world, upright
from ._pixel_size import PixelSize, stated_size
from ._record import Raster, Read, look_up, require

MOST_VALUES_IN_MEMORY = 2**26
MOST_PIXELS_IN_MEMORY = 2**24
CHUNK_PIXELS = 2**20
UNSCALED = np.array([[1], [0]], np.float32)
BORDER_RUN = 4
"""So many pixels of zeros, from a corner along an edge, are the start of a border."""

Sources = Path | Sequence[Path]
"""An image's file, or one for each of its channels."""


def open_image(files: Sources, stored: bool = False) -> Raster:
    """Return the record of an image as it is shown, with its bands on the finest of their grids.

    With ``stored``, a TIFF keeps its values, whatever palette, inversion or scale it has.
    """
    rasters: list[Raster] = []
    for path in map(absolute, [files] if isinstance(files, str | Path) else files):
        if not any(path.resolve() in earlier.companions for earlier in rasters):
            raster = open_raster(path)
            if stored and extension(path) in TIFF:
                raster = replace(raster, table=None, scaling=None)
            rasters.append(upright(_in_colour(raster), raster.orientation))
    if len(rasters) == 1:
        return rasters[0]
    grid = max(rasters, key=lambda raster: math.prod(raster.shape))
    rasters = [as_band_of(raster, grid) for raster in rasters]
    names = tuple(name for raster in rasters for name in raster.band_names)
    n_bands, scaling = sum(raster.n_bands for raster in rasters), None
    if any(raster.scaling is not None for raster in rasters):
        scaling = np.hstack(
            [
                np.tile(UNSCALED, band.n_bands) if band.scaling is None else band.scaling
                for band in rasters
            ]
        )
    return replace(
        grid,
        read=partial(_read_bands, [raster.read for raster in rasters]),
        n_bands=n_bands,
        bands="bands",
        band_names=names if len(names) == n_bands else (),
        no_data=next((band.no_data for band in rasters if band.no_data is not None), None),
        by_window=all(raster.by_window for raster in rasters),
        scaling=scaling,
    )


def read_image(raster: Raster, lazy: bool | None = None) -> Any:
    """Return an image with any channels last; with ``lazy=None``, a Dask array if it is large."""
    lazy = is_large(raster) if lazy is None else lazy
    return describe(as_array(measured(raster, lazy), lazy), description(raster))


def description(
    raster: Raster, axes: Sequence[int] = (), size: PixelSize | None = None
) -> Description:
    """Return what a file says of all its axes, or of some. ``size`` overrules what it states."""
    axes = list(axes or range(len(raster.shape)))
    steps, size = steps_in_world(raster), size or stated_size(raster)
    return Description(
        tuple(raster.shape[axis] for axis in axes),
        None if steps is None else steps[axes],
        raster.band_names,
        None if size is None else tuple(size.microns[axis] for axis in axes),
    )


def is_large(raster: Raster) -> bool:
    n_pixels = math.prod(raster.shape)
    return n_pixels > MOST_PIXELS_IN_MEMORY or n_pixels * raster.n_bands > MOST_VALUES_IN_MEMORY


def measured(raster: Raster, lazy: bool) -> Raster:
    """Return an image's record with its scale applied."""
    if not (lazy and raster.by_window):
        raster = raster.holding(raster.read(whole(raster.shape)))
    if _has_undeclared_border(raster):
        raise ValueError(
            f"{raster.path} has a border of zeros, but no no-data value. If nothing was measured "
            f"there, say so in each band's file: rio edit-info --nodata 0 {raster.path.name}. "
            "If the zeros are data, give a value that no pixel has. A cloud-optimised GeoTIFF must "
            "first be copied, with rio convert."
        )
    if raster.scaling is None:
        return raster
    return replace(raster, read=partial(_read_scaled, raster.read, raster.scaling))


def as_array(raster: Raster, lazy: bool | None) -> Any:
    """Return the values in memory, or as a Dask array; with ``lazy=None``, if they are many."""
    if not (is_large(raster) if lazy is None else lazy):
        values = raster.values()
        return values if values.flags.c_contiguous else values.copy(order="C")
    empty = raster.values(whole((1,) * len(raster.shape)))[:0]
    shape = raster.shape + empty.shape[len(raster.shape) :]
    side = round(CHUNK_PIXELS ** (1 / len(raster.shape)))
    sides = (side,) * len(raster.shape) + shape[len(raster.shape) :]
    dask_array = require("dask.array")
    return dask_array.map_blocks(
        partial(_read_chunk, raster),
        chunks=dask_array.core.normalize_chunks(sides, shape),
        meta=empty,
        name=f"read-{uuid.uuid4().hex}",  # Dask would otherwise hash all that is in memory.
    )


def _read_chunk(raster: Raster, block_info: Any = None) -> NDArray[Any]:
    ends = block_info[None]["array-location"][: len(raster.shape)]
    return raster.values(tuple(slice(start, stop) for start, stop in ends)).copy()


def _in_colour(raster: Raster) -> Raster:
    if raster.table is None or raster.is_false_colour:
        return raster
    read, width = partial(_read_colours, raster.read, raster.table), raster.table.shape[1]
    bands = "colours" if width > 1 else raster.bands
    return replace(raster, read=read, n_bands=raster.n_bands * width, bands=bands, scaling=None)


def _read_colours(read: Read, table: NDArray[Any], window: Window) -> NDArray[Any]:
    return look_up(table, read(window))


def _read_bands(reads: list[Read], window: Window) -> NDArray[Any]:
    parts = [read(window) for read in reads]
    join: Any = np.ma.concatenate if any(map(np.ma.isMaskedArray, parts)) else np.concatenate
    return join(parts, axis=-1)


def _has_undeclared_border(raster: Raster) -> bool:
    """Tell whether a map of several bands, with no no-data value, has zeros from a corner."""
    has_bands = raster.n_bands > 1 and raster.table is None and len(raster.shape) == 2
    if (
        not (raster.place and has_bands and raster.no_data is None)
        or min(raster.shape) < BORDER_RUN
    ):
        return False
    ends = [[(slice(0, BORDER_RUN), 0), (slice(n - BORDER_RUN, n), -1)] for n in raster.shape]
    for (rows, row), (columns, column) in product(*ends):
        is_zero: Any = ~np.ma.filled(raster.read((rows, columns)), 1).any(axis=-1)
        if is_zero[row].all() or is_zero[:, column].all():
            return True
    return False


def _read_scaled(read: Read, scaling: NDArray[np.float32], window: Window) -> NDArray[Any]:
    return read(window) * scaling[0] + scaling[1]
