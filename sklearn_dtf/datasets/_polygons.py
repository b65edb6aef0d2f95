"""The polygons, lines and points of a drawing, on the pixels of its image."""

import warnings
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._images.image import Window
from ._annotations import VOID, Drawing
from ._gdal import FILTERS_LOCK
from ._grids import as_stored, in_words, transposed, upright
from ._record import Raster, moved, reproject, require

LEAST_EXTENT = 3
"""In pixels. Several shapes that together span less were drawn in degrees."""
FAR_AWAY = -1e15
MOST_TESTED_PIXELS = 2**16
"""A polygon whose bounding box is larger is taken to hold the centre of a pixel."""


@dataclass(frozen=True)
class _Burner:
    """Reads a window of the lowest and the highest code that shapes put on each pixel."""

    tree: Any
    """The shapes, in pixels and in the order of their codes or, if they are layered, of drawing."""
    codes: NDArray[Any]
    planes: NDArray[np.intp]
    """Each shape's index along the axes before the last two."""
    is_layered: bool
    ground: int
    """The code of the pixels that no shape covers."""

    def __call__(self, window: Window) -> NDArray[Any]:
        *_, rows, columns = window
        starts = np.array([part.start for part in window])
        shape = tuple([part.stop for part in window] - starts)
        ends = np.full((2, *shape), self.ground, self.codes.dtype)
        box = require("shapely").box(columns.start, rows.start, columns.stop, rows.stop)
        near = np.sort(self.tree.query(box))
        planes = self.planes[near] - starts[:-2]
        place = require("rasterio").Affine.translation(columns.start, rows.start)
        for plane in set(map(tuple, planes.tolist())) & set(np.ndindex(shape[:-2])):
            here = near[(planes == plane).all(axis=1)]
            shapes = list(zip(self.tree.geometries[here], self.codes[here].tolist(), strict=True))
            # The last shape on a pixel gives it its code.
            for end, order in enumerate([shapes if self.is_layered else shapes[::-1], shapes]):
                with FILTERS_LOCK:
                    require("rasterio.features").rasterize(
                        order, out=ends[(end, *plane)], transform=place
                    )
        return np.moveaxis(ends, 0, -1)


def label_table(labels: Any, background: Any, path: Path) -> tuple[NDArray[Any], dict[Any, int]]:
    """Return the sorted classes, and the code of each from 1, and of the background as given.

    The classes take little memory in a map, however long their names are.
    """
    is_text = any(isinstance(label, str) for label in labels)
    if isinstance(background, str) and labels and not is_text:
        raise ValueError(f"The classes of {path} are numbers, so --background must be one.")
    ground: Any = str(background) if is_text else background
    classes = sorted({*labels} if background is None else {*labels, ground})
    code_of = {label: code for code, label in enumerate(classes, start=1)}
    code_of[background] = 0 if background is None else code_of[ground]
    if not classes or isinstance(classes[0], str):
        return np.array(classes, object), code_of
    is_byte = not isinstance(classes[0], bool) and classes[0] >= 0 and classes[-1] < 256
    return np.array(classes, np.uint8 if is_byte else None), code_of


def burn(
    drawing: Drawing, path: Path, image: Raster, background: Any
) -> tuple[Raster, NDArray[Any]]:
    """Return the lowest and the highest code on each pixel of an image, and the classes."""
    # Of the programs that draw shapes, only labelme turns an image upright.
    grid = image if drawing.is_layered else as_stored(image)
    grid = grid if image.nifti is None else transposed(grid)
    shapes, labels, planes = _on_grid(drawing, path, grid)
    drawn = set(labels) - ({VOID} if drawing.is_layered else set())
    classes, code_of = label_table(drawn, background, path)
    codes = np.array([code_of.get(label, 0) for label in labels], np.min_scalar_type(len(classes)))
    parts, owners = require("shapely").get_parts(shapes, return_index=True)
    order = np.argsort(owners if drawing.is_layered else codes[owners], kind="stable")
    tree, owners = require("shapely").STRtree(_visible(parts[order])), owners[order]
    read = _Burner(tree, codes[owners], planes[owners], drawing.is_layered, code_of[background])
    ends = Raster(path, read, grid.shape, grid.axes, 2, by_window=True)
    ends = ends if image.nifti is None else transposed(ends)
    return ends if drawing.is_layered else upright(ends, image.orientation), classes


def _on_grid(drawing: Drawing, path: Path, grid: Raster) -> tuple[NDArray[Any], ...]:
    """Return the shapes in pixels, their labels and their planes.

    A warning names those that are left out, since they have no class or lie outside the image.
    """
    shapely, shapes = require("shapely"), drawing.shapes
    labels = np.array(drawing.labels, object)
    has_class = np.array([label is not None for label in labels], bool)
    has_shape = ~shapely.is_missing(shapes) & ~shapely.is_empty(shapes)
    usable = has_class & has_shape
    if len(usable) and not usable.any():
        raise ValueError(f"{path} has no feature with both a shape and a class.")
    if (partial := has_class != has_shape).any():  # A table may have empty rows.
        warnings.warn(
            f"{_features(partial)} of {path} have no class or no shape, and are left out.",
            stacklevel=3,
        )
    if drawing.size and tuple(drawing.size) != grid.shape[-2:]:
        raise ValueError(
            f"{path} was drawn on {drawing.size[0]} by {drawing.size[1]} pixels, but "
            f"{grid.path.name} has {in_words(grid)}. Use the image at the size that it had then."
        )
    planes, shapes = _planes(drawing, path, grid), np.where(usable, shapes, np.array(None))
    extent = shapely.total_bounds(shapes).round(6).tolist() if len(shapes) else []
    if extent and not drawing.in_pixels:
        shapes = _in_pixels(shapes, extent, drawing.crs, path, grid)
    inside = usable & shapely.intersects(shapely.box(0, 0, *grid.shape[:-3:-1]), shapes)
    inside &= (planes < grid.shape[:-2]).all(axis=1)
    if extent and not inside.any():
        system = "pixels" if drawing.in_pixels else drawing.crs
        raise ValueError(
            f"Everything in {path} lies outside the scene: it spans {extent} in {system}, and the "
            f"scene has {in_words(grid)}. Check the coordinate system (CRS) of both."
        )
    if (outside := usable & ~inside).any():
        warnings.warn(
            f"{_features(outside)} of {path} lie outside the scene, and are left out. Their "
            f"classes are {sorted(set(labels[outside]))[:10]}.",
            stacklevel=3,
        )
    return shapes[inside], labels[inside], planes[inside]


def _planes(drawing: Drawing, path: Path, grid: Raster) -> NDArray[np.intp]:
    """Return each shape's index along the axes of a stack. An axis without a name is z."""
    axes = ["t" if axis == "T" else "z" for axis in grid.axes[:-2]]
    if axes and (drawing.planes is None or grid.axes[-2:] != "YX" or len(set(axes)) < len(axes)):
        raise ValueError(
            f"The shapes of {path} are flat, but {grid.path.name} has {in_words(grid)}. Draw on "
            "stacks with QuPath or Labkit, or give a label volume."
        )
    planes = drawing.planes or [{}] * len(drawing.shapes)
    if any(plane.get(axis) for plane in planes for axis in {"z", "t"} - set(axes)):
        raise ValueError(
            f"{path} has shapes on several slices or frames, but {grid.path.name} has the axes "
            f"{grid.axes}. Give the stack that they were drawn on."
        )
    found = [[plane.get(axis, 0) for axis in axes] for plane in planes]
    return np.array(found, np.intp).reshape(len(planes), len(axes))


def _in_pixels(shapes: Any, extent: list[float], crs: Any, path: Path, grid: Raster) -> Any:
    shapely = require("shapely")
    if grid.place is None:
        is_tiny = np.ptp(np.reshape(extent, (2, 2)), axis=0).max() < LEAST_EXTENT
        if is_tiny and np.count_nonzero(~shapely.is_missing(shapes)) > 1:
            raise ValueError(
                f"{path} spans {extent}, which look like degrees, but the scene has no "
                "georeferencing. Use the file that has it, or draw in pixels."
            )
        # A GIS shows an image without a place below the x axis.
        sign = -1 if extent[1] + extent[3] < 0 else 1
        return shapely.transform(shapes, lambda points: points * (1, sign))
    if grid.transform is None:
        raise ValueError(
            "The scene is placed by control points, so polygons do not fit its pixels. Warp it to "
            "a map grid first, as gdalwarp does."
        )
    target, crs = grid.crs, crs and require("rasterio.crs").CRS.from_user_input(crs)
    # GeoJSON that names no system is in degrees by its standard, whatever its coordinates are.
    if crs is None or (crs.is_geographic and np.abs(extent).max() > 360):
        crs = target
        if target:
            warnings.warn(
                f"{path} names no coordinate system (CRS), so the scene's is assumed.", stacklevel=4
            )
    points, owners = shapely.get_coordinates(shapes, return_index=True)
    found = reproject(points, crs, target)
    if np.isnan(found).all():  # One shape on the far side of the earth fails them all.
        parts = np.split(points, np.flatnonzero(np.diff(owners)) + 1)
        found = np.concatenate([reproject(part, crs, target) for part in parts])
    found[np.isin(owners, owners[~np.isfinite(found).all(axis=1)])] = FAR_AWAY
    return shapely.set_coordinates(shapes, moved(found, ~grid.transform))


def _visible(parts: NDArray[Any]) -> NDArray[Any]:
    """Replace each polygon that holds no pixel's centre by a point in it, or if long its edge."""
    shapely = require("shapely")
    bounds, areas = shapely.bounds(parts), shapely.area(parts)
    sides = bounds[:, 2:] - bounds[:, :2]
    # A convex shape whose area exceeds half its perimeter always holds one.
    is_thin = (shapely.get_dimensions(parts) == 2) & (areas <= shapely.length(parts))
    for index in np.flatnonzero(is_thin & ((sides + 1).prod(axis=1) < MOST_TESTED_PIXELS)):
        part, (left, top, right, bottom) = parts[index], bounds[index]
        x, y = np.arange(left // 1, right) + 0.5, np.arange(top // 1, bottom) + 0.5
        if not shapely.contains_xy(part, x, y[:, None]).any():
            parts[index] = part.exterior if sides[index].max() > 2 else part.point_on_surface()
    return parts


def _features(chosen: NDArray[np.bool_]) -> str:
    rows = np.flatnonzero(chosen)
    listed = ", ".join(map(str, rows[:5])) + (", ..." if len(rows) > 5 else "")
    return f"{len(rows)} feature(s) (from 0, the rows {listed})"
