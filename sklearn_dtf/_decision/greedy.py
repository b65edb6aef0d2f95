"""The greedy local search of Tarlow and Adams, which the paper compares with."""

from collections.abc import Sequence

import numpy as np

from .._runtime.progress import QUIET, Progress
from .moves import sweep
from .objective import SCALE_AND_OVERLAP, Chunk, Labels, Objective, totals_of


def greedy(
    chunks: Sequence[Chunk],
    labels: list[Labels],
    objective: Objective,
    max_iter: int,
    tolerance: float = 0.0,
    progress: Progress = QUIET,
) -> int:
    """Improve ``labels`` until a sweep gains no more than ``tolerance``; return the sweeps made."""
    totals = totals_of(chunks, labels)
    mass, weights, allowed = objective.mass, objective.weights, np.flatnonzero(objective.allowed)
    scale, overlap = SCALE_AND_OVERLAP[objective.metric]
    for n_iter in progress.track(range(1, max_iter + 1), max_iter, "Greedy sweeps, at most"):
        before = objective.value(totals)
        for chunk, part in zip(chunks, labels, strict=True):
            sweep(chunk.proba, chunk.weights, part, totals, mass, weights, allowed, scale, overlap)
        if objective.value(totals) - before <= tolerance:
            return n_iter
    return max_iter
