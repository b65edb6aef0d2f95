"""What a rule gains over the argmax on labelled images that it has not learned from.

All three methods end at about the same score, so the fastest stands in for them.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from .calibration import calibrate, fit_calibration
from .objective import Classes, Floats, Labelled, Labels, Objective, Pixels, class_scores
from .passes import decide
from .presence import N_FEATURES, fit_presence, is_present, kept_classes
from .solver import Solver

FOLDS = 5
MOST_GROUPS = 20
"""Neighbouring images are alike, so they are held out together, in at most this many groups."""
FEWEST_GROUPS = 4
"""With fewer images, bands of them are held out."""


def pooled_gain(labelled: Labelled, objective: Objective) -> float:
    """Return the gain in the score that is pooled over all held-out pixels."""
    solver, areas = Solver("frank_wolfe", objective.metric), np.zeros((2, 3, len(objective.mass)))
    for train, test, calibration in _calibrated_folds(labelled):
        pixels = Pixels(calibrate(train.proba, calibration), train.weights)
        rule, _ = solver.rule(pixels, objective.on(pixels))
        areas[0] += _areas(test, decide(calibrate(test.proba, calibration), *rule))
        areas[1] += _areas(test, test.proba.argmax(axis=0))
    is_there = labelled.true_areas() > 0
    return _score(areas[0], is_there, objective) - _score(areas[1], is_there, objective)


def per_image_gain(labelled: Labelled, records: Floats, objective: Objective) -> float:
    """Return the mean gain in the score of each held-out image that has a record."""
    solver, numbers, gains = Solver("frank_wolfe", objective.metric), records[:, 0, -1], []
    for _, test, calibration in _calibrated_folds(labelled):
        is_tested = np.isin(numbers, test.images)
        presence = fit_presence(records[~is_tested], objective.class_weight)
        for record in records[is_tested]:
            image = test.where(test.images == record[0, -1])
            pixels = Pixels(calibrate(image.proba, calibration), image.weights)
            mass = pixels.mass()
            alone = replace(objective, mass=mass, allowed=mass > 0, unit=image.weights.min())
            kept = kept_classes(is_present(record[:, :N_FEATURES], presence), alone)
            rule, _ = solver.rule(pixels, replace(alone, allowed=kept))
            scores = []
            for said in (decide(pixels.proba, *rule.keeping(kept)), image.proba.argmax(axis=0)):
                areas = _areas(image, said)
                counted = (record[:, N_FEATURES] > 0) | (areas[1] > 0)
                scores.append(_score(areas, counted, objective))
            gains.append(scores[0] - scores[1])
    return float(np.mean(gains or [np.nan]))


def _calibrated_folds(labelled: Labelled) -> Iterator[tuple[Labelled, Labelled, Floats | None]]:
    """Yield the pixels to train and to test on, and the calibration that the former give."""
    images, ranks = np.unique(labelled.images, return_inverse=True)
    if len(images) < FEWEST_GROUPS:
        ranks = np.arange(len(ranks))  # The sample keeps the order of the pixels.
    n_units = ranks.max() + 1
    folds = ranks * min(n_units, MOST_GROUPS) // n_units % FOLDS
    for fold in np.unique(folds):
        train = labelled.where(folds != fold)
        yield train, labelled.where(folds == fold), fit_calibration("auto", train)


def _areas(pixels: Labelled, said: Labels | NDArray[np.intp]) -> Floats:
    """Return each class's area in both, in the prediction ``said``, and in the truth."""
    n_classes, is_right = len(pixels.proba), said == pixels.labels
    both = np.bincount(said[is_right], pixels.weights[is_right], n_classes)
    return np.array([both, np.bincount(said, pixels.weights, n_classes), pixels.true_areas()])


def _score(areas: Floats, counted: Classes, objective: Objective) -> float:
    """Return the weighted mean of the ``counted`` classes' scores; 1 if none has any weight."""
    weights = np.where(counted, objective.class_weight, 0)
    scores = class_scores(areas[:2], areas[2], objective.metric)
    return float(np.average(scores, weights=weights)) if weights.any() else 1.0
