"""Energies as the kernels read them: cells in one row, and offsets as shifts along it.

A factor is absent wherever its scope leaves the lattice, so a shift never wraps round an edge.
"""

from dataclasses import dataclass
from itertools import pairwise
from typing import Self, TypeAlias

import numpy as np
from numpy.typing import NDArray

from .._graph.energies import ABSENT, Energies
from .._images.label_maps import MAX_CLASSES
from .._runtime.padding import padded_zeros

Floats: TypeAlias = NDArray[np.float32]
Labels: TypeAlias = NDArray[np.int32]
LossAndGradients: TypeAlias = tuple[float, Floats, list[Floats]]

FORBIDDEN = np.float32(1e30)
"""An energy that no factor outweighs, and that sums of a few do not overflow."""

WORK_PER_CALL = 100_000_000
"""Table entries that a kernel may visit before Python looks for an interrupt."""


def count_classes(energies: Energies) -> int:
    """Return the number of classes, for which the kernels must have room."""
    n_classes = energies.unary.shape[-1]
    if n_classes > MAX_CLASSES:
        raise ValueError(
            f"A field takes at most {MAX_CLASSES} classes, but got {n_classes}. Merge some."
        )
    return int(n_classes)


def flat_unary(energies: Energies, known: Labels | None = None) -> Floats:
    """Return ``(n_cells, n_classes)`` energies that leave each known cell one class."""
    unary = np.ascontiguousarray(energies.unary, np.float32).reshape(-1, energies.unary.shape[-1])
    if known is None:
        return unary
    labels = known.ravel()
    cells = np.flatnonzero(labels != ABSENT)
    unary = unary.copy()
    unary[cells] = FORBIDDEN
    unary[cells, labels[cells]] = 0
    return unary


def flat_targets(labels: Labels, weights: Floats) -> tuple[Labels, Floats]:
    """Return the labels and the weights of a loss, one for each cell."""
    return (
        np.ascontiguousarray(labels, np.int32).ravel(),
        np.ascontiguousarray(weights, np.float32).ravel(),
    )


def flat_shifts(offsets: NDArray[np.integer], energies: Energies) -> NDArray[np.intp]:
    """Return how far along the row of cells each of the ``(n, 3)`` offsets leads."""
    _, height, width, _ = energies.unary.shape
    return offsets.astype(np.intp) @ np.array([height * width, width, 1], np.intp)


def spans(n_items: int, work_per_item: int) -> list[tuple[int, int]]:
    """Cut ``range(n_items)`` into pieces of bounded work."""
    size = max(WORK_PER_CALL // max(work_per_item, 1), 1)
    return [(start, min(start + size, n_items)) for start in range(0, n_items, size)]


@dataclass(frozen=True)
class Pairs:
    """The pairwise factor types of an image, stacked."""

    shifts: NDArray[np.intp]
    """``(n_types,)`` from a factor's anchor to its other cell."""
    leaves: Labels
    """``(n_types, n_cells)``, by anchor."""
    starts: NDArray[np.intp]
    """``(n_types + 1,)`` the first row of ``tables`` of each type, then their number."""
    tables: Floats
    """``(n_leaves, n_classes, n_classes)``, the anchor's class first."""

    @classmethod
    def of(cls, energies: Energies, method: str) -> Self:
        """Stack the factors, or explain that ``method`` cannot take them."""
        factors = energies.factors
        for kind in factors:
            if len(kind.scope) != 2:
                raise ValueError(
                    f"{method} works on pairwise factors only, but the field has a factor of "
                    f'order {len(kind.scope)}. Use inference="gibbs" for marginals, or '
                    'decoder="annealing" for a MAP labeling.'
                )
        n_classes = count_classes(energies)
        starts = np.cumsum([0, *(len(kind.tables) for kind in factors)], dtype=np.intp)
        leaves = np.empty((len(factors), energies.unary.size // n_classes), np.int32)
        tables = np.empty((starts[-1], n_classes, n_classes), np.float32)
        for index, kind in enumerate(factors):
            leaves[index] = kind.leaves.ravel()
            tables[starts[index] : starts[index + 1]] = kind.tables
        offsets = np.array([kind.scope[1] for kind in factors], np.intp).reshape(-1, 3)
        return cls(flat_shifts(offsets, energies), leaves, starts, tables)

    def spans(self, n_passes: int = 1) -> list[tuple[int, int]]:
        """Cut the cells into pieces over whose tables a kernel may pass so many times."""
        n_types, n_cells = self.leaves.shape
        return spans(n_cells, n_passes * (2 * n_types + 1) * (self.tables.shape[1] ** 2 + 16))

    def new_messages(self) -> Floats:
        """Return uninformative messages of one direction, ``(n_cells, n_types, n_classes)``."""
        return padded_zeros(*self.leaves.shape[::-1], self.tables.shape[1])

    def split(self, stacked: NDArray[np.floating]) -> list[Floats]:
        """Return each type's part of an array that is shaped like ``tables``."""
        return [stacked[start:stop].astype(np.float32) for start, stop in pairwise(self.starts)]
