"""The stages: heads that each see the planes, and around each cell the marginals of the last."""

from dataclasses import replace
from functools import partial

import numpy as np
from numpy.typing import NDArray

from .._features.split_tests import Tests, box_tests
from .._graph.probabilities import doubt_of, mean_log_loss, softmin
from .._graph.unary import Unary
from .._learning.head_fit import fit_head
from .._training_set.cell_sample import CellSample
from .bench import Bench
from .settings import Settings
from .unary_course import BALANCE, sample_size

MIN_PIXELS = 30_000
"""On fewer labelled pixels a head adds nothing to the trees."""
MAX_STAGES = 3
KEEPING_GAIN, TRYING_GAIN = 0.995, 0.96
"""A stage is kept if it brings the held-out loss below the first share. Each gains less than the
one before, so another is tried only after the second."""
N_UNITS = 48
MAX_STEPS = 1200
ROWS_PER_STEP = 128
BOX_HALVES = (2, 6, 16)
PROBE_CELLS = 40_000
SCALES = 0.9 ** np.arange(10)
SPARED_ERRORS = 0.08
"""The share of the held-out errors that may lie in cells which later steps skip."""

Priors = list[NDArray[np.float32]]


def fit_stages(bench: Bench, settings: Settings) -> tuple[Bench, float]:
    """Return the bench whose priors are the last stage's held-out energies, and the doubt below
    which they are as good as final.

    There is a chain of stages without each fold, and one on all. Within a chain a stage learns
    from the last one's marginals on its own training images. Held-out marginals would show it
    mistakes that are peculiar to a few images, and it would learn to tell those images apart.
    """
    data, run, doubt, loss = bench.data, bench.run, 0.0, np.inf
    probe = data.draw(PROBE_CELLS, np.random.default_rng(bench.seed), BALANCE)
    chains: dict[int | None, Priors] = dict.fromkeys([None, *data.folds], data.priors)
    held_out, stages = data.priors, list[Unary]()

    def of_chain(patch: int, fold: int) -> NDArray[np.float32]:
        return chains.get(fold, chains[data.folds[0]])[patch]

    for index in run.progress.track(range(n := settings.n_stages or MAX_STAGES), n, "stages"):
        for fold in data.folds:
            chains[fold] = _add_stage(bench, settings, chains[fold], fold, doubt)[1]
        priors = [patch.by_fold(partial(of_chain, at)) for at, patch in enumerate(data.patches)]
        energies = probe.gather(priors)
        before, loss = loss, _loss(probe, energies)
        run.progress.say(f"stage {index + 1}: held-out loss {loss:.4f}")
        if settings.n_stages is None and not loss < KEEPING_GAIN * before:
            break
        stage, chains[None] = _add_stage(bench, settings, chains[None], None, doubt)
        held_out, stages = priors, [*stages, stage]
        doubt = _least_doubt(probe, energies) if bench.capacity == 1 else 0.0
        if settings.n_stages is None and not loss < TRYING_GAIN * before:
            break
    featurizer = replace(data.featurizer, stages=tuple(stages))
    return replace(bench, data=data.with_priors(featurizer, held_out, run.threads)), doubt


def _add_stage(
    bench: Bench, settings: Settings, priors: Priors, without: int | None, doubt: float
) -> tuple[Unary, Priors]:
    """Return a stage that is fitted on top of ``priors``, and its energies on every patch."""
    data, run, size = bench.data, bench.run, sample_size(bench, settings)
    n_steps = int(np.clip(min(data.n_cells / 200, size / 100), 50, MAX_STEPS))
    data = data.with_priors(data.featurizer, priors, run.threads) if priors else data
    unsure, symmetries = data.in_doubt(doubt, run.threads), settings.symmetries or (0,)
    sample = unsure.draw(min(size, n_steps * ROWS_PER_STEP), run.rng, BALANCE, symmetries)
    sample, tests = (
        sample.take(sample.rows_without(without)),
        _tests(replace(bench, data=data), settings),
    )
    stage = replace(fit_head(sample, tests, N_UNITS, n_steps, run), doubt=doubt)
    return stage, run.threads.map(lambda p: stage.apply(p.integrals, p.prior), data.patches)


def _tests(bench: Bench, settings: Settings) -> Tests:
    """Return every plane at the cell, and the means of the marginals over boxes around it."""
    featurizer = bench.data.featurizer
    tests = [box_tests(np.flatnonzero(bench.proposer(settings).plane_odds))]
    if bench.data.priors and featurizer.context is not None:
        shown = featurizer.first_context + np.arange(featurizer.context.n_shown)
        halves = {min(half, settings.reach or 0) for half in BOX_HALVES} - {0}
        tests += [box_tests(shown, 0, h // featurizer.channels.cell_size) for h in sorted(halves)]
    return np.concatenate(tests)


def _loss(probe: CellSample, energies: NDArray[np.float32]) -> float:
    """Return the loss at the best scale: later steps mend overconfidence, but not mistakes."""
    shifted = energies - np.log(probe.emphasis)
    return min(mean_log_loss(softmin(s * shifted), probe.labels, probe.weights) for s in SCALES)


def _least_doubt(probe: CellSample, energies: NDArray[np.float32]) -> float:
    """Return a doubt below which lie few of the errors, with every class counting alike.

    A quarter of the probe stays above it, so that there is always something to learn from.
    """
    doubts = doubt_of(energies)
    errors = (energies.argmin(axis=1) != probe.labels) / np.bincount(probe.labels)[probe.labels]
    order = np.argsort(doubts, kind="stable")
    n_spared = np.searchsorted(np.cumsum(errors[order]), SPARED_ERRORS * errors.sum(), "right")
    return float(doubts[order[min(n_spared, len(order) * 3 // 4)]]) * (len(order) > 1000)
