"""Labels from the polygons, lines and points of a vector file."""

import json
import unicodedata
import warnings
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._images.image import Window
from ._picture import Header, require
from ._rasters import FILTERS_LOCK, describe, moved, reproject

CLASS_COLUMNS = ("class", "classification", "label")
QUPATH_COLUMNS = {"objectType", "object_type", "isLocked"}
"""Each of its versions writes one of these. Its coordinates are always pixels."""
LONGITUDE_LATITUDE = ("EPSG:4326", "EPSG:4979")
"""What GDAL reports for GeoJSON that names no system, whatever its coordinates are."""
BLOCK_SIDE = 2048
LEAST_EXTENT = 3
"""In pixels. Several shapes that together span less were drawn in degrees."""
FAR_AWAY = -1e15

Read = Callable[[Window], NDArray[Any]]


@dataclass(frozen=True)
class Polygons:
    """Shapes in pixel coordinates, sorted by class."""

    path: Path
    tree: Any
    codes: NDArray[np.intp]
    """The place in ``classes`` of each shape's class, from 1."""
    classes: NDArray[Any]

    def labels(self, read: Read, window: Window) -> NDArray[Any]:
        """Return the label map of a window, masked also where ``read`` gives no data."""
        lowest, highest = self._burn(read, window)
        table = np.concatenate([np.zeros(1, self.classes.dtype), self.classes])
        codes = np.where(lowest == highest, lowest, 0)
        return np.ma.masked_array(table[codes], codes == 0)

    def report(self, shape: tuple[int, ...], read: Read) -> None:
        """Warn of classes that overlap, and of those that label nothing."""
        overlaps: Counter[tuple[int, int]] = Counter()
        present: set[int] = set()
        for corner in product(*(range(0, n, BLOCK_SIDE) for n in shape)):
            window = (slice(a, min(a + BLOCK_SIDE, n)) for a, n in zip(corner, shape, strict=True))
            lowest, highest = self._burn(read, tuple(window))
            lowest, highest = lowest[lowest > 0], highest[lowest > 0]
            clear = lowest == highest
            present.update(np.unique(lowest[clear]).tolist())
            pairs, counts = np.unique([lowest[~clear], highest[~clear]], axis=1, return_counts=True)
            overlaps.update(dict(zip(map(tuple, pairs.T.tolist()), counts.tolist(), strict=True)))
        names = dict(enumerate(self.classes.tolist(), start=1))
        if overlaps:
            listed = [
                f"{names[a]!r} and {names[b]!r} in {n}" for (a, b), n in overlaps.most_common(5)
            ]
            warnings.warn(
                f"In {self.path} different classes overlap: {', '.join(listed)} pixel(s). Those "
                "pixels are left unlabelled; to keep them, cut one polygon out of the other.",
                stacklevel=3,
            )
        if lost := [name for code, name in names.items() if code not in present]:
            warnings.warn(
                f"The classes {lost[:10]} of {self.path} label no pixel: their polygons are too "
                "small to hold a pixel's centre, overlap others, or lie where there is no data. "
                "Draw them larger, or as points.",
                stacklevel=3,
            )

    def _burn(self, read: Read, window: Window) -> tuple[NDArray[Any], NDArray[Any]]:
        """Return the lowest and the highest code on each pixel that has data, and 0 elsewhere."""
        rows, columns = window
        shape = (rows.stop - rows.start, columns.stop - columns.start)
        box = require("shapely").box(columns.start, rows.start, columns.stop, rows.stop)
        near = np.sort(self.tree.query(box))
        if not len(near):
            return np.zeros(shape, np.uint8), np.zeros(shape, np.uint8)
        shapes = list(zip(self.tree.geometries[near], self.codes[near].tolist(), strict=True))
        place = require("rasterio").Affine(1, 0, columns.start, 0, 1, rows.start)
        burn = require("rasterio.features").rasterize
        has_data = ~np.ma.getmaskarray(read(window)).any(axis=-1)
        with FILTERS_LOCK:
            lowest, highest = (
                burn(order, shape, transform=place, dtype=np.int32) * has_data
                for order in (shapes[::-1], shapes)
            )
        return lowest, highest


def read_polygons(path: Path, column: str | None, layer: str | None, grid: Header) -> Polygons:
    """Read the shapes that have a class and touch the scene; name the others."""
    shapely = require("shapely")
    shapes, columns, crs = _read_layer(path, layer)
    labels, has_class = _labels(columns, _class_column(columns, column, path), path)
    usable = has_class & ~shapely.is_missing(shapes) & ~shapely.is_empty(shapes)
    if not usable.any():
        raise ValueError(f"{path} has no feature with both a shape and a class.")
    if not usable.all():
        warnings.warn(
            f"{_features(~usable)} of {path} have no class or no shape, and are left out.",
            stacklevel=3,
        )
    extent = shapely.total_bounds(shapes[usable]).round(6).tolist()
    place = {} if QUPATH_COLUMNS & columns.keys() else grid.place or {}
    if "transform" in place:
        if crs is None or (crs in LONGITUDE_LATITUDE and np.abs(extent).max() > 360):
            crs = place["crs"]
            if crs:
                warnings.warn(
                    f"{path} names no coordinate system (CRS), so the scene's is assumed.",
                    stacklevel=3,
                )
        shapes = _in_pixels(np.where(usable, shapes, None), crs, place)
    elif place:
        raise ValueError(
            "The scene is placed by control points, so polygons do not fit its pixels. Warp it to "
            "a map grid first, as gdalwarp does."
        )
    elif usable.sum() > 1 and np.ptp(np.reshape(extent, (2, 2)), axis=0).max() < LEAST_EXTENT:
        raise ValueError(
            f"{path} spans {extent}, which look like degrees, but the scene has no georeferencing. "
            "Use the file that has it, or draw in pixels."
        )
    elif extent[1] + extent[3] < 0:  # A GIS shows an image without a place below the x axis.
        shapes = shapely.transform(shapes, lambda points: points * (1, -1))
    height, width = grid.upright_shape
    inside = usable & shapely.intersects(shapely.box(0, 0, width, height), shapes)
    if not inside.any():
        raise ValueError(
            f"Everything in {path} lies outside the scene: it spans {extent} in {crs}, and the "
            f"scene has {describe(grid)}. Check the coordinate system (CRS) of both."
        )
    if (outside := usable & ~inside).any():
        warnings.warn(
            f"{_features(outside)} of {path} lie outside the scene, and are left out. Their "
            f"classes are {np.unique(labels[outside])[:10].tolist()}.",
            stacklevel=3,
        )
    classes, codes = np.unique(labels[inside], return_inverse=True)
    order = np.argsort(codes, kind="stable")
    return Polygons(path, shapely.STRtree(shapes[inside][order]), codes[order] + 1, classes)


def _read_layer(path: Path, layer: str | None) -> tuple[Any, dict[str, Any], str | None]:
    """Return the shapes, the attributes by name, and the coordinate system."""
    pyogrio, shapely = require("pyogrio"), require("shapely")
    if not path.exists():
        raise FileNotFoundError(f"Expected a vector file, but there is none at {path}.")
    try:
        source: Any = path
        n_features = 0
        if path.suffix.lower() in (".geojson", ".json"):
            # QuPath can export a bare list of features, which GDAL does not take for GeoJSON.
            content = json.loads(path.read_bytes())
            if isinstance(content, list):
                content = {"type": "FeatureCollection", "features": content}
            n_features = len(content.get("features") or ()) if isinstance(content, dict) else 0
            source = json.dumps(content).encode()
        layers = [name for name, kind in pyogrio.list_layers(source) if kind is not None]
        if not layers:
            raise ValueError("it has a table, but no shapes. Export the layer as a GeoPackage.")
        if layer not in layers and (layer is not None or len(layers) != 1):
            raise ValueError(f"it has the layers {layers}. Choose one with layer=.")
        chosen = None if isinstance(source, bytes) else layer or layers[0]
        meta, _, shapes, values = pyogrio.raw.read(source, layer=chosen, force_2d=True)
        if len(shapes) < n_features:  # GDAL passes over them in silence.
            raise ValueError(f'{n_features - len(shapes)} of its features lack "type": "Feature".')
        shapes = shapely.from_wkb(shapes, on_invalid="fix")
    except (ValueError, RuntimeError) as error:
        raise ValueError(
            f"Could not read {path} as a vector file, such as a shapefile, a GeoPackage or GeoJSON "
            f"(labels in a raster are read by load_folder): {error}"
        ) from error
    return shapes, dict(zip(meta["fields"], values, strict=True)), meta["crs"]


def _class_column(columns: dict[str, Any], column: str | None, path: Path) -> str:
    if column is None:
        others = [name for name in columns if name not in QUPATH_COLUMNS]
        if not others:
            raise ValueError(
                f"{path} has no column that could hold the class. Give each shape one. A shapefile "
                "keeps its columns in the .dbf beside it."
            )
        likely = [name for name in others if name.lower() in CLASS_COLUMNS]
        likely = likely or (others if len(columns) == 1 else [])
    else:
        likely = [name for name in columns if name == column]
    if len(likely) != 1:
        raise ValueError(
            f"{path} has the columns {list(columns)}. Name the one that holds the class with "
            f"column=; got {column!r}."
        )
    return likely[0]


def _labels(columns: dict[str, Any], column: str, path: Path) -> tuple[NDArray[Any], NDArray[Any]]:
    """Return each feature's label, in the smallest type, and whether it has one."""
    values = columns[column]
    if values.dtype == object:
        names = np.array([_name(value) for value in values], dtype=str)
        spellings = Counter(name.casefold() for name in set(names.tolist()))
        if alike := sorted({name for name in names.tolist() if spellings[name.casefold()] > 1}):
            warnings.warn(
                f"The classes {alike[:10]} of {path} differ only in upper and lower case, and are "
                "kept apart. If they are one class, spell it one way.",
                stacklevel=4,
            )
        return names, names != ""
    has_class = values == values
    if values.dtype.kind not in "biuf" or (values[has_class] % 1).any():
        raise ValueError(
            f"The column {column!r} of {path} holds {values[has_class][:3].tolist()}, but classes "
            f"are whole numbers or strings. Name another of {list(columns)} with column=."
        )
    if values.dtype == bool:
        return values, has_class
    numbers = np.where(has_class, values, 0).astype(np.int64)
    is_byte = ((numbers >= 0) & (numbers < 256)).all()
    return numbers.astype(np.uint8) if is_byte else numbers, has_class


def _name(value: Any) -> str:
    """Return a class's name. QuPath gives an object with it, or with those of a derived class."""
    if isinstance(value, str) and value.startswith("{") and value.endswith("}"):
        value = json.loads(value)
    if isinstance(value, dict):
        value = value.get("name") or ": ".join(value.get("names", []))
    return "" if value is None else unicodedata.normalize("NFC", str(value).strip())


def _in_pixels(shapes: Any, crs: Any, place: dict[str, Any]) -> Any:
    shapely = require("shapely")
    points, owners = shapely.get_coordinates(shapes, return_index=True)
    if crs and place["crs"] and place["crs"] != crs:
        whole = reproject(points, crs, place["crs"])
        if np.isnan(whole).all():  # One shape on the far side of the earth fails them all.
            parts = np.split(points, np.flatnonzero(np.diff(owners)) + 1)
            whole = np.concatenate([reproject(part, crs, place["crs"]) for part in parts])
        points = whole
    points[np.isin(owners, owners[~np.isfinite(points).all(axis=1)])] = FAR_AWAY
    return shapely.set_coordinates(shapes, moved(points, ~place["transform"]))


def _features(chosen: NDArray[np.bool_]) -> str:
    rows = np.flatnonzero(chosen)
    listed = ", ".join(map(str, rows[:5])) + (", ..." if len(rows) > 5 else "")
    return f"{len(rows)} feature(s) (from 0, the rows {listed})"
