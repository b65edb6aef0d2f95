"""The interface of the unary learners, and the loop that fits one on top of the other."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property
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
        patches = self.data.patches[: len(self[None])]
        return [p.by_fold(lambda fold, at=at: self[fold][at]) for at, p in enumerate(patches)]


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


@dataclass(frozen=True)
class UnaryModel:
    data: TrainingSet
    """Its featurizer has all terms but the last, and its priors are their out-of-fold energies."""
    last: PerFold

    def on_patch(self, index: int) -> NDArray[np.float32]:
        """Return the out-of-fold energies of a patch."""
        patch = self.data.patches[index]
        return patch.by_fold(lambda fold: self.last(fold).apply(patch.integrals, patch.prior))


def fit_terms(data: TrainingSet, terms: Sequence[Term], folds: list[int], run: Run) -> UnaryModel:
    """Fit the terms on all the data, and without each of ``folds``."""
    data, base = fit_stages(data, terms[:-1], folds, run)
    term, last = terms[-1], cache(terms[-1].learner.fit(data, base, run.restarted(len(terms))))
    weight, scale = term.weight, 1.0
    if term.choices:
        probe = data.probe(run)
        weight, scale = _choose(term, probe, probe.start()[0], out_of_fold(last, probe), run)
    blended = cache(lambda fold: _blend(last(fold), weight, scale).scaled(1, data.class_shift))
    return UnaryModel(data, lambda fold: blended(fold if fold in folds else None))


def fit_stages(
    data: TrainingSet, terms: Iterable[Term], folds: list[int], run: Run
) -> tuple[TrainingSet, Base]:
    """Return the set whose featurizer has the terms as stages, and their energies."""
    base, stages = Base(data, {None: data.priors}), []
    for number, term in enumerate(terms):
        fits = cache(term.learner.fit(data, base, run.restarted(number)))
        after = {fold: data.apply(fits(fold), base[fold], run.threads) for fold in (*folds, None)}
        weight, scale = term.weight, 1.0
        if term.choices:
            probe = data.probe(run)
            before, new = (probe.start(own.out_of_fold)[0] for own in (base, Base(data, after)))
            weight, scale = _choose(term, probe, before, new, run)
        if weight:
            for fold, priors in after.items():
                for index, own in enumerate(priors):
                    own *= np.float32(scale * weight)
                    if base[fold] and weight < 1:
                        own += np.float32(scale * (1 - weight)) * base[fold][index]
            base, stages = Base(data, after), [*stages, _blend(fits(None), weight, scale)]
    data = replace(data, featurizer=replace(data.featurizer, stages=tuple(stages)))
    return data.with_priors(base.out_of_fold, run.threads), base


def out_of_fold(fits: PerFold, sample: CellSample) -> NDArray[np.float32]:
    """Return the energies of sampled cells, each from the fit that has not seen it."""
    energies = np.empty((len(sample), len(sample.emphasis)), np.float32)
    for fold in np.unique(sample.folds).tolist():
        own = sample.take(rows := np.flatnonzero(sample.folds == fold))
        energies[rows] = fits(fold).at(own.sites, own.prior)
    return energies


def _choose(
    term: Term,
    probe: CellSample,
    start: NDArray[np.float32],
    after: NDArray[np.float32],
    run: Run,
) -> tuple[float, float]:
    """Return the term's weight, and the inverse temperature of the sum, by the held-out loss."""
    weights = [term.weight * choice for choice in term.choices]
    scores = {own: probe.best_scale(start + np.float32(own) * (after - start)) for own in weights}
    weight = min(weights, key=lambda own: scores[own][1])
    name, (scale, loss) = type(term.learner).__name__, scores[weight]
    run.progress.say(f"{name}: weight {weight:.2f}, held-out loss {loss:.4f}")
    return weight, scale


def _blend(unary: Unary, weight: float, scale: float) -> Unary:
    """Return what gives ``scale * (weight * unary + (1 - weight) * prior)``."""
    scaled = unary.scaled(scale * weight)
    return replace(scaled, keep=scaled.keep + scale * (1 - weight))
