"""Any image as the three channels from 0 to 1 that a network expects."""

from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._features.principal import without_outliers

STRETCH_PERCENTILES = (0.1, 99.9)
FAINTEST_PHOTOGRAPH = 0.1
MAX_HUE_RANGE = 4


def as_image(image: Any) -> NDArray[Any]:
    """Return one image as ``(h, w, n_channels)``, checked."""
    pixels = np.asarray(image)
    if pixels.ndim not in (2, 3) or pixels.size == 0 or pixels.dtype.kind not in "buif":
        raise ValueError(
            "PretrainedExtractor takes one image of numbers, (height, width) or (height, width, "
            f"channels); got shape {pixels.shape} and dtype {pixels.dtype}. Call it on each "
            "slice of a volume, as an estimator with spatial_ndim=3 does."
        )
    if not np.isfinite(pixels).all():
        raise ValueError("The image contains NaN or infinity. Fill or mask those pixels.")
    return np.atleast_3d(pixels)


def to_colours(image: Any, bands: Any, value_range: Any) -> NDArray[np.float32]:
    """Return ``(h, w, 3)`` colours; the parameters are those of ``PretrainedExtractor``."""
    pixels = choose_bands(as_image(image), bands)
    low, high = black_and_white(pixels, value_range)
    groups = np.array_split(np.arange(pixels.shape[2]), min(pixels.shape[2], 3))
    colours = np.zeros((*pixels.shape[:2], 3), dtype=np.float32)
    for colour, group in enumerate(groups):
        for band in group:
            shade = (pixels[..., band].astype(np.float64) - low[band]) / (high[band] - low[band])
            colours[..., colour] += shade.clip(0, 1) / len(group)
    colours[..., len(groups) :] = colours[..., : len(groups)].mean(axis=2, keepdims=True)
    return colours


def choose_bands(pixels: NDArray[Any], bands: Any) -> NDArray[Any]:
    n_channels = pixels.shape[-1]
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


def black_and_white(pixels: NDArray[Any], value_range: Any) -> NDArray[np.float64]:
    """Return the values of black and of white in each band, as ``(2, n_bands)``."""
    if isinstance(value_range, str) and value_range == "auto":
        if pixels.dtype == np.uint8:
            value_range = (0, 255)
        elif pixels.dtype == bool or _is_unit_photograph(pixels):
            value_range = (0, 1)
        else:
            return np.transpose([_stretch(band) for band in np.moveaxis(pixels, 2, 0)])
    limits, n_bands = np.asarray(value_range, object), pixels.shape[-1]
    if limits.shape in ((2,), (2, n_bands)) and all(isinstance(v, Real) for v in limits.flat):
        levels = np.broadcast_to(limits.astype(np.float64).reshape(2, -1), (2, n_bands))
        if np.isfinite(levels).all() and (levels[0] < levels[1]).all():
            return np.array(levels)
    raise ValueError(
        "value_range must be 'auto' or (black, white) with black < white, each a number or one "
        f"for each of the {n_bands} bands shown; got {value_range!r}."
    )


def levels_of_batch(rows: NDArray[np.float64]) -> NDArray[np.float64]:
    """Return black and white for all images like those that ``(n, n_bands)`` pixels come from.

    Three bands of similar range share theirs, which keeps hues. The values are rounded outwards,
    which leaves room for later images that are a little darker or brighter.
    """
    low, high = np.transpose([_stretch(band) for band in without_outliers(rows, 0.005).T])
    if len(low) == 3 and high.max() - low.min() <= MAX_HUE_RANGE * np.median(high - low):
        low, high = np.full(3, low.min()), np.full(3, high.max())
    unit = 2 ** np.floor(np.log2((high - low) / 3))
    return np.array([np.floor(low / unit), np.ceil(high / unit)]) * unit


def _is_unit_photograph(pixels: NDArray[Any]) -> bool:
    low, high = float(pixels.min()), float(pixels.max())
    return low >= 0 and high <= 1 and high - low >= FAINTEST_PHOTOGRAPH


def _stretch(band: NDArray[Any]) -> tuple[float, float]:
    # Percentiles ignore hot pixels, but would also ignore a few bright spots on a flat ground.
    for percentiles in (STRETCH_PERCENTILES, (0, 100)):
        low, high = np.percentile(band.astype(np.float64), percentiles)
        if low < high:
            return low, high
    return low, low + max(abs(low), 1)
