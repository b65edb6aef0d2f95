"""The labels of an annotation file of any kind, on the pixels of its image.

Each kind is first turned into *ends*: a raster of two bands, which hold the lowest and the highest
code that is drawn on a pixel. A code is the place of a class among the sorted classes, from 1, and
0 leaves a pixel unlabelled. Where the two bands differ, classes overlap.
"""

import gzip
import json
import warnings
import zipfile
from collections import Counter
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._images.image import Window
from ._annotations import class_name, from_geojson, from_gis, from_labelme
from ._formats import blaming, extension, open_raster
from ._gdal import blocks
from ._grids import as_stored, in_words, upright, with_axes_of
from ._polygons import burn, label_table
from ._record import Colour, Raster, Read, plain_axes, to_colour

BLOCK_SIDE = 2048


def open_annotations(
    path: Path,
    image: Raster,
    column: str | None = None,
    layer: str | None = None,
    *,
    background: Any = None,
    objects: bool = False,
    only_on_data: bool = False,
) -> tuple[Raster, dict[Any, Colour]]:
    """Return the labels on an image's pixels, and their colours.

    ``background`` is the label of the pixels that nothing covers. With ``objects`` that is 0, and
    the label of each shape is a number of its own. ``only_on_data`` leaves out the pixels where
    the image has no data.
    """
    background = 0 if objects else background
    with blaming(path, "annotations"):
        content = _json_in(path)
        if "labelSets" in content or ("interval" in content and "labels" in content):
            if objects:
                raise ValueError("Labkit paints classes, and not objects. Leave out --objects.")
            drawing, (ends, classes) = None, _from_labkit(content, path, image, background)
            colors = {class_name(n): to_colour(rgb) for n, rgb in content.get("colors", {}).items()}
        elif "shapes" in content:
            drawing = from_labelme(content, objects)
        elif isinstance(content, list) or str(content.get("type")).startswith("Feature"):
            drawing = from_geojson(content, column, objects)
        else:
            drawing = from_gis(path, column, layer, objects)
    if drawing is not None:
        ends, classes = burn(drawing, path, image, background)
        colors = drawing.colors
    read = partial(_read_on_data, ends.read, image.read) if only_on_data else ends.read
    _warn_of_lost_labels(path, read, ends.shape, classes, background)
    return replace(ends, read=partial(_read_labels, read, classes), n_bands=1), colors


def _json_in(path: Path) -> Any:
    """Return the content of a file that is JSON, and nothing for any other.

    GDAL reads GeoJSON too, but takes a class name that looks like a date or a list for one.
    """
    match extension(path):
        case ".json" | ".geojson" | ".labeling":
            return json.loads(path.read_bytes())
        case ".geojsonl" | ".geojsons":
            lines = path.read_bytes().replace(b"\x1e", b"").splitlines()
            return [json.loads(line) for line in lines if line.strip()]
        case ".geojson.gz":
            return json.loads(gzip.decompress(path.read_bytes()))
        case ".zip":
            with zipfile.ZipFile(path) as archive:
                names = [name for name in archive.namelist() if name.lower().endswith("json")]
                return json.loads(archive.read(names[0])) if len(names) == 1 else {}
    label_sets = Path(f"{path}.labels")
    return json.loads(label_sets.read_bytes()) if label_sets.exists() else {}


def _from_labkit(
    content: dict[str, Any], path: Path, image: Raster, background: Any
) -> tuple[Raster, NDArray[Any]]:
    """Return the ends and the classes of Labkit's strokes.

    A ``.labeling`` file lists each class's pixels. A TIFF holds indices into the sets of classes
    that its ``.labels`` file lists.
    """
    if "labelSets" in content:
        indices, sets = open_raster(path).values(), content["labelSets"]
        shape = indices.shape
        painted = {
            name: np.flatnonzero(np.array([name in names for names in sets])[indices.astype(int)])
            for name in set().union(*sets)
        }
    else:
        shape = tuple(int(last) + 1 for last in content["interval"]["max"][::-1])
        painted = {
            name: np.ravel_multi_index(tuple(np.array(pixels).T[::-1]), shape)
            for name, pixels in content["labels"].items()
            if pixels
        }
    names = sorted((name for name in painted if len(painted[name])), key=class_name)
    classes, code_of = label_table(set(map(class_name, names)), background, path)
    codes = np.full((*shape, 2), code_of[background], np.min_scalar_type(len(classes)))
    for end, order in enumerate([names[::-1], names]):
        for name in order:
            codes[..., end].flat[painted[name]] = code_of[class_name(name)]
    ends = Raster(path, codes.__getitem__, shape, plain_axes(len(shape)), 2, by_window=True)
    # Labkit shows an image as it is stored.
    ends = upright(with_axes_of(ends, as_stored(image)), image.orientation)
    if ends.shape != image.shape:
        raise ValueError(f"Labkit painted on {ends.shape} pixels, not on {in_words(image)}.")
    return ends, classes


def _read_on_data(ends: Read, image: Read, window: Window) -> NDArray[Any]:
    codes = ends(window)
    if not codes.any():  # Most of a large scene has no labels, and need not be read.
        return codes
    return np.where(np.ma.getmaskarray(image(window)).any(axis=-1, keepdims=True), 0, codes)


def _read_labels(ends: Read, classes: NDArray[Any], window: Window) -> NDArray[Any]:
    """Return the class of each pixel, masked where it has none or several."""
    lowest, highest = np.split(ends(window), 2, axis=-1)
    table = np.insert(classes, 0, "" if classes.dtype == object else 0)
    codes = np.where(lowest == highest, lowest, 0)
    return np.ma.masked_array(table[codes], codes == 0)


def _warn_of_lost_labels(
    path: Path, ends: Read, shape: tuple[int, ...], classes: NDArray[Any], background: Any
) -> None:
    """Name the classes that overlap, and those that label nothing."""
    overlaps: Counter[tuple[int, int]] = Counter()
    present = set()
    for window in blocks(shape, BLOCK_SIDE):
        lowest, highest = np.moveaxis(ends(window), -1, 0)
        is_clear = lowest == highest
        present.update(np.unique(lowest[is_clear & (lowest > 0)]).tolist())
        found, counts = np.unique(
            [lowest[~is_clear], highest[~is_clear]], return_counts=True, axis=1
        )
        overlaps.update(dict(zip(map(tuple, found.T.tolist()), counts.tolist(), strict=True)))
    names = dict(enumerate(classes.tolist(), start=1))
    if pairs := [f"{names[a]!r} and {names[b]!r} in {n}" for (a, b), n in overlaps.most_common(5)]:
        warnings.warn(
            f"In {path} different classes overlap: {', '.join(pairs)} pixel(s). Those pixels are "
            "left unlabelled; to keep them, remove one class there.",
            stacklevel=3,
        )
    absent = [name for code, name in names.items() if code not in present]
    if lost := [name for name in absent if str(name) != str(background)]:
        warnings.warn(
            f"The classes {lost[:10]} of {path} label no pixel: they lie under other classes, or "
            "where there is no data.",
            stacklevel=3,
        )
