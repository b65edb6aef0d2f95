"""Fitting a network of one hidden layer, or of none, to rows of features."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from itertools import repeat

import numpy as np
from numpy.typing import NDArray

from .._features.principal import deviation_of, principal_axes
from .._graph.probabilities import softmin
from .._graph.softmax import log_loss
from .._training_set.cell_sample import CellSample
from .optimize import Vector, descend, minimize

MAX_ITER = 25
BATCH = 512
RATE = 0.01
MEASURED_ROWS = 20_000
NOISE = 0.2
"""Directions in which the standardised features vary less than this are not blown up."""
BIAS_SIGMA = 10.0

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
    """A sample's ``(n, n_features)`` features, which it overwrites. Outputs add to ``offsets``."""

    def __init__(
        self, features: NDArray[np.float32], offsets: NDArray[np.float32], sample: CellSample
    ) -> None:
        some = features[:: len(features) // MEASURED_ROWS + 1]
        self._mean, deviation = np.asarray(some.mean(0, np.float64), "f4"), deviation_of(some)
        variances, axes = principal_axes((some - self._mean) / np.asarray(deviation, np.float32))
        # Uncorrelated and of one size, the features are learned in far fewer steps.
        self._spreads = np.sqrt(np.abs(variances) + NOISE**2)
        self._turn = (axes / deviation / self._spreads[:, None]).T
        design = np.ones((len(features), len(self._mean) + 1), np.float32)
        features -= self._mean
        np.matmul(features, np.asarray(self._turn, np.float32), out=design[:, 1:])
        self.loss = NetworkLoss(design, np.asarray(offsets, "f4"), sample.labels, sample.weights)

    def fit_linear(self, loss: NetworkLoss, sigma: float, start: Vector | None = None) -> Vector:
        """Fit a network without units; ``sigma`` is the prior on standardised features' weights."""
        sigmas = np.repeat(np.r_[BIAS_SIGMA, sigma * self._spreads], loss.offsets.shape[1])
        return minimize(loss, sigmas, start, MAX_ITER)

    def first_guess(self, n_units: int, rng: np.random.Generator) -> Vector:
        width, n_classes = self.loss.features.shape[1], self.loss.offsets.shape[1]
        first = rng.normal(0, width**-0.5, (width, n_classes + n_units))
        first[:, :n_classes] = 0
        return np.r_[first.ravel(), rng.normal(0, 0.3 * n_units**-0.5, n_units * n_classes)]

    def fit_units(
        self,
        rows: NDArray[np.intp],
        sigma: float,
        start: Vector,
        n_steps: int,
        rng: np.random.Generator,
    ) -> Vector:
        """Improve a network on some rows, a random batch at a time."""

        def estimate(weights: Vector) -> Callable[[], Vector]:
            batch = self.loss.take(rows[rng.integers(len(rows), size=BATCH)])
            return partial(np.multiply, batch(weights)[1], len(rows) / BATCH)

        everywhere = np.ones(len(start))
        return descend(repeat(estimate), n_steps, sigma * everywhere, start, RATE * everywhere)

    def layers(self, weights: Vector) -> Layers:
        """Return the layers that act on the features as they were given."""
        first, second = self.loss.layers(weights)
        slopes = self._turn @ first[1:]
        return np.vstack([first[0] - self._mean @ slopes, slopes], dtype=np.float32), second
