"""Two ways to raise the believed score: pixel by pixel, and by the Frank-Wolfe method."""

from collections.abc import Sequence

import numpy as np

from .._utils.progress import QUIET, Progress
from .moves import sweep
from .objective import SCALE_AND_OVERLAP, Labels, Objective, Pixels, Rule, totals_of

STEPS = np.geomspace(1, 1e-4, 48)[:, None]
TOLERANCE = 1e-8


def greedy(
    parts: Sequence[Pixels],
    labels: list[Labels],
    objective: Objective,
    max_iter: int,
    tolerance: float = 0.0,
    progress: Progress = QUIET,
) -> int:
    """Improve ``labels`` until a sweep gains no more than ``tolerance``; return the sweeps made.

    This is the local search of Tarlow and Adams, which the paper compares with.
    """
    totals = totals_of(parts, labels)
    mass, weights, allowed = objective.mass, objective.weights, np.flatnonzero(objective.allowed)
    scale, overlap = SCALE_AND_OVERLAP[objective.metric]
    for n_iter in progress.track(range(1, max_iter + 1), max_iter, "Greedy sweeps, at most"):
        before = objective.value(totals)
        for pixels, said in zip(parts, labels, strict=True):
            sweep(
                pixels.proba, pixels.weights, said, totals, mass, weights, allowed, scale, overlap
            )
        if objective.value(totals) - before <= tolerance:
            return n_iter
    return max_iter


def frank_wolfe(pixels: Pixels, objective: Objective, max_iter: int) -> tuple[Rule, int]:
    """Return the best rule met on the way, and the iterations made.

    The tangent of the objective is maximised by an affine rule. Following that rule outright
    oscillates, so each iteration only steps towards its totals, as far as the objective rises.
    """
    best = objective.argmax()
    totals = best.totals(pixels)
    best_value = value = objective.value(totals)
    n_iter = 0
    while n_iter < max_iter:
        n_iter += 1
        rule = objective.gradient(totals)
        corner = rule.totals(pixels)
        line = totals[:, None] + STEPS * (corner - totals)[:, None]
        values = objective.value(line)
        if values[0] >= best_value:
            best, best_value = rule, values[0]
        if values.max() <= value + TOLERANCE:
            break
        totals, value = line[:, values.argmax()], values.max()
    return best, n_iter
