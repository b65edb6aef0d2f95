"""The settings of boosted unary trees, and the small pilot fits by which they are chosen."""

from dataclasses import replace

import numpy as np

from .._features.symmetry import candidates, combinations
from .._learning.boosting import Growth
from .._learning.unary_fit import UnaryFit, fit_unary
from .._model.probabilities import mean_log_loss, softmin
from .._runtime.run import Run
from .bench import Bench
from .settings import Settings

BALANCE = 0.5
PILOT_TREES = 48
PILOT_SAMPLES = 40_000


def sample_size(bench: Bench, settings: Settings) -> int:
    """Return how many cells the trees see, counting mirror images."""
    n_labelled = bench.data.n_cells
    return min(settings.n_samples(n_labelled), n_labelled * len(settings.symmetries or (0,)))


def default_sigma(size: int) -> float:
    return float((1 + size / 4000) ** -0.5)


def settle_trees(bench: Bench, settings: Settings) -> Settings:
    """Fill in the trees' number and size, from the number of cells."""
    size = sample_size(bench, settings)
    return settings.fill(
        n_estimators=bench.preset.n_trees
        or (800 if size > 50_000 and not bench.data.priors else 400),
        max_depth=bench.preset.depth,
        min_samples_leaf=1 + size // 10_000,
    )


def boost_trees(bench: Bench, settings: Settings, pilot_seed: int | None = None) -> UnaryFit:
    """Fit the unary trees; or, with a seed, a few of them on a small sample."""
    data, run, size = bench.data, bench.run, sample_size(bench, settings)
    assert settings.n_estimators and settings.max_depth and settings.min_samples_leaf
    n_trees, folds = settings.n_estimators, data.folds
    if pilot_seed is not None:
        # All pilots draw alike, so that they differ by their settings and not by luck.
        run = Run(np.random.default_rng(pilot_seed), run.threads)
        folds, size = folds[:2], min(size, PILOT_SAMPLES)
        n_trees = min(PILOT_TREES, max(n_trees // 4, 2))
    sample = data.draw(size, run.rng, BALANCE, settings.symmetries or (0,))
    n_candidates = settings.n_candidates(256 if pilot_seed is not None or size < 20_000 else 512)
    growth = Growth(
        n_trees,
        settings.max_depth,
        settings.min_samples_leaf,
        n_candidates,
        settings.n_tried(n_candidates, bench.preset.tried_share),
        rate=min((0.5 if data.priors else 1.0) * 1.8 / (n_trees / len(folds)) ** 0.5, 0.5),
        ridge=(settings.unary_sigma or default_sigma(size)) ** -2,
        share=min(40_000 / len(sample), 0.3),
    )
    return fit_unary(data, sample, folds[:n_trees], growth, bench.proposer(settings), run)


def run_pilot(bench: Bench, settings: Settings, seed: int) -> UnaryFit:
    pilot = boost_trees(bench, settle_trees(bench, replace(settings, symmetries=(0,))), seed)
    bench.run.progress.say(
        f"pilot at stride {settings.stride}: held-out loss {pilot.boosted.loss:.3f}, "
        f"mean class error {pilot.error:.3f}"
    )
    return pilot


def choose_symmetries(bench: Bench, pilot: UnaryFit) -> tuple[int, ...]:
    """Return the flips and swaps under which the pilot labels held-out cells about as well."""
    data, sample, rows = bench.data, pilot.sample, pilot.held_out
    generators = candidates(data.featurizer.channels)
    if not generators or not len(rows):
        return (0,)
    held_out = sample.take(rows[:: len(rows) // 8000 + 1])
    prior = held_out.gather(data.priors) if data.priors else 0.0
    members = {fold: pilot.unary.member(fold) for fold in np.unique(held_out.folds).tolist()}
    shift = pilot.unary.bias - np.log(sample.emphasis / data.class_factors)

    def loss(symmetry: int) -> float:
        sites = replace(held_out.sites, symmetry=np.full(len(held_out), symmetry))
        energies = np.zeros((len(held_out), len(shift))) + pilot.unary.keep * prior + shift
        for fold, member in members.items():
            own = np.flatnonzero(held_out.folds == fold)
            leaves = member.forest.leaves_of(sites.take(own).responses(member.forest.tests))
            energies[own] += member.tables[leaves].sum(axis=0)
        return mean_log_loss(softmin(energies), held_out.labels, held_out.weights)

    plain, *mirrored = bench.run.threads.map(loss, [0, *generators])
    # Where the loss is tiny, even a small part of the gain would be a large part of the errors.
    gain = min(max(pilot.start_loss - plain, 0), 2 * plain + 0.05)
    allowed = bench.preset.symmetry_tolerance * gain + plain / np.sqrt(len(held_out))
    bench.run.progress.say(f"held-out loss {plain:.3f}; on mirror images {np.round(mirrored, 3)}")
    return combinations(
        [g for g, own in zip(generators, mirrored, strict=True) if own <= plain + allowed]
    )


def choose_sigma(bench: Bench, settings: Settings, pilot: UnaryFit, seed: int) -> float:
    """Return the prior on the leaves' weights: the usual one, unless a tighter one is better."""
    tighter = replace(settings, unary_sigma=default_sigma(len(pilot.sample)) / 3, symmetries=(0,))
    better = boost_trees(bench, tighter, seed).boosted.loss < pilot.boosted.loss * 0.98
    return default_sigma(sample_size(bench, settings)) / (3 if better else 1)
