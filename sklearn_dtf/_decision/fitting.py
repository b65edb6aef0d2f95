"""What ``fit`` makes of its evidence.

Labels correct the probabilities, and the rule's method then decides on those. If that gains nothing
on held-out images, the rule is the argmax. All three methods end at about the same score, so the
fastest stands in for them when that gain is measured.
"""

import warnings
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .calibration import calibrate, fit_calibration, fold_into_rule
from .evidence import Evidence
from .input.conversion import yes_or_no
from .objective import (
    Classes,
    Floats,
    Labelled,
    Labels,
    Objective,
    Pixels,
    Rule,
    affine_rule,
    class_scores,
)
from .passes import decide
from .presence import FEWEST_IMAGES, N_FEATURES, Profile, fit_presence, is_present, kept_classes
from .solver import Solver

CALIBRATED_PIXELS, CALIBRATED_VALUES = 40_000, 1 << 18
"""The calibration gets the larger of the two. More pixels tell no more than the images allow."""
FEWEST_PIXELS = 20
"""Fewer labelled pixels of a class do not show that it occurs."""
ABSENT_SCORE, FAINT_SCORE = 0.03, 0.1
"""The IoU that a class believes it could reach, as a share of a typical class's. Its threshold is
as low, so it would be predicted all over later images. Below the first it is taken to be absent. Up
to the second, an absent class and a rare one that the model hardly sees look alike without labels.
"""

FOLDS = 5
MOST_GROUPS = 20
"""Neighbouring images are alike, so they are held out together, in at most this many groups."""
FEWEST_GROUPS = 4
"""With fewer images, bands of them are held out."""


@dataclass(frozen=True)
class Learned:
    """How to decide. Without a ``rule``, the pixels of each batch or image are solved together."""

    rule: Rule | None = None
    calibration: Floats | None = None
    absent: Classes | None = None
    presence: Floats | None = None
    n_iter: int = 0
    gain: float = np.nan

    def correct(self, proba: NDArray[Any], multilabel: bool = False) -> NDArray[Any]:
        """Return the probabilities that are decided on.

        An ``absent`` class becomes certain where it is more likely than not, and else impossible.
        """
        if self.absent is not None and self.absent.any():
            wins = self.absent[:, None] & (proba > 0.5)
            proba = np.where(self.absent[:, None], wins, proba)
            if not multilabel:
                # Where absent classes share all the probability, the others get equal parts.
                proba[~self.absent] += np.where(proba.any(axis=0), 0, 1)
                proba = np.where(wins.any(axis=0), wins, proba)
                proba /= proba.sum(axis=0)
        return calibrate(proba, self.calibration, multilabel)


@dataclass(frozen=True)
class Problem:
    """One choice among classes: that of each pixel, or the yes or no of one multilabel channel."""

    solver: Solver
    classes: NDArray[Any] | None  # None for a channel
    pixels: Pixels
    labelled: Labelled | None

    def objective(self, pixels: Pixels) -> Objective:
        assert pixels.weights is not None
        return self.solver.objective(pixels.mass(), self.classes, float(pixels.weights.min()))

    def solve(self, learned: Learned) -> Learned:
        """Add the per-pixel rule that the method finds on the corrected probabilities."""
        pixels = Pixels(learned.correct(self.pixels.proba), self.pixels.weights)
        objective = self.objective(pixels)
        rule, n_iter = self.solver.rule(pixels, objective)
        if learned.absent is not None:
            doubted = learned.absent | ~objective.allowed
            # The default rule is served from its coefficients alone.
            if learned.calibration is not None and self.solver.method == "frank_wolfe":
                rule = fold_into_rule(rule, self.pixels, pixels, objective)
                learned = replace(learned, calibration=None)
            rule = rule if doubted.all() else rule.needing_majority(doubted)
        return replace(learned, rule=rule, absent=None, n_iter=n_iter)

    def find_absent_classes(self) -> tuple[Classes, Classes]:
        """Tell which classes are absent or nearly so, and which may be but nothing shows it."""
        profile, objective = Profile([self.pixels], self.pixels), self.objective(self.pixels)
        wins = profile.peak > 0.5
        score, typical = profile.score, np.median(profile.score[wins if wins.any() else ...])
        counted = objective.class_weight > 0
        absent = counted & (score < ABSENT_SCORE * typical)
        faint = counted & (score < FAINT_SCORE * typical) & ~wins
        if self.labelled is None:
            return absent, faint & ~absent & objective.allowed
        # Labels tell of a class only if they cover much of where it is believed to be.
        seen = Pixels(*self.labelled[:2]).mass()
        refuted = (seen > objective.mass / 2) & (self.labelled.true_areas() < ABSENT_SCORE * seen)
        is_hidden = np.bincount(self.labelled.labels, minlength=len(seen)) < FEWEST_PIXELS
        return (absent | faint | (counted & refuted)) & is_hidden, np.zeros_like(faint)

    def learn_from_labels(self, absent: Classes, records: Floats | None) -> Learned:
        """Return the corrections, and their gain: for each image if there are ``records``."""
        learned = Learned(absent=absent)
        if self.labelled is None:
            return learned
        labelled = self.labelled._replace(proba=learned.correct(self.labelled.proba))
        objective = self.objective(self.pixels)
        if records is None:
            gain = pooled_gain(labelled, objective)
        else:
            gain = per_image_gain(labelled, records, objective)
        return replace(learned, calibration=fit_calibration("auto", labelled), gain=gain)


def learn(
    evidence: Evidence, solver: Solver, classes: NDArray[Any], scope: str, calibration: str | None
) -> Learned:
    """Return what the rule decides by, for its ``scope`` and ``calibration``."""
    evidence.warn_of_column_order(classes)
    problems = _problems(evidence, solver, classes, calibration)
    if calibration == "auto":
        return _automatic(evidence, problems, classes, scope)
    parts = [
        Learned(calibration=fit_calibration(calibration, problem.labelled))
        if calibration is not None and problem.labelled is not None
        else Learned()
        for problem in problems
    ]
    if scope == "fitted":
        parts = list(map(Problem.solve, problems, parts))
    return _joined_channels(parts) if evidence.multilabel else parts[0]


def _automatic(
    evidence: Evidence, problems: list[Problem], classes: NDArray[Any], scope: str
) -> Learned:
    multilabel, first = evidence.multilabel, problems[0]
    argmax = Learned(affine_rule(np.ones(len(classes)), -0.5 if multilabel else 0.0), n_iter=1)
    if not evidence.labelled.is_empty() and not evidence.shows_shares():
        # The model has most likely learned these labels' shares too, and nothing shows the truth.
        return argmax
    if scope != "fitted" and first.labelled is None:
        return Learned()

    found = np.array([problem.find_absent_classes() for problem in problems])
    absent, faint = found.swapaxes(0, 1) & evidence.is_enough(evidence.pixels)
    _warn_of_faint(classes[faint[:, 1] if multilabel else faint[0]])
    learns_presence = scope == "image" and len(evidence.records) >= FEWEST_IMAGES
    records = np.array(evidence.records) if learns_presence else None
    parts = [
        problem.learn_from_labels(mask, None if multilabel else records)
        for problem, mask in zip(problems, absent, strict=True)
    ]
    if np.mean([part.gain for part in parts]) <= 0:
        if not multilabel or records is None:
            return replace(argmax, gain=0.0)
        learned = replace(argmax, gain=0.0)  # The gain of channels is that of their thresholds.
    else:
        # In an image, a channel gets its pooled threshold, which also leaves out faint ones.
        if scope == "fitted" or (multilabel and records is not None):
            parts = list(map(Problem.solve, problems, parts))
        learned = _joined_channels(parts) if multilabel else parts[0]
    if records is None:
        return learned
    weights = np.ones(len(classes)) if multilabel else first.objective(first.pixels).class_weight
    return replace(learned, presence=fit_presence(records, weights))


def _warn_of_faint(classes: NDArray[Any]) -> None:
    if len(classes):
        warnings.warn(
            f"The classes {classes[:20].tolist()} are never more likely than not, and hardly seem "
            "to occur. The rule predicts them at low probabilities, which is wrong if they are "
            "absent from these images. Give fit labelled images, or images that have them.",
            UserWarning,
            stacklevel=7,
        )


def _problems(
    evidence: Evidence, solver: Solver, classes: NDArray[Any], calibration: str | None
) -> list[Problem]:
    sample = evidence.pixels.whole()
    assert sample is not None
    proba, weights = sample
    part = evidence.labelled.whole(max(CALIBRATED_PIXELS, CALIBRATED_VALUES // len(classes)))
    is_too_few = calibration == "auto" and not evidence.is_enough(evidence.labelled)
    labelled = None if part is None or is_too_few else Labelled(*part)
    if not evidence.multilabel:
        return [Problem(solver, classes, Pixels(proba, weights), labelled)]
    return [
        Problem(
            solver,
            None,
            Pixels(yes_or_no(proba[k]), weights),
            labelled
            and labelled._replace(proba=yes_or_no(labelled.proba[k]), labels=labelled.labels[k]),
        )
        for k in range(len(classes))
    ]


def _joined_channels(parts: list[Learned]) -> Learned:
    """Turn what was learned of each channel's "no" and "yes" into numbers for its "yes" alone."""
    gain = float(np.mean([part.gain for part in parts]))
    joined = Learned(n_iter=max(part.n_iter for part in parts), gain=gain)
    if parts[0].rule is not None:
        # "Yes" wins where coef[1] * p + intercept[1] > coef[0] * (1 - p) + intercept[0].
        coef, intercept = np.array([part.rule for part in parts], float).transpose(1, 2, 0)
        threshold = (coef[0] + intercept[0] - intercept[1]) / coef.sum(axis=0)
        joined = replace(joined, rule=affine_rule(np.ones(len(parts)), -threshold))
    if any(part.calibration is not None for part in parts):
        maps = [
            [[1, 1], [0, 0]] if part.calibration is None else part.calibration for part in parts
        ]
        slope, bias = np.array(maps).transpose(1, 2, 0)
        joined = replace(joined, calibration=np.stack([slope[1], bias[1] - bias[0]]))
    if parts[0].absent is not None:
        joined = replace(joined, absent=np.array([part.absent for part in parts])[:, 1])
    return joined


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
