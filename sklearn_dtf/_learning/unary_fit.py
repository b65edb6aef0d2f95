"""Boosted unary trees on a sample of the training set."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from .._features.split_tests import Proposer
from .._graph.probabilities import mean_log_loss, softmin
from .._graph.unary import Unary
from .._runtime.run import Run
from .._training_set.cell_sample import CellSample
from .boosting import Boosted, Growth, boost

KEEPS = (0.1, 0.25, 0.4, 0.55, 0.7, 0.85, 1.0, 1.2, 1.5)
"""The values among which the weight of the prior energies is fitted."""


@dataclass(frozen=True)
class UnaryFit:
    unary: Unary
    sample: CellSample
    boosted: Boosted
    start_loss: float
    held_out: NDArray[np.intp]
    """The rows of the sample that one of the members has not seen."""

    @property
    def error(self) -> float:
        """The held-out error, averaged over the classes; 1 if no cell was held out."""
        if not len(self.held_out):
            return 1.0
        labels = self.sample.labels[self.held_out]
        wrong = self.boosted.energies[self.held_out].argmin(axis=1) != labels
        sizes = np.bincount(labels)
        return float(np.mean(np.bincount(labels, wrong)[sizes > 0] / sizes[sizes > 0]))


def fit_unary(
    sample: CellSample,
    folds: list[int],
    growth: Growth,
    proposer: Proposer,
    run: Run,
) -> UnaryFit:
    """Fit one member for each of ``folds``."""
    start, keep, bias = starting_point(sample)
    boosted = boost(sample, start, folds, growth, proposer, run)
    # The trees are grown with rare classes emphasised; this takes the emphasis out again.
    unary = boosted.unary(folds, keep, bias + np.log(sample.emphasis))
    start_loss = mean_log_loss(softmin(start), sample.labels, sample.weights)
    held_out = np.flatnonzero(np.isin(sample.folds, folds))
    return UnaryFit(unary, sample, boosted, start_loss, held_out)


def starting_point(sample: CellSample) -> tuple[NDArray[np.float32], float, NDArray[np.float64]]:
    """Return the energies that learning starts from, which are ``keep * prior + bias``."""
    if sample.prior is None:
        shares = np.bincount(sample.labels, sample.weights, len(sample.emphasis)) / len(sample)
        bias = -np.log(shares + 1e-9)
        return np.tile(np.asarray(bias, np.float32), (len(sample), 1)), 0.0, bias
    some, bias = (
        sample.take(np.arange(0, len(sample), len(sample) // 30_000 + 1)),
        -np.log(sample.emphasis),
    )
    assert some.prior is not None
    losses = [
        mean_log_loss(softmin(k * some.prior + bias), some.labels, some.weights) for k in KEEPS
    ]
    keep = KEEPS[np.argmin(losses)]
    return np.asarray(keep * sample.prior + bias, np.float32), keep, bias
