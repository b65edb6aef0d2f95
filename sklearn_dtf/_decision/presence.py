"""Deciding one image for its own score, which starts with the classes that it is likely to have.

An image is scored on the classes in its truth or its prediction, so a predicted class that is not
there costs a whole score of zero. Marginals do not give the chance of that: neighbouring beliefs
err together, and many doubtful pixels do not add up to a class being there. So it is learned from
labels, in ``learned_presence.py``, or judged by a rule of thumb. Its constants were chosen on
held-out marginals of training images, from fields and forests, and on noisy logits.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray
from scipy.special import logit

from .._images.lazy import LazySequence
from .input.chunks import TILES_HELD
from .objective import Chunk, Floats, Labels, Objective, Rule, affine_rule
from .passes import histograms
from .solver import Solver

Classes = NDArray[np.bool_]

LEVELS = 200

CORE = 0.01
"""A class's most probable pixels, as many as this share of its believed area, must all be more
likely than not. A single pixel is too often noise."""
CANDIDATE = 0.25
"""Above this probability a pixel is a candidate for the class; below it, the belief is noise."""
DOUBTFUL_SCORE = 0.35
N_FEATURES = 4


class Profile:
    """For each class of an image, the area and the probability from each level upwards."""

    def __init__(self, chunks: Sequence[Chunk], sample: Chunk) -> None:
        self.peak = np.max([chunk.proba.max(axis=1, initial=0) for chunk in chunks], axis=0)
        counts, levels = histograms(*sample, LEVELS)[:, ::-1], np.linspace(1, 0, LEVELS + 1)
        self.area, self.hit = counts.cumsum(axis=1), (counts * levels).cumsum(axis=1)
        mass = self.hit[:, -1:]
        self.core = levels[(self.area > CORE * mass).argmax(axis=1)]
        # The IoU that the class believes it could reach, and the threshold for that.
        scores = self.hit / np.maximum(mass + self.area - self.hit, np.finfo(float).tiny)
        self.score = scores.max(axis=1)
        self.threshold = levels[scores.argmax(axis=1)] - 0.5 / LEVELS

    def features(self) -> Floats:
        """Return ``N_FEATURES`` numbers for each class, each with a spread of about one."""
        share = self.hit[:, -1] / self.area[:, -1]
        peak = logit(np.clip(self.peak.astype(float), 1e-4, 1 - 1e-4)) / 3
        core, score = logit(np.clip([self.core, self.score], 1 / LEVELS, 1 - 1 / LEVELS)) / 2
        return np.column_stack([peak, core, score, np.log(share + 1e-5) / 2 + 1.5])


def is_present(features: Floats, model: Floats) -> Classes:
    """Tell which classes a learned model keeps."""
    return features @ model[:N_FEATURES] + model[N_FEATURES:] > 0


def present_in(chunks: Sequence[Chunk], sample: Chunk, model: Floats) -> Classes:
    """Tell which classes are in the image: by a learned model, or because a pixel is certain."""
    profile = Profile(chunks, sample)
    return is_present(profile.features(), model) | (profile.peak >= 1)


def kept_classes(present: Classes, objective: Objective) -> Classes:
    """Return the classes to decide among: those that are present or cost nothing, at least one."""
    kept = objective.allowed & (present | (objective.class_weight == 0))
    return kept if kept.any() else objective.mass == objective.mass.max()


def keeping(rule: Rule, kept: Classes) -> Rule:
    """Return the rule under which only the ``kept`` classes win."""
    return affine_rule(rule.coef, np.where(kept, rule.intercept, -np.inf))


def guess_presence(chunks: Sequence[Chunk], sample: Chunk) -> tuple[Classes, Classes]:
    """Tell, by the rule of thumb, which classes seem to be in the image and which are doubtful."""
    profile = Profile(chunks, sample)
    peak, score, area, hit = profile.peak, profile.score, profile.area, profile.hit
    # Where the model is otherwise sure, a high peak in a weak class is the largest of many errors,
    # unless the class is a small object amid low probabilities, and its candidates are as high.
    last = round(LEVELS * (1 - CANDIDATE))
    is_weak = score < (peak * score.max()) ** 2 / 2
    is_spike = is_weak & (hit[:, last] < peak * area[:, last] / 2)
    return (peak >= 1) | ((profile.core > 0.5) & ~is_spike), score < DOUBTFUL_SCORE


def decide_image(
    chunks: Sequence[Chunk], sample: Chunk, objective: Objective, solver: Solver
) -> list[Labels]:
    """Return labels without the absent classes, and with doubtful ones only on their candidates."""
    present, doubtful = guess_presence(chunks, sample)
    kept, counted = kept_classes(present, objective), objective.class_weight > 0
    objective, rows = replace(objective, allowed=kept), np.flatnonzero(kept & counted & doubtful)
    if not len(rows):
        return solver.labels(chunks, sample, objective)

    def clear(chunk: Chunk) -> Chunk:
        proba, weak = chunk.proba.copy(), chunk.proba[rows]
        proba[rows] = weak * ((weak > CANDIDATE) | (weak == chunk.proba[kept].max(axis=0)))
        return Chunk(np.divide(proba, proba.sum(axis=0), out=proba), chunk.weights)

    cleared: Sequence[Chunk] = LazySequence(lambda i: clear(chunks[i]), range(len(chunks)))
    if len(chunks) <= TILES_HELD:
        cleared = list(cleared)
    mass = np.sum([chunk.mass() for chunk in cleared], axis=0)
    return solver.labels(cleared, clear(sample), replace(objective, mass=mass))
