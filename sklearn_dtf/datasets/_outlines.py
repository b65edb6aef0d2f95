"""A label map as one polygon for each connected region, in GeoJSON or a GeoPackage."""

import io
import json
import warnings
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from ._annotations import LONGITUDE_LATITUDE
from ._gdal import FILTERS_LOCK, open_dataset, write_geotiff
from ._record import Colour, Raster, colour_table, moved, reproject, require, to_hex

LONGEST_EDGE = 100
"""In pixels. A straight edge on a map is a curve in degrees."""


def write_geojson(raster: Raster) -> None:
    """Write in degrees, as the standard asks, or else in pixels, as QuPath's annotations."""
    shapely, crs = require("shapely"), raster.crs
    with raster.path.open("w", encoding="utf-8") as file:
        file.write('{"type": "FeatureCollection", "features": [')
        for number, (shape, label, colour) in enumerate(_regions(raster)):
            properties: dict[str, Any] = {"class": label}
            if crs:
                shape = shapely.transform(
                    shape.segmentize(LONGEST_EDGE),
                    lambda xy: reproject(moved(xy, raster.transform), crs, LONGITUDE_LATITUDE),
                )
                properties["color"] = to_hex(colour)
            else:
                properties["objectType"] = "annotation"
                properties["classification"] = {"name": str(label), "color": colour}
            geometry = shapely.orient_polygons(shape).__geo_interface__
            feature = {"type": "Feature", "geometry": geometry, "properties": properties}
            file.write(("\n" if number == 0 else ",\n") + json.dumps(feature, allow_nan=False))
        file.write("\n]}\n")


def write_geopackage(raster: Raster) -> None:
    shapely, regions = require("shapely"), list(_regions(raster))
    shapes = np.array([shape for shape, _, _ in regions], object)
    if raster.transform:
        shapes = shapely.transform(shapes, lambda points: moved(points, raster.transform))
    labels = np.array([label for _, label, _ in regions], object if raster.names else np.int64)
    colours = np.array([to_hex(colour) for _, _, colour in regions], object)
    content = io.BytesIO()  # pyogrio would take a path for a URL, in which ! and ; have meanings.
    with FILTERS_LOCK, warnings.catch_warnings():
        warnings.filterwarnings("ignore", "'crs' was not provided")
        require("pyogrio.raw").write(
            content, shapely.to_wkb(shapes), [labels, colours], ["class", "color"],
            driver="GPKG", layer="labels", geometry_type="Polygon",
            crs=raster.crs.to_wkt() if raster.crs else None,
        )  # fmt: skip
    raster.path.write_bytes(content.getbuffer())


def _regions(raster: Raster) -> Iterator[tuple[Any, Any, Colour]]:
    """Yield each region's polygon in pixels, its class, and the class's colour."""
    if not np.can_cast(dtype := raster.dtype, np.int32) or len(raster.shape) != 2:
        raise ValueError(
            f"Outlines are those of one image of whole labels, but these need {dtype} and have "
            f"{raster.shape} pixels. Save them as .tif or .nii.gz."
        )
    # GDAL traces a file line by line, so the labels need not fit in memory.
    traced = replace(raster, path=raster.path.with_name("traced.tif"), place=None, colors={})
    write_geotiff(traced)
    usual, rasterio = colour_table({}).tolist(), require("rasterio")
    with open_dataset(traced.path) as file:
        for shape, value in require("rasterio.features").shapes(rasterio.band(file, 1)):
            if (value := int(value)) != raster.no_data:
                colour = raster.colors.get(value, tuple(usual[value % len(usual)]))
                label = raster.names.get(value, value)
                yield require("shapely.geometry").shape(shape), label, colour
