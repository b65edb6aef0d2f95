"""Results on a Dask image as a Dask array, with one task for each tile."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._graph.lattice import Tile, window_shape
from .._images.filling import with_fill_value
from .._images.image import Image
from .._images.label_maps import LabelMap
from .._model.fitted_field import Known
from .._runtime.threads import SERIAL
from .tiling import Compute, Tiler, on_user_axes


def run_lazily(
    tiler: Tiler,
    compute: Compute,
    image: Image,
    known: LabelMap | None,
    tail: tuple[int, ...],
    dtype: np.dtype[Any],
    fill_value: Any = None,
) -> Any:
    """Return what ``tiler.run`` would, unevaluated. Each pixel has results of shape ``tail``."""
    import dask
    import dask.array as da

    overview = image.overview if tiler.channels.normalize else None
    shared = dask.delayed((compute, image.without_data(), overview, fill_value), traverse=False)
    tiles = tiler.tiles(image.shape)
    grid = np.empty([len({tile.core[a].start for tile in tiles}) for a in range(3)], object)
    for index, tile in zip(np.ndindex(grid.shape), tiles, strict=True):
        fixed = None if known is None else known.indices(tile.window, tiler.classes)
        beliefs = None if image.beliefs is None else image.beliefs[tile.window[3 - image.ndim :]]
        task = dask.delayed(_on_tile)(
            shared, image.cut(tile.window), beliefs, fixed, dask.delayed(tile, traverse=False)
        )
        shape = window_shape(tile.core)[3 - image.ndim :] + tail
        grid[index] = da.from_delayed(task, shape, dtype)
    return da.block(grid.reshape(grid.shape[3 - image.ndim :] + (1,) * len(tail)).tolist())


def _on_tile(
    shared: tuple[Compute, Image, Any, Any], pixels: Any, beliefs: Any, known: Known, tile: Tile
) -> NDArray[Any]:
    compute, template, overview, fill_value = shared
    crop = template.crop_of(pixels, beliefs, tile.window, overview)
    part = on_user_axes(compute(crop, known, SERIAL), crop.valid, tile.inner, template.ndim)
    return with_fill_value(part, fill_value)
