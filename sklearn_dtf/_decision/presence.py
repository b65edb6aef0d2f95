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
CORE = 0.05
LEVELS = 200

# Models are also confidently wrong, so a class that scores under half the mean is always dropped.
LARGEST_CHANCE = 0.5

# Choosing the classes needs their scores to two digits.
ROUGH_ITERATIONS = 6

# What an image is taken to be worth when no class is left to score it on.
EMPTY_SCORE = 0.5


def chance_of_presence(chunks: Sequence[Chunk], sample: Chunk) -> Floats:
    """Estimate each class's chance of being in the image; it is 1 if a pixel is certain.

    Neighbouring beliefs err together, so a class's many doubtful pixels do not add up to its being
    there, and its one most probable pixel is too often noise. What it has throughout its core is
    still the best of many tries: the square of that did best on held-out training images.
    """
    area_above = histograms(*sample, LEVELS)[:, ::-1].cumsum(axis=1)
    chance = 1 - (area_above > CORE * sample.mass()[:, None]).argmax(axis=1) / LEVELS
    is_certain = np.any([chunk.proba.max(axis=1, initial=0) >= 1 for chunk in chunks], axis=0)
    return np.where(is_certain, 1.0, np.minimum(chance**2, LARGEST_CHANCE))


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
    chance = chance_of_presence(chunks, sample)
    # Also for Dice, which flatters a weak class: its believed score is nearly twice the IoU.
    rough = replace(objective.on(sample), metric="iou")
    while True:
        rule, _ = frank_wolfe(sample, rough, ROUGH_ITERATIONS)
        scores = class_scores(totals_of([sample], rule.labels([sample])), rough.mass, rough.metric)
        kept = worth_predicting(scores, chance, rough.class_weight, rough.allowed)
        if not kept.any():
            kept[np.argmax(scores)] = True
        if (kept == rough.allowed).all():
            return replace(objective, allowed=kept)
        rough = replace(rough, allowed=kept)
