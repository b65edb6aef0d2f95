"""The energies of one image: all that inference sees.

A lattice always has three axes; an image is ``(1, h, w)`` and a chain ``(1, 1, n)``.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from .._utils.labels import UNLABELLED

ABSENT = UNLABELLED
"""The leaf of a factor that does not exist, and the label of a cell that has none."""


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
