"""Assigning groups of pixels to folds, so that every fold gets its share of each class."""

from typing import Any

import numpy as np
from numpy.typing import NDArray


def balanced_folds(
    counts: NDArray[Any], n_folds: int, rng: np.random.Generator | np.random.RandomState
) -> NDArray[np.intp]:
    """Return the fold of each group, given the ``(n_groups, n_classes)`` numbers of its pixels.

    Each group goes to the fold that has least of its classes so far. Those that hold much of a
    class go first, in an order that chance changes a little.
    """
    shares = counts / np.maximum(counts.sum(axis=0), 1)
    held = np.zeros((n_folds, counts.shape[1]))
    folds = np.zeros(len(counts), np.intp)
    for group in np.argsort(-shares.max(axis=1) * rng.uniform(0.5, 1, len(counts))):
        folds[group] = np.lexsort((held.sum(axis=1), held @ shares[group]))[0]
        held[folds[group]] += shares[group]
    return folds
