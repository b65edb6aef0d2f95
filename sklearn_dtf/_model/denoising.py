"""Smoothing a noisy image until its edges stand out from its noise."""

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from .._features.integral_features import IntegralFeatures
from .._inference.energies import ABSENT

SIGMAS = (0.5, 0.7, 1.0, 1.4, 2.0, 2.8, 4.0)
"""Of the Gaussians that are tried, in cells."""


def denoised_guide(
    integrals: IntegralFeatures, known: NDArray[np.int32], contrast_to_noise: float
) -> NDArray[np.float32]:
    """Return the guide under the least smoothing that gives it this contrast-to-noise ratio.

    The ratio is measured on the known cells of each class, and on all cells.
    """
    guide, valid = integrals.guide, integrals.valid
    if not contrast_to_noise:
        return guide
    groups = [np.flatnonzero(known == label) for label in np.unique(known[known != ABSENT])]
    groups.append(np.arange(known.size) if valid is None else np.flatnonzero(valid))
    groups = [cells[:: len(cells) // 10_000 + 1 | 1] for cells in groups]
    for sigma in SIGMAS:
        contrast, noise = _contrast_and_noise(guide.reshape(-1, guide.shape[3]), groups)
        if (contrast > contrast_to_noise * noise).any():
            break
        guide = ndimage.gaussian_filter(integrals.guide, [*sigma / integrals.cell_size, 0])
    return guide


def _contrast_and_noise(
    rows: NDArray[np.float32], groups: list[NDArray[np.intp]]
) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
    """Return each component's deviation, and its median change from a cell to the next.

    The groups of cells count alike, so a small object is not lost in a large or a blank ground.
    """
    mean = np.mean([rows[cells].mean(axis=0) for cells in groups], axis=0)
    variance = np.mean([np.square(rows[cells] - mean).mean(axis=0) for cells in groups], axis=0)
    changes = [np.median(np.abs(rows[cells] - rows[cells - 1]), axis=0) for cells in groups]
    return np.sqrt(variance), np.mean(changes, axis=0)
