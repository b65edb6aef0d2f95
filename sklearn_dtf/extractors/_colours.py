"""Any image as the three channels from 0 to 1 that a network expects."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

STRETCH_PERCENTILES = (0.1, 99.9)
FAINTEST_PHOTOGRAPH = 0.1


def to_colours(image: Any, bands: Any, value_range: Any) -> NDArray[np.float32]:
    """Return ``(h, w, 3)`` colours; the parameters are those of ``PretrainedExtractor``."""
    pixels = np.asarray(image)
    if pixels.ndim not in (2, 3) or pixels.size == 0 or pixels.dtype.kind not in "buif":
        raise ValueError(
            "PretrainedExtractor takes one image of numbers, (height, width) or (height, width, "
            f"channels); got shape {pixels.shape} and dtype {pixels.dtype}. For a volume, write "
            "an extractor that calls it slice by slice."
        )
    pixels = _choose_bands(np.atleast_3d(pixels), bands)
    if not np.isfinite(pixels).all():
        raise ValueError("The image contains NaN or infinity. Fill or mask those pixels.")
    low, high = _black_and_white(pixels, value_range)
    groups = np.array_split(np.arange(pixels.shape[2]), min(pixels.shape[2], 3))
    colours = np.zeros((*pixels.shape[:2], 3), dtype=np.float32)
    for colour, group in enumerate(groups):
        for band in group:
            shade = (pixels[..., band].astype(np.float64) - low[band]) / (high[band] - low[band])
            colours[..., colour] += shade.clip(0, 1) / len(group)
    colours[..., len(groups) :] = colours[..., : len(groups)].mean(axis=2, keepdims=True)
    return colours


def _choose_bands(pixels: NDArray[Any], bands: Any) -> NDArray[Any]:
    n_channels = pixels.shape[2]
    if bands is None:
        return pixels[..., :3] if n_channels == 4 else pixels
    chosen = np.atleast_1d(bands)
    if (
        chosen.shape not in ((1,), (3,))
        or chosen.dtype.kind not in "ui"
        or not ((chosen >= -n_channels) & (chosen < n_channels)).all()
    ):
        raise ValueError(
            f"bands must be one or three indices into the image's {n_channels} channels, "
            f"got {bands!r}."
        )
    return pixels[..., chosen]


def _black_and_white(pixels: NDArray[Any], value_range: Any) -> NDArray[np.float64]:
    """Return the values of black and of white in each band, as ``(2, n_bands)``."""
    if isinstance(value_range, str) and value_range == "auto":
        if pixels.dtype == np.uint8:
            value_range = (0, 255)
        elif pixels.dtype == bool or _is_unit_photograph(pixels):
            value_range = (0, 1)
        else:
            return np.transpose([_stretch(band) for band in np.moveaxis(pixels, 2, 0)])
    limits = np.asarray(value_range)
    if not (
        limits.shape == (2,)
        and limits.dtype.kind in "uif"
        and -np.inf < limits[0] < limits[1] < np.inf
    ):
        raise ValueError(
            f"value_range must be 'auto' or (black, white) with black < white, got {value_range!r}."
        )
    return np.outer(limits, np.ones(pixels.shape[2]))


def _is_unit_photograph(pixels: NDArray[Any]) -> bool:
    low, high = float(pixels.min()), float(pixels.max())
    return low >= 0 and high <= 1 and high - low >= FAINTEST_PHOTOGRAPH


def _stretch(band: NDArray[Any]) -> tuple[float, float]:
    # Percentiles ignore hot pixels, but would also ignore a few bright spots on a flat ground.
    for percentiles in (STRETCH_PERCENTILES, (0, 100)):
        low, high = np.percentile(band.astype(np.float64), percentiles)
        if low < high:
            return low, high
    return low, np.inf
