"""Small files, written by the libraries that own their formats."""

import json

import nibabel
import numpy as np
import pyogrio.raw
import rasterio
import shapely
import tifffile
from PIL import Image

LABELS = np.tile(np.repeat(np.uint8([0, 1, 2]), 16), (32, 1))
COLOURS = np.uint8([(20, 30, 40), (220, 40, 60), (50, 200, 90)])
PHOTO = COLOURS[LABELS]
COLLAR = np.indices(LABELS.shape)[0] < 4
CRS = "EPSG:32633"
TRANSFORM = rasterio.Affine(10, 0, 500_000, 0, -10, 4_000_000)
OBLIQUE = np.array([[0, -0.5, 0.1, 40], [2, 0, 0, -7], [0, 0.05, 3, 11], [0, 0, 0, 1]])


def save(path, content, **options):
    path.parent.mkdir(exist_ok=True, parents=True)
    if isinstance(content, bytes):
        path.write_bytes(content)
    elif path.suffix == ".npy":
        np.save(path, content)
    elif ".nii" in path.suffixes:
        nibabel.save(nibabel.Nifti1Image(content, **{"affine": np.eye(4)} | options), path)
    elif path.suffix == ".tif" and not isinstance(content, Image.Image):
        tifffile.imwrite(path, content, **options)
    else:
        image = content if isinstance(content, Image.Image) else Image.fromarray(content)
        image.save(path, **options)
    return path


def save_raster(path, pixels, valid=None, **options):
    path.parent.mkdir(exist_ok=True)
    planes = np.moveaxis(np.atleast_3d(pixels), -1, 0)
    count, height, width = planes.shape
    options = {"driver": "GTiff", "crs": CRS, "transform": TRANSFORM} | options
    size = {"width": width, "height": height, "count": count, "dtype": planes.dtype}
    with rasterio.open(path, "w", **size, **options) as file:
        file.write(planes)
        if valid is not None:
            file.write_mask(valid)
    return path


def on_map(shape):
    """Return a shape in pixels in the coordinates of the rasters."""
    return shapely.transform(shape, lambda points: points * (10, -10) + (500_000, 4_000_000))


def save_vectors(path, shapes, crs=CRS, layer=None, encoding=None, **columns):
    values = [np.asarray(column) for column in columns.values()]
    values = [column.astype(object) if column.dtype.kind == "U" else column for column in values]
    kind = "Polygon" if path.suffix == ".shp" else "Unknown"
    pyogrio.raw.write(
        path,
        shapely.to_wkb(shapes),
        values,
        list(columns),
        geometry_type=kind,
        crs=crs,
        layer=layer,
        encoding=encoding,
    )
    return path


def save_features(path, shapes, properties, bare=False):
    features = [
        {"type": "Feature", "geometry": shape.__geo_interface__, "properties": own}
        for shape, own in zip(shapes, properties, strict=True)
    ]
    content = features if bare else {"type": "FeatureCollection", "features": features}
    path.write_text(json.dumps(content, ensure_ascii=False), encoding="utf-8")
    return path
