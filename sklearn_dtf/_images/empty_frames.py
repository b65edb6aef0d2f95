"""Normalising an image that holds few objects, or none.

Brought to the usual deviation, its noise would look like objects. So it is scaled until its ground
has the level and the noise of the training images'. Gain and offset still make no difference.
"""

from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from .._persistence.state import require
from .image import Image
from .unlike_fit import OUTLIER_SHARE

SHARES = np.linspace(OUTLIER_SHARE, 1 - OUTLIER_SHARE, 101)
NOISE_LAG = 2
"""In pixels. Compression and colour cameras make the noise of nearer ones alike."""
GROUND_SHARE = 0.4
"""The ground is taken to be this share of the pixels, those with the narrowest range of values."""
EMPTY_CONTRAST = (1.2, 2.0)
"""An empty frame's deviation is at most so many times its noise. The second allows for uneven
light, and applies where the training images stand far enough above it."""
FEW_CONTRAST, FULL_RANGE = 0.85, 0.7
"""An image has few objects if its deviation is under the first share of the usual one, while its
range, in units of its noise too, is over the second."""
LEAST_USUAL_CONTRAST = 4
"""Training images with less are texture all over, and have no ground for few objects to lie on."""


def typical_profile(images: Iterable[Image]) -> NDArray[np.float64] | None:
    """Return the quantiles of a typical image, from its ground and in units of its noise."""
    profiles = [_profile(image)[0] for image in images if len(image.overview)]
    return np.median(profiles, axis=0) if profiles else None


def overview_to_normalize_by(image: Image, typical: NDArray[np.float64]) -> NDArray[np.float64]:
    """Return the image's overview; in a sparse channel, what it would be with typical contents."""
    rows = image.overview
    if not len(rows):
        return rows
    profile, ground, noise = _profile(image)
    require(typical.shape == profile.shape, "its typical image does not match its channels")
    contrast, usual = profile.std(axis=0), typical.std(axis=0)
    has_none = contrast < np.clip(usual / 2, *EMPTY_CONTRAST)
    has_full_range = np.ptp(profile, axis=0) > FULL_RANGE * np.ptp(typical, axis=0)
    has_few = has_full_range & (contrast < FEW_CONTRAST * usual) & (usual > LEAST_USUAL_CONTRAST)
    # One stain may be absent, but the colours of a scene must be scaled alike.
    is_sparse = (has_none | (has_none | has_few).all()) & (noise > 0) & (contrast < usual)
    contents = ndimage.zoom(typical, (len(rows) / len(typical), 1), order=1, mode="nearest")
    return np.where(is_sparse, ground + noise * contents, rows)


def _profile(image: Image) -> tuple[NDArray[np.float64], ...]:
    """Return each channel's quantiles as in `typical_profile`, its ground, and its noise."""
    quantiles = np.quantile(image.overview, SHARES, axis=0)
    pairs = image.pairs(NOISE_LAG).clip(quantiles[0], quantiles[-1])
    ground, noise = np.transpose(
        [_ground_and_noise(*channel) for channel in pairs.transpose(2, 0, 1)]
    )
    return (quantiles - ground) / np.where(noise > 0, noise, np.inf), ground, noise


def _ground_and_noise(first: NDArray[np.float64], second: NDArray[np.float64]) -> list[float]:
    """Return the commonest level of pairs of pixels, and the deviation of their noise there."""
    if not len(first):
        return [0.0, 0.0]
    # Choosing pairs by their mean leaves out edges, and does not narrow the noise's differences.
    means, count = (first + second) / 2, int(GROUND_SHARE * len(first))
    ordered = np.sort(means)
    start = np.argmin(ordered[count:] - ordered[: len(ordered) - count])
    is_ground = (ordered[start] <= means) & (means <= ordered[start + count])
    differences = first - second
    # In a frame of a few counts, the ground's pixels are all equal.
    deviation = differences[is_ground].std() or differences.std()
    return [means[is_ground].mean(), deviation / np.sqrt(2)]
