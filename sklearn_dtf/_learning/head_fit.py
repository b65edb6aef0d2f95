"""A head as the whole unary model: one stage, or the linear part of a model of few labels."""

import numpy as np
from numpy.typing import NDArray

from .._features.split_tests import Tests
from .._graph.head import Head
from .._graph.unary import Unary
from .._runtime.run import Run
from .._runtime.threads import Threads
from .._training_set.cell_sample import CellSample
from .members import Members
from .network import Layers, NetworkProblem
from .unary_fit import starting_point

ROWS_PER_TASK = 16_384


def fit_linear_head(
    sample: CellSample, folds: list[int], tests: Tests, sigma: float, threads: Threads
) -> Members:
    """Fit a head without units on the whole sample, and one without each of ``folds``."""
    start, keep, bias = starting_point(sample)
    responses = _responses(sample, tests, threads)
    problem = NetworkProblem(responses, start, sample, _relevance(responses, sample.labels))

    def fit(without: int | None) -> Unary:
        weights = problem.fit_linear(problem.loss.take(sample.rows_without(without)), sigma)
        head = _head(tests, problem.layers(weights))
        return Unary.without_trees(keep, bias + np.log(sample.emphasis), head)

    return Members(fit(None), {fold: fit(fold) for fold in folds})


def fit_head(sample: CellSample, tests: Tests, n_units: int, n_steps: int, run: Run) -> Unary:
    """Fit a head with hidden units."""
    start, keep, bias = starting_point(sample)
    problem = NetworkProblem(_responses(sample, tests, run.threads), start, sample)
    weights = problem.fit_units(np.arange(len(sample)), n_units, n_steps, run.rng)
    head = _head(tests, problem.layers(weights))
    return Unary.without_trees(keep, bias + np.log(sample.emphasis), head)


def _responses(sample: CellSample, tests: Tests, threads: Threads) -> NDArray[np.float32]:
    rows = np.empty((len(sample), len(tests)), np.float32)

    def fill(first: int) -> None:
        some = np.arange(first, min(first + ROWS_PER_TASK, len(sample)))
        rows[first : first + len(some)] = sample.sites.take(some).responses(tests).T

    threads.map(fill, range(0, len(sample), ROWS_PER_TASK))
    return rows


def _relevance(responses: NDArray[np.float32], labels: NDArray[np.int32]) -> NDArray[np.float64]:
    """Return how well each test alone parts the classes: the root of Fisher's ratio, about 1."""
    groups = [responses[labels == label] for label in np.unique(labels)]
    between = np.var([own.mean(axis=0) for own in groups], axis=0, dtype=np.float64)
    within = np.mean([own.var(axis=0) for own in groups], axis=0)
    ratios = between / (within + 0.05 * (within + between) + 1e-6) + 1e-3
    return np.sqrt(ratios / ratios.mean())


def _head(tests: Tests, layers: Layers) -> Head:
    first, second = layers
    direct, hidden = np.split(first.T, [second.shape[1]])
    return Head(tests, np.ascontiguousarray(hidden), np.hstack([direct, second.T]).copy())
