"""A logistic regression on the planes at a cell, and on an extractor's features there."""

from dataclasses import dataclass
from functools import cache

import numpy as np

from .._features.split_tests import box_tests
from .._graph.unary import Unary
from .._runtime.run import Run
from .._training_set.training_set import TrainingSet
from .learner import Base, Fold, PerFold
from .network import NetworkProblem, responses_of, unary_of
from .optimize import Vector


@dataclass(frozen=True)
class Linear:
    l2: tuple[float, ...]
    """The penalty, against the mean loss, if the planes together have a variance of 1, as each
    block of an extractor's features has. Of several, which must fall, held-out labels choose."""
    max_cells: int

    def fit(self, data: TrainingSet, base: Base, run: Run) -> PerFold:
        sample = data.draw(min(self.max_cells, data.n_samples), run.rng)
        planes = np.flatnonzero(data.proposer.plane_odds[: len(data.featurizer.channels.knots)])
        features = responses_of(sample, tests := box_tests(planes), run.threads)
        spreads = np.ones(len(planes))
        if data.featurizer.reduction is not None:
            extracted = sample.sites.extracted()
            spreads = np.r_[spreads, extracted.std(axis=0).clip(1e-6) * np.sqrt(len(planes))]
            features = np.hstack([features, extracted])
        problem, bias = NetworkProblem(features, sample, spreads), sample.start(base[None])[1]

        @cache
        def weights(fold: Fold, level: int) -> Vector:
            loss = problem.loss(sample.start(base[fold])[0]).take(sample.rows_without(fold))
            sigma = (self.l2[level] * len(planes) * len(loss.labels)) ** -0.5
            return problem.fit_linear(loss, sigma, weights(fold, level - 1) if level else None)

        def held_out_loss(level: int) -> float:
            energies = np.zeros((len(sample), data.n_classes), np.float32)
            for fold in data.folds:
                rows = np.flatnonzero(sample.folds == fold)
                loss = problem.loss(sample.start(base[fold])[0]).take(rows)
                energies[rows] = loss.energies(weights(fold, level))
            return sample.best_scale(energies)[1]

        best = 0
        while best + 1 < len(self.l2) and held_out_loss(best + 1) < held_out_loss(best):
            best += 1

        def without(fold: Fold) -> Unary:
            return unary_of(problem.layers(weights(fold, best)), tests, bias)

        return without
