"""One scene from its band files, in memory or by window."""

import warnings
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._images.description import describe
from .._images.image import Window, whole
from ._annotation_files import open_annotations
from ._formats import PathLike, absolute
from ._listing import band_files
from ._reading import as_array, description, is_large, measured, open_image
from ._record import Read, masked


def load_scene(
    bands: PathLike | Sequence[PathLike],
    polygons: PathLike | None = None,
    *,
    column: str | None = None,
    layer: str | None = None,
) -> tuple[list[Any], list[Any] | None]:
    """Read one scene, and its labels from a vector or annotation file.

    It needs the extra ``image``; for polygons or a large scene, the extra ``geo``.

    Parameters
    ----------
    bands : str, path or list of them
        One raster in any format that GDAL reads, or several of the same ground, whose bands follow
        one another on the finest of their grids. A pattern such as ``"scene_B*.tif"`` gives the
        files in their natural order.
    polygons : str, path or None, default=None
        Polygons, lines or points in any format and coordinate system: a shapefile, GeoPackage or
        GeoJSON, for example. Those of QuPath, and any on an image without georeferencing, are in
        pixels from the top left corner, with ``y`` down or, as in QGIS, up. The files of
        labelme and Labkit are read too.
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
        The class of the polygon around each pixel's centre; a polygon around no centre labels the
        pixel that it lies in. Masked where there is none, where classes overlap, and where the
        scene has no data. Names have the type ``object``. A Dask array if the scene is one.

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
    raster = open_image(band_files(bands, "bands"))
    if len(raster.shape) != 2:
        raise ValueError(
            f"{raster.path} has the shape {raster.shape}, and does not say which axis holds the "
            "bands; a scene has two axes and bands. Read volumes with load_folder."
        )
    lazy = is_large(raster)
    read = partial(_masked_in_all_bands, measured(raster, lazy).read)
    raster = replace(raster, read=read, bands="bands")
    if not lazy:
        raster = raster.holding(read(whole(raster.shape)))
    scene = describe(as_array(raster, lazy), description(raster))
    if polygons is None:
        return [scene], None
    labels, _ = open_annotations(absolute(polygons), raster, raster.read, column, layer)
    return [scene], [as_array(labels, lazy)]


def _masked_in_all_bands(read: Read, window: Window) -> NDArray[Any]:
    scene = np.ma.asarray(read(window))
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
        return masked(scene, anywhere[..., None])
    return scene
