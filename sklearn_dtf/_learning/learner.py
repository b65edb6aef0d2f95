"""The interface of the unary learners, and the loop that fits one on top of the other."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property, partial
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from .._graph.unary import Unary
from .._runtime.run import Run
from .._training_set.cell_sample import CellSample
from .._training_set.training_set import Priors, TrainingSet

Fold = int | None
"""The fold that a fit leaves out; ``None`` for the fit on all the data."""
PerFold = Callable[[Fold], Unary]
"""Gives the fit without a fold."""

WEIGHTS = (0.0, 0.25, 0.5, 0.75, 1.0)
"""Those that held-out labels may give a learner."""


@dataclass(frozen=True)
class Base:
    """The energies so far, on every patch, from each fit of the earlier learners.

    A learner that is fitted without a fold builds on the energies of the same fit. Out-of-fold
    energies would show it mistakes that are peculiar to a few images, by which it would tell those
    images apart.
    """

    data: TrainingSet
    by_fold: Mapping[Fold, Priors]

    def __getitem__(self, fold: Fold) -> Priors:
        return self.by_fold.get(fold, self.by_fold[None])

    @cached_property
    def out_of_fold(self) -> Priors:
        """At each cell, the energies of the fit that has not seen it."""

        def on_patch(index: int) -> NDArray[np.float32]:
            return self.data.patches[index].by_fold(lambda fold: self[fold][index])

        return list(map(on_patch, range(len(self[None]))))

    def at(self, sample: CellSample) -> NDArray[np.float32]:
        """Return the out-of-fold energies of sampled cells."""
        return sample.start(self.out_of_fold)[0]


class UnaryLearner(Protocol):
    def fit(self, data: TrainingSet, base: Base, run: Run) -> PerFold:
        """Return what adds one term to ``base``. The fits that are not asked for cost nothing."""


@dataclass(frozen=True)
class Term:
    """A line of a recipe."""

    learner: UnaryLearner
    weight: float = 1.0
    choices: tuple[float, ...] = ()
    """Factors on the weight, among which held-out labels choose; they also fit a temperature."""
    least_gain: float = 0.0
    """The share by which a weight above 0 must lower the held-out loss."""


@dataclass(frozen=True)
class UnaryModel:
    data: TrainingSet
    """Its featurizer has all terms but the last, and its priors are their out-of-fold energies."""
    last: PerFold

    def on_patch(self, index: int) -> NDArray[np.float32]:
        """Return the out-of-fold energies of a patch."""
        patch = self.data.patches[index]
        return patch.by_fold(lambda fold: self.last(fold).apply(patch.integrals, patch.prior))


@dataclass(frozen=True)
class Blend:
    """``new * after + old * before + bias``, of the energies before and after a learner."""

    new: float
    old: float
    bias: NDArray[np.float32] | float = 0.0

    def of_unary(self, unary: Unary) -> Unary:
        scaled = unary.scaled(self.new, self.bias)
        return replace(scaled, keep=scaled.keep + self.old)

    def update(self, after: Priors, before: Priors) -> None:
        for index, energies in enumerate(after):
            energies *= np.float32(self.new)
            energies += self.bias + np.float32(self.old) * (before[index] if before else 0)


def fit_terms(data: TrainingSet, terms: Sequence[Term], folds: list[int], run: Run) -> UnaryModel:
    """Fit the terms on all the data, and without each of ``folds``."""
    data, base = fit_stages(data, terms[:-1], folds, run)
    fits = cache(terms[-1].learner.fit(data, base, run.restarted(len(terms))))
    blend = _blend(terms[-1], data, base, partial(out_of_fold, fits), run)
    last = cache(lambda fold: blend.of_unary(fits(fold)).scaled(1, data.class_shift))
    return UnaryModel(data, lambda fold: last(fold if fold in folds else None))


def fit_stages(
    data: TrainingSet, terms: Iterable[Term], folds: list[int], run: Run
) -> tuple[TrainingSet, Base]:
    """Return the set whose featurizer has the terms as stages, and their energies."""
    base, stages = Base(data, {None: data.priors}), list[Unary]()
    useless: type | None = None
    for number, term in enumerate(terms):
        if type(term.learner) is useless and 0 in term.choices:
            continue
        fits = cache(term.learner.fit(data, base, run.restarted(number)))
        after = {fold: data.apply(fits(fold), base[fold], run.threads) for fold in (*folds, None)}
        blend = _blend(term, data, base, Base(data, after).at, run)
        # If a learner adds little, the next of its kind would add less.
        useless = None if blend.new >= blend.old else type(term.learner)
        if blend.new:
            for fold, energies in after.items():
                blend.update(energies, base[fold])
            base, stage = Base(data, after), blend.of_unary(fits(None))
            builds_on_them = stage.keep or data.featurizer.reads_context(stage.tests)
            stages = [*stages, stage] if builds_on_them else [stage]
    data = replace(data, featurizer=replace(data.featurizer, stages=tuple(stages)))
    return data.with_priors(base.out_of_fold, run.threads), base


def out_of_fold(fits: Callable[[int], Unary], sample: CellSample) -> NDArray[np.float32]:
    """Return the energies of sampled cells, each from the fit that has not seen it."""
    energies = np.empty((len(sample), len(sample.emphasis)), np.float32)
    for fold in np.unique(sample.folds).tolist():
        own = sample.take(rows := np.flatnonzero(sample.folds == fold))
        energies[rows] = fits(fold).at(own.sites, own.prior)
    return energies


def _blend(
    term: Term,
    data: TrainingSet,
    base: Base,
    energies_at: Callable[[CellSample], NDArray[np.float32]],
    run: Run,
) -> Blend:
    """Give the term its weight, and the sum a temperature, by the held-out loss.

    The temperature acts on the energies without the classes' emphasis, so it changes no label.
    """
    if not term.choices:
        return Blend(term.weight, 1 - term.weight)
    probe, shift = data.probe(run), np.asarray(data.emphasis_shift, np.float32)
    before, after = base.at(probe) + shift, energies_at(probe) + shift
    weights = [term.weight * choice for choice in term.choices]
    scores = {
        w: probe.best_scale(before + np.float32(w) * (after - before), -shift) for w in weights
    }
    weight = min(weights, key=lambda own: scores[own][1] * (1 + term.least_gain * (own > 0)))
    name, (scale, loss) = type(term.learner).__name__, scores[weight]
    run.progress.say(f"{name}: weight {weight:.2f}, held-out loss {loss:.4f}")
    return Blend(scale * weight, scale * (1 - weight), np.float32(scale - 1) * shift)
