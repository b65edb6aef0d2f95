"""Fitting a network of one hidden layer, or of none, to rows of features."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from itertools import repeat
from math import sqrt

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from threadpoolctl import threadpool_limits

from .._features.principal import deviation_of, principal_axes
from .._graph.probabilities import softmin
from .._graph.softmax import log_loss
from .._training_set.cell_sample import CellSample
from .optimize import Vector, descend, minimize

MAX_ITER = 25
BATCH = 512
RATE = 0.01
VARIANCE = 400.0
"""Of the prior on the weights of a network with units, times the number of rows."""
MEASURED_ROWS = 20_000
NOISE = 0.2
"""Directions in which the standardised features vary less than this are not blown up."""
BIAS_SIGMA = 10.0
DRIFT = 1.5
"""New images may differ more than those in training do."""

Layers = tuple[NDArray[np.float32], NDArray[np.float32]]
"""A column of the first has a bias and a weight for each feature: one for each class, and then
one for each unit. The second is ``(n_units, n_classes)``."""


@dataclass
class NetworkLoss:
    """The log loss of ``offsets`` plus a network's outputs; the first feature is constant."""

    features: NDArray[np.float32]
    offsets: NDArray[np.float32]
    labels: NDArray[np.int32]
    weights: NDArray[np.float32]

    def take(self, rows: NDArray[np.intp]) -> "NetworkLoss":
        return NetworkLoss(*(column.take(rows, axis=0) for column in vars(self).values()))

    @property
    def curvature(self) -> Vector:
        """For a network without units."""
        squares = self.weights @ np.square(self.features)
        return np.repeat(0.03 * np.asarray(squares, np.float64), self.offsets.shape[1])

    def layers(self, weights: Vector) -> Layers:
        width, n_classes = self.features.shape[1], self.offsets.shape[1]
        n_units = (len(weights) - width * n_classes) // (width + n_classes)
        flat, cut = weights.astype(np.float32), width * (n_classes + n_units)
        return flat[:cut].reshape(width, -1), flat[cut:].reshape(n_units, n_classes)

    def energies(self, weights: Vector) -> NDArray[np.float32]:
        return self._forward(*self.layers(weights))[0]

    def __call__(self, weights: Vector) -> tuple[float, Vector]:
        first, second = self.layers(weights)
        energies, units = self._forward(first, second)
        by_energy = np.empty_like(energies)
        loss = log_loss(energies, softmin(energies), self.labels, self.weights, by_energy)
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
    """A sample's ``(n, n_features)`` features, which it overwrites. Outputs add to ``offsets``.

    The features are standardised to the deviations ``relevance``, which scale their priors.
    """

    def __init__(
        self,
        features: NDArray[np.float32],
        offsets: NDArray[np.floating],
        sample: CellSample,
        relevance: NDArray[np.float64] | float = 1.0,
    ) -> None:
        some = features[:: len(features) // MEASURED_ROWS + 1]
        self._mean, deviation = np.asarray(some.mean(0, np.float64), "f4"), deviation_of(some)
        deviation = deviation / relevance
        variances, axes = principal_axes((some - self._mean) / np.asarray(deviation, np.float32))
        # Uncorrelated and of one size, the features are learned in far fewer steps.
        self._spreads = np.sqrt(np.abs(variances) + NOISE**2)
        self._turn = (axes / deviation / self._spreads[:, None]).T
        design = np.ones((len(features), len(self._mean) + 1), np.float32)
        features -= self._mean
        np.matmul(features, np.asarray(self._turn, np.float32), out=design[:, 1:])
        self._patch = sample.sites.patch
        self.loss = NetworkLoss(design, np.asarray(offsets, "f4"), sample.labels, sample.weights)

    def fit_linear(self, loss: NetworkLoss, sigma: float, start: Vector | None = None) -> Vector:
        """Fit a network without units; ``sigma`` is the prior on standardised features' weights."""
        sigmas = np.repeat(np.r_[BIAS_SIGMA, sigma * self._spreads], loss.offsets.shape[1])
        return minimize(loss, sigmas, start, MAX_ITER)

    def fit_units(
        self, rows: NDArray[np.intp], n_units: int, n_steps: int, rng: np.random.Generator
    ) -> Vector:
        """Fit a network with units on some rows, a random batch at a time.

        Each row is moved as images are seen to differ from one another. Otherwise the network
        would tell the few training images apart, and fail on the next.
        """
        width, n_classes = self.loss.features.shape[1], self.loss.offsets.shape[1]
        sums = rng.normal(0, width**-0.5, (width, n_classes + n_units))
        sums[:, :n_classes] = 0
        start = np.r_[sums.ravel(), rng.normal(0, 0.3 * n_units**-0.5, n_units * n_classes)]
        drifts = self._drifts(rows, rng)

        def estimate(weights: Vector) -> Callable[[], Vector]:
            batch = self.loss.take(rows[rng.integers(len(rows), size=BATCH)])
            batch.features += drifts[(first := rng.integers(BATCH)) : first + BATCH]
            return partial(np.multiply, batch(weights)[1], len(rows) / BATCH)

        sigmas, rates = (np.full(len(start), own) for own in (sqrt(VARIANCE / len(rows)), RATE))
        # The matrices are so small that the threads of BLAS would only wait for each other.
        with threadpool_limits(1, "blas"):
            return descend(repeat(estimate), n_steps, sigmas, start, rates)

    def _drifts(self, rows: NDArray[np.intp], rng: np.random.Generator) -> NDArray[np.float32]:
        """Draw two batches of random mixtures of what sets each patch's classes off from all."""
        rows = rows[:: len(rows) // (3 * MEASURED_ROWS) + 1]
        features, labels, patches = (
            self.loss.features[rows],
            self.loss.labels[rows],
            self._patch[rows],
        )
        features -= _means(features, labels)[labels]
        offsets = _means(features, patches) * np.sqrt(np.bincount(patches) / len(rows))[:, None]
        return np.asarray(DRIFT * rng.normal(size=(2 * BATCH, len(offsets))) @ offsets, np.float32)

    def layers(self, weights: Vector) -> Layers:
        """Return the layers that act on the features as they were given."""
        first, second = self.loss.layers(weights)
        slopes = self._turn @ first[1:]
        return np.vstack([first[0] - self._mean @ slopes, slopes], dtype=np.float32), second


def _means(rows: NDArray[np.float32], groups: NDArray[np.integer]) -> NDArray[np.float32]:
    shares = np.asarray(1 / np.bincount(groups)[groups], np.float32)
    return sparse.csr_array((shares, (groups, np.arange(len(groups))))) @ rows
