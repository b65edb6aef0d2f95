"""Where one file's pixels lie on another's, and rasters that are turned or resampled to fit."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._images.image import Window
from ._record import UPRIGHT, Raster, Read, masked, require

TOLERANCE = 0.05
"""In pixels, anywhere on the grid."""
OUTSIDE = -1


@dataclass(frozen=True)
class _Sampled:
    """Reads, along each axis, the pixels at ``indices`` of the source's axis in ``axes``."""

    read: Read
    axes: list[int]
    indices: list[NDArray[np.intp]]

    def __call__(self, window: Window) -> NDArray[Any]:
        wanted = [indices[part] for indices, part in zip(self.indices, window, strict=True)]
        found = [own[own != OUTSIDE] if (own != OUTSIDE).any() else own * 0 for own in wanted]
        box = [slice(int(own.min()), int(own.max()) + 1) for own in found]
        values = self.read(tuple(box[a] for a in np.argsort(self.axes))).transpose(*self.axes, -1)
        for axis, (own, part) in enumerate(zip(wanted, box, strict=True)):
            values = values.take((own - part.start).clip(0), axis)
            values = masked(values, (own == OUTSIDE).reshape(-1, *[1] * (len(window) - axis)))
        return values


def upright(raster: Raster, orientation: int) -> Raster:
    """Apply an EXIF orientation to the last two axes."""
    if orientation == UPRIGHT:
        return raster
    axes = list(range(len(raster.shape)))
    if orientation in (5, 6, 7, 8):
        axes[-2:] = axes[:-3:-1]
    indices = [np.arange(raster.shape[axis]) for axis in axes]
    for axis, flipped in ((-1, (2, 3, 6, 7)), (-2, (3, 4, 7, 8))):
        indices[axis] = indices[axis][:: -1 if orientation in flipped else 1]
    shape = tuple(map(len, indices))
    spacing = raster.spacing and tuple(raster.spacing[axis] for axis in axes)
    return replace(raster, read=_Sampled(raster.read, axes, indices), shape=shape, spacing=spacing)


def onto(raster: Raster, grid: Raster) -> Raster | None:
    """Return a raster on the pixels of another, by nearest neighbour, masked where it has none.

    It is returned as it is if one of them has no place. The result is ``None`` if their axes are
    not parallel, if they do not meet, or if they have equally many pixels and yet lie apart: one
    of the two places is then more likely to be wrong than the pixels.
    """
    matrix = _index_matrix(raster, grid)
    if matrix is None:
        return raster
    steps, shifts = matrix[:-1, :-1], matrix[:-1, -1]
    axes = np.abs(steps).argmax(axis=0).tolist()
    askew = np.abs(steps) * (np.arange(len(axes))[:, None] != axes) @ grid.shape
    if sorted(axes) != list(range(len(axes))) or not askew.max() < TOLERANCE:
        return None
    lengths = [raster.shape[axis] for axis in axes]
    places = [steps[a, n] * np.arange(grid.shape[n]) + shifts[a] for n, a in enumerate(axes)]
    indices = [np.floor(own + 0.5 + 1e-6).astype(np.intp) for own in places]
    inside = [(own >= 0) & (own < n) for own, n in zip(indices, lengths, strict=True)]
    covers = all(own.all() for own in inside)
    if tuple(lengths) == grid.shape:
        is_exact = np.abs(np.concatenate(places) - np.concatenate(indices)).max() < TOLERANCE
        if not (covers and is_exact):
            return None
        if axes == sorted(axes) and (steps.diagonal() > 0).all():
            return raster
    # A volume is cropped or padded. One that is neither has lost its affine, and swapped its axes.
    sizes = np.abs(steps).max(axis=0) * grid.shape - lengths
    if not all(own.any() for own in inside) or (grid.nifti and sizes.min() < -1 < 1 < sizes.max()):
        return None
    indices = [np.where(*pair, OUTSIDE) for pair in zip(inside, indices, strict=True)]
    place = {"place": grid.place, "nifti": grid.nifti, "spacing": grid.spacing}
    return replace(raster, read=_Sampled(raster.read, axes, indices), shape=grid.shape, **place)


def _index_matrix(raster: Raster, grid: Raster) -> NDArray[np.float64] | None:
    """Return the homogeneous matrix from the index of a pixel of ``grid`` to that in ``raster``."""
    ndim = len(grid.shape)
    if len(raster.shape) != ndim:
        return None
    if raster.nifti is not None and grid.nifti is not None:
        matrix = np.linalg.pinv(raster.nifti.get_best_affine()) @ grid.nifti.get_best_affine()
        return matrix[np.ix_(*[[*range(ndim), 3]] * 2)]
    if raster.transform is None or grid.transform is None or ndim != 2:
        return None
    corners = np.array([(0, 0), (grid.shape[0], 0), (0, grid.shape[1])])
    points = moved(corners[:, ::-1] + 0.5, grid.transform)
    points = reproject(points, (grid.place or {})["crs"], (raster.place or {})["crs"])
    origin, *ends = moved(points, ~raster.transform)[:, ::-1] - 0.5
    return np.vstack([np.column_stack([(ends - origin).T / grid.shape, origin]), (0, 0, 1)])


def moved(points: NDArray[Any], transform: Any) -> NDArray[Any]:
    """Return ``(n, 2)`` points after an affine transform."""
    matrix = np.reshape(tuple(transform), (3, 3))
    return points @ matrix[:2, :2].T + matrix[:2, 2]


def reproject(points: NDArray[Any], source: Any, target: Any) -> NDArray[Any]:
    """Return ``(n, 2)`` points in another coordinate system; NaN if they have no place in it."""
    if not source or not target or source == target:
        return points
    try:
        return np.column_stack(require("rasterio.warp").transform(source, target, *points.T))
    except require("rasterio._err").CPLE_BaseError:
        return np.full(points.shape, np.nan)


def steps_in_world(raster: Raster) -> NDArray[np.float64] | None:
    """Return a pixel's step along each axis, in the body or on the map, if the file tells."""
    if raster.nifti is not None and (raster.nifti["sform_code"] or raster.nifti["qform_code"]):
        steps = np.array(raster.nifti.get_best_affine()[:3, : len(raster.shape)].T, np.float64)
    elif (matrix := raster.transform) is not None and len(raster.shape) == 2:
        steps = np.array([(matrix.b, matrix.e, 0), (matrix.a, matrix.d, 0)], np.float64)
    else:
        return None
    return steps if np.isfinite(steps).all() and steps.any(axis=1).all() else None


def in_words(raster: Raster) -> str:
    """Return a file's grid in words."""
    text = " by ".join(map(str, raster.shape)) + " pixels"
    if raster.place is None or raster.transform is None:
        return text if raster.nifti is not None else f"{text} without georeferencing"
    corners = moved(np.array([(0, 0), raster.shape[:-3:-1]]), raster.transform).tolist()
    return f"{text} from {corners[0]} to {corners[1]} in the CRS {raster.place['crs']}"
