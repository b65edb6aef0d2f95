"""Which learners a fit uses, and their settings."""

import math
from dataclasses import dataclass, replace

import numpy as np

from .._inference.methods import METHODS
from .._learning.boosting import BoostedTrees, TreeSize
from .._learning.calibration import ClassShares, Temperature
from .._learning.contrast_factors import ContrastFactors
from .._learning.learner import WEIGHTS, Term
from .._learning.linear import Linear
from .._learning.marginal_factors import MarginalFactors
from .._learning.network import Descent
from .._learning.perceptron import MapPerceptron, Perceptron
from .._learning.random_trees import RandomTrees
from .._model.fitted_field import Inference
from .._training_set.training_set import PROBE_CELLS, TrainingSet
from .._validation.offsets import Scope
from .settings import Settings
from .size import affordable_depth

MIN_IMAGES = 8
"""Fewer cannot show whether a choice carries over to new images."""
N_RANDOM_TREES = 32
DESCENT = Descent(n_units=48, max_steps=1200, batch=512, learning_rate=0.01, l2=0.0025, drift=1.5)


@dataclass(frozen=True)
class Recipe:
    terms: tuple[Term, ...]
    factors: MarginalFactors | ContrastFactors
    inference: Inference
    settings: Settings
    """With the sizes that the learners got."""


def marginal_recipe(data: TrainingSet, given: Settings) -> Recipe:
    """Return the learners of the marginal objective.

    With few labels they and their weights are fixed, since held-out scores are too noisy to choose
    by. With more, learners are added whose weights are fitted on held-out labels. Those grow from
    zero with the amount of labels, as the random trees' weight falls, so nothing jumps.
    """
    amount, settings = data.situation.amount, tree_sizes(data, given)
    assert settings.n_estimators
    n_random = min(N_RANDOM_TREES * (amount < 1), settings.n_estimators // 2)
    n_random = n_random if amount else settings.n_estimators
    terms = [*first_terms(data, settings), *_perceptrons(data, given)]
    if amount:
        trees = boosted_trees(data, settings, settings.n_estimators - n_random)
        terms += [Term(trees, amount, WEIGHTS, least_gain=0.005)]
    if not data.shows_shares:
        # A model of many labels is surer of itself, and so is moved further by the same bias.
        shares = ClassShares(power=0.7 - 0.4 * amount, ranks=(0.46, 0.62))
        terms += [Term(shares, _evidence(data))]
    if n_random:
        terms += [Term(_random_trees(data, settings, n_random))]
    return _with_factors(tuple(terms), data, settings)


def emphasised(data: TrainingSet, settings: Settings) -> TrainingSet:
    """Return the set in which a class counts as the root of its size; a cell, at most 30 times."""
    emphasis = np.minimum(np.sqrt(data.counts.max() / np.maximum(data.counts, 1)), 30)
    shows_shares = data.situation.style != "strokes" or settings.knows_shares
    return replace(data, emphasis=emphasis, shows_shares=shows_shares)


def first_terms(data: TrainingSet, settings: Settings) -> list[Term]:
    """Return what every recipe starts with: the given energies, if any, and a linear model."""
    amount, evidence = data.situation.amount, _evidence(data)
    has_map = data.featurizer.reduction is not None
    terms = [Term(Temperature(evidence))] if data.priors else []
    tightness = (_default_sigma(data) / (settings.unary_sigma or _default_sigma(data))) ** 2
    if amount == 1:
        l2 = tuple(tightness * np.array([3e-2, 3e-3, 3e-4]))
        linear = Linear(l2, relevance=0.0 if has_map else 3.0)
        return [*terms, Term(linear, 1.0, WEIGHTS if data.priors else (1.0,))]
    # Colour drifts between images, but a model of one image is mostly used on that image.
    colour_weight = 0.3 + 0.7 * amount if data.n_images > 1 else 1.0
    linear = Linear((0.006 * tightness,), colour_weight, robustness=0.5)
    if has_map:
        return [*terms, Term(linear, evidence)]
    # The random trees have the other half of the weight, and on clicks nearly all of it.
    linear = replace(linear, l2=(0.0025 * tightness,), relevance=1000)
    return [*terms, Term(linear, evidence * (1 + amount) / 2 / _scarcity(data))]


def n_perceptrons(data: TrainingSet, settings: Settings) -> int:
    """Return how many are tried. On few pixels, or on ``init``, one adds nothing to the trees."""
    situation = data.situation
    helps = situation.ndim and situation.amount and (situation.n_labelled or 0) >= 30_000
    if (settings.n_stages or 1) > 1 or (helps and not data.priors):
        return settings.n_stages or (3 if data.n_images >= MIN_IMAGES else 2)
    return 0


def tree_sizes(data: TrainingSet, settings: Settings) -> Settings:
    """Fill in the number and size of the trees, and the prior on their weights."""
    amount, size = data.situation.amount, data.n_seen
    n_trees = round(400 * amount) + N_RANDOM_TREES * (amount < 1)
    depth, min_leaf = (6, 1 + size // 10_000) if amount else (20, 1)
    sizes = {"n_estimators": n_trees, "max_depth": depth, "min_samples_leaf": min_leaf}
    return settings.fill(unary_sigma=_default_sigma(data), **sizes)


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


def _perceptrons(data: TrainingSet, settings: Settings) -> list[Term]:
    amount, has_map, terms = data.situation.amount, data.featurizer.reduction is not None, []
    if amount and has_map and data.n_cells >= PROBE_CELLS:
        # A network's features tell a few images apart with ease, and then fail on the next.
        learner = MapPerceptron(replace(DESCENT, max_steps=400))
        terms += [Term(learner, amount, WEIGHTS, least_gain=0.5 / data.n_images)]
    choices = WEIGHTS[settings.n_stages is not None :]
    for number in range(n_perceptrons(data, settings)):
        # On few images, one that does not start from the linear model can fail on the next.
        afresh = data.n_images >= MIN_IMAGES and not (number or data.priors or has_map)
        perceptron = Perceptron(DESCENT, spared_errors=0.08 if number else 0.04, afresh=afresh)
        terms += [Term(perceptron, amount or 1.0, choices, least_gain=0.005 * number)]
    return terms


def _random_trees(data: TrainingSet, settings: Settings, n_trees: int) -> RandomTrees:
    n_planes, scarcity = data.featurizer.first_context, _scarcity(data)
    strength = (4 - 2 / scarcity) * (1 - data.situation.amount) * _evidence(data)
    return RandomTrees(
        _tree_size(settings, n_trees, n_planes, n_planes**-0.5),
        # Beside a network their votes carry over to new images less well than the linear model
        # does, so there they only make painted cells come out as painted.
        strength=strength if data.featurizer.reduction is None else 0.0,
        colour_odds=1 + 8 * (scarcity - 1),
        shrinkage=10 / scarcity,
        margin=float(data.situation.style == "strokes"),
    )


def _with_factors(terms: tuple[Term, ...], data: TrainingSet, settings: Settings) -> Recipe:
    """Strokes would teach the marginal loss that neighbours always agree. Scattered points give
    its trees no pair of labelled neighbours to learn from."""
    situation = data.situation
    is_fitted = situation.amount == 1 and situation.style != "strokes"
    usual = 0 if is_fitted and situation.is_sparse else affordable_depth(3, data.n_classes, 2)
    settings = settings.fill(inference="mean_field", pairwise_depth=usual)
    depth, sigma = settings.pairwise_depth or 0, settings.pairwise_sigma
    assert settings.inference
    inference = Inference(settings.inference, METHODS[settings.inference].fitted_steps or 0, 0)
    scopes = _spread_scopes(data) if (prunes := settings.scopes is None) else settings.scopes or ()
    if not is_fitted:
        fixed = ContrastFactors(scopes, reward=4.0, scale=sigma or 1.0, by_contrast=depth > 0)
        return Recipe(terms, fixed, inference, settings)
    # Out of fold, a few images err in ways of their own, which the whole model does not share.
    # Weights for single classes would learn those, so little more than the Potts term is left.
    class_share = 1.0 if settings.has_pairwise_prior else min(len(data.patches) / 20, 1) ** 3
    factors = MarginalFactors(scopes, inference, depth, sigma, class_share, prunes)
    return Recipe(terms, factors, inference, settings)


def _spread_scopes(data: TrainingSet) -> list[Scope]:
    """Return pairs at growing distances, the nearest first, as far as the lattice has room."""
    size = data.featurizer.channels.cell_size
    axes = np.flatnonzero(np.isfinite(size))
    room = np.median([patch.labels.shape for patch in data.patches], axis=0) / 2
    reaches = [(2**k - 1, np.eye(3)[axis]) for axis in axes[::-1] for k in range(1, 5)]
    if len(axes) > 1:
        reaches += [(d, np.array([0, 1, s])) for d in (2, 5) for s in (1, -1)]
    offsets = {}
    for distance, direction in sorted(reaches, key=lambda reach: reach[0]):
        offset = (direction * np.maximum(np.rint(distance / size), 1)).astype(np.int32)
        if (np.abs(offset) <= room).all():
            offsets[tuple(offset)] = np.stack([0 * offset, offset])
    return list(offsets.values())


def _tree_size(settings: Settings, n_trees: int, n_candidates: int, tried_share: float) -> TreeSize:
    assert settings.max_depth and settings.min_samples_leaf
    n_tried = settings.n_tried(n_candidates, tried_share)
    return TreeSize(n_trees, settings.max_depth, settings.min_samples_leaf, n_candidates, n_tried)


def _default_sigma(data: TrainingSet) -> float:
    return float((1 + data.n_seen / 4000) ** -0.5)


def _scarcity(data: TrainingSet) -> float:
    """Return about 1 for strokes, and far more for clicks, which tell a colour but no texture."""
    return 1 + (30 * data.situation.n_classes / data.n_cells) ** 2


def _evidence(data: TrainingSet) -> float:
    """Return how far the labels may overrule given energies: about half at ten strokes."""
    n_blocks = data.situation.n_blocks
    return n_blocks / (n_blocks + 50) if data.priors and data.situation.is_sparse else 1.0
