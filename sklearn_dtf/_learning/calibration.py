"""Learners without features: a temperature for given energies, and a bias for the classes."""

from dataclasses import dataclass

import numpy as np

from .._graph.unary import Unary
from .._runtime.run import Run
from .._training_set.training_set import TrainingSet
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

    The shares are those that the model finds in the painted images.
    """

    power: float
    """How far the shares are trusted."""
    fading: float
    """The doubt in the painted cells' labels, at which the move has fallen by the factor e.
    Corrections lie where the model was wrong, close to the boundary between classes: they raise
    that doubt, and place the boundary better than shares do."""

    def fit(self, data: TrainingSet, base: Base, run: Run) -> PerFold:
        sample, found = data.probe(run), np.zeros(data.n_classes)
        for patch, energies in zip(data.patches, base[None], strict=True):
            valid = ... if patch.integrals.valid is None else patch.integrals.valid
            labels = energies[valid].reshape(-1, data.n_classes)[::7].argmin(axis=1)
            found += np.bincount(labels, minlength=data.n_classes)
        shift = -self.power * np.log(found / found.sum() + 0.01)
        shift *= np.exp((sample.mean_recall(sample.gather(base[None])) - 1) / self.fading)
        return lambda fold: Unary.without_trees(1.0, shift - shift.min())
