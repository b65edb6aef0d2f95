"""The linear part of the unary energy: a logistic regression on an extractor's features."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from .._features.extracted import Projection
from .._features.principal import deviation_of
from .._inference.softmax import log_loss
from .._model.probabilities import softmin
from .._training_set.cell_sample import CellSample
from .optimize import Vector, minimize

MAX_ITER = 25


@dataclass
class LinearLoss:
    """The log loss of the energies ``offsets + features @ W``; the last feature is constant."""

    features: NDArray[np.float32]
    offsets: NDArray[np.float32]
    labels: NDArray[np.int32]
    weights: NDArray[np.float32]

    def __post_init__(self) -> None:
        squares = np.einsum("i,ij,ij->j", self.weights, self.features, self.features)
        self.curvature = np.repeat(0.03 * np.asarray(squares, np.float64), self.offsets.shape[1])

    def energies(self, weights: Vector) -> NDArray[np.float32]:
        matrix = weights.astype(np.float32).reshape(self.features.shape[1], -1)
        return self.offsets + self.features @ matrix

    def __call__(self, weights: Vector) -> tuple[float, Vector]:
        energies = self.energies(weights)
        gradient = np.empty_like(energies)
        loss = log_loss(energies, softmin(energies), self.labels, self.weights, gradient)
        return loss, (gradient.T @ self.features).T.ravel().astype(np.float64)


class LinearProblem:
    """A sample's extracted features. A prior is on the weights of the standardised features."""

    def __init__(
        self, features: NDArray[np.float32], offsets: NDArray[np.float32], sample: CellSample
    ) -> None:
        self._mean, self._deviation = features.mean(0, dtype=np.float64), deviation_of(features)
        design = np.ones((len(features), len(self._mean) + 1), np.float32)
        design[:, :-1] = (features - np.float32(self._mean)) / np.float32(self._deviation)
        # Turned to their principal axes the features are uncorrelated, and L-BFGS is quick.
        self._axes = np.linalg.eigh(np.asarray(design[:, :-1].T @ design[:, :-1], np.float64))[1]
        design[:, :-1] = design[:, :-1] @ np.asarray(self._axes, np.float32)
        offsets = np.asarray(offsets - np.log(sample.emphasis), np.float32)
        self._columns = design, offsets, sample.labels, sample.weights

    def loss_on(self, rows: NDArray[np.bool_]) -> LinearLoss:
        design, offsets, labels, weights = self._columns
        return LinearLoss(design[rows], offsets[rows], labels[rows], weights[rows])

    def fit(self, loss: LinearLoss, sigma: float, start: Vector | None = None) -> Vector:
        sigmas = np.repeat([sigma] * len(self._mean) + [10.0], loss.offsets.shape[1])
        return minimize(loss, sigmas, start, MAX_ITER)

    def projection(self, weights: Vector) -> Projection:
        matrix = weights.reshape(len(self._mean) + 1, -1)
        slopes = self._axes @ matrix[:-1] / self._deviation[:, None]
        bias = matrix[-1] - self._mean @ slopes
        return Projection(np.asarray(slopes, np.float32), np.asarray(bias, np.float32))
