"""The linear part of the unary energy: a logistic regression on an extractor's features."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from .._features.extracted import Projection
from .._inference.softmax import log_loss
from .._model.probabilities import mean_log_loss, softmin
from .._training_set.cell_sample import CellSample
from .optimize import Vector, minimize

SIGMAS = (0.003, 0.01, 0.03, 0.1, 0.3, 1.0)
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


def fit_linear(
    features: NDArray[np.float32],
    offsets: NDArray[np.float32],
    sample: CellSample,
    folds: Sequence[int],
) -> tuple[Projection, dict[int, Projection]]:
    """Return the linear part for new images, and for each fold one that has not seen it.

    The prior is on the weights of standardised features, and is chosen on held-out variables.
    """
    mean, deviation = features.mean(0, dtype=np.float64), features.std(0, dtype=np.float64)
    deviation[deviation == 0] = 1
    design = np.ones((len(features), len(mean) + 1), np.float32)
    design[:, :-1] = (features - np.asarray(mean, np.float32)) / np.asarray(deviation, np.float32)
    # Turned to their principal axes the features are uncorrelated, and L-BFGS is quick.
    axes = np.linalg.eigh(np.asarray(design[:, :-1].T @ design[:, :-1], np.float64))[1]
    design[:, :-1] = design[:, :-1] @ np.asarray(axes, np.float32)
    n_classes, log_emphasis = offsets.shape[1], np.log(sample.emphasis)
    offsets = np.asarray(offsets - log_emphasis, np.float32)

    def loss_on(rows: NDArray[np.bool_]) -> LinearLoss:
        return LinearLoss(design[rows], offsets[rows], sample.labels[rows], sample.weights[rows])

    def fit(loss: LinearLoss, sigma: float, start: Vector | None) -> Vector:
        return minimize(loss, np.repeat([sigma] * len(mean) + [10.0], n_classes), start, MAX_ITER)

    def projection(weights: Vector) -> Projection:
        matrix = weights.reshape(-1, n_classes)
        slopes = axes @ matrix[:-1] / deviation[:, None]
        return Projection(
            np.asarray(slopes, np.float32), np.asarray(matrix[-1] - mean @ slopes, np.float32)
        )

    held_out = sample.folds == folds[0]
    train, test = loss_on(~held_out | held_out.all()), loss_on(held_out | ~held_out.any())
    best: tuple[float, float, Vector | None] = (np.inf, SIGMAS[0], None)
    for sigma in SIGMAS:
        weights = fit(train, sigma, best[2])
        energies = test.energies(weights)
        score = min(
            mean_log_loss(softmin(scale * energies), test.labels, test.weights)
            for scale in (0.7, 0.85, 1.0, 1.2, 1.5)
        )
        if score >= best[0]:
            break
        best = (score, sigma, weights)
    del train, test
    _, sigma, start = best
    # A start that has seen a fold would leak it, since L-BFGS stops early.
    members = {
        fold: projection(fit(loss_on((sample.folds != fold) | (len(folds) == 1)), sigma, None))
        for fold in folds
    }
    return projection(fit(loss_on(np.ones(len(design), bool)), sigma, start)), members
