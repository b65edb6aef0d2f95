"""The factor for each class's probability that gives the best actual score on labelled pixels."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .objective import Floats, Labels, Objective, Rule, affine_rule, class_scores
from .passes import decide

STEP, REACH = 0.05, 180
"""The logarithm of a factor is tried at these steps to either side of zero, as far as float16
allows."""
TOLERANCE = 0.002
"""Factors count as alike while they cost one class this much of its score. The middle of such a
plateau carries over to other images better than its highest point."""
PRIOR_WIDTH = 60
"""In steps, the width of a prior that keeps a factor from drifting along an endless plateau."""
SWEEPS = 3


class Labelled(NamedTuple):
    """Probabilities of shape (n_classes, n_pixels); each pixel's weight, true class and place.

    A place is the number of the image, plus the share of its first axis that comes before.
    """

    proba: NDArray[np.float32]
    weights: Floats
    labels: Labels
    places: Floats

    def where(self, chosen: NDArray[np.bool_]) -> "Labelled":
        return Labelled(*(array.compress(chosen, axis=-1) for array in self))

    def areas(self, said: Labels) -> Floats:
        """Return each class's area in both, in the prediction ``said``, and in the truth."""
        right = self.weights * (said == self.labels)
        parts = (said, right), (said, self.weights), (self.labels, self.weights)
        return np.array([np.bincount(x, w, len(self.proba)) for x, w in parts], dtype=float)


def search(pixels: Labelled, objective: Objective) -> Rule:
    """Return the best factors that a search finds, class by class from the argmax.

    A class that is not allowed gets the least factor, so it wins only where it is most probable.
    """
    steps, free = np.zeros(len(pixels.proba), dtype=np.float32), objective.allowed
    with np.errstate(divide="ignore"):
        logs: NDArray[Any] = np.log(pixels.proba) / np.float32(STEP)
    # Of two classes only the ratio matters, and one line search finds it.
    order = np.flatnonzero(free)[int(free.sum() <= 2) :]
    for _ in range(SWEEPS if len(order) > 1 else 1):
        for k in order:
            scores = _scores_by_step(pixels, logs, steps, k, objective)
            tried = np.arange(-REACH, REACH + 1)
            log_odds = scores / TOLERANCE - (tried / PRIOR_WIDTH) ** 2 / 2
            steps[k] = np.average(tried, weights=np.exp(np.maximum(log_odds - log_odds.max(), -50)))
            steps[~free] = steps[free].min()
    return affine_rule(np.exp(STEP * steps))


def _scores_by_step(
    pixels: Labelled, logs: NDArray[np.float32], steps: NDArray[Any], k: int, objective: Objective
) -> Floats:
    """Return the sum of the scores at each step of class ``k``, with the others held.

    Each pixel goes from its best other class to ``k`` at one step, so a histogram gives them all.
    """
    n_classes, n_pixels = logs.shape
    others = steps.copy()
    others[k] = -np.inf
    rival = decide(logs, np.ones_like(others), others).astype(np.intp)
    with np.errstate(invalid="ignore"):
        needed = logs.take(rival * n_pixels + np.arange(n_pixels)) + others[rival] - logs[k]
    # Row r has the pixels that k first takes at step r - REACH, and the last those it never does.
    rows = np.fmin(np.fmax(needed + (REACH + 1), 0), 2 * REACH + 1).astype(np.intp)
    n_rows, cells = 2 * REACH + 2, rows * n_classes + rival
    right, hits = (pixels.weights * (pixels.labels == said) for said in (rival, k))
    counts = [np.bincount(cells, w, n_rows * n_classes) for w in (right, pixels.weights)]
    taken = np.array(counts, dtype=float).reshape(2, n_rows, n_classes).cumsum(axis=1)
    totals = taken[:, -1:] - taken
    totals[:, :, k] = np.bincount(rows, hits, n_rows).cumsum(), taken[1].sum(axis=1)
    true = np.bincount(pixels.labels, pixels.weights, n_classes).astype(float)
    weights = objective.weights
    return class_scores(totals[:, :-1], true, objective.metric) @ weights / (weights.max() or 1.0)
