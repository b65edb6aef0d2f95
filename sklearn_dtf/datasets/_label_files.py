"""The labels of a mask or an annotation file, on the pixels of its image."""

import gzip
import json
import warnings
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from .._images.image import whole
from .._validation.labels import distinct_labels
from ._annotations import from_geojson, from_gis, from_labelme
from ._formats import ANNOTATIONS, TEXT, absolute, conversions, extension, open_raster
from ._grids import in_words, onto, upright
from ._labkit import from_labkit
from ._mask_checks import Legend, check_lossless, warn_if_smoothed
from ._masks import Palette, mask_labels, whole_numbers, with_class_axis
from ._polygons import place_drawing
from ._reading import Sources, as_array, is_large, open_image, warn_of_other_grid
from ._record import UPRIGHT, Colour, Raster, Read, plain_axes


def _json_lines(text: bytes) -> list[Any]:
    return [json.loads(line) for line in text.replace(b"\x1e", b"").splitlines() if line.strip()]


JSON: dict[str, Callable[[bytes], Any]] = {
    **dict.fromkeys([".json", ".geojson", ".labeling"], json.loads),
    **dict.fromkeys([".geojsonl", ".geojsons"], _json_lines),
    ".geojson.gz": lambda packed: json.loads(gzip.decompress(packed)),
}
"""GDAL reads GeoJSON too, but takes a class name that looks like a date or a list for one."""
SIGNED = [[1], [-32768]]
"""The scaling with which ImageJ stores signed integers."""


@dataclass(frozen=True)
class Labels:
    values: Any
    names: dict[int, str]
    """What the numbers in a mask stand for, if it says."""
    colors: dict[Any, Colour]
    """By label, as far as the file says."""


def read_labels(
    path: Path,
    image_files: Sources | None = None,
    lazy: bool | None = None,
    palette: Palette | None = None,
    legend: Legend | None = None,
) -> Labels:
    """Read a mask or an annotation file; with ``lazy=None``, as a Dask array if it is large."""
    path, image = absolute(path), None if image_files is None else open_image(image_files)
    if extension(path) in ANNOTATIONS:
        if image is None:
            raise ValueError(f"{path} holds annotations, which need their image to become labels.")
        (raster, colors), names = open_annotations(path, image), {}
    else:
        raster = _open_mask(path, image, lazy, palette, legend or Legend())
        names, colors = raster.names, raster.colors
    return Labels(as_array(raster, is_large(raster) if lazy is None else lazy), names, colors)


def open_annotations(
    path: Path,
    grid: Raster,
    image: Read | None = None,
    column: str | None = None,
    layer: str | None = None,
) -> tuple[Raster, dict[Any, Colour]]:
    """Return the labels on the grid, none where ``image`` has no data, and their colours."""
    if not path.exists():
        raise FileNotFoundError(f"Expected a vector file, but there is none at {path}.")
    try:
        content = JSON[extension(path)](path.read_bytes()) if extension(path) in JSON else {}
        if "interval" in content and "labels" in content:
            raster, colors = from_labkit(content, path)
            return _as_painted(raster, grid), colors
        if "shapes" in content:
            drawing = from_labelme(content)
        elif isinstance(content, list) or str(content.get("type")).startswith("Feature"):
            drawing = from_geojson(content, column)
        else:
            drawing = from_gis(path, column, layer)
    except UnicodeError as error:
        raise ValueError(
            f"The encoding of {path} is not UTF-8. Save it as UTF-8; for a shapefile, name its "
            "encoding, such as 1252, in a .cpg file beside it."
        ) from error
    except (ImportError, MemoryError, PermissionError, Warning):
        raise
    except Exception as error:  # JSON of any other structure fails in many ways.
        cause = f"it lacks {error}" if isinstance(error, KeyError) else str(error).rstrip(".")
        raise ValueError(
            f"Could not read {path} as annotations, such as GeoJSON, a shapefile, a GeoPackage, or "
            "the files of labelme and Labkit (labels in a raster are read by load_folder): "
            f"{cause}.{conversions([path])}"
        ) from error
    polygons = place_drawing(drawing, path, grid, image)
    polygons.report(grid.shape)
    return Raster(path, polygons, grid.shape, grid.axes, by_window=True), drawing.colors


def _as_painted(raster: Raster, grid: Raster) -> Raster:
    """Put Labkit's labels on an image, which it shows as stored, with x along a NIfTI's first."""
    if grid.axes.startswith("X"):
        raster = raster.holding(raster.values().T[..., None])
    raster = upright(raster, grid.orientation)
    if raster.shape == grid.shape:
        return raster
    if [n for n in raster.shape if n > 1] != [n for n in grid.shape if n > 1]:
        raise ValueError(f"Labkit painted on {raster.shape} pixels, not on {in_words(grid)}.")
    return raster.holding(raster.values().reshape(*grid.shape, 1))


def _open_mask(
    path: Path, image: Raster | None, lazy: bool | None, palette: Palette | None, legend: Legend
) -> Raster:
    mask = open_raster(path)
    is_plain = palette is None and not (mask.has_bands or mask.transparent or mask.is_inverted)
    is_plain &= mask.by_window and mask.is_lossy is False and mask.scaling is None
    is_plain &= image is None or len(image.shape) == len(mask.shape)
    # Integers are the labels as they stand. Anything else is known only from the whole mask.
    if not (is_plain and (is_large(mask) if lazy is None else lazy) and mask.dtype.kind in "iu"):
        mask = _interpreted(mask, image, palette, legend)
    orientation = mask.orientation
    if image is None:
        return upright(mask, orientation)
    is_across = mask.shape[-2:] == image.shape[:-3:-1] != image.shape[-2:]
    if orientation == UPRIGHT and image.orientation in (5, 6, 7, 8) and is_across:
        orientation = image.orientation
        warnings.warn(
            f"{path} was drawn without the EXIF rotation of its image, and is turned with it. "
            "That cannot be seen for square or upside-down images: if you have any, remove "
            "their EXIF orientation.",
            stacklevel=2,
        )
    mask = upright(mask, orientation)
    fitted = onto(mask, image)
    if fitted is None:
        warn_of_other_grid(mask, image)
    return fitted or mask


def _interpreted(
    mask: Raster, image: Raster | None, palette: Palette | None, legend: Legend
) -> Raster:
    """Return the record of a mask's labels, in memory."""
    mask = mask.holding(mask.read(whole(mask.shape)))
    check_lossless(mask)
    if image is not None:
        mask = with_class_axis(mask, image.shape)
    labels = mask_labels(mask, palette)
    if mask.scaling is not None and mask.scaling.tolist() == SIGNED:
        labels = (labels.astype(np.int32) + SIGNED[1][0]).astype(np.int16)
    if labels.dtype.kind == "f" and (mask.nifti is not None or extension(mask.path) in TEXT):
        labels = whole_numbers(labels)
    colors = mask.colors if palette is None else palette.colors
    if palette is None and labels.dtype.kind in "biu":
        legend.check(labels, mask.table, mask.path)
        warn_if_smoothed(labels, mask.path)
        if not colors and mask.table is not None and mask.table.shape[1] == 3:
            used = distinct_labels(np.ma.compressed(labels)).astype(int).tolist()
            colors = {label: tuple(mask.table[label].tolist()) for label in used}
    changes = {"axes": plain_axes(labels.ndim), "bands": None, "spacing": None}
    return replace(mask.holding(labels[..., None], **changes), colors=colors)
