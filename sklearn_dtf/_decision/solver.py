"""The methods behind one interface: a rule for any pixel, or the labels of given ones."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._utils.labels import class_weights
from .._utils.progress import QUIET, Progress
from .ascent import frank_wolfe, greedy
from .konno import konno
from .objective import (
    LARGEST_COEFFICIENT,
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
from .two_classes import best_labels, best_threshold

BASELINES = ("argmax", "inverse_weighted")
DEFAULT_MAX_ITER = {"frank_wolfe": 100, "greedy": 100, "konno": 30}
METHODS = (*DEFAULT_MAX_ITER, *BASELINES)

# After Frank-Wolfe, greedy sweeps go on while one of them gains this much.
WORTH_A_SWEEP = 2e-6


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
