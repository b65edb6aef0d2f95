"""The shapes and classes of annotation files: labelme's, QuPath's, and those of a GIS."""

import base64
import io
import re
import unicodedata
import warnings
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from decimal import Decimal
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._utils.wording import remedy
from ._record import Colour, require, to_colour

CLASS_COLUMNS = ("class", "classification", "label")
QUPATH_COLUMNS = {"objectType", "object_type", "isLocked"}
"""Each of its versions writes one of these."""
QUPATH_TYPES = ("annotation", "detection", "cell", "tile", "tmaCore", "tma_core", True, False)
LABELME_AXES = {"point": 0, "points": 0, "line": 1, "linestrip": 1}
LABELME_AXES |= {"polygon": 2, "rotation": 2, "oriented_rectangle": 2}
NUMBER = re.compile(r"[-+]?\d+([.,]\d+)?([eE][-+]?\d{1,3})?")
LONGITUDE_LATITUDE = "EPSG:4326"
QUPATH_REGION = "Region*"
"""QuPath's mark for an area to work in, on which it does not train either."""
VOID = "__ignore__"
"""The class with which labelme's users leave pixels unlabelled."""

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
    """Whether a shape covers the earlier ones, as in labelme, which shows its image upright."""


def from_labelme(content: dict[str, Any], objects: bool) -> Drawing:
    """With ``objects``, here as in the other readers, the labels are numbers for the objects."""
    shapes = np.fromiter(map(_labelme_shape, content["shapes"]), object)
    labels = _labels([shape["label"] for shape in content["shapes"]])
    if objects:  # Shapes of one class and group are the parts of one object.
        numbers: dict[Any, Any] = {}
        for row, shape in enumerate(content["shapes"]):
            key = row if shape.get("group_id") is None else (labels[row], shape["group_id"])
            number = numbers.setdefault(key, len(numbers) + 1)
            labels[row] = {VOID: VOID, "_background_": 0}.get(labels[row], number)
    size = content.get("imageHeight") and (int(content["imageHeight"]), int(content["imageWidth"]))
    return Drawing(shapes, labels, in_pixels=True, size=size, is_layered=True)


def _labelme_shape(shape: dict[str, Any]) -> Any:
    shapely = require("shapely")
    kind, points = shape.get("shape_type") or "polygon", np.array(shape["points"], float)
    if kind == "mask":
        mask = np.array(require("PIL.Image").open(io.BytesIO(base64.b64decode(shape["mask"])))) > 0
        corner = require("rasterio").Affine.translation(*points[0].round())
        parts = require("rasterio.features").shapes(mask.astype(np.uint8), mask, transform=corner)
        return shapely.MultiPolygon([shapely.geometry.shape(part) for part, _ in parts])
    if kind == "circle":
        return shapely.Point(points[0]).buffer(np.hypot(*(points[1] - points[0])), quad_segs=32)
    if kind == "rectangle":
        return shapely.box(*points.min(axis=0), *points.max(axis=0))
    if kind not in LABELME_AXES:
        raise ValueError(f"it has a labelme shape of the unknown type {kind!r}. Draw a polygon.")
    # A polygon of two points is a line, and a line of one a point.
    n_axes = min(LABELME_AXES[kind], max(len(points) - 1, 0))
    return (shapely.MultiPoint, shapely.LineString, shapely.Polygon)[n_axes](points)


def from_geojson(content: Any, column: str | None, objects: bool) -> Drawing:
    """Read a collection, one feature, or the bare list of them that QuPath can export."""
    features = content if isinstance(content, list) else content.get("features", [content])
    features = list(_flattened(features))
    if objects:  # Beside QuPath's detections, its annotations only say where it looked for them.
        features = [feature for feature in features if _is_detection(feature)] or features
    geometries = [feature.get("geometry") for feature in features]
    shapely = require("shapely")
    shapes = [shapely.geometry.shape(outline) if outline else None for outline in geometries]
    shapes = shapely.force_2d(np.fromiter(shapes, object))
    rows = [feature.get("properties") or {} for feature in features]
    names = dict.fromkeys(name for row in rows for name in row)
    columns = {name: [row.get(name) for row in rows] for name in names}
    crs = (content.get("crs") or {}).get("properties") if isinstance(content, dict) else None
    in_pixels = not crs and _is_from_qupath(columns)
    labels, colors = _classes(columns, column) if features and not objects else _numbers(shapes)
    planes = [(outline or {}).get("plane", {}) for outline in geometries] if in_pixels else None
    return Drawing(
        shapes if planes is None else _without_children(shapes, labels, planes),
        labels,
        colors,
        crs=crs["name"] if crs else LONGITUDE_LATITUDE,
        in_pixels=in_pixels,
        planes=planes,
    )


def _flattened(features: list[Any]) -> Iterator[Any]:
    """Yield the features and those that QuPath nests in them, but not its root and regions."""
    for feature in features:
        properties = feature.get("properties") or {}
        is_region = _class_of(properties.get("classification")) == QUPATH_REGION
        if not is_region and properties.get("objectType") != "root":
            yield feature
        yield from _flattened(properties.get("childObjects") or [])


def _is_detection(feature: dict[str, Any]) -> bool:
    properties = feature.get("properties") or {}
    return properties.get("objectType", properties.get("object_type")) in ("detection", "cell")


def _numbers(shapes: NDArray[Any]) -> tuple[list[Any], dict[Any, Colour]]:
    """Return a number for each shape, and no colours."""
    return [None if shape is None else row for row, shape in enumerate(shapes, start=1)], {}


def _without_children(shapes: NDArray[Any], labels: list[Any], planes: list[Any]) -> NDArray[Any]:
    """Cut out of each of QuPath's objects those of other classes that lie within it."""
    shapely, children = require("shapely"), defaultdict(list)
    areas, shapes = shapely.area(shapes), shapes.copy()
    for outer, inner in shapely.STRtree(shapes).query(shapes, predicate="covers").T:
        is_other = labels[inner] not in (None, labels[outer]) and planes[inner] == planes[outer]
        if is_other and 0 < areas[inner] < areas[outer]:
            children[outer].append(shapely.make_valid(shapes[inner]))
    for outer, holes in children.items():
        shapes[outer] = shapely.make_valid(shapes[outer]) - shapely.union_all(holes)
    return shapes


def from_gis(path: Path, column: str | None, layer: str | None, objects: bool) -> Drawing:
    """Read a layer of any vector format that GDAL knows."""
    pyogrio = require("pyogrio")
    # pyogrio takes a ! or ; in a path for part of a URL, unless the path is one of GDAL's own.
    is_kept = require("pyogrio.util").vsi_path(str(path)).endswith(str(path))
    source = path if is_kept else f"/vsisubfile/0,{path}"
    layers = [name for name, kind in pyogrio.list_layers(source) if kind is not None]
    if not layers:
        raise ValueError(
            "it has a table, but no shapes. A CSV needs its headings in the first line, and a "
            "column WKT with cells such as POINT (3 4). Or export the layer as a GeoPackage."
        )
    if layer not in layers and (layer is not None or len(layers) != 1):
        option = remedy(python="layer=", command="--layer")
        raise ValueError(f"it has the layers {layers}. Choose one with {option}.")
    info = pyogrio.read_info(source, layer=layer or layers[0])
    # Any other encoding is pyogrio's guess for a file that names none.
    encoding = None if info["encoding"].upper() == "UTF-8" else "UTF-8"
    meta, _, shapes, values = pyogrio.raw.read(
        source, layer=layer or layers[0], encoding=encoding, force_2d=True, datetime_as_string=True
    )
    columns = {name: cells.tolist() for name, cells in zip(meta["fields"], values, strict=True)}
    if info["driver"] == "CSV" and not objects:
        columns = {name: cells for name, cells in columns.items() if name.upper() != "WKT"}
        if not path.with_suffix(".csvt").exists():  # Without it, GDAL takes all for text.
            column = _class_column(columns, column)
            columns[column] = _numbers_or_text(columns[column], column)
    # A GeoPackage without a coordinate system has one of this name.
    crs = None if re.match(r'\w+\["Undefined', meta["crs"] or "") else meta["crs"]
    shapes = require("shapely").from_wkb(shapes, on_invalid="fix")
    labels, colors = _numbers(shapes) if objects else _classes(columns, column)
    return Drawing(shapes, labels, colors, crs=crs)


def _numbers_or_text(cells: list[Any], column: str) -> list[Any]:
    """Return a table's column as numbers if all are whole. A code such as 007 or 3.1 is text."""
    cells = [(cell or "").strip() for cell in cells]
    words = [cell for cell in cells if cell and not NUMBER.fullmatch(cell)]
    if words and 2 * len(words) < np.count_nonzero(cells):
        raise ValueError(
            f"its column {column!r} holds numbers, but also {words[0]!r} in feature "
            f"{cells.index(words[0])} (from 0). Correct or empty that cell; if the classes are "
            "text, export the layer as a GeoPackage."
        )
    if words or any(re.match(r"0\d", cell) for cell in cells):
        return cells
    numbers = [Decimal(cell.replace(",", ".")) if cell else None for cell in cells]
    if any(n is not None and (n.adjusted() > 18 or n % 1) for n in numbers):
        return cells
    return [None if n is None else int(n) for n in numbers]


def _is_from_qupath(columns: Columns) -> bool:
    return any(columns[name][0] in QUPATH_TYPES for name in QUPATH_COLUMNS & columns.keys())


def _classes(columns: Columns, column: str | None) -> tuple[list[Any], dict[Any, Colour]]:
    """Return each feature's label, and the colours that the features give their classes."""
    column = _class_column(columns, column)
    labels, colors = _labels(list(map(_class_of, columns[column]))), {}
    if odd := [label for label in labels if not isinstance(label, int | str | None)]:
        raise ValueError(
            f"its column {column!r} holds {odd[:3]}, but classes are whole numbers or strings. "
            f"Name another of {list(columns)} with {remedy(python='column=', command='--column')}."
        )
    for shown in (columns.get("color", ()), columns.get("classification", ())):
        for label, colour in zip(labels, map(_colour_of, shown), strict=False):
            if colour and label is not None and label not in colors:
                with suppress(ValueError):
                    colors[label] = to_colour(colour)
    return labels, colors


def _colour_of(value: Any) -> Any:
    """Return a cell's ``#rrggbb``, the colour in QuPath's classification, or else ``None``."""
    if not isinstance(value, dict):
        return value if str(value).startswith("#") else None
    packed = value.get("colorRGB")  # In the versions of QuPath before 0.4.
    return value.get("color") if packed is None else f"#{packed & 0xFFFFFF:06x}"


def _class_of(value: Any) -> Any:
    """Return a cell's value, or the name in QuPath's classification."""
    if isinstance(value, dict):
        return value.get("name") or ": ".join(value.get("names", []))
    return value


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
            f"it has the columns {list(columns)}. Name the one that holds the class with "
            + remedy(python="column=", command="--column")
            + (f", in place of {column!r}." if column else ".")
        )
    return likely[0]


def _labels(values: list[Any]) -> list[Any]:
    """Return numbers, or text in one spelling if any is text, and ``None`` for no class."""
    values = [None if value != value else value for value in values]  # NaN is an empty cell.
    if not any(isinstance(value, str) for value in values):
        return [int(n) if isinstance(n, float) and n.is_integer() else n for n in values]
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
