"""Fitting a network of one hidden layer, or of none, to rows of features."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from itertools import repeat

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from .._features.extracted import MapHead, Projection
from .._features.principal import deviation_of, principal_axes
from .._features.split_tests import Tests
from .._graph.head import Head
from .._graph.probabilities import softmin
from .._graph.softmax import log_loss
from .._graph.unary import Unary
from .._runtime.blas import one_blas_thread
from .._runtime.threads import Threads
from .._training_set.cell_sample import CellSample
from .._training_set.training_set import PROBE_CELLS, TrainingSet
from .optimize import Vector, descend, minimize

MAX_ITER = 25
NOISE = 0.2
"""Directions in which the standardised features vary less than this are not blown up."""

Layers = tuple[NDArray[np.float32], NDArray[np.float32]]
"""A column of the first has a bias and a weight for each feature: one for each class, and then
one for each unit. The second is ``(n_units, n_classes)``."""


@dataclass(frozen=True)
class Descent:
    """The size of a network with units, and how it is fitted by Adam."""

    n_units: int
    max_steps: int
    batch: int
    learning_rate: float
    l2: float
    """Against the mean loss."""
    drift: float
    """Each row is moved by so many times what the training images differ by. Otherwise the
    network would tell those few images apart, and fail on the next."""

    def budget(self, data: TrainingSet) -> tuple[int, int]:
        """Return the number of steps, and of the cells to sample, which are seen four times."""
        n_steps = int(np.clip(min(data.n_cells / 200, data.n_seen / 100), 50, self.max_steps))
        return n_steps, min(data.n_seen, n_steps * self.batch // 4)


@dataclass
class NetworkLoss:
    """The log loss of ``offsets`` plus a network's outputs; the first feature is constant."""

    features: NDArray[np.float32]
    offsets: NDArray[np.float32]
    labels: NDArray[np.int32]
    weights: NDArray[np.float32]
    robustness: float = 0.0
    """If not 0, the ``q`` of the loss ``(1 - p ** q) / q``, which one cell cannot dominate."""

    def take(self, rows: NDArray[np.intp]) -> "NetworkLoss":
        features, offsets = self.features.take(rows, axis=0), self.offsets.take(rows, axis=0)
        return NetworkLoss(
            features, offsets, self.labels[rows], self.weights[rows], self.robustness
        )

    @property
    def curvature(self) -> Vector:
        """For a network without units."""
        squares = self.weights @ np.square(self.features)
        return np.repeat(0.03 * np.asarray(squares, np.float64), self.offsets.shape[1])

    def energies(self, weights: Vector) -> NDArray[np.float32]:
        return self._forward(*_layers(weights, self.features.shape[1], self.offsets.shape[1]))[0]

    def __call__(self, weights: Vector) -> tuple[float, Vector]:
        first, second = _layers(weights, self.features.shape[1], self.offsets.shape[1])
        energies, units = self._forward(first, second)
        by_energy = np.empty_like(energies)
        marginals, counted = softmin(energies), self.weights
        if self.robustness:
            counted = counted * marginals[np.arange(len(counted)), self.labels] ** self.robustness
        loss = log_loss(energies, marginals, self.labels, counted, by_energy)
        if self.robustness:
            loss = float(np.sum(self.weights - counted, dtype=np.float64)) / self.robustness
        by_sum = np.vstack([by_energy.T, (second @ by_energy.T) * (units > 0)])
        parts = (by_sum @ self.features).T.ravel(), (units @ by_energy).ravel()
        return loss, np.concatenate(parts, dtype=np.float64)

    def _forward(
        self, first: NDArray[np.float32], second: NDArray[np.float32]
    ) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
        """Return the ``(n, n_classes)`` energies, and the ``(n_units, n)`` activations."""
        sums, n_classes = first.T @ self.features.T, self.offsets.shape[1]
        units = np.maximum(sums[n_classes:], 0)
        return np.ascontiguousarray(self.offsets + sums[:n_classes].T + units.T @ second), units


class NetworkProblem:
    """A sample's ``(n, n_features)`` features, which it overwrites.

    The features are standardised to the deviations ``spreads``, which scale their priors.
    """

    def __init__(
        self,
        features: NDArray[np.float32],
        sample: CellSample,
        spreads: NDArray[np.float64] | float = 1.0,
    ) -> None:
        some = features[:: len(features) // PROBE_CELLS + 1]
        self._mean = np.asarray(some.mean(0, np.float64), np.float32)
        deviation = deviation_of(some) / spreads
        variances, axes = principal_axes((some - self._mean) / np.asarray(deviation, np.float32))
        # Uncorrelated and of one size, the features are learned in far fewer steps.
        self._spreads = np.sqrt(np.abs(variances) + NOISE**2)
        self._turn = (axes / deviation / self._spreads[:, None]).T
        self._design = np.ones((len(features), len(self._mean) + 1), np.float32)
        features -= self._mean
        np.matmul(features, np.asarray(self._turn, np.float32), out=self._design[:, 1:])
        self._sample = sample

    def loss(self, offsets: NDArray[np.float32]) -> NetworkLoss:
        """Return the loss of a network whose outputs add to ``offsets``."""
        return NetworkLoss(self._design, offsets, self._sample.labels, self._sample.weights)

    def fit_linear(self, loss: NetworkLoss, sigma: float, start: Vector | None = None) -> Vector:
        """Fit a network without units; ``sigma`` is the prior on standardised features' weights."""
        sigmas = np.repeat(np.r_[10.0, sigma * self._spreads], loss.offsets.shape[1])
        return minimize(loss, sigmas, start, MAX_ITER)

    def fit_units(
        self,
        loss: NetworkLoss,
        rows: NDArray[np.intp],
        descent: Descent,
        n_steps: int,
        rng: np.random.Generator,
    ) -> Vector:
        """Fit a network with units on some rows, a random batch at a time."""
        width, n_classes, n_units = loss.features.shape[1], loss.offsets.shape[1], descent.n_units
        sums, size = rng.normal(0, width**-0.5, (width, n_classes + n_units)), descent.batch
        sums[:, :n_classes] = 0
        start = np.r_[sums.ravel(), rng.normal(0, 0.3 * n_units**-0.5, n_units * n_classes)]
        offsets = self._patch_offsets(rows[:: len(rows) // (3 * PROBE_CELLS) + 1])
        drifts = np.asarray(rng.normal(0, descent.drift, (2 * size, len(offsets))) @ offsets, "f4")

        def estimate(weights: Vector) -> Callable[[], Vector]:
            batch = loss.take(rows[rng.integers(len(rows), size=size)])
            batch.features += drifts[(first := rng.integers(size)) : first + size]
            return partial(np.divide, batch(weights)[1], size)

        sigmas, rates = (np.full(len(start), v) for v in (descent.l2**-0.5, descent.learning_rate))
        # The matrices are so small that the threads of BLAS would only wait for each other.
        with one_blas_thread():
            return descend(repeat(estimate), n_steps, sigmas, start, rates)

    def _patch_offsets(self, rows: NDArray[np.intp]) -> NDArray[np.floating]:
        """Return what sets each patch's classes off from those of all, by the root of its share."""
        features, labels = self._design[rows], self._sample.labels[rows]
        features -= _means(features, labels)[labels]
        patches = self._sample.sites.patch[rows]
        return _means(features, patches) * np.sqrt(np.bincount(patches) / len(rows))[:, None]

    def layers(self, weights: Vector) -> Layers:
        """Return the layers that act on the features as they were given."""
        first, second = _layers(weights, self._design.shape[1], len(self._sample.emphasis))
        slopes = self._turn @ first[1:]
        return np.vstack([first[0] - self._mean @ slopes, slopes], dtype=np.float32), second


def responses_of(sample: CellSample, tests: Tests, threads: Threads) -> NDArray[np.float32]:
    """Return the ``(n_cells, n_tests)`` responses."""
    rows = np.empty((len(sample), len(tests)), np.float32)

    def fill(some: NDArray[np.intp]) -> None:
        rows[some[0] : some[-1] + 1] = sample.sites.take(some).responses(tests).T

    threads.map(fill, np.array_split(np.arange(len(sample)), len(sample) // PROBE_CELLS + 1))
    return rows


def unary_of(layers: Layers, tests: Tests, bias: NDArray[np.floating] | float = 0.0) -> Unary:
    """Return a network whose inputs are the responses of ``tests``, then extracted features.

    One with units reads only one of the two.
    """
    (first, second), head, map_head = layers, None, None
    on_tests, on_map = np.split(first, [1 + len(tests)])
    if len(tests):
        direct, hidden = np.split(on_tests.T, [second.shape[1]])
        head = Head(tests, np.ascontiguousarray(hidden), np.hstack([direct, second.T]).copy())
    if len(on_map):
        map_head = MapHead(Projection(on_map.copy(), first[0] * (head is None)), second)
    return Unary.without_trees(1.0, np.broadcast_to(bias, second.shape[1]).copy(), head, map_head)


def _layers(weights: Vector, width: int, n_classes: int) -> Layers:
    n_units = (len(weights) - width * n_classes) // (width + n_classes)
    flat, cut = weights.astype(np.float32), width * (n_classes + n_units)
    return flat[:cut].reshape(width, -1), flat[cut:].reshape(n_units, n_classes)


def _means(rows: NDArray[np.float32], groups: NDArray[np.integer]) -> NDArray[np.float32]:
    shares = np.asarray(1 / np.bincount(groups)[groups], np.float32)
    return sparse.csr_array((shares, (groups, np.arange(len(groups))))) @ rows
