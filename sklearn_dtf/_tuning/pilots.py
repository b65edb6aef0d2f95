"""Small fits of boosted trees, by whose held-out results the open settings are chosen."""

import math
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from .._features.symmetry import candidates, combinations
from .._graph.probabilities import mean_log_loss, softmin
from .._graph.unary import Unary
from .._learning.learner import out_of_fold
from .._runtime.run import Run
from .._training_set.cell_sample import CellSample
from .._training_set.training_set import PROBE_CELLS, TrainingSet
from .recipes import boosted_trees, emphasised, tree_sizes
from .settings import Settings

PILOT_TREES = 48
CLEAR_LEAD = 0.95
"""The share of the loss without it, below which position or normalising must come. Both tie a
pixel's label to more than its surroundings, and may just tell the training images apart."""


@dataclass(frozen=True)
class Pilot:
    unary: Unary
    held_out: CellSample
    """The cells that one of its members has not seen."""
    energies: NDArray[np.float32]
    """Theirs, from that member."""

    @classmethod
    def run(cls, data: TrainingSet, settings: Settings, run: Run) -> "Pilot":
        # All pilots draw alike, so that they differ by their settings and not by luck.
        data, quiet = emphasised(data, settings), Run(run.restarted().rng, run.threads)
        settings = tree_sizes(data, settings)
        assert settings.n_estimators
        learner = boosted_trees(
            data, settings, min(PILOT_TREES, max(settings.n_estimators // 4, 2))
        )
        size = replace(learner.size, n_candidates=256, n_tried=settings.n_tried(256))
        learner = replace(learner, size=size, learning_rate=1.8, least_gain=-math.inf)
        sample, folds = data.draw(min(data.n_seen, 2 * PROBE_CELLS), quiet.rng), data.folds[:2]
        unary = learner.boost(sample, folds, data.proposer, quiet)
        held_out = sample.take(np.flatnonzero(np.isin(sample.folds, folds)))
        pilot = cls(unary, held_out, out_of_fold(unary.member, held_out))
        run.progress.say(f"pilot at stride {settings.stride}: held-out loss {pilot.loss:.3f}")
        return pilot

    @property
    def loss(self) -> float:
        return self.held_out.best_scale(self.energies)[1]

    @property
    def errors(self) -> NDArray[np.float64]:
        """The share of each class that is missed; NaN for one with no held-out cell."""
        labels, n_classes = self.held_out.labels, len(self.unary.bias)
        wrong = np.bincount(labels, self.energies.argmin(axis=1) != labels, n_classes)
        sizes = np.bincount(labels, minlength=n_classes)
        return wrong / np.where(sizes, sizes, np.nan)

    def plain_loss(self, data: TrainingSet) -> float:
        """Return the loss with the classes weighted as they are in ``data``."""
        cells, shift = self.held_out, np.log(self.held_out.emphasis / data.class_factors)
        weights = np.asarray(cells.weights * np.exp(-shift)[cells.labels], np.float32)
        return replace(cells, weights=weights).best_scale(self.energies + shift)[1]

    def without_planes(self) -> "Pilot":
        """Return the pilot that no longer keeps its training set in memory."""
        sites = replace(self.held_out.sites, integrals=())
        return replace(self, held_out=replace(self.held_out, sites=sites))

    def beats(self, other: "Pilot") -> bool:
        return self.loss < CLEAR_LEAD * other.loss

    def symmetries(self, data: TrainingSet, run: Run) -> tuple[int, ...]:
        """Return the flips and swaps under which held-out cells are labelled about as well."""
        generators, n = candidates(data.featurizer.channels), len(self.held_out)
        if not generators or not n:
            return (0,)
        cells = self.held_out.take(np.arange(0, n, n // 8000 + 1))

        def loss(symmetry: int) -> float:
            sites = replace(cells.sites, symmetry=np.full(len(cells), symmetry))
            energies = out_of_fold(self.unary.member, replace(cells, sites=sites))
            return mean_log_loss(softmin(energies), cells.labels, cells.weights)

        plain, *mirrored = run.threads.map(loss, [0, *generators])
        # Where the loss is tiny, even a small part of the gain would be a large part of the errors.
        gain = min(max(cells.best_scale(cells.start()[0])[1] - plain, 0), 2 * plain + 0.05)
        limit = (
            plain + (0.1 if data.situation.is_sparse else 0.04) * gain + plain / len(cells) ** 0.5
        )
        run.progress.say(f"held-out loss {plain:.3f}; on mirror images {np.round(mirrored, 3)}")
        return combinations(
            [g for g, own in zip(generators, mirrored, strict=True) if own <= limit]
        )
