"""A logistic regression on the planes at a cell, and on an extractor's features there."""

from dataclasses import dataclass
from functools import cache

import numpy as np
from numpy.typing import NDArray

from .._features.split_tests import box_tests
from .._graph.unary import Unary
from .._runtime.run import Run
from .._training_set.training_set import PROBE_CELLS, TrainingSet
from .learner import Base, Fold, PerFold
from .network import NetworkProblem, responses_of, unary_of
from .optimize import Vector


@dataclass(frozen=True)
class Linear:
    l2: tuple[float, ...]
    """The penalty, against the mean loss, if the planes together have a variance of 1, as each
    block of an extractor's features has. Of several, which must fall, held-out labels choose."""
    colour_weight: float = 1.0
    """The factor on the prior of the planes that show colour, which drifts between images."""
    robustness: float = 0.0
    """Of the loss. Corrections are the cells that the features fit worst."""
    relevance: float = 0.0
    """A plane's prior variance grows by so many times its Fisher ratio. A few planes that part the
    classes by themselves then outweigh the many that do so by chance."""

    def fit(self, data: TrainingSet, base: Base, run: Run) -> PerFold:
        sample = data.draw(min(PROBE_CELLS, data.n_samples), run.rng)
        planes = np.flatnonzero(data.proposer.plane_odds[: len(data.featurizer.channels.knots)])
        features = responses_of(sample, tests := box_tests(planes), run.threads)
        spreads = np.sqrt(1 + self.relevance * _fisher_ratios(features, sample.labels))
        spreads /= np.sqrt(np.mean(spreads**2))
        spreads[np.isin(planes, data.featurizer.channels.colour_planes)] *= self.colour_weight
        if data.featurizer.reduction is not None:
            extracted = sample.sites.extracted()
            spreads = np.r_[spreads, extracted.std(axis=0).clip(1e-6) * np.sqrt(len(planes))]
            features = np.hstack([features, extracted])
        problem, bias = NetworkProblem(features, sample, spreads), sample.start(base[None])[1]

        @cache
        def weights(fold: Fold, level: int) -> Vector:
            loss = problem.loss(sample.start(base[fold])[0]).take(sample.rows_without(fold))
            loss.robustness = self.robustness
            sigma = (self.l2[level] * len(planes) * len(loss.labels)) ** -0.5
            return problem.fit_linear(loss, sigma, weights(fold, level - 1) if level else None)

        @cache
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


def _fisher_ratios(features: NDArray[np.float32], labels: NDArray[np.int32]) -> NDArray[np.float64]:
    """Return each feature's variance between the classes over that within them, at most 20."""
    groups = [features[labels == label] for label in np.unique(labels)]
    between = np.var([own.mean(axis=0) for own in groups], axis=0, dtype=np.float64)
    within = np.mean([own.var(axis=0) for own in groups], axis=0)
    return between / (within + 0.05 * (within + between) + 1e-6)
