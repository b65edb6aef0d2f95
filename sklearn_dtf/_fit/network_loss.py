"""The log loss of a network with one hidden layer, or with none, on rows of features."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import NDArray

from .._features.principal import deviation_of, principal_axes
from .._inference.energies import softmin
from .._inference.softmax import log_loss
from .optimize import Vector
from .training_set import VALIDATION_CELLS

NOISE = 0.2
"""Directions in which the standardised features vary less than this are not blown up."""
TYPICAL_CURVATURE = 0.03
"""Of the log loss at a cell near the optimum, where most cells are sure."""

Layers = tuple[NDArray[np.float32], NDArray[np.float32]]
"""The first is ``(1 + n_features, n_classes + n_units)``, with the biases in its first row. It
feeds the classes directly, and the hidden units. The second is ``(n_units, n_classes)``."""


@dataclass(frozen=True)
class NetworkLoss:
    """The log loss of ``offsets`` plus a network's outputs. The first feature is constant."""

    features: NDArray[np.float32]
    offsets: NDArray[np.float32]
    labels: NDArray[np.int32]
    weights: NDArray[np.float32]
    robustness: float = 0.0
    """If not 0, the ``q`` of the loss ``(1 - p ** q) / q``, which one cell cannot dominate."""

    def take(self, rows: NDArray[np.intp]) -> Self:
        return replace(
            self,
            features=self.features.take(rows, axis=0),
            offsets=self.offsets.take(rows, axis=0),
            labels=self.labels[rows],
            weights=self.weights[rows],
        )

    @property
    def curvature(self) -> Vector:
        """A guess at the Hessian's diagonal, for a network without hidden units."""
        squares = np.asarray(self.weights @ np.square(self.features), np.float64)
        return np.repeat(TYPICAL_CURVATURE * squares, self.offsets.shape[1])

    def layers(self, vector: Vector) -> Layers:
        """Return a vector of weights as layers."""
        width, n_classes = self.features.shape[1], self.offsets.shape[1]
        n_units = (len(vector) - width * n_classes) // (width + n_classes)
        first, second = np.split(vector.astype(np.float32), [width * (n_classes + n_units)])
        return first.reshape(width, -1), second.reshape(n_units, n_classes)

    def __call__(self, vector: Vector) -> tuple[float, Vector]:
        """Return the loss, summed over the rows, and its gradient."""
        first, second = self.layers(vector)
        n_classes = self.offsets.shape[1]
        sums = first.T @ self.features.T
        units = np.maximum(sums[n_classes:], 0)
        energies = np.ascontiguousarray(self.offsets + sums[:n_classes].T + units.T @ second)
        marginals, by_energy = softmin(energies), np.empty_like(energies)
        if self.robustness:
            # Its gradient is that of the log loss, with each row's weight times p ** q.
            right = marginals[np.arange(len(marginals)), self.labels]
            lowered = self.weights * right**self.robustness
            log_loss(energies, marginals, self.labels, lowered, by_energy)
            loss = float(np.sum(self.weights - lowered, dtype=np.float64)) / self.robustness
        else:
            loss = log_loss(energies, marginals, self.labels, self.weights, by_energy)
        by_unit = second @ by_energy.T
        by_unit *= np.sign(units)
        by_first = (np.vstack([by_energy.T, by_unit]) @ self.features).T
        by_second = units @ by_energy
        return loss, np.concatenate([by_first.ravel(), by_second.ravel()], dtype=np.float64)


class Whitening:
    """Makes features uncorrelated and of one size, so that they are learned in far fewer steps.

    They are first standardised to the deviations ``scales``, which so scale their priors.
    """

    def __init__(self, features: NDArray[np.float32], scales: Vector | float = 1.0) -> None:
        some = features[:: len(features) // VALIDATION_CELLS + 1]
        self._mean = np.asarray(some.mean(axis=0, dtype=np.float64), np.float32)
        units = deviation_of(some) / scales
        variances, axes = principal_axes((some - self._mean) / np.asarray(units, np.float32))
        self.deviations = np.sqrt(np.abs(variances) + NOISE**2)
        self._matrix = (axes / units / self.deviations[:, None]).T

    def transform(self, features: NDArray[np.float32]) -> NDArray[np.float32]:
        """Return a column of ones and the whitened features. The given ones are overwritten."""
        whitened = np.ones((len(features), 1 + len(self._mean)), np.float32)
        features -= self._mean
        np.matmul(features, np.asarray(self._matrix, np.float32), out=whitened[:, 1:])
        return whitened

    def undo(self, layer: NDArray[np.float32]) -> NDArray[np.float32]:
        """Return the first layer that acts on the features as they were given."""
        slopes = self._matrix @ layer[1:]
        return np.vstack([layer[0] - self._mean @ slopes, slopes], dtype=np.float32)
