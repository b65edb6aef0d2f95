"""The paper's recipe: trees by information gain, then all weights jointly by pseudo-likelihood."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from .._inference.methods import METHODS
from .._model.factors import FactorType, place_factors
from .._model.featurizer import Featurizer
from .._model.fitted_field import Field, Inference
from .._model.spreading import Spreader
from .._model.unary import Unary
from .._trees.forest import Forest
from .._utils.params import Scope
from .._utils.progress import Run
from .forests import grow_factor_tree, grow_forest
from .label_map_recipe import Stages, add_linear_model
from .marginal_loss import LabelledEnergies, choose_windows, loss_of_marginals
from .optimize import Vector, minimize
from .outcome import Outcome
from .pseudolikelihood import PseudoLikelihood, factor_entries
from .settings import Settings
from .training_set import VALIDATION_CELLS, Fold, TrainingSet

MAX_ITERATIONS, TRIAL_ITERATIONS = 200, 35
PAIRWISE_SIGMAS = (5 / 2.5 ** np.arange(10)).round(4).tolist()
"""The best prior lies just short of where inference collapses, so the steps are small."""
CLEARLY_WORSE = 1.2
"""The search ends at a prior whose held-out loss is so many times the best."""
SAMPLED_CELLS = 6000
"""Gibbs sampling is slow, so it is tried on fewer cells."""


def fit_as_in_the_paper(data: TrainingSet, settings: Settings, run: Run) -> Outcome:
    """Choose the pairwise prior on a held-out fold, then grow the trees and fit their weights."""
    if data.featurizer.reduction is not None:  # Trees see only a few of an extractor's features.
        stages = Stages(data, settings, run)
        add_linear_model(stages, data, settings, run)
        data = stages.training_set()
    seed = int(run.rng.integers(2**31))
    inference = Inference(settings.inference, METHODS[settings.inference].converged_steps, seed)
    sigma = settings.pairwise_sigma
    if sigma is None:
        sigma = _choose_sigma(data, settings, inference, run) if settings.scopes else 1.0

    def fit(without: Fold) -> Field:
        trees = _grow(data, settings, without, run.restarted(without))
        sigmas = trees.sigmas(settings.unary_sigma, sigma)
        weights = minimize(trees.loss, sigmas, None, MAX_ITERATIONS, run.progress, without is None)
        return trees.field(weights, inference)

    field = fit(None)
    fields = {fold: fit(fold) for fold in data.folds if settings.holds_out}

    def held_out(index: int) -> NDArray[np.float32]:
        crop = data.crops[index]
        return crop.out_of_fold(
            lambda fold: inference(fields.get(fold, field).energies(crop.integrals, crop.raw))
        )

    return Outcome(field, sigma, held_out)


def _choose_sigma(data: TrainingSet, settings: Settings, inference: Inference, run: Run) -> float:
    """Return the pairwise prior whose marginals are best on a held-out fold.

    The pseudo-likelihood's own held-out value would not do. It is best when true neighbours are
    trusted blindly, which is when inference collapses.
    """
    fold = data.folds[0]
    trees = _grow(data, settings, fold, run)
    weights = [
        np.where(crop.folds == fold, data.weights_with_factors(crop), 0) for crop in data.crops
    ]
    budget = SAMPLED_CELLS if inference.method == "gibbs" else VALIDATION_CELLS
    places = choose_windows(weights, budget, run.rng)

    # Rules between labels need a loose prior, and regions a tight one. Start at the likely end.
    best, least_loss, vector = 1.0, math.inf, None
    for sigma in PAIRWISE_SIGMAS if settings.is_rough else PAIRWISE_SIGMAS[::-1]:
        sigmas = trees.sigmas(settings.unary_sigma, sigma)
        vector = minimize(trees.loss, sigmas, vector, TRIAL_ITERATIONS)
        field, windows = trees.field(vector, inference), []
        for index, of_crop in places.items():
            crop = data.crops[index]
            energies = field.energies(crop.integrals, crop.raw)
            windows += [LabelledEnergies.cut(energies, crop, weights[index], at) for at in of_crop]
        loss = loss_of_marginals(windows, inference, run.threads)
        run.progress.say(f"pairwise_sigma {sigma}: held-out loss {loss:.4f}")
        if loss < least_loss:
            best, least_loss = sigma, loss
        elif loss > CLEARLY_WORSE * least_loss:
            break
    return best


@dataclass(frozen=True)
class GrownTrees:
    """The trees of a field, and the loss by which their weights are to be fitted."""

    featurizer: Featurizer
    forest: Forest
    types: Sequence[FactorType]
    loss: PseudoLikelihood

    def sigmas(self, unary: float, pairwise: float) -> Vector:
        """Return the deviation of each weight's prior."""
        return np.repeat([unary] + [pairwise] * len(self.types), self.loss.sizes)

    def field(self, weights: Vector, inference: Inference) -> Field:
        """Return the field with these weights. Only its factors pass on known labels."""
        of_unary, *of_types = self.loss.tables(weights)
        owners, bias = np.zeros_like(self.forest.roots), np.zeros_like(of_unary[0])
        unary = Unary(self.forest, of_unary, owners, 1.0, bias)
        pairs = zip(self.types, of_types, strict=True)
        types = tuple(replace(kind, tables=tables) for kind, tables in pairs)
        return Field(
            self.featurizer, unary, types, inference, spreader=Spreader(correction_reach=0)
        )


def _grow(data: TrainingSet, settings: Settings, without: Fold, run: Run) -> GrownTrees:
    """Grow the unary trees and the factors' trees on a sample that leaves out a fold."""
    # Labels that are not regions tend to follow from colours, and textures then only distract.
    proposer = data.proposer(textures=not settings.is_rough)
    sample = data.draw(data.n_samples, run.rng, without)
    class_factors = np.asarray(data.class_factors, np.float32)
    sample = replace(sample, weights=sample.weights * class_factors[sample.labels])
    grown = grow_forest(sample, proposer, settings, run)
    forest = Forest.join([one.tree for one in grown])
    unary_entries = np.stack([one.leaves for one in grown], axis=1) + forest.roots
    labels = [crop.labels for crop in data.crops]

    def grow(task: tuple[Scope, np.random.Generator]) -> tuple[FactorType, NDArray[np.int32]]:
        scope, rng = task
        tree = grow_factor_tree(
            scope,
            sample,
            labels,
            proposer,
            rng,
            depth=settings.pairwise_depth,
            min_leaf=2 * settings.min_samples_leaf,
            agreement_only=False,
        )
        kind = FactorType(scope, tree, np.zeros(0, np.float32))
        leaves = {
            index: place_factors([kind], data.crops[index].integrals)[0].leaves
            for index in np.unique(sample.sites.crop).tolist()
        }
        return kind, factor_entries(scope, len(tree), data.n_classes, sample, labels, leaves)

    rngs = run.rng.spawn(len(settings.scopes))
    factors = run.threads.map(grow, zip(settings.scopes, rngs, strict=True))
    loss = PseudoLikelihood(
        forests=[forest, *(kind.tree for kind, _ in factors)],
        orders=[1, *map(len, settings.scopes)],
        entries=[unary_entries, *(entries for _, entries in factors)],
        labels=sample.labels,
        weights=sample.weights,
        n_classes=data.n_classes,
        offsets=sample.raw,
        threads=run.threads,
    )
    return GrownTrees(data.featurizer, forest, [kind for kind, _ in factors], loss)
