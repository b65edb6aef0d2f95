"""Deciding one image for its own score, which starts with the classes that it is likely to have.

An image is scored on the classes in its truth or its prediction, so a predicted class that is not
there costs a whole score of zero. Marginals do not give the chance of that: neighbouring beliefs
err together, and many doubtful pixels do not add up to a class being there. The constants below
were chosen on held-out marginals of training images, from fields and forests, and on noisy logits.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from .._images.lazy import LazySequence
from .input.chunks import TILES_HELD
from .objective import Chunk, Labels, Objective
from .passes import histograms
from .solver import Solver

Classes = NDArray[np.bool_]

LEVELS = 200

CORE = 0.01
"""A class's most probable pixels, as many as this share of its believed area, must all be more
likely than not. A single pixel is too often noise."""
CANDIDATE = 0.25
"""Below this probability a pixel is haze, and above it a candidate for the class."""
DOUBTFUL_SCORE = 0.35


def judge(chunks: Sequence[Chunk], sample: Chunk) -> tuple[Classes, Classes]:
    """Tell which classes seem to be in the image, and which are doubtful."""
    peak = np.max([chunk.proba.max(axis=1, initial=0) for chunk in chunks], axis=0)
    counts, levels = histograms(*sample, LEVELS)[:, ::-1], np.linspace(1, 0, LEVELS + 1)
    area, hit = counts.cumsum(axis=1), (counts * levels).cumsum(axis=1)
    mass = hit[:, -1:]
    has_core = levels[(area > CORE * mass).argmax(axis=1)] > 0.5
    # The IoU that the class believes it could reach, at its best threshold.
    score = (hit / np.maximum(mass + area - hit, np.finfo(float).tiny)).max(axis=1)
    # Where the model is otherwise sure, a high peak in a weak class is the luckiest of many errors,
    # unless the class is a small object in a wide haze, and its candidates bear the peak out.
    last = round(LEVELS * (1 - CANDIDATE))
    is_weak = score < (peak * score.max()) ** 2 / 2
    is_spike = is_weak & (hit[:, last] < peak * area[:, last] / 2)
    return (peak >= 1) | (has_core & ~is_spike), score < DOUBTFUL_SCORE


def decide_image(
    chunks: Sequence[Chunk], sample: Chunk, objective: Objective, solver: Solver
) -> list[Labels]:
    """Return labels without the absent classes, and with doubtful ones kept out of their haze."""
    present, doubtful = judge(chunks, sample)
    counted = objective.class_weight > 0
    kept = objective.allowed & (present | ~counted)
    if not kept.any():
        kept = objective.mass == objective.mass.max()
    objective, rows = replace(objective, allowed=kept), np.flatnonzero(kept & counted & doubtful)
    if not len(rows):
        return solver.labels(chunks, sample, objective)

    def clear(chunk: Chunk) -> Chunk:
        proba, own = chunk.proba.copy(), chunk.proba[rows]
        proba[rows] = own * ((own > CANDIDATE) | (own == chunk.proba[kept].max(axis=0)))
        return Chunk(np.divide(proba, proba.sum(axis=0), out=proba), chunk.weights)

    cleared: Sequence[Chunk] = LazySequence(lambda i: clear(chunks[i]), range(len(chunks)))
    if len(chunks) <= TILES_HELD:
        cleared = list(cleared)
    mass = np.sum([chunk.mass() for chunk in cleared], axis=0)
    return solver.labels(cleared, clear(sample), replace(objective, mass=mass))
