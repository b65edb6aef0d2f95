"""Minimising a loss under a Gaussian prior: by L-BFGS, or stochastically where it is large."""

import warnings
from collections import deque
from collections.abc import Callable, Iterator
from typing import Protocol

import numpy as np
from numpy.typing import NDArray
from scipy import optimize
from sklearn.exceptions import ConvergenceWarning

from .._runtime.progress import QUIET, Progress

Vector = NDArray[np.float64]

STILL_FALLING = 1e-3
"""The share by which the loss may fall in the last tenth of the iterations."""
MOMENTUM, MEMORY = 0.8, 0.98


class Objective(Protocol):
    """A loss, summed over the sample, as a function of one vector of weights."""

    @property
    def curvature(self) -> Vector:
        """A guess at the diagonal of the Hessian, by which the weights are scaled for L-BFGS."""

    def __call__(self, weights: Vector) -> tuple[float, Vector]:
        """Return the loss and its gradient."""


def minimize(
    objective: Objective,
    sigma: Vector,
    start: Vector | None,
    max_iter: int,
    progress: Progress = QUIET,
    warn: bool = False,
) -> Vector:
    """Minimise ``objective(w) + sum((w / sigma) ** 2) / 2``.

    With ``warn``, the optimum is wanted and ``max_iter`` is only a limit: reaching it while the
    loss still falls gives a warning.
    """
    precision = sigma**-2.0
    scale = (objective.curvature + precision) ** -0.5

    def penalized(scaled: Vector) -> tuple[float, Vector]:
        weights = scaled * scale
        loss, gradient = objective(weights)
        pull = weights * precision
        return loss + (weights * pull).sum() / 2, (gradient + pull) * scale

    ticks, losses = progress.track(range(max_iter), max_iter, "fitting weights"), []
    next(ticks)

    def note(intermediate_result: optimize.OptimizeResult) -> None:
        losses.append(intermediate_result.fun)
        next(ticks, None)

    result = optimize.minimize(
        penalized,
        np.zeros(len(scale)) if start is None else start / scale,
        jac=True,
        method="L-BFGS-B",
        callback=note,
        options={"maxiter": max_iter, "maxfun": 2 * max_iter, "ftol": 1e-6, "maxls": 10},
    )
    if (
        warn
        and result.status == 1
        and losses[len(losses) * 9 // 10 - 1] > (1 + STILL_FALLING) * losses[-1]
    ):
        warnings.warn(
            f"The weights had not converged after {len(losses)} iterations. A smaller unary_sigma "
            "or pairwise_sigma, or shallower trees, make the problem easier.",
            ConvergenceWarning,
            stacklevel=2,
        )
    return result.x * scale


def descend(
    estimators: Iterator[Callable[[Vector], Callable[[], Vector]]],
    n_steps: int,
    sigma: Vector,
    start: Vector,
    rates: Vector,
    progress: Progress = QUIET,
) -> Vector:
    """Minimise the same by Adam.

    An estimator starts work on an unbiased gradient at some weights, and returns what waits for
    it. Each is started a step ahead, so that no thread stands idle while the weights are updated.
    It gets the weights that one more step like the last would give: at the present ones, its
    gradient would come late and make the descent swing.
    """
    weights, (move, mean, square) = start, np.zeros((3, len(start)))
    under_way = deque([next(estimators)(weights)])
    for step in progress.track(range(1, n_steps + 1), n_steps, "fitting weights"):
        if step < n_steps:
            under_way.append(next(estimators)(weights + move))
        gradient = under_way.popleft()() + weights / sigma**2
        mean += (1 - MOMENTUM) * (gradient - mean)
        square += (1 - MEMORY) * (gradient**2 - square)
        direction = mean / (1 - MOMENTUM**step) / (np.sqrt(square / (1 - MEMORY**step)) + 1e-9)
        move = -min(1, 2 * (1 - step / n_steps) + 0.02) * rates * direction
        weights = weights + move
    return weights
