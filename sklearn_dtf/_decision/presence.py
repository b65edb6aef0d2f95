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
from .passes import histograms

# The core of a class is its most probable pixels, as many as this share of its believed area.
CORE = 0.2
LEVELS = 200

# Choosing the classes needs their scores to two digits.
ROUGH_ITERATIONS = 6

# What an image is taken to be worth when no class is left to score it on.
EMPTY_SCORE = 0.5


def chance_of_presence(chunks: Sequence[Chunk], sample: Chunk) -> Floats:
    """Return the probability that each class has throughout its core, or 1 if a pixel is certain.

    Neighbouring beliefs err together, so a class's many doubtful pixels do not add up to its being
    there, and its one most probable pixel is too often noise.
    """
    area_above = histograms(*sample, LEVELS)[:, ::-1].cumsum(axis=1)
    chance = 1 - (area_above > CORE * sample.mass()[:, None]).argmax(axis=1) / LEVELS
    is_certain = np.any([chunk.proba.max(axis=1, initial=0) >= 1 for chunk in chunks], axis=0)
    return np.where(is_certain, 1.0, chance)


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
    chance, rough = chance_of_presence(chunks, sample), objective.on(sample)
    while True:
        rule, _ = frank_wolfe(sample, rough, ROUGH_ITERATIONS)
        scores = class_scores(totals_of([sample], rule.labels([sample])), rough.mass, rough.metric)
        kept = worth_predicting(scores, chance, rough.class_weight, rough.allowed)
        if not kept.any():
            kept[np.argmax(scores)] = True
        if (kept == rough.allowed).all():
            return replace(objective, allowed=kept)
        rough = replace(rough, allowed=kept)
