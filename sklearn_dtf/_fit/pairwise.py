"""The pairwise factors of the marginal objective: fitted through inference, or set by contrast."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from .._features.family import MapName
from .._features.split_tests import MAX_REACH, box_tests, differences
from .._inference.energies import ABSENT, Energies
from .._inference.methods import METHODS
from .._model.factors import FactorType, place_factors
from .._model.fitted_field import Inference
from .._trees.forest import Forest, tree_from_splits
from .._utils.params import Scope
from .._utils.progress import Run
from .forests import grow_factor_tree
from .marginal_loss import LabelledEnergies, MarginalLoss, choose_windows, loss_of_marginals
from .settings import Settings
from .training_set import VALIDATION_CELLS, RawPredictions, TrainingSet

REWARD = 4.0
"""In a flat region, the energy by which all neighbours together favour their own label."""
REWARD_BY_CONTRAST = (1, 0.7, 0.3, 0)
"""The share of that reward in each quartile of the contrast between two cells."""
CONTRAST_CELLS = 2000

SAMPLES_PER_CELL = 5
"""The factors are fitted on so many times ``max_samples`` cells, and on fewer with many classes."""
MANY_CLASSES = 10
MAX_LEAVES = 500
"""A leaf of a factor's tree holds at least one cell in so many."""
SIGMA = 16.0
"""The prior's deviation, times the root of the cells' weight."""
MANY_CROPS = 20
"""Out of fold, a few images err in ways of their own, which the whole model does not share. The
factors would learn those, so with fewer crops their prior is narrowed, and that of the weights for
single classes twice over."""
LOOSE_SIGMA, CLEAR_RULE = 48.0, 0.7
"""A loose prior is used all the same if it brings the held-out loss under this share. It has then
found a rule between classes, such as that one lies left of another."""
TRIAL_WINDOWS = 6


@dataclass(frozen=True)
class Pairwise:
    """Factors and their inference, which go with the unary energies ``scale * energies + bias``."""

    types: tuple[FactorType, ...]
    inference: Inference
    sigma: float
    scale: float = 1.0
    bias: NDArray[np.float32] | float = 0.0


def contrast_factors(data: TrainingSet, settings: Settings, run: Run) -> Pairwise:
    """Return factors that reward equal labels, and less so across the image's edges.

    They are for strokes. Fitted to those, factors would learn that neighbours always agree.
    """
    sigma, rng = settings.pairwise_sigma or 1.0, run.restarted().rng
    reward = sigma * REWARD / max(2 * len(settings.scopes), 1)
    equal = np.eye(data.n_classes, dtype=np.float32)
    types = []
    for scope in settings.scopes:
        tree, shares = Forest.stump(), np.full(1, np.mean(REWARD_BY_CONTRAST), np.float32)
        if settings.pairwise_depth:
            tree = _contrast_tree(data, scope, rng)
            shares = np.zeros(len(tree), np.float32)
            shares[tree.is_leaf] = REWARD_BY_CONTRAST
        types.append(FactorType(scope, tree, -reward * shares[:, None, None] * equal))
    return Pairwise(tuple(types), _truncated_inference(settings), sigma)


def fit_factors(
    data: TrainingSet, energies: RawPredictions, settings: Settings, run: Run
) -> Pairwise:
    """Return factors whose weights give good marginals from out-of-fold unary ``energies``."""
    inference = _truncated_inference(settings)
    trees = _grow_trees(data, energies, settings, run)
    no_tables = np.zeros(0, np.float32)
    types = list(map(FactorType, settings.scopes, trees, [no_tables] * len(trees)))

    # The cost of a cell grows with the square of the number of classes.
    budget = data.n_samples * (SAMPLES_PER_CELL if types else 1)
    budget = max(int(budget * min(MANY_CLASSES / data.n_classes, 1) ** 2), VALIDATION_CELLS)
    weights = list(map(data.weights_with_factors, data.crops))
    places = choose_windows(weights, budget, run.rng)

    def cut(index: int) -> list[LabelledEnergies]:
        crop = data.crops[index]
        whole = Energies(energies[index], place_factors(types, crop.integrals))
        return [LabelledEnergies.cut(whole, crop, weights[index], at) for at in places[index]]

    windows = [window for group in run.threads.imap(cut, places) for window in group]
    loss = MarginalLoss(windows, trees, inference, run.threads)
    sigma, class_share = settings.pairwise_sigma, 1.0
    if sigma is None:
        evidence = min(len(data.crops) / MANY_CROPS, 1)
        sigma, class_share = evidence**2 * SIGMA / math.sqrt(loss.total), evidence**2
        loose = (LOOSE_SIGMA / math.sqrt(loss.total), 1.0)
        if types and class_share < 1:
            narrow_loss, loose_loss = (
                _held_out_loss(windows, trees, inference, *prior, run.restarted())
                for prior in ((sigma, class_share), loose)
            )
            if loose_loss < CLEAR_RULE * narrow_loss:
                sigma, class_share = loose
    fitted = loss.fit(sigma, class_share, run)
    types = [
        replace(kind, tables=tables) for kind, tables in zip(types, fitted.tables, strict=True)
    ]
    return Pairwise(tuple(types), inference, sigma, fitted.scale, fitted.bias)


def _truncated_inference(settings: Settings) -> Inference:
    return Inference(settings.inference, METHODS[settings.inference].fitted_steps or 0, seed=0)


def _contrast_tree(data: TrainingSet, scope: Scope, rng: np.random.Generator) -> Forest:
    """Return a tree whose leaves are the quartiles of the contrast between a factor's cells."""
    brightness = np.array([data.featurizer.channels.names.index(MapName("region", 0, 0))])
    first, second = (box_tests(brightness, at.clip(-MAX_REACH, MAX_REACH)) for at in scope)
    test = differences(first, second, absolute=True)
    size = (CONTRAST_CELLS // len(data.crops) + 1, scope.shape[1])
    contrasts = [
        crop.integrals.respond(test, rng.integers(crop.labels.shape, size=size, dtype=np.int32))
        for crop in data.crops
    ]
    # The root splits at the median, and its two children at the quartiles.
    splits = np.quantile(np.hstack(contrasts), [0.5, 0.25, 0.75])
    thresholds = np.r_[splits, np.full(len(REWARD_BY_CONTRAST), np.inf)].astype(np.float32)
    nodes = np.arange(len(thresholds), dtype=np.int32)
    left = np.where(nodes < len(splits), 2 * nodes + 1, nodes)
    no_gains = np.zeros_like(thresholds)
    return tree_from_splits(test, np.zeros_like(nodes), thresholds, left, no_gains, depth=2)


def _grow_trees(
    data: TrainingSet, energies: RawPredictions, settings: Settings, run: Run
) -> list[Forest]:
    """Grow each factor type's tree. Beside scattered points, the energies' labels stand in."""
    labels = [crop.labels for crop in data.crops]
    if data.style == "points":
        labels = [
            np.where(given == ABSENT, of_crop.argmin(axis=-1), given)
            for given, of_crop in zip(labels, energies, strict=True)
        ]
    sample, proposer = data.draw(2 * VALIDATION_CELLS, run.rng), data.proposer()

    def grow(task: tuple[Scope, np.random.Generator]) -> Forest:
        scope, rng = task
        return grow_factor_tree(
            scope,
            sample,
            labels,
            proposer,
            rng,
            depth=settings.pairwise_depth,
            min_leaf=len(sample) // MAX_LEAVES + 2,
            agreement_only=True,
        )

    rngs = run.rng.spawn(len(settings.scopes))
    return run.threads.map(grow, zip(settings.scopes, rngs, strict=True))


def _held_out_loss(
    windows: Sequence[LabelledEnergies],
    trees: Sequence[Forest],
    inference: Inference,
    sigma: float,
    class_share: float,
    run: Run,
) -> float:
    """Return the loss in the first window's fold, of weights fitted on a few of the others."""
    test = [window for window in windows if window.fold == windows[0].fold]
    train = [window for window in windows if window.fold != windows[0].fold] or test
    test, train = (some[:: len(some) // TRIAL_WINDOWS + 1] for some in (test, train))
    weights = MarginalLoss(train, trees, inference, run.threads).fit(sigma, class_share, run)
    return loss_of_marginals(list(map(weights.applied_to, test)), inference, run.threads)
