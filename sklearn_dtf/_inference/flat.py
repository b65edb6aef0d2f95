"""Energies as the kernels read them: cells in one row, and offsets as shifts along it.

A factor is absent wherever its scope leaves the lattice, so a shift never wraps round an edge.
"""

from dataclasses import dataclass
from itertools import count, pairwise
from typing import Self, TypeAlias

import numpy as np
from numpy.typing import NDArray

from .._images.label_maps import MAX_CLASSES
from .._utils.padding import padded_rows, padded_zeros
from .energies import ABSENT, Energies

Floats: TypeAlias = NDArray[np.float32]
Labels: TypeAlias = NDArray[np.int32]

FORBIDDEN = np.float32(1e30)
"""An energy that no factor outweighs, and that sums of a few do not overflow."""

WORK_PER_CALL = 100_000_000
"""Table entries that a kernel may visit before Python looks for an interrupt."""

LINK = np.dtype([(name, np.intp) for name in ("first_other", "n_others", "reverse")])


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


@dataclass(frozen=True)
class Links:
    """Factors of any order as a sampler reads them: from the side of each of their cells.

    There is one link for each position in the scope of each factor type.
    """

    records: NDArray[np.void]
    """For each link: its part of ``others``, and for a pair the link of the other cell."""
    others: NDArray[np.intp]
    """Shifts to the factor's other cells."""
    first_rows: Labels
    """``(n_cells, n_links)``: where the ``rows`` of the cell's factor start, or ``ABSENT``."""
    rows: Floats
    """For each link, leaf and labeling of the other cells, the energies of the cell's classes
    less that of the last class, which is left out."""
    strengths: Floats
    """For each row, how far the other cells of its factor can move those energies."""
    bound: float
    """The most that all factors together can add to such an energy, or take from it."""

    @classmethod
    def of(cls, energies: Energies) -> Self:
        """Arrange the factors, of which there must be some."""
        n_classes = count_classes(energies)
        n_links = sum(len(kind.scope) for kind in energies.factors)
        first_rows = np.empty((energies.unary.size // n_classes, n_links), np.int32)
        records: list[tuple[int, int, int]] = []
        others: list[int] = []
        rows, strengths, n_rows = [], [], 0
        for kind in energies.factors:
            shifts, n_leaves = flat_shifts(kind.scope, energies), len(kind.tables)
            for position, shift in enumerate(shifts):
                table = np.moveaxis(kind.tables, position + 1, -1).reshape(n_leaves, -1, n_classes)
                table, size = table - table[..., -1:], table.shape[1]
                # Where a shift rolls round the end, the factor is absent anyway.
                leaves = np.roll(kind.leaves.ravel(), shift)
                starts = np.where(leaves == ABSENT, ABSENT, n_rows + leaves * size)
                first_rows[:, len(records)] = starts
                records.append((len(others), len(shifts) - 1, len(records) + 1 - 2 * position))
                others += list(np.delete(shifts, position) - shift)
                rows.append(table.reshape(-1, n_classes))
                strengths.append(np.ptp(table, axis=1).max(axis=1).repeat(size))
                n_rows += n_leaves * size
        return cls(
            np.array(records, LINK),
            np.array(others, np.intp),
            first_rows,
            padded_rows(np.concatenate(rows)[:, :-1]),
            np.concatenate(strengths, dtype=np.float32),
            sum(float(np.abs(row).max()) for row in rows),
        )

    def period(self) -> int:
        """Return the least number such that cells a multiple of it apart share no factor."""
        shifts = self.others[self.others != 0]
        return next(period for period in count(1) if (shifts % period).all())

    def mean_pull(self) -> float:
        """Return the sum of the strengths of a cell's factors, on average over the cells."""
        pulls = (
            self.strengths[starts[starts != ABSENT]].sum(dtype=float)
            for starts in self.first_rows.T
        )
        return sum(pulls) / len(self.first_rows)
