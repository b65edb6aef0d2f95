"""Two classes, exactly.

Among labelings that give the second class as many pixels, the one that takes the most probable
has the most hits in both classes. So the optimum is a cut through the sorted pixels.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .objective import Floats, Labels, Objective, Pixels, Rule, affine_rule

CUTS_AT_ONCE = 1 << 14


def best_threshold(pixels: Pixels, objective: Objective) -> Rule:
    """Return the best rule on weighted pixels; it cuts half way between two of them."""
    levels, group = np.unique(_share(pixels.proba), return_inverse=True)
    weights = np.bincount(group, pixels.weights).astype(np.float64)
    edges = np.concatenate([[0.0], levels, [1.0]])
    cut = _best_cut(levels, weights, objective)
    threshold = (edges[cut] + edges[cut + 1]) / 2
    return affine_rule(np.array([threshold, 1 - threshold]) / max(threshold, 1 - threshold))


def best_labels(parts: Sequence[Pixels], objective: Objective) -> list[Labels]:
    """Return the best labeling of pixels that all have weight one; it may split a tie."""
    levels = np.concatenate([_share(pixels.proba) for pixels in parts])
    levels.sort()
    cut = _best_cut(levels, np.broadcast_to(1.0, levels.shape), objective)
    threshold = levels[min(cut, len(levels) - 1)]
    tied_below = cut - int(np.searchsorted(levels, threshold))
    labels = []
    for pixels in parts:
        share = _share(pixels.proba)
        said = (share >= threshold).astype(np.int16)
        tied = np.flatnonzero(share == threshold)[:tied_below]
        said[tied] = 0
        tied_below -= len(tied)
        labels.append(said)
    return labels


def _share(proba: NDArray[Any]) -> NDArray[Any]:
    return proba[1] / (proba[0] + proba[1])


def _best_cut(levels: NDArray[Any], weights: Floats, objective: Objective) -> int:
    """Return how many of the sorted levels go to the first class. Certain ones keep theirs."""
    low, high = np.searchsorted(levels, np.array([np.finfo(levels.dtype).tiny, 1], levels.dtype))
    area, mass = weights.sum(), objective.mass[1]
    below = np.array([[0.0], [weights[:low].sum()]])  # the second class's mass, and the area
    best, best_cut = -np.inf, int(low)
    for start in range(low, high + 1, CUTS_AT_ONCE):
        part = slice(start, min(start + CUTS_AT_ONCE, high))
        steps = np.stack([weights[part] * levels[part], weights[part]])
        below = np.concatenate([below[:, -1:], steps], axis=1).cumsum(axis=1)
        hits = np.column_stack([below[1] - below[0], mass - below[0]])
        values = objective.value(np.stack([hits, np.column_stack([below[1], area - below[1]])]))
        if values.max() > best:
            best, best_cut = values.max(), start + int(values.argmax())
    return best_cut
