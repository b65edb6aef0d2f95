"""The recipe for many labels: learners on top of one another, weighted by held-out labels."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from .._model.fitted_field import Field
from .._model.unary import Unary
from .._utils.progress import Run
from .boosting import fit_boosted_trees
from .networks import LinearModel, filter_scales, fit_perceptron
from .outcome import (
    Outcome,
    can_validate,
    confusion_matrix,
    marginals_from,
    mean_iou,
    warn_of_nothing_learned,
)
from .pairwise import contrast_factors, fit_factors
from .settings import Settings
from .training_set import VALIDATION_CELLS, Fold, RawPredictions, TrainingSet

WEIGHTS: tuple[float, ...] = (0.0, 0.25, 0.5, 0.75, 1.0)
"""Those that held-out labels may give a learner."""
LEAST_TO_GO_ON = 0.5
"""A perceptron with less weight is the last, since the next would add still less."""
TOL = 0.005
"""A learner is left out unless it lowers the held-out loss by this share."""
FINE_TREES_TOL = 0.02
"""On a fine lattice the trees would take half the time of a prediction, so they must gain more."""
FILTERS_L2, EXTRACTOR_L2 = 0.0005, 0.003
"""The linear model's penalty. An extractor's many features tell a few images apart with ease."""
RELEVANCE = 3.0
MANY_IMAGES = 8
"""On fewer, a perceptron that does not build on the linear model can fail on the next image. On
more, it does better without."""

Learner = Callable[[TrainingSet, Fold, Run], Unary]
"""Returns what adds to the raw predictions of a training set, fitted without one of its folds."""


def fit_to_label_maps(data: TrainingSet, settings: Settings, run: Run) -> Outcome:
    """Fit a linear model, perceptrons that see the context, boosted trees, and then the factors."""
    data = data.oversampled()
    stages = Stages(data, settings, run)
    has_more_than_filters = bool(data.raw) or data.featurizer.reduction is not None
    if has_more_than_filters or data.n_images < MANY_IMAGES or not settings.n_stages:
        add_linear_model(stages, data, settings, run)
    for _ in range(settings.n_stages):
        weight = stages.add("perceptron", fit_perceptron, must_keep=settings.keeps_stages)
        if weight < LEAST_TO_GO_ON and not settings.keeps_stages:
            break

    # The trees build on out-of-fold energies, so that one fit gives a member for each fold.
    data = stages.training_set()
    trees = fit_boosted_trees(data, settings, run.restarted(len(stages.unaries)))

    def of_members(index: int) -> NDArray[np.float32]:
        crop = data.crops[index]
        return crop.out_of_fold(lambda fold: trees.member(fold).apply(crop.integrals, crop.raw))

    energies = run.threads.map(of_members, range(len(data.crops)))
    is_fine = data.style == "dense" and data.layout.stride <= 2 and data.n_cells > data.n_samples
    tol = FINE_TREES_TOL if is_fine else TOL
    weight, scale = stages.choose_weight("boosted trees", energies, WEIGHTS, tol)
    unary = stages.blend(trees, energies, data.raw, weight, scale)

    # The class weights are taken out again, and the user's factors put in.
    shift = np.asarray(stages.unweighting - np.log(data.class_factors), np.float32)
    energies = [of_crop + shift for of_crop in energies]
    data = replace(data, class_weights=np.ones(data.n_classes))
    if data.style == "strokes":
        pairwise = contrast_factors(data, settings, run)
    else:
        pairwise = fit_factors(data, energies, settings, run)
    unary = unary.scaled(1, shift).scaled(pairwise.scale, pairwise.bias)
    field = Field(data.featurizer, unary, pairwise.types, pairwise.inference)

    def scaled(index: int) -> NDArray[np.float32]:
        return np.float32(pairwise.scale) * energies[index] + pairwise.bias

    held_out = marginals_from(field, data, scaled)
    confusion = confusion_matrix(data, held_out, run)
    if confusion.any(axis=1).sum() > 1 and confusion.any(axis=0).sum() == 1:
        warn_of_nothing_learned()
    score = mean_iou(confusion) if can_validate(data) else np.nan
    return Outcome(field, pairwise.sigma, held_out, score)


def add_linear_model(stages: "Stages", data: TrainingSet, settings: Settings, run: Run) -> None:
    """Add a linear model to the stages, after a temperature for the energies of ``init``."""
    sample = data.draw(VALIDATION_CELLS, run.rng)
    if sample.raw is not None:
        scale, _ = sample.best_scale(sample.raw, -stages.unweighting)
        temperature = Unary.without_trees(scale**settings.trust, -stages.unweighting)
        stages.add_fixed(temperature)
    model = LinearModel(sample, filter_scales(data, sample, RELEVANCE, colour_scale=1.0))
    l2 = FILTERS_L2 if data.featurizer.reduction is None else EXTRACTOR_L2

    def linear(data: TrainingSet, without: Fold, run: Run) -> Unary:
        sample = data.draw(VALIDATION_CELLS, run.rng, without)
        return model.fit(sample, l2 * settings.l2_factor)

    stages.add("linear model", linear)


class Stages:
    """Learners on top of one another, each fitted on all the data and without each fold.

    A fit without a fold builds on the earlier fits without the same fold. Out-of-fold energies
    would show it mistakes that are peculiar to a few images, by which it would tell those apart.
    """

    def __init__(self, data: TrainingSet, settings: Settings, run: Run) -> None:
        self._data, self._run = data, run
        self._raw: dict[Fold, RawPredictions] = dict.fromkeys([*data.folds, None], data.raw)
        self._validation = data.draw(VALIDATION_CELLS, run.rng)
        self.unaries: list[Unary] = []
        self.unweighting = settings.unweighting(data.class_weights)

    def add(self, name: str, learner: Learner, must_keep: bool = False) -> float:
        """Fit a learner, and add it with the weight that held-out labels give it. Return that."""
        weights = WEIGHTS[1:] if must_keep else WEIGHTS
        if not self._raw[None]:
            weights = WEIGHTS[-1:]  # The first has nothing to be weighed against.
        threads, unaries, after = self._run.threads, {}, {}
        for fold, raw in self._raw.items():
            data = self._data.with_raw(raw, threads)
            unaries[fold] = learner(data, fold, replace(self._run, rng=self._run.rng.spawn(1)[0]))
            after[fold] = data.energies_of(unaries[fold], threads)
        weight, scale = self.choose_weight(name, self._out_of_fold(after), weights, TOL)
        if weight:
            for fold, raw in self._raw.items():
                unaries[fold] = self.blend(unaries[fold], after[fold], raw, weight, scale)
            self.unaries.append(unaries[None])
            self._raw = dict(after)
        return weight

    def add_fixed(self, unary: Unary) -> None:
        """Add a first stage that is the same for all folds, and needs no weight."""
        self.unaries.append(unary)
        self._raw = dict.fromkeys(self._raw, self._data.energies_of(unary, self._run.threads))

    def choose_weight(
        self, name: str, after: RawPredictions, weights: Sequence[float], tol: float
    ) -> tuple[float, float]:
        """Return the best weight of a learner whose held-out energies are ``after``, and a scale.

        The scale acts on the energies without the class weights, so it changes no label.
        """
        sample, before = self._validation, self._out_of_fold(self._raw)
        new = sample.gather(after) + self.unweighting
        old = sample.gather(before) + self.unweighting if before else new
        scales, losses = {}, {}
        for weight in weights:
            mixed = old + np.float32(weight) * (new - old)
            scales[weight], loss = sample.best_scale(mixed, -self.unweighting)
            losses[weight] = loss * (1 + tol) if weight else loss
        best = min(weights, key=losses.__getitem__)
        self._run.progress.say(f"{name}: weight {best:.2f}, held-out loss {losses[best]:.4f}")
        return best, scales[best]

    def blend(
        self,
        unary: Unary,
        after: RawPredictions,
        before: RawPredictions,
        weight: float,
        scale: float,
    ) -> Unary:
        """Return a learner with its weight and scale, and put those into ``after``, in place."""
        bias = np.float32(scale - 1) * self.unweighting
        for index, energies in enumerate(after):
            energies *= np.float32(scale * weight)
            energies += bias
            if before:
                energies += np.float32(scale * (1 - weight)) * before[index]
        if not weight:
            return Unary.without_trees(scale, bias)
        scaled = unary.scaled(scale * weight, bias)
        return replace(scaled, keep=scaled.keep + scale * (1 - weight))

    def training_set(self) -> TrainingSet:
        """Return the set with the stages in its featurizer, and held-out raw predictions."""
        featurizer = replace(self._data.featurizer, stages=tuple(self.unaries))
        data = replace(self._data, featurizer=featurizer)
        return data.with_raw(self._out_of_fold(self._raw), self._run.threads)

    def _out_of_fold(self, by_fold: dict[Fold, RawPredictions]) -> RawPredictions:
        def on_crop(index: int) -> NDArray[np.float32]:
            crop = self._data.crops[index]
            return crop.out_of_fold(lambda fold: by_fold.get(fold, by_fold[None])[index])

        return list(map(on_crop, range(len(by_fold[None]))))
