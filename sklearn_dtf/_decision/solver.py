"""The methods behind one interface: a rule for any pixel, or the labels of given ones."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._runtime.progress import QUIET, Progress
from .._validation.labels import class_weights
from .frank_wolfe import finish, frank_wolfe
from .greedy import greedy
from .konno import konno
from .objective import (
    LARGEST_COEFFICIENT,
    Chunk,
    Floats,
    Labels,
    Objective,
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

    def objective(self, mass: Floats, classes: NDArray[Any], unit: float = 1.0) -> Objective:
        allowed = has_mass(mass, unit)
        weights = class_weights(self.class_weight, classes, mass * allowed)
        return Objective(self.metric, mass, weights, allowed, unit)

    def channel_objective(self, mass: Floats, unit: float = 1.0) -> Objective:
        """Return the objective of one multilabel channel, in which only "yes" is scored."""
        return Objective(self.metric, mass, np.array([0.0, 1.0]), has_mass(mass, unit), unit)

    def rule(self, chunk: Chunk, objective: Objective) -> tuple[Rule, int]:
        """Return the per-pixel rule for a sample of pixels, and the iterations made."""
        n_iter = 1
        if self.method == "argmax":
            return affine_rule(np.ones(len(objective.mass))), n_iter
        if self.method == "inverse_weighted" or objective.allowed.sum() == 1:
            rule = _inverse_weighted(objective)
        elif self.method != "frank_wolfe":
            labels, n_iter = self._search([chunk], objective)
            rule = objective.gradient(totals_of([chunk], labels))
        elif len(objective.mass) == 2:
            rule = best_threshold(chunk, objective)
        else:
            rule, n_iter = frank_wolfe(chunk, objective, self.iterations)
            rule = finish(chunk, objective, rule)
        # A class that had no mass may yet come. It wins where it is more likely than not.
        steep = rule.coef[objective.allowed].max()
        return affine_rule(
            np.where(objective.allowed, rule.coef, 2 * steep),
            np.where(objective.allowed, rule.intercept, -steep),
        ), n_iter

    def labels(self, chunks: Sequence[Chunk], sample: Chunk, objective: Objective) -> list[Labels]:
        """Return the labels of pixels that are decided together, of which ``sample`` is one."""
        if self.method == "argmax":
            return affine_rule(np.ones(len(objective.mass))).labels(chunks)
        if self.method == "inverse_weighted" or objective.allowed.sum() == 1:
            return _inverse_weighted(objective).labels(chunks)
        if self.method != "frank_wolfe":
            return self._search(chunks, objective)[0]
        if len(objective.mass) == 2:
            return best_labels(chunks, objective)
        rule, _ = frank_wolfe(sample, objective.on(sample), self.iterations)
        labels = rule.labels(chunks)
        # Sweeps split ties, and mend what the sample and the tangent missed.
        greedy(chunks, labels, objective, self.iterations, WORTH_A_SWEEP, self.progress)
        return labels

    def _search(self, chunks: Sequence[Chunk], objective: Objective) -> tuple[list[Labels], int]:
        labels = objective.argmax().labels(chunks)
        if self.method == "greedy":
            return labels, greedy(chunks, labels, objective, self.iterations, 0.0, self.progress)
        random = np.random.default_rng(self.seed)
        n_iter = konno(
            chunks, labels, objective, self.iterations, self.working_set_size, random, self.progress
        )
        return labels, n_iter

    def fitted_rule(self, sample: Chunk, objective: Objective) -> tuple[Rule, int]:
        """Return ``rule`` for a weighted sample, given the objective on all pixels."""
        return self.rule(sample, objective if self.method in BASELINES else objective.on(sample))


def summarize(chunks: Sequence[Chunk]) -> tuple[Chunk, Floats] | None:
    """Return a sample of the pixels and the mass of each class, or None if there is no pixel."""
    sample = None
    for chunk in chunks:
        n_classes = len(chunk.proba)
        sample = sample or Sample(capacity_for(n_classes) // 4, np.zeros(n_classes))
        sample.add(*chunk)
    whole = sample and sample.whole()
    return (Chunk(*whole), sample.mass) if sample and whole else None


def _inverse_weighted(objective: Objective) -> Rule:
    mass = np.where(objective.allowed, objective.mass, objective.mass.max())
    coef = min(mass.max(), LARGEST_COEFFICIENT * mass.min()) / mass
    return affine_rule(coef, np.where(objective.allowed, 0, -2 * coef))
