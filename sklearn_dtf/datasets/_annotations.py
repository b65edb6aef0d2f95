"""The shapes and classes of annotation files: labelme's, QuPath's, and those of a GIS."""

import base64
import io
import json
import re
import unicodedata
import warnings
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ._record import Colour, require, to_colour

CLASS_COLUMNS = ("class", "classification", "label")
QUPATH_COLUMNS = {"objectType", "object_type", "isLocked"}
"""Each of its versions writes one of these."""
QUPATH_TYPES = ("annotation", "detection", "cell", "tile", "tmaCore", "tma_core", True, False)
LONGITUDE_LATITUDE = "EPSG:4326"

Columns = dict[str, list[Any]]


@dataclass(frozen=True)
class Drawing:
    shapes: NDArray[Any]
    labels: list[Any]
    """All text or all whole numbers; ``None`` for a shape without a class."""
    colors: dict[Any, Colour] = field(default_factory=dict)
    crs: str | None = None
    in_pixels: bool = False
    planes: list[dict[str, int]] | None = None
    """The ``z`` and ``t`` of each shape, if the program can draw on stacks."""
    size: tuple[int, int] | None = None
    """Of the image that was drawn on."""
    is_layered: bool = False
    """Whether a shape covers the earlier ones."""


def from_labelme(content: dict[str, Any]) -> Drawing:
    shapes = np.empty(len(content["shapes"]), object)
    shapes[:] = [_labelme_shape(shape) for shape in content["shapes"]]
    labels = _labels([str(shape["label"]) for shape in content["shapes"]])
    size = content.get("imageHeight") and (content["imageHeight"], content["imageWidth"])
    return Drawing(shapes, labels, in_pixels=True, size=size, is_layered=True)


def _labelme_shape(shape: dict[str, Any]) -> Any:
    shapely = require("shapely")
    kind, points = shape.get("shape_type") or "polygon", np.array(shape["points"], float)
    if kind == "mask":
        mask = np.array(require("PIL.Image").open(io.BytesIO(base64.b64decode(shape["mask"])))) > 0
        corner = require("rasterio").Affine.translation(*points[0].astype(int))
        parts = require("rasterio.features").shapes(mask.astype(np.uint8), mask, transform=corner)
        return shapely.MultiPolygon([shapely.geometry.shape(part) for part, _ in parts])
    if kind == "circle":
        return shapely.Point(points[0]).buffer(np.hypot(*(points[1] - points[0])), quad_segs=32)
    if kind == "rectangle":
        return shapely.box(*points.min(axis=0), *points.max(axis=0))
    if kind in ("point", "points") or len(points) < 2:
        return shapely.MultiPoint(points)
    if kind in ("line", "linestrip") or len(points) < 3:
        return shapely.LineString(points)
    if kind in ("polygon", "rotation", "oriented_rectangle"):
        return shapely.Polygon(points)
    raise ValueError(f"it has a labelme shape of the unknown type {kind!r}. Draw it as a polygon.")


def from_geojson(content: Any, column: str | None) -> Drawing:
    """Read a collection, one feature, or the bare list of them that QuPath can export."""
    features = content if isinstance(content, list) else content.get("features", [content])
    if n_odd := sum(feature.get("type") != "Feature" for feature in features):
        raise ValueError(f'{n_odd} of its features lack "type": "Feature".')
    geometries = [feature.get("geometry") for feature in features]
    shapes = np.empty(len(features), object)
    shapes[:] = [own and require("shapely.geometry").shape(own) for own in geometries]
    rows = [feature.get("properties") or {} for feature in features]
    names = dict.fromkeys(name for row in rows for name in row)
    columns = {name: [row.get(name) for row in rows] for name in names}
    crs = (content.get("crs") or {}).get("properties") if isinstance(content, dict) else None
    in_pixels = not crs and _is_from_qupath(columns)
    return Drawing(
        require("shapely").force_2d(shapes),
        *(_classes(columns, column) if features else ([], {})),
        crs=crs["name"] if crs else LONGITUDE_LATITUDE,
        in_pixels=in_pixels,
        planes=[(own or {}).get("plane", {}) for own in geometries] if in_pixels else None,
    )


def from_gis(path: Path, column: str | None, layer: str | None) -> Drawing:
    """Read a layer of any vector format that GDAL knows."""
    pyogrio = require("pyogrio")
    layers = [name for name, kind in pyogrio.list_layers(path) if kind is not None]
    if not layers:
        raise ValueError("it has a table, but no shapes. Export the layer as a GeoPackage.")
    if layer not in layers and (layer is not None or len(layers) != 1):
        raise ValueError(f"it has the layers {layers}. Choose one with layer=.")
    options = {"layer": layer or layers[0]}
    info = pyogrio.read_info(path, **options)
    if info["encoding"].upper() != "UTF-8":  # The file names none, and pyogrio would guess.
        options["encoding"] = "UTF-8"
    meta, _, shapes, values = pyogrio.raw.read(
        path, force_2d=True, datetime_as_string=True, **options
    )
    columns = {name: own.tolist() for name, own in zip(meta["fields"], values, strict=True)}
    if info["driver"] == "CSV":
        columns = {name: own for name, own in columns.items() if name.upper() != "WKT"}
        if not path.with_suffix(".csvt").exists():  # Without it, GDAL takes all for text.
            columns = {name: _numbers_or_text(own) for name, own in columns.items()}
    # A GeoPackage without a coordinate system has one of this name.
    crs = None if re.match(r'\w+\["Undefined', meta["crs"] or "") else meta["crs"]
    shapes = require("shapely").from_wkb(shapes, on_invalid="fix")
    in_pixels = crs is None and _is_from_qupath(columns)
    return Drawing(shapes, *_classes(columns, column), crs=crs, in_pixels=in_pixels)


def _numbers_or_text(cells: list[Any]) -> list[Any]:
    """Return a column as numbers if it has no other text. A code such as 007 is text."""
    cells = [(cell or "").strip() for cell in cells]
    if all(re.fullmatch(r"([-+]?(0|[1-9]\d*)([.,]0+)?)?", cell) for cell in cells):
        return [int(re.split("[.,]", cell)[0]) if cell else None for cell in cells]
    return cells


def _is_from_qupath(columns: Columns) -> bool:
    return any(columns[name][0] in QUPATH_TYPES for name in QUPATH_COLUMNS & columns.keys())


def _classes(columns: Columns, column: str | None) -> tuple[list[Any], dict[Any, Colour]]:
    """Return each feature's label, and the colours that the features give their classes."""
    column = _class_column(columns, column)
    if "classification" in columns:
        columns = columns | {"classification": list(map(_unpacked, columns["classification"]))}
    names = [
        own.get("name") or ": ".join(own.get("names", [])) if isinstance(own, dict) else own
        for own in columns[column]
    ]
    given = [own for own in names if own is not None and own == own]
    if not any(isinstance(own, str) for own in given) and not all(
        isinstance(own, int | float) and own % 1 == 0 for own in given
    ):
        raise ValueError(
            f"its column {column!r} holds {given[:3]}, but classes are whole numbers or strings. "
            f"Name another of {list(columns)} with column=."
        )
    labels, colors = _labels(names), {}
    for shown in (columns.get("color", ()), columns.get("classification", ())):
        for label, colour in zip(labels, shown, strict=False):
            if isinstance(colour, dict):
                packed = colour.get("colorRGB")  # In the versions of QuPath before 0.4.
                colour = colour.get("color") if packed is None else f"#{packed & 0xFFFFFF:06x}"
            elif not str(colour).startswith("#"):
                continue
            if label is not None and label not in colors:
                with suppress(ValueError):
                    colors[label] = to_colour(colour)
    return labels, colors


def _unpacked(value: Any) -> Any:
    """Return QuPath's classification as an object, also from a format that has only text."""
    is_packed = isinstance(value, str) and re.fullmatch(r'\{.*"names?"\s*:.*\}', value, re.DOTALL)
    return json.loads(value) if is_packed else value


def _class_column(columns: Columns, column: str | None) -> str:
    likely = [name for name in columns if name == column]
    if column is None:
        others = [name for name in columns if name not in QUPATH_COLUMNS]
        if not others:
            raise ValueError(
                "it has no column that could hold the class. Give each shape one. A shapefile "
                "keeps its columns in the .dbf beside it."
            )
        likely = [name for name in others if name.lower() in CLASS_COLUMNS]
        if _is_from_qupath(columns):
            likely = sorted(likely)[:1]  # Beside its classification, "class" has the label's type.
        likely = likely or (others if len(columns) == 1 else [])
    if len(likely) != 1:
        raise ValueError(
            f"it has the columns {list(columns)}. Name the one that holds the class with column= "
            f"in load_scene, or call it 'class'; got {column!r}."
        )
    return likely[0]


def _labels(values: list[Any]) -> list[Any]:
    """Return whole numbers, or text in one spelling if any is text, and ``None`` for no class."""
    values = [None if value != value else value for value in values]
    if not any(isinstance(value, str) for value in values):
        return [int(value) if isinstance(value, float) else value for value in values]
    names = [None if value is None else class_name(value) or None for value in values]
    distinct = {name for name in names if name}
    spellings = Counter(name.casefold() for name in distinct)
    if alike := sorted(name for name in distinct if spellings[name.casefold()] > 1):
        warnings.warn(
            f"The classes {alike[:10]} differ only in upper and lower case, and are kept apart. "
            "If they are one class, spell it one way.",
            stacklevel=2,
        )
    return names


def class_name(value: Any) -> str:
    return unicodedata.normalize("NFC", str(value).strip())
