"""Which learners a fit uses, and their settings."""

import math
from dataclasses import dataclass, replace

import numpy as np

from .._learning.boosting import BoostedTrees, TreeSize
from .._learning.calibration import ClassShares, Temperature
from .._learning.contrast_factors import ContrastFactors
from .._learning.learner import WEIGHTS, Term
from .._learning.linear import Linear
from .._learning.marginal_factors import FactorLearner, MarginalFactors
from .._learning.network import Descent
from .._learning.perceptron import MapPerceptron, Perceptron
from .._learning.random_trees import RandomTrees
from .._training_set.training_set import PROBE_CELLS, TrainingSet
from .settings import Settings
from .size import affordable_depth

MAX_EMPHASIS = 30
"""A class counts as the root of its size, but a cell at most so many times as much as another."""
DESCENT = Descent(n_units=48, max_steps=1200, batch=512, learning_rate=0.01, l2=0.0025, drift=1.5)
N_RANDOM_TREES = 32


@dataclass(frozen=True)
class Recipe:
    terms: tuple[Term, ...]
    factors: FactorLearner
    settings: Settings
    """With the sizes that the learners got."""


def emphasised(data: TrainingSet, settings: Settings) -> TrainingSet:
    """Return the set whose samples have more of the rare classes."""
    emphasis = np.minimum(np.sqrt(data.counts.max() / np.maximum(data.counts, 1)), MAX_EMPHASIS)
    shows_shares = data.situation.style != "strokes" or settings.knows_shares
    return replace(data, emphasis=emphasis, shows_shares=shows_shares)


def marginal_recipe(data: TrainingSet, given: Settings) -> Recipe:
    """Return the learners of the marginal objective.

    With few labels they and their weights are fixed, since held-out scores are too noisy to choose
    by. With more, learners are added whose weights are fitted on held-out labels. Those grow from
    zero with the amount of labels, as the random trees' weight falls, so nothing jumps.
    """
    situation, settings = data.situation, tree_sizes(data, given)
    amount, strokes = situation.amount, situation.style == "strokes"
    assert settings.n_estimators and settings.unary_sigma
    n_random = settings.n_estimators if not amount else N_RANDOM_TREES * (amount < 1)
    n_random = min(n_random, settings.n_estimators // (2 if amount else 1))
    terms = first_terms(data, settings)
    if amount and data.featurizer.reduction is not None and data.n_cells >= PROBE_CELLS:
        terms += [Term(MapPerceptron(replace(DESCENT, max_steps=400)), amount, WEIGHTS)]
    choices = WEIGHTS[given.n_stages is not None :]
    stage = Term(Perceptron(DESCENT, spared_errors=0.04), amount or 1.0, choices)
    terms += [stage] * n_perceptrons(data, given)
    if amount:
        trees = boosted_trees(data, settings, settings.n_estimators - n_random)
        terms += [Term(trees, amount, WEIGHTS[1:])]
    if not data.shows_shares:
        terms += [Term(ClassShares(power=1.0, fading=0.1), _evidence(data))]
    if n_random:
        n_planes = data.featurizer.first_context
        size = _tree_size(settings, n_random, n_planes, n_planes**-0.5)
        strength = (4 - 2 / _scarcity(data)) * (1 - amount) * _evidence(data)
        terms += [
            Term(
                RandomTrees(
                    size, 50_000, strength, colour_odds=8 * _scarcity(data), margin=2.0 * strokes
                )
            )
        ]
    # Strokes would teach the marginal loss that neighbours always agree. Scattered points give its
    # trees no pair of labelled neighbours to learn from.
    is_fitted = amount == 1 and not strokes
    depth = 0 if is_fitted and situation.is_sparse else affordable_depth(3, data.n_classes, 2)
    settings = settings.fill(inference="mean_field", pairwise_depth=depth)
    assert settings.pairwise_depth is not None
    factors: FactorLearner = ContrastFactors(
        reward=5.0, scale=settings.pairwise_sigma or 1.0, by_contrast=settings.pairwise_depth > 0
    )
    if is_fitted:
        factors = MarginalFactors(
            settings.pairwise_depth, settings.pairwise_sigma, prunes=settings.scopes is None
        )
    return Recipe(tuple(terms), factors, settings)


def first_terms(data: TrainingSet, settings: Settings) -> list[Term]:
    """Return what every recipe starts with: the given energies, if any, and a linear model."""
    terms = [Term(Temperature(_evidence(data)))] if data.priors else []
    tightness = (default_sigma(data) / (settings.unary_sigma or default_sigma(data))) ** 2
    if data.situation.amount < 1:
        weight = (1 + data.situation.amount) / 2 / _scarcity(data)
        weight = weight if data.featurizer.reduction is None else 1.0
        return [*terms, Term(Linear((0.005 * tightness,), PROBE_CELLS), weight * _evidence(data))]
    l2 = tuple(tightness * np.array([3e-2, 3e-3, 3e-4]))
    return [*terms, Term(Linear(l2, PROBE_CELLS), 1.0, WEIGHTS if data.priors else (1.0,))]


def n_perceptrons(data: TrainingSet, settings: Settings) -> int:
    """Return how many are tried. On few pixels, or on ``init``, one adds nothing to the trees."""
    situation = data.situation
    helps = situation.ndim and situation.amount and (situation.n_labelled or 0) >= 30_000
    if (settings.n_stages or 1) > 1 or (helps and not data.priors):
        return settings.n_stages or 2
    return 0


def tree_sizes(data: TrainingSet, settings: Settings) -> Settings:
    """Fill in the number and size of the trees, and the prior on their weights."""
    amount, size = data.situation.amount, data.n_seen
    n_trees = round(400 * amount) + N_RANDOM_TREES * (amount < 1)
    depth, min_leaf = (6, 1 + size // 10_000) if amount else (20, 1)
    sizes = {"n_estimators": n_trees, "max_depth": depth, "min_samples_leaf": min_leaf}
    return settings.fill(unary_sigma=default_sigma(data), **sizes)


def boosted_trees(data: TrainingSet, settings: Settings, n_trees: int) -> BoostedTrees:
    assert settings.unary_sigma
    # Of the many splits that part a few labels, the best is no truer than the others.
    tried_share = 1 / 32 if data.situation.is_sparse else 1 / 8
    n_candidates = settings.n_candidates(256 if data.n_seen < PROBE_CELLS else 512)
    return BoostedTrees(
        _tree_size(settings, n_trees, n_candidates, tried_share),
        learning_rate=0.9,
        l2=settings.unary_sigma**-2,
        spared_errors=0.08 * (data.situation.amount == 1),
        # On a fine lattice, more trees would take most of the time that a pixel takes.
        least_gain=0.0035 if (settings.stride or 1) <= 2 and data.situation.ndim else -math.inf,
    )


def default_sigma(data: TrainingSet) -> float:
    return float((1 + data.n_seen / 4000) ** -0.5)


def _tree_size(settings: Settings, n_trees: int, n_candidates: int, tried_share: float) -> TreeSize:
    assert settings.max_depth and settings.min_samples_leaf
    n_tried = settings.n_tried(n_candidates, tried_share)
    return TreeSize(n_trees, settings.max_depth, settings.min_samples_leaf, n_candidates, n_tried)


def _scarcity(data: TrainingSet) -> float:
    """Return about 1 for strokes, and far more for clicks, which tell a colour but no texture."""
    return 1 + (30 * data.situation.n_classes / data.n_cells) ** 2


def _evidence(data: TrainingSet) -> float:
    """Return how far the labels may overrule given energies: about half at ten strokes."""
    n_blocks = data.situation.n_blocks
    return n_blocks / (n_blocks + 50) if data.priors and data.situation.is_sparse else 1.0
