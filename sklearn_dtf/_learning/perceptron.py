"""Networks of one hidden layer: on the planes and earlier marginals, or on extracted features."""

from dataclasses import dataclass, replace

import numpy as np

from .._features.split_tests import Tests, box_tests
from .._graph.unary import Unary
from .._runtime.run import Run
from .._training_set.training_set import TrainingSet
from .learner import Base, Fold, PerFold
from .network import Descent, NetworkProblem, responses_of, unary_of


@dataclass(frozen=True)
class Perceptron:
    """Reads the planes at a cell, and the means of the marginals over boxes around it."""

    descent: Descent
    spared_errors: float
    """The share of the errors so far that may lie in the sure cells, which are skipped."""
    afresh: bool = False
    """Whether it ignores the earlier learners, whose weights may not carry over to new images.
    Its own weight then averages the two. There must be no ``init``."""

    def fit(self, data: TrainingSet, base: Base, run: Run) -> PerFold:
        if self.afresh:
            base = Base(data, {None: data.priors})
        doubt = data.least_doubt(base.out_of_fold, self.spared_errors, run)
        n_steps, size = self.descent.budget(data)

        def without(fold: Fold) -> Unary:
            rng, shown = run.restarted(fold).rng, data.with_priors(base[fold], run.threads)
            sample = shown.in_doubt(doubt, run.threads).draw(size, rng, mirrored=True)
            sample, tests = sample.take(sample.rows_without(fold)), _tests(shown)
            problem = NetworkProblem(responses_of(sample, tests, run.threads), sample)
            (start, bias), rows = sample.start(), np.arange(len(sample))
            weights = problem.fit_units(problem.loss(start), rows, self.descent, n_steps, rng)
            unary = unary_of(problem.layers(weights), tests, bias)
            return replace(unary, doubt=doubt, keep=float(not self.afresh))

        return without


@dataclass(frozen=True)
class MapPerceptron:
    """Reads an extractor's features. Its first layer is applied on their own, coarse grid."""

    descent: Descent

    def fit(self, data: TrainingSet, base: Base, run: Run) -> PerFold:
        n_steps, size = self.descent.budget(data)
        sample = data.draw(size, run.rng)
        problem = NetworkProblem(sample.sites.extracted(), sample)

        def without(fold: Fold) -> Unary:
            loss, rows = problem.loss(sample.start(base[fold])[0]), sample.rows_without(fold)
            weights = problem.fit_units(loss, rows, self.descent, n_steps, run.restarted(fold).rng)
            return unary_of(problem.layers(weights), box_tests(np.arange(0)))

        return without


def _tests(data: TrainingSet) -> Tests:
    featurizer = data.featurizer
    tests = [box_tests(np.flatnonzero(data.proposer.plane_odds))]
    if data.priors and featurizer.context is not None:
        shown = featurizer.first_context + np.arange(featurizer.context.n_shown)
        halves = sorted({min(half, data.reach) for half in (2, 6, 16, data.reach // 2)} - {0})
        tests += [box_tests(shown, 0, half // featurizer.channels.cell_size) for half in halves]
    return np.concatenate(tests)
