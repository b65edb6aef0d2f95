"""Weighing three per-pixel rules on held-out images: argmax, the believed one, the searched one.

The believed rule is best where the probabilities are true, and costs no labels. The searched one
corrects those that are not, but overfits a few images. A weighted sum of rules is a
rule again, which decides as they do wherever they agree.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .objective import LARGEST_COEFFICIENT, Floats, Objective, Rule, affine_rule, class_scores
from .passes import decide
from .search import Labelled, search

ONLY_ARGMAX, ONLY_BELIEVED, ONLY_SEARCHED = np.eye(3)
FOLDS = 5
IMAGE_GROUPS, BAND_GROUPS = 20, 8
"""Neighbouring images are alike, so they are held out together, in at most this many groups.
Where images are too few, bands of them stand in."""
FEWEST_GROUPS = 4
FEWEST_PIXELS = 20
"""A class with fewer labelled pixels is not searched for."""
MAX_Z_SCORE = 3.5
"""In standard deviations, how far true probabilities can be from the labels by chance."""
RESAMPLES = 400
MAX_RISK = 0.25
"""The share of the argmax grows with the chance that it is the better, and is all from here on."""
SHRINKAGE = 0.5
"""In standard errors, how far a searched factor is drawn back. Chosen by splitting the training
images of U-Nets, forests and fields."""


@dataclass(frozen=True)
class Correction:
    """A blend of the three rules."""

    rule: Rule
    believed: float  # the share of the believed rule
    searched: Rule
    gain: float  # over argmax, on held-out groups


def shown_classes(pixels: Labelled) -> NDArray[np.bool_]:
    return np.bincount(pixels.labels, minlength=len(pixels.proba)) >= FEWEST_PIXELS


def groups_of(places: Floats) -> NDArray[np.intp]:
    """Return the group of each place, from 0 on. Groups are dealt to the folds in turn."""
    units, ranks = np.unique(np.floor(places), return_inverse=True)
    most = IMAGE_GROUPS
    if len(units) < FEWEST_GROUPS:
        (units, ranks), most = np.unique(places, return_inverse=True), BAND_GROUPS
    return ranks * min(len(units), most) // len(units)


def fold_rules(
    pixels: Labelled, folds: NDArray[np.intp], objective: Objective, n_folds: int = FOLDS
) -> list[Rule]:
    """Return, for each fold, the rule that is searched on the others."""
    parts = (pixels.where(folds != fold) for fold in range(n_folds))
    return [search(part, replace(objective, allowed=shown_classes(part))) for part in parts]


def blend(rules: Sequence[Rule], shares: Any, counted: NDArray[np.bool_]) -> Rule:
    """Return the weighted sum of the rules, each scaled by its typical ``counted`` coefficient."""
    arrays = np.array(rules, dtype=float)
    sizes = np.exp(np.log(arrays[:, 0, counted]).mean(axis=1))
    coef, intercept = np.tensordot(shares / sizes, arrays, 1)
    factor = min(1.0, LARGEST_COEFFICIENT / coef.max())
    return affine_rule(factor * coef, factor * intercept)


def mean_rule(rules: Sequence[Rule], shown: NDArray[np.bool_]) -> Rule:
    """Return the mean of the folds' factors, each drawn towards the argmax as far as they disagree.

    It varies less than one search on all pixels. One threshold is left where it is.
    """
    logs = np.log([rule.coef for rule in rules], dtype=float)
    logs -= logs[:, shown].mean(axis=1, keepdims=True)
    mean = logs.mean(axis=0)
    if shown.sum() > 2:
        error = np.sqrt((len(logs) - 1) * logs.var(axis=0))  # The jackknife's standard error.
        mean -= np.clip(mean, -SHRINKAGE * error, SHRINKAGE * error)
        mean[~shown] = mean[shown].min()
    return affine_rule(np.exp(mean))


def labels_contradict(pixels: Labelled, rule: Rule) -> bool:
    """Tell whether a class's true area differs from the believed, in or outside its prediction.

    The allowance is that for independent pixels, which is the least that it can be.
    """
    p, weights, rows = pixels.proba, pixels.weights, np.arange(len(pixels.proba))[:, None]
    said = decide(p, *rule) == rows
    error, variance = (pixels.labels == rows) - p, p * (1 - p)
    for part in (said, ~said):
        # Small counts are not normal, so one pixel's worth is added to the variance.
        one_pixel = part @ weights / np.maximum(part.sum(axis=1), 1)
        deviation = np.sqrt(np.abs(variance * part) @ weights**2 + one_pixel**2)
        if (np.abs((error * part) @ weights) > MAX_Z_SCORE * deviation).any():
            return True
    return False


def correct(pixels: Labelled, believed: Rule, objective: Objective) -> Correction | None:
    """Return the rule that held-out labels support, or None if they are too few to tell."""
    groups, shown = groups_of(pixels.places), shown_classes(pixels)
    counted, n_groups = shown & (objective.class_weight > 0), groups.max() + 1
    if n_groups < FEWEST_GROUPS or shown.sum() < 2 or not counted.any():
        return None
    argmax = affine_rule(np.ones(len(shown)))
    searched = fold_rules(pixels, groups % FOLDS, objective, min(n_groups, FOLDS))
    parts = [(pixels.where(groups == group), searched[group % FOLDS]) for group in range(n_groups)]

    def held_out(shares: Any, repeats: Floats) -> Floats:
        """Return the pooled score of a blend, for each row of ``repeats`` of the groups."""
        rules = (blend([argmax, believed, rule], shares, counted) for _, rule in parts)
        areas = [p.areas(decide(p.proba, *rule)) for (p, _), rule in zip(parts, rules, strict=True)]
        pooled = np.tensordot(repeats, areas, 1).swapaxes(0, 1)
        weights = objective.class_weight * (pooled[2] > 0)
        scores = class_scores(pooled[:2], pooled[2], objective.metric)
        return np.average(scores, axis=1, weights=weights)

    if not labels_contradict(pixels, believed):
        shares = ONLY_BELIEVED
    elif len(shown) == 2:  # One threshold hardly overfits.
        shares = ONLY_SEARCHED
    else:
        # The Bayesian bootstrap: how often would each rule win on other sets of such images?
        repeats = np.random.default_rng(0).exponential(size=(RESAMPLES, n_groups))
        shares = bootstrap_shares(np.stack([held_out(one, repeats) for one in np.eye(3)]))
    once = np.ones((1, n_groups))
    gain = held_out(shares, once) - held_out(ONLY_ARGMAX, once)
    mean = mean_rule(searched, shown)
    rule = believed if shares[1] == 1 else blend([argmax, believed, mean], shares, counted)
    return Correction(rule, shares[1], mean, gain.item())


def bootstrap_shares(scores: Floats) -> Floats:
    """Return the share of each of the three rules, from their scores in each resample."""
    argmax = min((scores[1:] <= scores[0]).mean(axis=1).min() / MAX_RISK, 1.0)
    believed = np.mean(scores[1] >= scores[2])
    return np.array([argmax, (1 - argmax) * believed, (1 - argmax) * (1 - believed)])
