"""Learners without features: a temperature for given energies, and a bias for the classes."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from .._graph.probabilities import softmin
from .._graph.unary import Unary
from .._runtime.run import Run
from .._training_set.training_set import PROBE_CELLS, TrainingSet
from .learner import Base, PerFold


@dataclass(frozen=True)
class Temperature:
    """Scales the energies of ``init``."""

    power: float
    """The fitted scale is raised to it, so at 0 the energies keep their weight."""

    def fit(self, data: TrainingSet, base: Base, run: Run) -> PerFold:
        probe = data.probe(run)
        scale, _ = probe.best_scale(probe.gather(base[None]), -data.emphasis_shift)
        return lambda fold: Unary.without_trees(scale**self.power, -data.emphasis_shift)


@dataclass(frozen=True)
class ClassShares:
    """Moves the odds towards the classes' shares of the area, which strokes do not show.

    A class's share is the largest that the model finds in any painted image, so one that is rare
    in some images and fills others is not held back.
    """

    power: float
    """How far the shares are trusted."""
    ranks: tuple[float, float]
    """The move grows from nothing to all while the painted cells' typicality goes from the first
    of these to the second. Corrections lie where the model was wrong, so they are not typical of
    their classes, and they place the boundary between those better than the shares do."""

    def fit(self, data: TrainingSet, base: Base, run: Run) -> PerFold:
        found, anywhere = np.zeros((data.patches[-1].image + 1, data.n_classes)), []
        for patch, energies in zip(data.patches, base[None], strict=True):
            valid = ... if patch.integrals.valid is None else patch.integrals.valid
            rows = energies[valid].reshape(-1, data.n_classes)
            anywhere.append(rows[:: len(rows) * len(data.patches) // PROBE_CELLS + 1 | 1])
            found[patch.image] += np.bincount(anywhere[-1].argmin(axis=1), minlength=data.n_classes)
        shares = (found / found.sum(axis=1, keepdims=True).clip(1)).max(axis=0)
        sample = data.probe(run)
        rank = _typicality(sample.gather(base[None]), sample.labels, np.concatenate(anywhere))
        shift = -self.power * np.interp(rank, self.ranks, (0, 1)) * np.log(shares + 0.02)
        return lambda fold: Unary.without_trees(1.0, shift - shift.min())


def _typicality(
    painted: NDArray[np.float32], labels: NDArray[np.int32], anywhere: NDArray[np.float32]
) -> float:
    """Return how often a painted cell is surer of its label than any cell that gets that label."""
    sure, found = softmin(painted)[np.arange(len(labels)), labels], softmin(anywhere)
    ranks = []
    for label in np.intersect1d(labels, guessed := found.argmax(axis=1)):
        others = np.sort(found[guessed == label, label])
        ranks.append(np.searchsorted(others, sure[labels == label], "right").mean() / len(others))
    return float(np.mean(ranks or 0))
