"""The methods behind one interface: a rule for any pixel, or the labels of given ones.

The believed score is raised pixel by pixel, or by the Frank-Wolfe method; Konno's method is in
``konno.py``. Two classes are solved exactly. Among labelings that give the second class as many
pixels, the one that takes the most probable has the most hits in both classes. So the optimum is a
cut through the sorted pixels.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._utils.labels import class_weights
from .._utils.progress import QUIET, Progress
from .konno import konno
from .moves import sweep
from .objective import (
    LARGEST_COEFFICIENT,
    SCALE_AND_OVERLAP,
    Floats,
    Labels,
    Objective,
    Pixels,
    Rule,
    affine_rule,
    has_mass,
    totals_of,
)
from .sample import Sample, capacity_for

BASELINES = ("argmax", "inverse_weighted")
DEFAULT_MAX_ITER = {"frank_wolfe": 100, "greedy": 100, "konno": 30}
METHODS = (*DEFAULT_MAX_ITER, *BASELINES)

# After Frank-Wolfe, greedy sweeps go on while one of them gains this much.
WORTH_A_SWEEP = 2e-6

STEPS = np.geomspace(1, 1e-4, 48)[:, None]
TOLERANCE = 1e-8

CUTS_AT_ONCE = 1 << 14


@dataclass(frozen=True)
class Solver:
    """The settings that say what is maximised, and how."""

    method: str
    metric: str
    class_weight: Any = None
    max_iter: int | None = None
    working_set_size: int | None = None
    seed: int = 0
    progress: Progress = QUIET

    @property
    def iterations(self) -> int:
        return self.max_iter or DEFAULT_MAX_ITER[self.method]

    def objective(self, mass: Floats, classes: NDArray[Any] | None, unit: float = 1.0) -> Objective:
        """Return the objective. Without ``classes`` it is a channel's: only "yes" is scored."""
        allowed, weights = has_mass(mass, unit), np.array([0.0, 1.0])
        if classes is not None:
            weights = class_weights(self.class_weight, classes, np.where(allowed, mass, 0))
        return Objective(self.metric, mass, weights, allowed, unit)

    def rule(self, pixels: Pixels, objective: Objective) -> tuple[Rule, int]:
        """Return the per-pixel rule for a sample of pixels, and the iterations made."""
        n_iter = 1
        if self.method == "argmax":
            return affine_rule(np.ones(len(objective.mass))), n_iter
        if self.method == "inverse_weighted" or objective.allowed.sum() == 1:
            rule = _inverse_weighted(objective)
        elif self.method != "frank_wolfe":
            labels, n_iter = self._search([pixels], objective)
            rule = objective.gradient(totals_of([pixels], labels))
        elif len(objective.mass) == 2:
            rule = best_threshold(pixels, objective)
        else:
            rule, n_iter = frank_wolfe(pixels, objective, self.iterations)
        return rule.needing_majority(~objective.allowed), n_iter  # Such a class may yet come.

    def labels(self, parts: Sequence[Pixels], sample: Pixels, objective: Objective) -> list[Labels]:
        """Return the labels of pixels that are decided together, of which ``sample`` is one."""
        if self.method == "argmax":
            return affine_rule(np.ones(len(objective.mass))).labels(parts)
        if self.method == "inverse_weighted" or objective.allowed.sum() == 1:
            return _inverse_weighted(objective).labels(parts)
        if self.method != "frank_wolfe":
            return self._search(parts, objective)[0]
        if len(objective.mass) == 2:
            return best_labels(parts, objective)
        rule, _ = frank_wolfe(sample, objective.on(sample), self.iterations)
        labels = rule.labels(parts)
        # Sweeps split ties, and mend what the sample and the tangent missed.
        greedy(parts, labels, objective, self.iterations, WORTH_A_SWEEP, self.progress)
        return labels

    def _search(self, parts: Sequence[Pixels], objective: Objective) -> tuple[list[Labels], int]:
        labels = objective.argmax().labels(parts)
        if self.method == "greedy":
            return labels, greedy(parts, labels, objective, self.iterations, 0.0, self.progress)
        random = np.random.default_rng(self.seed)
        n_iter = konno(
            parts, labels, objective, self.iterations, self.working_set_size, random, self.progress
        )
        return labels, n_iter


def summarize(parts: Sequence[Pixels], n_classes: int) -> tuple[Pixels, Floats]:
    """Return a weighted sample of the pixels, and the mass of each class."""
    sample = Sample(capacity_for(n_classes) // 4, np.zeros(n_classes))
    for pixels in parts:
        sample.add(*pixels)
    return Pixels(*sample.whole() or (np.empty((n_classes, 0)), np.empty(0))), sample.mass


def _inverse_weighted(objective: Objective) -> Rule:
    mass = np.where(objective.allowed, objective.mass, objective.mass.max())
    coef = min(mass.max(), LARGEST_COEFFICIENT * mass.min()) / mass
    return affine_rule(coef, np.where(objective.allowed, 0, -2 * coef))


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
