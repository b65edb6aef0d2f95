"""Which classes an image is better off without.

An image is scored on the classes in its truth or its prediction. A class that is predicted always
counts; one that is not counts, with a score of zero, only if it is there. So predicting a class
adds its score to the sum and its chance of being absent to the count, and pays if their ratio is
above the mean.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from .frank_wolfe import frank_wolfe
from .objective import Chunk, Floats, Objective, class_scores, totals_of

# Choosing the classes needs their scores to two digits.
ROUGH_ITERATIONS = 6

# What an image is taken to be worth when no class is left to score it on.
EMPTY_SCORE = 0.5


def peaks(chunks: Sequence[Chunk]) -> Floats:
    """Return each class's largest probability: its chance of being there is at least that."""
    return np.max([chunk.proba.max(axis=1, initial=0) for chunk in chunks], axis=0).astype(float)


def worth_predicting(
    scores: Floats, chance: Floats, weights: Floats, allowed: NDArray[np.bool_]
) -> NDArray[np.bool_]:
    """Return the classes of ``allowed`` whose score outweighs their chance of being absent."""
    kept = allowed.copy()
    while True:
        counted = weights @ np.where(kept, 1, chance)
        is_alone = np.count_nonzero(kept * weights) <= 1
        mean = EMPTY_SCORE if is_alone else (weights * kept) @ scores / counted
        weak = kept & (weights > 0) & (scores < mean * (1 - chance))
        if not weak.any():
            return kept
        kept &= ~weak


def without_absent(chunks: Sequence[Chunk], sample: Chunk, objective: Objective) -> Objective:
    """Return the objective of one image, with only the classes that are worth predicting."""
    chance, rough = peaks(chunks), objective.on(sample)
    while True:
        rule, _ = frank_wolfe(sample, rough, ROUGH_ITERATIONS)
        scores = class_scores(totals_of([sample], rule.labels([sample])), rough.mass, rough.metric)
        kept = worth_predicting(scores, chance, rough.class_weight, rough.allowed)
        if not kept.any():
            kept[np.argmax(scores)] = True
        if (kept == rough.allowed).all():
            return replace(objective, allowed=kept)
        rough = replace(rough, allowed=kept)
