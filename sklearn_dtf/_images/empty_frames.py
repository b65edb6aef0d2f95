"""Normalising an image that holds few objects, or none.

Brought to the usual deviation, its noise would look like objects. So it is scaled until its noise
is that of the training images, and its median is theirs. Gain and offset still make no difference.
"""

from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from .image import Image
from .unlike_fit import OUTLIER_SHARE

SHARES = np.linspace(OUTLIER_SHARE, 1 - OUTLIER_SHARE, 101)
NOISE_LAG = 2
"""In pixels. Compression and colour cameras make the noise of nearer ones alike."""
EMPTY_CONTRAST = (1.2, 2.0)
"""An empty frame's deviation is at most so many times its noise. The second allows for uneven
light, and applies where the training images stand far enough above it."""
FEW = 0.7
"""An image has few objects if its deviation is under this share of the usual, but not its range."""


def typical_profile(images: Iterable[Image]) -> NDArray[np.float64] | None:
    """Return the quantiles of a typical image, from its median and in units of its noise."""
    profiles = [_profile(image)[0] for image in images if len(image.overview)]
    return np.median(profiles, axis=0) if profiles else None


def overview_to_normalize_by(image: Image, typical: NDArray[np.float64]) -> NDArray[np.float64]:
    """Return the image's overview; in an empty channel, what it would be with typical contents."""
    rows = image.overview
    if not len(rows):
        return rows
    profile, noise = _profile(image)
    contrast, usual = profile.std(axis=0), typical.std(axis=0)
    has_none = contrast < np.clip(usual / 2, *EMPTY_CONTRAST)
    has_few = (contrast < FEW * usual) & (np.ptp(profile, axis=0) > FEW * np.ptp(typical, axis=0))
    # One stain may be absent, but the colours of a scene must be scaled alike.
    is_sparse = (has_none | (has_none | has_few).all()) & (noise > 0)
    contents = ndimage.zoom(typical, (len(rows) / len(typical), 1), order=1, mode="nearest")
    filled = np.median(rows, axis=0) + noise * contents
    return np.where(is_sparse, filled, rows)


def _profile(image: Image) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """Return each channel's quantiles, in units of its noise, and the deviation of that noise."""
    quantiles = np.quantile(image.overview, SHARES, axis=0)
    first, second = image.pairs(NOISE_LAG).clip(quantiles[0], quantiles[-1])
    steps = np.abs(first - second) if len(first) else np.zeros_like(quantiles)
    # The median passes over edges, and for normal noise is 0.95 deviations. In a frame of a few
    # counts it is 0.
    medians = np.median(steps, axis=0)
    noise = np.where(medians > 0, medians / 0.95, np.sqrt(np.mean(steps**2, axis=0) / 2))
    return (quantiles - np.median(quantiles, axis=0)) / np.where(noise > 0, noise, np.inf), noise
