"""The labels of an annotation file of any kind, on the pixels of its image."""

import gzip
import json
import zipfile
from dataclasses import replace
from pathlib import Path
from typing import Any

from ._annotations import class_name, from_geojson, from_gis, from_labelme
from ._formats import TIFF, extension, unreadable
from ._grids import as_stored, in_words, upright, with_axes_of
from ._labkit import from_labkit
from ._polygons import place_drawing
from ._record import Colour, Raster, Read, to_colour


def open_annotations(
    path: Path,
    grid: Raster,
    image: Read | None = None,
    column: str | None = None,
    layer: str | None = None,
    *,
    background: Any = None,
    objects: bool = False,
) -> tuple[Raster, dict[Any, Colour]]:
    """Return the labels on the grid, none where ``image`` has no data, and their colours.

    ``background`` is the label of the pixels that nothing covers. With ``objects`` that is 0, and
    the label of each shape is a number of its own.
    """
    if not path.exists():
        raise FileNotFoundError(f"Expected a vector file, but there is none at {path}.")
    try:
        content = _json_in(path)
        if "labelSets" in content or ("interval" in content and "labels" in content):
            return _painted(content, path, grid, background, objects)
        if "shapes" in content:
            drawing = from_labelme(content, objects)
        elif isinstance(content, list) or str(content.get("type")).startswith("Feature"):
            drawing = from_geojson(content, column, objects)
        else:
            drawing = from_gis(path, column, layer, objects)
    except UnicodeError as error:
        raise ValueError(
            f"The encoding of {path} is not UTF-8. Save it as UTF-8; for a shapefile, name its "
            "encoding, such as 1252, in a .cpg file beside it."
        ) from error
    except (ImportError, MemoryError, PermissionError, Warning):
        raise
    except Exception as error:  # JSON of any other structure fails in many ways.
        cause = f"it lacks {error}" if isinstance(error, KeyError) else str(error).rstrip(".")
        if extension(path) in TIFF:
            cause += ". The labels in a raster are read by load_folder"
        raise unreadable(path, "annotations", cause) from error
    # Of these programs only labelme turns an image upright.
    shown = replace(grid, read=image or grid.read)
    shown = shown if drawing.is_layered else as_stored(shown)
    polygons = place_drawing(
        drawing, path, shown, image and shown.read, 0 if objects else background
    )
    polygons.report(shown.shape)
    labels = Raster(path, polygons, shown.shape, grid.axes, by_window=True)
    return labels if drawing.is_layered else upright(labels, grid.orientation), drawing.colors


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


def _painted(
    content: dict[str, Any], path: Path, grid: Raster, background: Any, objects: bool
) -> tuple[Raster, dict[Any, Colour]]:
    """Return Labkit's labels on an image, which it shows as it is stored, and their colours."""
    if objects:
        raise ValueError("Labkit paints classes, and does not number objects. Leave out --objects.")
    labels = with_axes_of(from_labkit(content, path, background), as_stored(grid))
    labels = upright(labels, grid.orientation)
    if labels.shape != grid.shape:
        raise ValueError(f"Labkit painted on {labels.shape} pixels, not on {in_words(grid)}.")
    return labels, {class_name(n): to_colour(rgb) for n, rgb in content.get("colors", {}).items()}
