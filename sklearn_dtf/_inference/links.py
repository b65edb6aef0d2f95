"""Factors of any order as a sampler reads them: from the side of each of their cells."""

from dataclasses import dataclass
from itertools import count
from typing import Self

import numpy as np
from numpy.typing import NDArray

from .._graph.energies import ABSENT, Energies
from .._runtime.padding import padded_rows
from .flat import Floats, Labels, count_classes, flat_shifts

LINK = np.dtype([(name, np.intp) for name in ("first_other", "n_others", "reverse")])


@dataclass(frozen=True)
class Links:
    """One link for each position in the scope of each factor type."""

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
