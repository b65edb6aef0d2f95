"""One scene from its band files, in memory or by window."""

import math
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._images.image import Window, whole
from ._files import PathLike, absolute, read_header, read_image, windowed_rasters
from ._pairing import band_files
from ._picture import Header, require, stack_channels
from ._polygons import read_polygons
from ._rasters import Raster, describe, same_grid

MOST_VALUES_IN_MEMORY = 2**26
MOST_PIXELS_IN_MEMORY = 2**24
CHUNK_SIDE = 1024


def load_scene(
    bands: PathLike | Sequence[PathLike],
    polygons: PathLike | None = None,
    *,
    column: str | None = None,
    layer: str | None = None,
) -> tuple[list[Any], list[Any] | None]:
    """Read one scene, and its labels from a vector file.

    It needs the extra ``image``; for polygons or a large scene, the extra ``geo``.

    Parameters
    ----------
    bands : str, path or list of them
        One raster in any format that GDAL reads, or several on one grid, whose bands follow one
        another. A pattern such as ``"scene_B*.tif"`` gives the files in their natural order.
    polygons : str, path or None, default=None
        Polygons, lines or points in any format and coordinate system: a shapefile, GeoPackage or
        GeoJSON, for example. Those of QuPath, and any on an image without georeferencing, are in
        pixels from the top left corner, with ``y`` down or, as in QGIS, up.
    column : str or None, default=None
        The attribute that holds the class, as whole numbers or strings. By default it is the only
        one, or the one called ``class``, ``classification`` or ``label``.
    layer : str or None, default=None
        The layer of a vector file that has several.

    Returns
    -------
    X : list of one masked array of shape (height, width, n_bands)
        The values, with any scale and offset that the files declare, and masked where there is no
        data. Above 16 million pixels or 67 million values it is a Dask array. That reads a TIFF
        or another of GDAL's rasters by window; a PNG or JPEG is held in memory.
    y : list of one masked array of shape (height, width), or None
        The class of the polygon around each pixel's centre. Masked where there is none, where
        classes overlap, and where the scene has no data. A Dask array if the scene is one.

    Examples
    --------
    >>> import json, pathlib, PIL.Image
    >>> from sklearn_dtf.datasets import load_scene
    >>> PIL.Image.new("RGB", (30, 20)).save("slide.png")
    >>> ring = [[0, 0], [4, 0], [4, 2], [0, 2], [0, 0]]
    >>> feature = {
    ...     "type": "Feature",
    ...     "geometry": {"type": "Polygon", "coordinates": [ring]},
    ...     "properties": {"classification": {"name": "Tumor"}},
    ... }
    >>> _ = pathlib.Path("slide.geojson").write_text(json.dumps(feature))
    >>> X, y = load_scene("slide.png", "slide.geojson")
    >>> X[0].shape, y[0].compressed().tolist() == ["Tumor"] * 8
    ((20, 30, 3), True)
    """
    files = band_files(bands, "bands")
    headers = [read_header(path) for path in files]
    _check_grids(files, headers)
    grid, n_pixels = headers[0], math.prod(headers[0].shape)
    n_values = n_pixels * sum(header.n_channels for header in headers)
    is_large = n_pixels > MOST_PIXELS_IN_MEMORY or n_values > MOST_VALUES_IN_MEMORY
    read: Callable[[Window], NDArray[Any]]
    if is_large and all(found := [windowed_rasters(path) for path in files]):
        read = partial(_read_window, [raster for rasters in found for raster in rasters or ()])
    else:
        read = _stack([read_image(path) for path in files]).__getitem__
    shape = grid.upright_shape
    scene = _lazily(read, shape) if is_large else read(whole(shape))
    if polygons is None:
        return [scene], None
    drawn = read_polygons(absolute(polygons), column, layer, grid)
    drawn.report(shape, read)
    label = partial(drawn.labels, read)
    return [scene], [_lazily(label, shape) if is_large else label(whole(shape))]


def _check_grids(files: list[Path], headers: list[Header]) -> None:
    for path, header in zip(files, headers, strict=True):
        if len(header.shape) != 2:
            raise ValueError(
                f"{path} has the shape {header.shape}, and does not say which axis holds the "
                "bands; a scene has two axes and bands. Read volumes with load_folder."
            )
        if not same_grid(header, headers[0]):
            raise ValueError(
                f"The bands lie on different grids: {files[0].name} has {describe(headers[0])}, "
                f"but {path} has {describe(header)}. Leave that band out, or resample it: rio warp "
                f"{path.name} resampled.tif --like {files[0].name}."
            )


def _read_window(rasters: list[Raster], window: Window) -> NDArray[Any]:
    return _stack([raster.read(window).image() for raster in rasters])


def _stack(images: list[NDArray[Any]]) -> NDArray[Any]:
    scene = np.ma.asarray(stack_channels(images, 2))
    if np.ma.is_masked(scene):
        missing: Any = np.ma.getmaskarray(scene)
        anywhere = missing.any(axis=-1)
        partly = anywhere & ~missing.all(axis=-1)
        if (missing[partly] & (scene.data[partly] == 0)).any():
            warnings.warn(
                "Some pixels have the no-data value 0 in only some of the band files, and are "
                "masked. If 0 is a measurement there, as over dark water, stack the bands in one "
                "file: rio stack.",
                stacklevel=2,
            )
        scene[anywhere] = np.ma.masked
    return scene


@dataclass(frozen=True)
class _Windowed:
    """What Dask needs of an array, around a function that reads a window with all its bands."""

    read: Callable[[Window], NDArray[Any]]
    shape: tuple[int, ...]
    dtype: np.dtype[Any]

    @property
    def ndim(self) -> int:
        return len(self.shape)

    def __getitem__(self, key: Any) -> NDArray[Any]:
        # Dask joins the user's index with that of the chunk, so it may have steps or integers.
        key = key if isinstance(key, tuple) else (key,)
        key += (slice(None),) * (self.ndim - len(key))
        wanted = [np.arange(n)[part] for part, n in zip(key[:2], self.shape, strict=False)]
        window = tuple(
            slice(int(part.min()), int(part.max()) + 1) if part.size else slice(0, 1)
            for part in wanted
        )
        inside = [
            slice(None, None if places.size else 0, part.step) if isinstance(part, slice) else 0
            for part, places in zip(key, wanted, strict=False)
        ]
        return self.read(window)[(*inside, *key[2:])].copy()


def _lazily(read: Callable[[Window], NDArray[Any]], shape: tuple[int, ...]) -> Any:
    corner = read(whole((1, 1)))
    source = _Windowed(read, shape + corner.shape[2:], corner.dtype)
    chunks = (CHUNK_SIDE, CHUNK_SIDE, -1)[: corner.ndim]
    return require("dask.array").from_array(
        source, chunks, name=False, asarray=False, fancy=False, meta=corner[:0]
    )
