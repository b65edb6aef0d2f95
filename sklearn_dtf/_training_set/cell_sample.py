"""The sample of labelled cells that trees and weights are fitted on."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from .._features.channels import Channels
from .._trees.candidates import Sites
from .patches import Patch, class_counts


@dataclass(frozen=True)
class CellSample:
    sites: Sites
    labels: NDArray[np.int32]
    weights: NDArray[np.float32]
    """With these, whose mean is 1, a class counts ``emphasis`` times as much as in the patches."""
    folds: NDArray[np.int8]
    emphasis: NDArray[np.float64]

    def __len__(self) -> int:
        return len(self.labels)

    def take(self, rows: NDArray[np.intp]) -> Self:
        picked = (self.labels[rows], self.weights[rows], self.folds[rows])
        return type(self)(self.sites.take(rows), *picked, self.emphasis)

    def gather(self, arrays: Sequence[NDArray[Any]]) -> NDArray[Any]:
        """Read one array for each patch at the variables' cells."""
        parts = [arrays[patch][cells] for patch, cells in self.by_patch()]
        return np.concatenate(parts)

    def by_patch(self) -> list[tuple[int, tuple[NDArray[np.int32], ...]]]:
        patches, starts = np.unique(self.sites.patch, return_index=True)
        cells = np.split(self.sites.cells, starts[1:])
        return [(patch, tuple(own.T)) for patch, own in zip(patches.tolist(), cells, strict=True)]


def draw_cells(
    patches: Sequence[Patch],
    channels: Channels,
    n_classes: int,
    size: int,
    rng: np.random.Generator,
    balance: float = 0.0,
    symmetries: Sequence[int] = (0,),
) -> CellSample:
    """Draw about ``size`` cells, each at most once under each symmetry.

    A class is drawn in proportion to its size to the power ``1 - balance``.
    """
    counts = class_counts(patches, n_classes).sum(axis=0)
    emphasis = (counts.sum() / np.maximum(counts, 1)) ** balance
    emphasis = np.minimum(emphasis / emphasis.min(), 30)
    rates = _rates(counts * len(symmetries), emphasis, size)
    parts: list[tuple[NDArray[Any], ...]] = []
    for index, patch in enumerate(patches):
        cells = np.argwhere(patch.weights > 0).astype(np.int32)
        labels = patch.labels[tuple(cells.T)]
        # One draw a cell, turned on by equal steps, so that its copies exclude one another.
        draws = rng.random(len(cells))
        for turn, symmetry in enumerate(symmetries):
            kept = cells[(draws + turn / len(symmetries)) % 1 < rates[labels]]
            if not parts and not len(kept):
                kept = cells[:1]
            own = tuple(kept.T)
            where = np.full((2, len(kept)), [[index], [symmetry]], np.intp)
            parts.append((*where, kept, patch.labels[own], patch.weights[own], patch.folds[own]))
    owner, seen_as, cells, labels, weights, folds = map(np.concatenate, zip(*parts, strict=True))
    weights = weights * (emphasis / rates)[labels]
    sites = Sites([patch.integrals for patch in patches], channels, owner, seen_as, cells)
    return CellSample(sites, labels, (weights / weights.mean()).astype(np.float32), folds, emphasis)


def _rates(
    counts: NDArray[np.float64], emphasis: NDArray[np.float64], size: int
) -> NDArray[np.float64]:
    """Return chances, at most 1 and otherwise in proportion to ``emphasis``, that give ``size``."""
    full = np.zeros(len(counts), bool)
    while not full[counts > 0].all():
        rates = emphasis * (size - counts[full].sum()) / (counts @ (emphasis * ~full))
        if (rates[~full] <= 1).all():
            return np.where(full, 1.0, rates)
        full |= rates > 1
    return np.ones(len(counts))
