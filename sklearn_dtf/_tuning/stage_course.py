"""The stages: heads that each see the planes, and around each cell the marginals of the last."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from .._features.split_tests import Tests, box_tests
from .._graph.probabilities import doubt_of, mean_log_loss, softmin
from .._learning.head_fit import fit_head
from .._learning.members import Members
from .._training_set.cell_sample import CellSample
from .bench import Bench
from .settings import Settings
from .unary_course import BALANCE, sample_size

MIN_PIXELS = 30_000
"""On fewer labelled pixels a head adds nothing to the trees."""
MAX_STAGES = 3
STAGE_GAIN = 0.97
"""A later stage costs as much as the first, so it must bring the held-out loss below this share."""
N_UNITS = 48
MAX_STEPS = 2000
BOX_HALVES = (2, 6, 16)
PROBE_CELLS = 40_000
SPARED_ERRORS = 0.03
"""The share of the held-out errors that may lie in cells which later steps skip."""


def fit_stages(bench: Bench, settings: Settings) -> tuple[Bench, float]:
    """Return the bench whose priors are the last stage's held-out energies, and the doubt below
    which they are as good as final."""
    run, doubt, loss = bench.run, 0.0, np.inf
    for index in range(settings.n_stages or MAX_STAGES):
        members, data = _fit_stage(bench, settings, doubt), bench.data
        probe = data.draw(PROBE_CELLS, np.random.default_rng(bench.seed), BALANCE)
        energies = members.on_sample(probe)
        before, loss = loss, _loss(probe, energies)
        run.progress.say(f"stage {index + 1}: held-out loss {loss:.4f}")
        if settings.n_stages is None and not loss < STAGE_GAIN * before:
            break
        featurizer = replace(data.featurizer, stages=(*data.featurizer.stages, members.whole))
        priors = run.threads.map(members.on_patch, data.patches)
        bench = replace(bench, data=data.with_priors(featurizer, priors, run.threads))
        doubt = _least_doubt(probe, energies) if bench.capacity == 1 else 0.0
    return bench, doubt


def _fit_stage(bench: Bench, settings: Settings, doubt: float) -> Members:
    data, size = bench.data.in_doubt(doubt, bench.run.threads), sample_size(bench, settings)
    sample = data.draw(size, bench.run.rng, BALANCE, settings.symmetries or (0,))
    n_steps = int(np.clip(min(bench.data.n_cells / 200, size / 80), 50, MAX_STEPS))
    tests = _tests(bench, settings)
    return fit_head(sample, bench.data.folds, tests, N_UNITS, n_steps, doubt, bench.run)


def _tests(bench: Bench, settings: Settings) -> Tests:
    """Return every plane at the cell, and the means of the marginals over boxes around it."""
    featurizer = bench.data.featurizer
    tests = [box_tests(np.flatnonzero(bench.proposer(settings).plane_odds))]
    if bench.data.priors and featurizer.context is not None:
        shown = featurizer.n_planes - featurizer.n_context + np.arange(featurizer.context.n_shown)
        halves = {min(half, settings.reach or 0) for half in BOX_HALVES} - {0}
        tests += [box_tests(shown, 0, h // featurizer.channels.cell_size) for h in sorted(halves)]
    return np.concatenate(tests)


def _loss(probe: CellSample, energies: NDArray[np.float32]) -> float:
    return mean_log_loss(softmin(energies - np.log(probe.emphasis)), probe.labels, probe.weights)


def _least_doubt(probe: CellSample, energies: NDArray[np.float32]) -> float:
    """Return a doubt below which lie few of the errors, with every class counting alike.

    A quarter of the probe stays above it, so that there is always something to learn from.
    """
    doubts = doubt_of(energies)
    errors = (energies.argmin(axis=1) != probe.labels) / np.bincount(probe.labels)[probe.labels]
    order = np.argsort(doubts, kind="stable")
    n_spared = np.searchsorted(np.cumsum(errors[order]), SPARED_ERRORS * errors.sum(), "right")
    return float(doubts[order[min(n_spared, len(order) * 3 // 4)]]) * (len(order) > 1000)
