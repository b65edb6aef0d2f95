"""The energies of one image, which are all that inference sees, and their probabilities.

A lattice always has three axes; an image is ``(1, h, w)`` and a chain ``(1, 1, n)``.
"""

from dataclasses import dataclass
from functools import reduce

import numpy as np
from numpy.typing import NDArray

from .._utils.labels import UNLABELLED
from .softmax import write_marginals

ABSENT = UNLABELLED
"""The leaf of a factor that does not exist, and the label of a cell that has none."""
FLOOR = 1e-4
"""Added before a logarithm, so that one confident mistake cannot outweigh all else."""


@dataclass(frozen=True)
class Factors:
    """All factors of one type. The one anchored at ``cell`` joins the cells ``cell + scope``."""

    scope: NDArray[np.int32]
    """``(order, 3)`` distinct offsets, of any sign and length; the first is zero."""
    leaves: NDArray[np.int32]
    """``(d, h, w)`` rows of ``tables``; ``ABSENT`` wherever the scope leaves the lattice."""
    tables: NDArray[np.float32]
    """``(n_leaves, n_classes, ...)`` energies, with one class axis for each row of ``scope``."""


@dataclass(frozen=True)
class Energies:
    """A distribution over labelings, ``p(y) ~ exp(-energy(y))``. All arrays are finite."""

    unary: NDArray[np.float32]
    """``(d, h, w, n_classes)``."""
    factors: tuple[Factors, ...] = ()

    def total(self, labels: NDArray[np.integer]) -> float:
        """Return the energy of ``(d, h, w)`` class indices; terms on ``ABSENT`` cells drop out."""
        present = labels != ABSENT
        energy = self.unary[present, labels[present]].sum(dtype=np.float64)
        for factors in self.factors:
            anchors = np.argwhere(factors.leaves != ABSENT)
            states = np.array([labels[tuple((anchors + offset).T)] for offset in factors.scope])
            terms = factors.tables[factors.leaves[tuple(anchors.T)], *states]
            energy += terms[(states != ABSENT).all(axis=0)].sum(dtype=np.float64)
        return float(energy)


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
