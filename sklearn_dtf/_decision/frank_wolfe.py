"""The Frank-Wolfe method over the totals of all labelings.

The tangent of the objective is maximised by an affine rule. Following that rule outright
oscillates, so each iteration only steps towards its totals, as far as the objective rises.
"""

import numpy as np

from .greedy import greedy
from .objective import Chunk, Objective, Rule, totals_of

STEPS = np.geomspace(1, 1e-4, 48)[:, None]
TOLERANCE = 1e-8
FINISHING_SWEEPS = 20


def frank_wolfe(chunk: Chunk, objective: Objective, max_iter: int) -> tuple[Rule, int]:
    """Return the best rule met on the way, and the iterations made."""
    chunks = [chunk]
    best = objective.argmax()
    totals = totals_of(chunks, best.labels(chunks))
    best_value = value = objective.value(totals)
    n_iter = 0
    while n_iter < max_iter:
        n_iter += 1
        rule = objective.gradient(totals)
        corner = totals_of(chunks, rule.labels(chunks))
        line = totals[:, None] + STEPS * (corner - totals)[:, None]
        values = objective.value(line)
        if values[0] >= best_value:
            best, best_value = rule, values[0]
        if values.max() <= value + TOLERANCE:
            break
        totals, value = line[:, values.argmax()], values.max()
    return best, n_iter


def finish(chunk: Chunk, objective: Objective, rule: Rule) -> Rule:
    """Return the rule at the nearest greedy optimum, if it is better: few pixels are not smooth."""
    chunks = [chunk]
    labels = rule.labels(chunks)
    value = objective.value(totals_of(chunks, labels))
    greedy(chunks, labels, objective, FINISHING_SWEEPS, TOLERANCE)
    other = objective.gradient(totals_of(chunks, labels))
    return other if objective.value(totals_of(chunks, other.labels(chunks))) > value else rule
