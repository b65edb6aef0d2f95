"""The sample of labelled cells that trees and weights are fitted on."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from .._features.channels import Channels
from .._trees.candidates import Sites
from .patches import Patch, class_counts

MAX_EMPHASIS = 30


@dataclass(frozen=True)
class CellSample:
    sites: Sites
    labels: NDArray[np.int32]
    weights: NDArray[np.float32]
    """With these, whose mean is 1, a class counts ``emphasis`` times as much as in the patches."""
    folds: NDArray[np.int8]
    emphasis: NDArray[np.float64]
    prior: NDArray[np.float32] | None = None
    """The energies that come from outside the trees."""

    def __len__(self) -> int:
        return len(self.labels)

    def take(self, rows: NDArray[np.intp]) -> Self:
        picked = (self.labels[rows], self.weights[rows], self.folds[rows])
        prior = None if self.prior is None else self.prior[rows]
        return type(self)(self.sites.take(rows), *picked, self.emphasis, prior)

    def rows_without(self, fold: int | None) -> NDArray[np.intp]:
        """Return the rows of the other folds; all rows if there are no others."""
        rows = np.flatnonzero(self.folds != fold)
        return rows if len(rows) else np.arange(len(self))

    def gather(self, arrays: Sequence[NDArray[Any]]) -> NDArray[Any]:
        """Read one array for each patch at the sampled cells."""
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
    emphasis = emphasis_of(counts, balance)
    rates = _rates(counts * len(symmetries), emphasis, size)
    parts: list[tuple[NDArray[Any], ...]] = []
    for index, patch in enumerate(patches):
        cells = np.flatnonzero(patch.weights)
        chances = rates[patch.labels.ravel()[cells]]
        # One draw a cell, turned on by equal steps, so that its copies exclude one another.
        draws = rng.random(len(cells))
        possible = draws % (1 / len(symmetries)) < chances
        cells, chances, draws, spare = (
            cells[possible],
            chances[possible],
            draws[possible],
            cells[:1],
        )
        for turn, symmetry in enumerate(symmetries):
            kept = cells[(draws + turn / len(symmetries)) % 1 < chances]
            own = np.unravel_index(kept if parts or len(kept) else spare, patch.labels.shape)
            kept = np.stack(own, axis=1).astype(np.int32)
            where = np.full((2, len(kept)), [[index], [symmetry]], np.intp)
            parts.append((*where, kept, patch.labels[own], patch.weights[own], patch.folds[own]))
    owner, seen_as, places, labels, weights, folds = map(np.concatenate, zip(*parts, strict=True))
    weights = weights * (emphasis / rates)[labels]
    sites = Sites([patch.integrals for patch in patches], channels, owner, seen_as, places)
    weights = (weights / weights.mean()).astype(np.float32)
    sample = CellSample(sites, labels, weights, folds, emphasis)
    priors = [patch.prior for patch in patches if patch.prior is not None]
    return replace(sample, prior=sample.gather(priors)) if priors else sample


def emphasis_of(counts: NDArray[np.float64], balance: float) -> NDArray[np.float64]:
    """Return how much more a cell of each class counts than one of the largest class."""
    emphasis = (counts.max() / np.maximum(counts, 1)) ** balance
    return np.minimum(emphasis, MAX_EMPHASIS)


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
