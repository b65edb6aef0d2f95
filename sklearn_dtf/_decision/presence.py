"""Deciding one image for its score alone, which starts with the classes that it is likely to have.

An image is scored on the classes in its truth or its prediction, so a predicted class that is not
there costs a whole score of zero. Marginals do not give the chance of that: neighbouring beliefs
err together, and many uncertain pixels do not add up to a class being there. So it is learned from
labelled images, or else judged by a rule of thumb. Its constants were chosen on held-out marginals
of training images and on noisy logits. Saved rules depend on them.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit, logit

from .input.chunks import for_many_passes
from .objective import Classes, Floats, Labels, Objective, Pixels, class_scores
from .passes import histograms
from .solver import Solver, summarize

LEVELS = 200

CORE = 0.01
"""A class's most probable pixels, as many as this share of its believed area, must all be more
likely than not. A single pixel is too often noise."""
CANDIDATE = 0.25
"""Above this probability a pixel is a candidate for the class; below it, the belief is noise."""
UNCERTAIN_SCORE = 0.35
N_FEATURES = 4
RECORD = N_FEATURES + 3
"""An image's record has a row for each class: its features, whether the class is there, the score
that it reaches alone, and the number of the image."""
FEWEST_IMAGES = 5
PRIOR = np.array([1.0, 1.0, 0.0, 0.0])
"""Until labels say otherwise, a class is there if its best pixels are more likely than not."""


class Profile:
    """For each class of an image, the area and the probability from each level upwards."""

    def __init__(self, parts: Sequence[Pixels], sample: Pixels) -> None:
        self.peak = np.max([pixels.proba.max(axis=1, initial=0) for pixels in parts], axis=0)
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
        share = self.hit[:, -1] / np.maximum(self.area[:, -1], np.finfo(float).tiny)
        peak = logit(np.clip(self.peak.astype(float), 1e-4, 1 - 1e-4)) / 3
        core, score = logit(np.clip([self.core, self.score], 1 / LEVELS, 1 - 1 / LEVELS)) / 2
        return np.column_stack([peak, core, score, np.log(share + 1e-5) / 2 + 1.5])


def record(
    parts: Sequence[Pixels], truth: Sequence[Labels], image: int, metric: str
) -> tuple[Floats, ...]:
    """Return an image's record; or none if most of it is unlabelled, and may hide any class.

    ``truth`` is, for each chunk, the class indices, or for multilabel input a row of 0 and 1 for
    each class. Both are negative where there is no label.
    """
    if 2 * sum((labels >= 0).sum() for labels in truth) <= sum(labels.size for labels in truth):
        return ()
    profile = Profile(parts, summarize(parts, len(parts[0].proba))[0])
    features, thresholds = profile.features(), profile.threshold
    areas = np.zeros((3, len(features)))
    for pixels, labels in zip(parts, truth, strict=True):
        true = labels == (1 if labels.ndim == 2 else np.arange(len(features))[:, None])
        said = (pixels.proba >= thresholds[:, None].astype(pixels.proba.dtype)) & (labels >= 0)
        areas += [[np.count_nonzero(row) for row in area] for area in (true & said, said, true)]
    scores = class_scores(areas[:2], areas[2], metric)
    return (np.column_stack([features, areas[2] > 0, scores, np.full(len(scores), image)]),)


def fit_presence(records: Floats, class_weight: Floats) -> Floats:
    """Return a logistic regression's weights of the features, and then the bias of each class.

    Its two errors are weighted by what they cost: to drop a class that is there loses that class's
    score, and to keep one that is not adds a zero to the image's mean.
    """
    features = records[..., :N_FEATURES]
    there, scores = records[..., N_FEATURES], records[..., N_FEATURES + 1]
    counted = np.where(there, class_weight, 0)
    # An image without any class that counts would have been perfect.
    typical = ((counted * scores).sum(axis=1) + 1e-9) / (counted.sum(axis=1) + 1e-9)
    costs = class_weight * np.where(there, scores, typical[:, None])
    costs /= costs.mean() or 1.0

    def loss(theta: Floats) -> tuple[float, Floats]:
        """``theta`` is the distance from the prior: of the weights, a shared bias, the biases."""
        logits = features @ (PRIOR + theta[:N_FEATURES]) + theta[N_FEATURES + 1 :]
        logits += theta[N_FEATURES]
        errors = costs * (expit(logits) - there)
        value = (costs * (np.logaddexp(0, logits) - there * logits)).sum()
        gradient = np.r_[np.tensordot(errors, features, 2), errors.sum(), errors.sum(axis=0)]
        return value + theta @ theta / 2, gradient + theta

    start = np.zeros(N_FEATURES + 1 + len(class_weight))
    theta = minimize(loss, start, jac=True, method="L-BFGS-B").x
    return np.r_[PRIOR + theta[:N_FEATURES], theta[N_FEATURES] + theta[N_FEATURES + 1 :]]


def is_present(features: Floats, model: Floats) -> Classes:
    """Tell which classes a learned model keeps."""
    return features @ model[:N_FEATURES] + model[N_FEATURES:] > 0


def kept_classes(present: Classes, objective: Objective) -> Classes:
    """Return the classes to decide among: those that are present or cost nothing, at least one."""
    kept = objective.allowed & (present | (objective.class_weight == 0))
    return kept if kept.any() else objective.mass == objective.mass.max()


def guess_presence(parts: Sequence[Pixels], sample: Pixels) -> tuple[Classes, Classes]:
    """Tell, by the rule of thumb, which classes seem to be in the image and which are uncertain."""
    profile = Profile(parts, sample)
    peak, score, area, hit = profile.peak, profile.score, profile.area, profile.hit
    # Where the model is otherwise sure, a high peak in a weak class is the largest of many errors,
    # unless the class is a small object amid low probabilities, and its candidates are as high.
    last = round(LEVELS * (1 - CANDIDATE))
    is_weak = score < (peak * score.max()) ** 2 / 2
    is_spike = is_weak & (hit[:, last] < peak * area[:, last] / 2)
    return (peak >= 1) | ((profile.core > 0.5) & ~is_spike), score < UNCERTAIN_SCORE


def decide_image(
    parts: Sequence[Pixels], sample: Pixels, objective: Objective, solver: Solver
) -> list[Labels]:
    """Return labels without the absent classes, and uncertain ones only on their candidates."""
    present, uncertain = guess_presence(parts, sample)
    kept, counted = kept_classes(present, objective), objective.class_weight > 0
    objective, rows = replace(objective, allowed=kept), np.flatnonzero(kept & counted & uncertain)
    if not len(rows):
        return solver.labels(parts, sample, objective)

    def clear(pixels: Pixels) -> Pixels:
        proba, weak = pixels.proba.copy(), pixels.proba[rows]
        proba[rows] = np.where(
            (weak > CANDIDATE) | (weak == pixels.proba[kept].max(axis=0)), weak, 0
        )
        return Pixels(np.divide(proba, proba.sum(axis=0), out=proba), pixels.weights)

    cleared = for_many_passes(clear, parts)
    mass = np.sum([pixels.mass() for pixels in cleared], axis=0)
    return solver.labels(cleared, clear(sample), replace(objective, mass=mass))
