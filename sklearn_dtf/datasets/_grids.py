"""Where one file's pixels lie on another's, and rasters that are turned or resampled to fit."""

import warnings
from dataclasses import replace
from functools import partial
from itertools import product
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from .._images.image import Window, whole
from .._images.orientation import Reorientation
from ._formats import ARRAYS, TIFF, extension
from ._gdal import FILTERS_LOCK
from ._record import UPRIGHT, Raster, masked, moved, reproject, require

TOLERANCE = 0.05
"""In pixels, anywhere on the grid."""
MARGIN = 3
"""In pixels, around what a window needs: in another projection its edges are curves."""
EXIF_SIGNS = {2: (1, -1), 3: (-1, -1), 4: (-1, 1), 6: (1, -1), 7: (-1, -1), 8: (-1, 1)}
"""The directions of the rows and columns, after the orientations 5 to 8 have exchanged them."""


def upright(raster: Raster, orientation: int) -> Raster:
    """Apply an EXIF orientation to the last two axes."""
    if orientation == UPRIGHT:
        return raster
    *planes, rows, columns = range(len(raster.shape))
    axes = (*planes, columns, rows) if orientation in (5, 6, 7, 8) else (*planes, rows, columns)
    return _turned(
        raster, Reorientation(axes, (1,) * len(planes) + EXIF_SIGNS.get(orientation, (1, 1)))
    )


def as_stored(raster: Raster) -> Raster:
    """Undo :func:`upright`. Only the two quarter turns are not their own inverses."""
    return upright(raster, {6: 8, 8: 6}.get(raster.orientation, raster.orientation))


def transposed(raster: Raster) -> Raster:
    """Reverse the axes: x comes first in NIfTI, and last in every other format."""
    axes = tuple(reversed(range(len(raster.shape))))
    return replace(_turned(raster, Reorientation(axes, (1,) * len(axes))), axes=raster.axes[::-1])


def _turned(raster: Raster, turn: Reorientation) -> Raster:
    spacing = raster.spacing and tuple(raster.spacing[axis] for axis in turn.axes)
    read = partial(_read_turned, raster, turn)
    return replace(raster, read=read, shape=turn.shape(raster.shape), spacing=spacing)


def _read_turned(raster: Raster, turn: Reorientation, window: Window) -> NDArray[Any]:
    return turn.apply(raster.read(turn.back.window(window, turn.shape(raster.shape))))


def on_image(mask: Raster, image: Raster | None) -> Raster:
    """Return a mask on the pixels of its upright image, masked where it does not reach."""
    if image is None:
        return upright(mask, mask.orientation)
    # The programs of microscopy show a TIFF as it is stored; most show a photograph upright.
    shown = as_stored(image) if extension(image.path) in TIFF else image
    if mask.nifti is not None or image.nifti is not None:
        mask = with_axes_of(mask, shown)
    fits_stored = mask.shape[-2:] == as_stored(image).shape[-2:]
    is_drawn_as_stored = fits_stored and (shown is not image or mask.shape[-2:] != image.shape[-2:])
    if mask.orientation == UPRIGHT and image.orientation != UPRIGHT and is_drawn_as_stored:
        mask = replace(mask, orientation=image.orientation)
        warnings.warn(
            f"{mask.path} is taken to be drawn without the EXIF rotation of {image.path.name}, as "
            "ImageJ shows it, and is turned with it. To leave no doubt, remove the image's "
            "orientation tag, or save the image again as you saw it.",
            stacklevel=2,
        )
    return _placed(upright(mask, mask.orientation), image)


def with_axes_of(mask: Raster, image: Raster) -> Raster:
    """Give a mask its image's axes, where they differ by NIfTI's order or by a lone slice."""
    sides, wanted = ([n for n in raster.shape if n > 1] for raster in (mask, image))
    # An array does not say which axis is x, so it is reversed only if it fits no other way.
    is_array = extension(mask.path) in ARRAYS or extension(image.path) in ARRAYS
    if (mask.nifti is None) != (image.nifti is None) and not (is_array and sides == wanted):
        mask = transposed(mask) if sides[::-1] == wanted else mask
    if len(mask.shape) == len(image.shape) or [n for n in mask.shape if n > 1] != wanted:
        return mask
    # One of them has an axis for its only slice.
    values = mask.read(whole(mask.shape)).reshape(*image.shape, -1)
    return mask.holding(values, axes=image.axes, spacing=None, nifti=None)


def _placed(mask: Raster, image: Raster) -> Raster:
    """Put a mask where its affine or georeferencing says."""
    corners = _located(_corners(image.shape), image, mask)
    if corners is None:
        return mask
    if sorted(mask.shape) == sorted(image.shape) and not _are_corners(corners, mask, 0.5):
        # Programs that save a bare array give it an affine that starts at the origin.
        has_no_place = mask.nifti is not None and not mask.nifti.get_best_affine()[:3, 3].any()
        outcome = "matched voxel by voxel" if has_no_place else "placed accordingly"
        warnings.warn(
            f"By its {'georeferencing' if mask.place else 'affine'}, {mask.path} lies on another "
            f"grid than {image.path.name}, and is {outcome}. If that is wrong, correct its header.",
            stacklevel=3,
        )
        if has_no_place:
            return mask
    if not ((corners.min(axis=0) < mask.shape) & (corners.max(axis=0) > 0)).all():
        raise ValueError(
            f"{mask.path} lies outside its image: it has {in_words(mask)}, and {image.path.name} "
            f"has {in_words(image)}. Check that they belong together, and the place of both."
        )
    return _resampled(mask, image, corners)


def as_band_of(band: Raster, grid: Raster) -> Raster:
    """Return a band on the grid of another, which must show the same ground."""
    corners = _located(_corners(grid.shape), grid, band)
    if corners is None and band.shape == grid.shape:
        return band
    # A band of another resolution may end up to one of its pixels away.
    tolerance = TOLERANCE if band.shape == grid.shape else 1
    if corners is None or not _are_corners(corners, band, tolerance):
        raise ValueError(
            f"The bands lie on different grids: {grid.path.name} has {in_words(grid)}, but "
            f"{band.path} has {in_words(band)}. Leave that band out, or resample it onto the "
            f"other; for maps: rio warp {band.path.name} resampled.tif --like {grid.path.name}."
        )
    return _resampled(band, grid, corners)


def _corners(shape: tuple[int, ...]) -> NDArray[np.intp]:
    return np.array(list(product(*((0, n) for n in shape))))


def _are_corners(points: NDArray[Any], raster: Raster, tolerance: float) -> bool:
    """Tell whether points are a raster's corners, in any order."""
    distances = np.abs(points[:, None] - _corners(raster.shape)).max(axis=-1)
    return bool(distances.min(axis=0).max() < tolerance)


def _located(points: NDArray[Any], grid: Raster, raster: Raster) -> NDArray[np.float64] | None:
    """Return where points of one grid lie in another, or ``None`` unless both have a place.

    They are ``(n, ndim)``, in pixels from the outer corner of the first pixel.
    """
    ndim = len(grid.shape)
    if len(raster.shape) == ndim and raster.nifti is not None and grid.nifti is not None:
        matrix, offset = _between_volumes(grid, raster)
        return (points - 0.5) @ matrix.T + offset + 0.5
    if len(raster.shape) == ndim == 2 and raster.transform and grid.transform:
        on_map = reproject(moved(points[:, ::-1], grid.transform), grid.crs, raster.crs)
        return moved(on_map, ~raster.transform)[:, ::-1]
    return None


def _between_volumes(grid: Raster, raster: Raster) -> tuple[NDArray[Any], NDArray[Any]]:
    """Return the matrix and the offset that turn one NIfTI file's indices into another's."""
    affine = np.linalg.pinv(raster.nifti.get_best_affine()) @ grid.nifti.get_best_affine()
    affine = affine.round(10)  # Voxels that lie halfway between two must all go the same way.
    return affine[: len(grid.shape), : len(grid.shape)], affine[: len(grid.shape), 3]


def _resampled(raster: Raster, grid: Raster, corners: NDArray[np.float64]) -> Raster:
    """Return a raster on another grid, by nearest neighbour. ``corners`` are those of that grid."""
    if raster.shape == grid.shape and np.abs(corners - _corners(grid.shape)).max() < 0.5:
        return raster
    read = partial(_read_resampled, raster, grid)
    place = {"place": grid.place, "nifti": grid.nifti, "spacing": grid.spacing}
    return replace(raster, read=read, shape=grid.shape, **place)


def _read_resampled(raster: Raster, grid: Raster, window: Window) -> NDArray[Any]:
    """Read a window of the grid. The pixels' numbers are moved, so values may have any type."""
    lattice = np.array(list(product(*(np.linspace(part.start, part.stop, 9) for part in window))))
    points = np.nan_to_num(np.asarray(_located(lattice, grid, raster)))
    starts = np.clip(points.min(axis=0) - MARGIN, 0, np.subtract(raster.shape, 1)).astype(int)
    stops = np.clip(points.max(axis=0) + MARGIN, 1, raster.shape).astype(int)
    values = raster.read(tuple(map(slice, starts.tolist(), stops.tolist())))
    pixels = values.reshape(-1, values.shape[-1])
    numbers = np.arange(1, len(pixels) + 1, dtype=np.uint32).reshape(values.shape[:-1])
    if raster.nifti is None:
        numbers = _warped(numbers, raster, starts, grid, window)
    else:
        matrix, offset = _between_volumes(grid, raster)
        offset = offset + matrix @ [part.start for part in window] - starts
        shape = [part.stop - part.start for part in window]
        numbers = ndimage.affine_transform(
            numbers, matrix, offset, shape, order=0, mode="grid-constant"
        )
    return masked(pixels[np.maximum(numbers, 1) - 1], numbers[..., None] == 0)


def _warped(
    numbers: NDArray[np.uint32], raster: Raster, starts: Any, grid: Raster, window: Window
) -> NDArray[np.uint32]:
    """Return the part of a map from ``starts`` on a window of the grid, and 0 outside it."""
    (rows, columns), shift = window, require("rasterio").Affine.translation
    # A map that names no system is in that of the other. GDAL needs one, if only the same.
    crs = raster.crs or grid.crs or "EPSG:3857"
    with FILTERS_LOCK:
        return require("rasterio.warp").reproject(
            numbers,
            np.zeros((rows.stop - rows.start, columns.stop - columns.start), np.uint32),
            src_transform=raster.transform * shift(*starts[::-1]),
            src_crs=crs,
            dst_transform=grid.transform * shift(columns.start, rows.start),
            dst_crs=grid.crs or crs,
        )[0]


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
    if raster.nifti is not None:
        return f"{text} from {raster.nifti.get_best_affine()[:3, 3].round(2).tolist()}"
    if raster.transform is None:
        return f"{text} without georeferencing"
    corners = moved(np.array([(0, 0), raster.shape[:-3:-1]]), raster.transform).tolist()
    return f"{text} from {corners[0]} to {corners[1]} in the CRS {raster.crs}"
