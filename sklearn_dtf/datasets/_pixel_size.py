"""How large a pixel truly is: in the specimen, in the body or on the ground."""

import warnings
from dataclasses import dataclass

import numpy as np

from ._record import MICRONS, Raster, moved, require

FINEST_PRINT = 10
"""In microns, which is 2,540 dots per inch. Only an instrument states a finer resolution."""
USUAL_DPI = (72, 96, 150, 300, 600)
"""What programs write by default, also as dots per centimetre."""
EARTH_CENTRED = "EPSG:4978"
LEAST_DISTORTION = 0.01
"""A map that keeps areas better than this, such as UTM, is taken at its stated size."""
MOST_VARIATION = 0.05
"""If the area of a pixel varies by more across a map, no one size stands for them all."""


@dataclass(frozen=True)
class PixelSize:
    steps: tuple[float | None, ...]
    """For each axis of the raster; ``None`` along time, and where the file states none."""
    unit: str
    """A key of ``MICRONS``."""

    @property
    def microns(self) -> tuple[float | None, ...]:
        return tuple(step and step * MICRONS[self.unit] for step in self.steps)


def stated_size(raster: Raster) -> PixelSize | None:
    """Return the size of a pixel, or ``None`` if the file states no length of what it shows."""
    pairs = zip(raster.spacing or (), raster.axes, strict=False)
    steps, unit = tuple(None if axis == "T" else step for step, axis in pairs), raster.unit
    if raster.crs:
        return _on_the_ground(raster)
    if raster.nifti is not None and unit is None and set(steps) != {1}:
        unit = "mm"  # nibabel writes no unit unless told, and its affines are in millimetres.
    if unit not in MICRONS or not any(steps):
        return None
    size = PixelSize(steps, unit)
    if unit not in ("inch", "cm"):
        return size
    # These are the units of the resolution that any picture has for printing.
    width = min(step for step in size.microns if step)
    if width < FINEST_PRINT:
        return PixelSize(size.microns, "um")
    return None if unit == "inch" or round(MICRONS["inch"] / width) in USUAL_DPI else size


def _on_the_ground(raster: Raster) -> PixelSize | None:
    """Return the size in metres of the pixel at the centre of a map, in any projection."""
    crs, (height, width) = raster.crs, raster.shape[-2:]
    other_axes = (None,) * (len(raster.shape) - 2)
    stated = np.array((raster.spacing or ())[-2:]) * crs.units_factor[1]
    centre_and_corners = np.array([(0.5, 0.5), (0, 0), (0, 1), (1, 0), (1, 1)]) * (width, height)
    # Each of these points, the one a row below it, and the one a column to its right.
    points = centre_and_corners + np.array([(0, 0), (0, 1), (1, 0)])[:, None]
    x, y = moved(points.reshape(-1, 2), raster.transform).T
    try:
        in_space = require("rasterio.warp").transform(crs, EARTH_CENTRED, x, y, np.zeros_like(x))
    except (require("rasterio._err").CPLE_BaseError, require("rasterio.errors").CRSError):
        # The system is a local one or another planet's, or the map reaches beyond the earth.
        return PixelSize((*other_axes, *stated.tolist()), "m") if raster.unit in MICRONS else None
    start, *ends = np.transpose(in_space).reshape(3, -1, 3)
    down, right = ends - start
    areas = np.linalg.norm(np.cross(down, right), axis=-1)
    if not np.allclose(areas, areas[0], rtol=MOST_VARIATION, atol=0):
        warnings.warn(
            f"The projection of {raster.path} distorts areas unevenly, so its pixels have no one "
            "size. For areas on the ground, warp it to an equal-area projection: rio warp "
            f"{raster.path.name} warped.tif --dst-crs EPSG:6933.",
            stacklevel=2,
        )
        return None
    is_true = crs.is_projected and abs(areas[0] / stated.prod() - 1) < LEAST_DISTORTION
    steps = stated if is_true else np.linalg.norm([down[0], right[0]], axis=-1)
    return PixelSize((*other_axes, *steps.tolist()), "m")
