"""Energies to probabilities and back, for cells taken alone."""

from functools import reduce

import numpy as np
from numpy.typing import NDArray

from .softmax import write_marginals

FLOOR = 1e-4
"""Added before a logarithm, so that one confident mistake cannot outweigh all else."""


def softmin(energies: NDArray[np.floating]) -> NDArray[np.float32]:
    """Return ``exp(-energies)``, normalised along the last axis."""
    rows = np.ascontiguousarray(energies, np.float32).reshape(-1, energies.shape[-1])
    probabilities = np.empty_like(rows)
    if len(rows):
        write_marginals(rows, probabilities)
    return probabilities.reshape(energies.shape)


def uncertainty_of(energies: NDArray[np.floating]) -> NDArray[np.float32]:
    """Return the probability that the most probable class leaves to the others."""
    return 1 - reduce(np.maximum, np.moveaxis(softmin(energies), -1, 0))


def mean_log_loss(
    probabilities: NDArray[np.float32], labels: NDArray[np.int32], weights: NDArray[np.floating]
) -> float:
    """Return the weighted mean over rows of the surprise at their labels."""
    right = probabilities[np.arange(len(labels)), labels]
    return float(np.average(-np.log(right + np.float32(FLOOR)).astype(np.float64), weights=weights))
