"""The recipe for few labels: a linear model and random trees, with outlines from the image.

Their weights are fixed, since held-out scores on a few strokes are too noisy to choose by.
"""

import math
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from .._features.split_tests import box_tests
from .._inference.energies import ABSENT
from .._model.fitted_field import Field
from .._model.local_colours import LocalColours
from .._model.painted_cells import PaintedCells
from .._model.unary import Unary
from .._utils.progress import Run
from .crops import N_FOLDS
from .forests import grow_random_trees
from .networks import LinearModel, filter_scales
from .outcome import (
    Outcome,
    can_validate,
    confusion_matrix,
    marginals_from,
    mean_iou,
    warn_of_nothing_learned,
)
from .outlines import add_outlines, radius_in_cells
from .pairwise import contrast_factors
from .settings import Settings
from .training_set import VALIDATION_CELLS, Fold, TrainingSet

N_SNAPS = 2
"""So many times the outlines are moved onto the edges, and the model is fitted again."""
ROBUSTNESS = 0.5
"""Corrections are the cells that the features fit worst, so the linear model's loss is bounded."""
COLOUR_SCALE = 0.3
"""Colour drifts between images, so its prior is narrower; but not in a model of one image."""
CLICK_CELLS = 10
"""Fewer cells of a class tell its colour, but nothing of its texture."""


@dataclass(frozen=True)
class Mixture:
    """How the two learners are weighted."""

    l2: float
    """The linear model's penalty."""
    relevance: float
    """How much a filter's prior grows with its Fisher ratio; see `filter_scales`."""
    linear_weight: float
    tree_weight: float
    """The energy by which all trees together favour a class that all of them vote for."""
    area_weight: float
    """Of the classes' shares of the area, when outlines are placed; see `add_outlines`."""
    shrinkage: float = 10.0
    """A split of so few cells counts half. Many of the last ones only set a correction apart."""


ON_FILTERS = Mixture(l2=0.0006, relevance=1000, linear_weight=0.5, tree_weight=2.0, area_weight=0.0)
"""Filters give weak energies, which the shares of the area would overrule in thin structures."""
ON_CLICKS = replace(ON_FILTERS, linear_weight=0.0, tree_weight=4.0, shrinkage=0.0)
"""A linear model would blow up whatever noise tells a few clicks apart."""
WITH_EXTRACTOR = Mixture(l2=0.003, relevance=0, linear_weight=1.0, tree_weight=0.7, area_weight=0.6)
"""An extractor's features carry over to new images best, and only the linear model reads them."""


def fit_to_strokes(painted: TrainingSet, settings: Settings, run: Run) -> Outcome:
    """Fit to the strokes, move the outlines onto the images' edges, and fit to those too."""
    painted = painted.oversampled()
    linear = _linear_model(painted, run)
    data, local_colours = painted, None
    # The probabilities of `init` place the outlines themselves, and points do not avoid them.
    if painted.style == "strokes" and not painted.raw and not _are_clicks(painted):
        data = _with_outlines(painted, linear, settings, run)
        local_colours = LocalColours(radius_in_cells(data))

    def fit_unary(n_trees: int, without: Fold) -> Unary:
        shift = settings.unweighting(data.class_weights) - np.log(data.class_factors)
        return _fit_unary(data, linear, settings, n_trees, without, run).scaled(1, shift)

    unary = fit_unary(settings.n_estimators, None)
    pairwise = contrast_factors(data, settings, run)
    field = Field(data.featurizer, unary, pairwise.types, pairwise.inference, local_colours)
    if np.count_nonzero(painted.counts) > 1 and unary.forest.is_leaf.all():
        warn_of_nothing_learned()

    # Strokes are easier than the pixels between them, and corrections harder, so they get no score.
    validates = painted.style == "points" and can_validate(painted)
    folds = data.folds if validates or settings.holds_out else []
    by_fold = {fold: fit_unary(_few_trees(settings), fold) for fold in folds}

    def out_of_fold(index: int) -> NDArray[np.float32]:
        crop = data.crops[index]
        return crop.out_of_fold(
            lambda fold: by_fold.get(fold, unary).apply(crop.integrals, crop.raw)
        )

    held_out = marginals_from(field, data, out_of_fold)
    score = mean_iou(confusion_matrix(painted, held_out, run)) if validates else math.nan
    if painted.style == "strokes":
        field = replace(field, painted_cells=_painted_cells(painted))
    return Outcome(field, pairwise.sigma, held_out, score)


def _painted_cells(painted: TrainingSet) -> PaintedCells:
    return PaintedCells.of(
        [
            (crop.integrals, np.where(crop.weights > 0, crop.labels, ABSENT))
            for crop in painted.crops
        ]
    )


def _linear_model(painted: TrainingSet, run: Run) -> LinearModel:
    """Return the linear model, not yet fitted, with the priors that suit the painted cells."""
    sample = painted.draw(VALIDATION_CELLS, run.restarted().rng)
    colour_scale = COLOUR_SCALE if painted.n_images > 1 else 1.0
    scales = filter_scales(painted, sample, _mixture(painted).relevance, colour_scale)
    if _are_clicks(painted):
        n_channels = len(painted.featurizer.channels.center)
        scales[n_channels:] = 0
    return LinearModel(sample, scales)


def _with_outlines(
    painted: TrainingSet, linear: LinearModel, settings: Settings, run: Run
) -> TrainingSet:
    """Return the set with labels beside the outlines too, which the images' edges have placed."""
    data = painted
    for _ in range(N_SNAPS):
        unary = _fit_unary(data, linear, settings, _few_trees(settings), None, run)
        energies = painted.energies_of(unary, run.threads)
        data = add_outlines(painted, energies, _mixture(painted).area_weight, run)
    return data


def _mixture(data: TrainingSet) -> Mixture:
    if data.featurizer.reduction is not None:
        return WITH_EXTRACTOR
    return ON_CLICKS if _are_clicks(data) else ON_FILTERS


def _are_clicks(data: TrainingSet) -> bool:
    return data.n_cells < CLICK_CELLS * int(np.count_nonzero(data.counts))


def _few_trees(settings: Settings) -> int:
    """Return the number of trees in a fit that does not become the model."""
    return math.ceil(settings.n_estimators / N_FOLDS)


def _fit_unary(
    data: TrainingSet,
    linear: LinearModel,
    settings: Settings,
    n_trees: int,
    without: Fold,
    run: Run,
) -> Unary:
    """Return the sum of the linear model and of trees that vote, fitted without a fold."""
    mixture, run = _mixture(data), run.restarted()
    sample = data.draw(VALIDATION_CELLS, run.rng, without)
    keep, bias = 1.0, np.zeros(data.n_classes, np.float32)
    if sample.raw is not None:  # The energies of `init` get a temperature.
        bias = -settings.unweighting(data.class_weights)
        keep = sample.best_scale(sample.raw, bias)[0] ** settings.trust
        sample = replace(sample, raw=np.float32(keep) * sample.raw + bias)
    unary = linear.fit(sample, mixture.l2 * settings.l2_factor, ROBUSTNESS)
    unary = unary.scaled(mixture.linear_weight * settings.trust, bias)

    of_extractor = np.arange(len(data.featurizer.channels.knots), data.featurizer.first_context)
    tests = box_tests(np.r_[linear.filters, of_extractor])
    forest, votes = grow_random_trees(sample, tests, n_trees, mixture.shrinkage, settings, run)
    tables = np.float32(-mixture.tree_weight * settings.trust / n_trees) * votes
    owners = np.zeros_like(forest.roots)
    return replace(unary, forest=forest, tables=tables, owners=owners, keep=keep)
