"""Factors of any order as a sampler reads them: from the side of each of their cells."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from sklearn_dtf._graph.energies import Energies
from sklearn_dtf._inference.flat import (
    PADDING,
    Floats,
    Labels,
    count_classes,
    flat_shifts,
    padded_zeros,
)

LINK_FIELDS = ("kind", "anchor", "first_other", "n_others", "first_row", "n_rows", "first_leaf")
LINK = np.dtype([(name, np.intp) for name in LINK_FIELDS])


@dataclass(frozen=True)
class Links:
    """One link for each position in the scope of each factor type."""

    records: NDArray[np.void]
    """For each link: its type; the shift to the factor's anchor; its part of ``others``; where
    its ``rows`` start and how many a leaf has; where its ``strengths`` start."""
    others: NDArray[np.intp]
    """Shifts to the factor's other cells."""
    leaves: Labels
    """``(n_types, n_cells)``, by anchor."""
    rows: Floats
    """For each link, leaf and labeling of the other cells, the energies of the cell's classes
    less that of the last class, padded to whole vectors."""
    strengths: Floats
    """For each type and leaf, how far the other cells can move those energies."""

    @classmethod
    def of(cls, energies: Energies) -> Self:
        """Arrange the factors, of which there must be some."""
        n_classes = count_classes(energies)
        width = max(-(-(n_classes - 1) // PADDING), 1) * PADDING
        n_rows = sum(len(kind.scope) * kind.tables.size // n_classes for kind in energies.factors)
        rows = padded_zeros(n_rows, width)
        records, strengths = [], []
        others: list[int] = []
        first_row = first_leaf = 0
        for index, kind in enumerate(energies.factors):
            shifts, n_leaves = flat_shifts(kind.scope, energies), len(kind.tables)
            for position, shift in enumerate(shifts):
                table = np.moveaxis(kind.tables, position + 1, -1).reshape(n_leaves, -1, n_classes)
                table = table - table[..., -1:]
                size = table.shape[1]
                block = rows[first_row : first_row + n_leaves * size]
                block[:, : n_classes - 1] = table.reshape(-1, n_classes)[:, :-1]
                records.append(
                    (index, -shift, len(others), len(shifts) - 1, first_row, size, first_leaf)
                )
                others += list(np.delete(shifts, position) - shift)
                first_row += len(block)
            strengths.append(np.ptp(table, axis=1).max(axis=1))
            first_leaf += n_leaves
        return cls(
            np.array(records, LINK),
            np.array(others, np.intp),
            np.array([kind.leaves.ravel() for kind in energies.factors], np.int32),
            rows,
            np.concatenate(strengths, dtype=np.float32),
        )

    def mean_pull(self) -> float:
        """Return the sum of the strengths of a cell's factors, on average over the cells."""
        total = 0.0
        for link in self.records:
            leaves = self.leaves[link["kind"]]
            total += self.strengths[link["first_leaf"] + leaves[leaves >= 0]].sum(dtype=float)
        return total / self.leaves.shape[1]
