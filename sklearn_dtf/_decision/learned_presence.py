"""Which classes an image holds, learned from labelled images.

A logistic regression reads a few numbers that describe a class in an image, and has a bias for
each class. Its two errors are weighted by what they cost: to drop a class that is there loses that
class's score, and to keep one that is not adds a zero to the image's mean.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize
from scipy.special import expit

from .correction import FOLDS, Correction, fold_rules, groups_of
from .objective import Chunk, Floats, Objective, Rule, affine_rule, class_scores
from .passes import decide
from .presence import N_FEATURES, Profile, is_present, keeping, kept_classes
from .search import Labelled
from .solver import Solver, summarize

RECORD = N_FEATURES + 3
"""An image's record has a row for each class: its features, whether the class is there, the score
that it reaches alone, and the number of the image."""
FEWEST_IMAGES = 5
MOST_IMAGES_TRIED = 100
PRIOR = np.array([1.0, 1.0, 0.0, 0.0])
"""Until labels say otherwise, a class is there if its best pixels are more likely than not."""


def record(
    chunks: Sequence[Chunk], truth: Sequence[NDArray[Any]], image: int, metric: str
) -> Floats | None:
    """Return an image's record; None if most of it is unlabelled, and may hide any class.

    ``truth`` is, for each chunk, the class indices, or for multilabel input a row of 0 and 1 for
    each class. Both are negative where there is no label.
    """
    summary = summarize(chunks)
    if summary is None or 2 * sum((t >= 0).sum() for t in truth) < sum(t.size for t in truth):
        return None
    profile = Profile(chunks, summary[0])
    features, thresholds = profile.features(), profile.threshold
    areas = np.zeros((3, len(features)))
    for chunk, labels in zip(chunks, truth, strict=True):
        true = labels == (1 if labels.ndim == 2 else np.arange(len(features))[:, None])
        said = (chunk.proba >= thresholds[:, None].astype(chunk.proba.dtype)) & (labels >= 0)
        areas += [[np.count_nonzero(row) for row in area] for area in (true & said, said, true)]
    scores = class_scores(areas[:2], areas[2], metric)
    return np.column_stack([features, areas[2] > 0, scores, np.full(len(scores), image)])


def fit_presence(records: Floats, class_weight: Floats) -> Floats:
    """Return the weights of the features, and then the bias of each class."""
    features = records[..., :N_FEATURES]
    there, scores = records[..., N_FEATURES], records[..., N_FEATURES + 1]
    counted = there * class_weight
    # An image without any class that counts would have been perfect.
    typical = ((counted * scores).sum(axis=1) + 1e-9) / (counted.sum(axis=1) + 1e-9)
    costs = class_weight * np.where(there, scores, typical[:, None])
    costs /= costs.mean() or 1.0

    def loss(theta: Floats) -> tuple[float, Floats]:
        """``theta`` is the distance from the prior: of the weights, a shared bias, the biases."""
        logits = features @ (PRIOR + theta[:N_FEATURES]) + theta[N_FEATURES:][1:]
        logits += theta[N_FEATURES]
        errors = costs * (expit(logits) - there)
        value = (costs * (np.logaddexp(0, logits) - there * logits)).sum()
        gradient = np.r_[np.tensordot(errors, features, 2), errors.sum(), errors.sum(axis=0)]
        return value + theta @ theta / 2, gradient + theta

    start = np.zeros(N_FEATURES + 1 + len(class_weight))
    theta = minimize(loss, start, jac=True, method="L-BFGS-B").x
    return np.r_[PRIOR + theta[:N_FEATURES], theta[N_FEATURES] + theta[N_FEATURES + 1 :]]


@dataclass(frozen=True)
class PerImage:
    """A model of presence, or None to keep all classes; a rule, or None to solve each image."""

    presence: Floats | None
    rule: Rule | None
    gain: float


def choose_per_image(
    records: Floats, pixels: Labelled, pooled: Correction, objective: Objective, solver: Solver
) -> PerImage:
    """Return the way to decide that gives held-out images the best mean of their own scores."""
    pixels = pixels.where(np.isin(np.floor(pixels.places), records[:, 0, -1]))
    images, numbers = np.floor(pixels.places), records[:, 0, -1]
    folds = groups_of(numbers) % FOLDS
    searched = fold_rules(pixels, folds[np.searchsorted(numbers, images)], objective)
    models = [fit_presence(records[folds != fold], objective.class_weight) for fold in range(FOLDS)]
    argmax, scores = affine_rule(np.ones(len(pixels.proba))), []
    for index in range(0, len(records), -(-len(records) // MOST_IMAGES_TRIED)):
        image, fold = pixels.where(images == numbers[index]), folds[index]
        if not len(image.weights):  # The sample can miss an image that is small beside the others.
            continue
        chunk = Chunk(image.proba, image.weights)
        present = is_present(records[index, :, :N_FEATURES], models[fold])
        alone = replace(objective, mass=chunk.mass(), unit=image.weights.min())
        alone = replace(
            alone, allowed=kept_classes(present, replace(alone, allowed=alone.mass > 0))
        )
        rules = [argmax, keeping(argmax, alone.allowed), keeping(searched[fold], alone.allowed)]
        rules.append(keeping(solver.rule(chunk, alone)[0], alone.allowed))
        there = records[index, :, N_FEATURES] > 0
        scores.append(
            [_image_score(image.areas(decide(image.proba, *r)), there, alone) for r in rules]
        )
    means = np.mean(scores or [[0.0] * 4], axis=0)
    best = int(means.argmax())
    presence = fit_presence(records, objective.class_weight) if best else None
    return PerImage(presence, [argmax, argmax, pooled.searched, None][best], means[best] - means[0])


def _image_score(areas: Floats, there: NDArray[np.bool_], objective: Objective) -> float:
    weights = objective.class_weight * (there | (areas[1] > 0))
    scores = class_scores(areas[:2], areas[2], objective.metric)
    return float(np.average(scores, weights=weights)) if weights.any() else 1.0
