"""The sample of labelled cells that trees and weights are fitted on."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from .._features.channels import Channels
from .._graph.probabilities import mean_log_loss, softmin
from .._trees.candidates import Sites
from .patches import Patch, class_counts

SCALES = 1.25 ** np.arange(-9, 4)
"""The inverse temperatures among which one is fitted."""


@dataclass(frozen=True)
class CellSample:
    sites: Sites
    labels: NDArray[np.int32]
    weights: NDArray[np.float32]
    """With these, whose mean is 1, a class counts ``emphasis`` times as much as in the patches."""
    folds: NDArray[np.int8]
    emphasis: NDArray[np.float64]
    prior: NDArray[np.float32] | None = None
    """The energies so far."""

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

    def start(
        self, priors: Sequence[NDArray[np.float32]] = ()
    ) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
        """Return the energies that a learner adds to, and the bias that they have beside priors.

        They are ``priors`` or the sample's own, or else those of the classes' shares.
        """
        prior = self.gather(priors) if priors else self.prior
        if prior is not None:
            return prior, np.zeros(prior.shape[1], np.float32)
        shares = np.bincount(self.labels, self.weights, len(self.emphasis)) / len(self)
        bias = np.asarray(-np.log(shares + 1e-9), np.float32)
        return np.tile(bias, (len(self), 1)), bias

    def best_scale(self, energies: NDArray[np.floating], offsets: Any = 0) -> tuple[float, float]:
        """Return the best scale in ``scale * energies + offsets``, and its mean log loss."""
        if not self.weights.any():
            return 1.0, 0.0

        @cache
        def loss(at: int) -> float:
            scaled = np.float32(SCALES[at]) * energies + offsets
            return mean_log_loss(softmin(scaled), self.labels, self.weights)

        at = int(np.argmin(np.abs(SCALES - 1)))
        for step in (-1, 1):
            while 0 <= at + step < len(SCALES) and loss(at + step) < loss(at):
                at += step
        return float(SCALES[at]), loss(at)

    def confusion(self, energies: NDArray[np.floating]) -> NDArray[np.float64]:
        return confusion(self.labels, energies.argmin(axis=1), self.weights, len(self.emphasis))

    def by_patch(self) -> list[tuple[int, tuple[NDArray[np.int32], ...]]]:
        patches, starts = np.unique(self.sites.patch, return_index=True)
        cells = np.split(self.sites.cells, starts[1:])
        return [(patch, tuple(own.T)) for patch, own in zip(patches.tolist(), cells, strict=True)]


def confusion(
    labels: NDArray[np.integer], found: NDArray[np.integer], weights: NDArray[np.floating], n: int
) -> NDArray[np.float64]:
    """Return the weights of cells by their class, and by the one that they were given."""
    return np.bincount(labels * n + found, weights, n * n).reshape(n, n).astype(np.float64)


def draw_cells(
    patches: Sequence[Patch],
    channels: Channels,
    emphasis: NDArray[np.float64],
    size: int,
    rng: np.random.Generator,
    symmetries: Sequence[int],
) -> CellSample:
    """Draw about ``size`` cells, each at most once under each symmetry.

    A class is drawn in proportion to its size times its ``emphasis``.
    """
    counts = class_counts(patches, len(emphasis)).sum(axis=0)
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
