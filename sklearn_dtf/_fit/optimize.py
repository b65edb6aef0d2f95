"""Minimising a loss under a Gaussian prior: by L-BFGS, or stochastically where it is large."""

import warnings
from collections import deque
from collections.abc import Callable, Iterator
from typing import Protocol

import numpy as np
from numpy.typing import NDArray
from scipy import optimize
from sklearn.exceptions import ConvergenceWarning

from .._utils.progress import QUIET, Progress

Vector = NDArray[np.float64]

TOLERANCE = 1e-6
STILL_FALLING, LAST_ITERATIONS = 1e-3, 20
"""A fit has not converged if its loss still fell by this share in so many last iterations."""
MAX_LINE_SEARCH = 10
MOMENTUM, MEMORY = 0.8, 0.98
"""Adam's decay rates of the gradient's mean and of its square. They are short, as the fits are."""
EPSILON = 1e-9


class Objective(Protocol):
    """A loss, summed over the sample, as a function of one vector of weights."""

    @property
    def curvature(self) -> Vector:
        """A guess at the diagonal of the Hessian, by which the weights are scaled for L-BFGS."""

    def __call__(self, weights: Vector, /) -> tuple[float, Vector]:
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
    precision = 1 / sigma**2
    scale = 1 / np.sqrt(objective.curvature + precision)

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
        options={
            "maxiter": max_iter,
            "maxfun": 2 * max_iter,
            "ftol": TOLERANCE,
            "maxls": MAX_LINE_SEARCH,
        },
    )
    hit_limit = result.status == 1
    if warn and hit_limit and losses[-LAST_ITERATIONS:][0] > (1 + STILL_FALLING) * losses[-1]:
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
    rates: Vector | float,
    progress: Progress = QUIET,
) -> Vector:
    """Minimise the same by Adam.

    An estimator starts work on an unbiased gradient at some weights, and returns what waits for
    it. Each is started a step ahead, so that no thread stands idle while the weights are updated.
    It gets the weights that one more step like the last would give: at the present ones, its
    gradient would come late and make the descent swing.
    """
    weights = start
    move, mean, square = np.zeros_like(start), np.zeros_like(start), np.zeros_like(start)
    under_way = deque([next(estimators)(weights)])
    for step in progress.track(range(1, n_steps + 1), n_steps, "fitting weights"):
        if step < n_steps:
            under_way.append(next(estimators)(weights + move))
        gradient = under_way.popleft()() + weights / sigma**2
        mean += (1 - MOMENTUM) * (gradient - mean)
        square += (1 - MEMORY) * (gradient**2 - square)
        size = np.sqrt(square / (1 - MEMORY**step)) + EPSILON
        direction = mean / (1 - MOMENTUM**step) / size
        slowing = min(1, 2 * (1 - step / (n_steps + 1)))  # The rate falls over the second half.
        move = -slowing * rates * direction
        weights = weights + move
    return weights
