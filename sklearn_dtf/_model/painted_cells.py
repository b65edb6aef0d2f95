"""Keeping painted cells as they were painted, in the images on which they were painted."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from .._features.integral_features import IntegralFeatures
from .._inference.energies import ABSENT
from .._persistence.state import require

MULTIPLIERS = np.array([0x9E3779B97F4A7C15, 0xC2B2AE3D27D4EB4F, 0x165667B19E3779F9], np.uint64)
"""Odd numbers with well mixed bits, one for each axis. Saved fingerprints depend on them."""


@dataclass(frozen=True)
class PaintedCells:
    """The labels of the painted cells, by a fingerprint of the brightness around each.

    A model that was forced to fit every correction would label new images far worse. So it is left
    as it is, and a cell whose surroundings are exactly those of a painted one gets its label.
    """

    fingerprints: NDArray[np.uint64]
    """Sorted."""
    labels: NDArray[np.int32]
    radius: int = 2
    """Of the surroundings, in cells."""
    margin: float = 5.0
    """The energy by which a painted cell prefers its label. Its neighbours cannot outvote that."""

    @classmethod
    def of(cls, crops: Sequence[tuple[IntegralFeatures, NDArray[np.int32]]]) -> Self:
        """Record the cells that have a label. Equal ones with different labels are left out."""
        found = [_fingerprints(crop, cls.radius)[labels != ABSENT] for crop, labels in crops]
        given = np.concatenate([labels[labels != ABSENT] for _, labels in crops])
        fingerprints, first, groups = np.unique(np.concatenate(found), True, True)
        is_clear = np.bincount(groups, given != given[first][groups]) == 0
        return cls(fingerprints[is_clear], given[first][is_clear])

    def enforce(self, energies: NDArray[np.float32], integrals: IntegralFeatures) -> None:
        """Make the painted cells prefer their labels, in ``(d, h, w, n_classes)`` energies."""
        if not len(self.labels):
            return
        found = _fingerprints(integrals, self.radius)
        places = np.searchsorted(self.fingerprints, found).clip(max=len(self.labels) - 1)
        is_painted = self.fingerprints[places] == found
        rows = energies[is_painted]
        at_label = np.arange(len(rows)), self.labels[places[is_painted]]
        of_label = rows[at_label]
        rows[at_label] = np.inf
        rows[at_label] = np.minimum(of_label, rows.min(axis=1) - self.margin)
        energies[is_painted] = rows

    def check(self, n_classes: int) -> None:
        sound = self.fingerprints.shape == self.labels.shape == (self.labels.size,)
        sound &= bool(((self.labels >= 0) & (self.labels < n_classes)).all())
        require(sound and self.radius <= 8, "its painted cells are impossible")


def _fingerprints(integrals: IntegralFeatures, radius: int) -> NDArray[np.uint64]:
    """Return for each cell a polynomial hash of the first component in the window around it."""
    hashes = integrals.guide[..., 0].view(np.uint32).astype(np.uint64)
    for axis in np.flatnonzero(np.isfinite(integrals.cell_size)):
        lines = np.moveaxis(hashes, axis, 0)
        padded = np.pad(lines, [(radius, radius), (0, 0), (0, 0)])
        lines[:] = 0
        for start in range(2 * radius + 1):
            lines *= MULTIPLIERS[axis]
            lines += padded[start : start + len(lines)]
    return hashes
