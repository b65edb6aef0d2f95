"""The settings of boosted unary trees, and the small pilot fits by which they are chosen."""

from dataclasses import replace

import numpy as np

from .._features.symmetry import candidates, combinations
from .._graph.probabilities import mean_log_loss, softmin
from .._learning.boosting import Growth
from .._learning.members import Members
from .._learning.unary_fit import UnaryFit, fit_unary
from .._runtime.run import Run
from .bench import Bench
from .settings import Settings

BALANCE = 0.5
PILOT_TREES = 48
PILOT_SAMPLES = 40_000
DEAR_STRIDE = 2
"""Beyond this stride, further trees add little to the time that a pixel takes."""


def sample_size(bench: Bench, settings: Settings) -> int:
    """Return how many cells the trees see, counting mirror images."""
    data = bench.data
    return min(settings.n_samples(data.n_labelled), data.n_cells * len(settings.symmetries or (0,)))


def default_sigma(size: int) -> float:
    return float((1 + size / 4000) ** -0.5)


def settle_trees(bench: Bench, settings: Settings) -> Settings:
    """Fill in the trees' number and size, from the number of cells."""
    size = sample_size(bench, settings)
    return settings.fill(
        n_estimators=800 if size > 50_000 and not bench.data.priors else 400,
        max_depth=6,
        min_samples_leaf=1 + size // 10_000,
    )


def boost_trees(
    bench: Bench, settings: Settings, doubt: float = 0.0, is_pilot: bool = False
) -> UnaryFit:
    """Fit the unary trees on the cells in so much doubt; a pilot, a few on a small sample."""
    data, run, size = bench.data, bench.run, sample_size(bench, settings)
    assert settings.n_estimators and settings.max_depth and settings.min_samples_leaf
    n_trees, folds = settings.n_estimators, data.folds
    if is_pilot:
        # All pilots draw alike, so that they differ by their settings and not by luck.
        run = Run(np.random.default_rng(bench.seed), run.threads)
        folds, size = folds[:2], min(size, PILOT_SAMPLES)
        n_trees = min(PILOT_TREES, max(n_trees // 4, 2))
    unsure = data.in_doubt(doubt, run.threads)
    sample = unsure.draw(size, run.rng, BALANCE, settings.symmetries or (0,))
    n_candidates = settings.n_candidates(256 if is_pilot or size < 20_000 else 512)
    growth = Growth(
        n_trees,
        settings.max_depth,
        settings.min_samples_leaf,
        n_candidates,
        settings.n_tried(n_candidates, bench.preset.tried_share),
        rate=min((0.5 if data.priors else 1.0) * 1.8 / (n_trees / len(folds)) ** 0.5, 0.5),
        ridge=(settings.unary_sigma or default_sigma(size)) ** -2,
        share=min(40_000 / len(sample), 0.3),
        stops=bench.capacity == 1,
        is_dear=(settings.stride or 1) <= DEAR_STRIDE,
    )
    fit = fit_unary(sample, folds[:n_trees], growth, bench.proposer(settings), run)
    return replace(fit, unary=replace(fit.unary, doubt=doubt))


def run_pilot(bench: Bench, settings: Settings) -> UnaryFit:
    settings = settle_trees(bench, replace(settings, symmetries=(0,)))
    pilot = boost_trees(bench, settings, is_pilot=True)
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
    members = Members.of_boosted(pilot.unary)

    def loss(symmetry: int) -> float:
        sites = replace(held_out.sites, symmetry=np.full(len(held_out), symmetry))
        energies = members.on_sample(replace(held_out, sites=sites)) - np.log(sample.emphasis)
        return mean_log_loss(softmin(energies), held_out.labels, held_out.weights)

    plain, *mirrored = bench.run.threads.map(loss, [0, *generators])
    # Where the loss is tiny, even a small part of the gain would be a large part of the errors.
    gain = min(max(pilot.start_loss - plain, 0), 2 * plain + 0.05)
    allowed = bench.preset.symmetry_tolerance * gain + plain / np.sqrt(len(held_out))
    bench.run.progress.say(f"held-out loss {plain:.3f}; on mirror images {np.round(mirrored, 3)}")
    return combinations(
        [g for g, own in zip(generators, mirrored, strict=True) if own <= plain + allowed]
    )


def choose_sigma(bench: Bench, settings: Settings, pilot: UnaryFit) -> float:
    """Return the prior on the leaves' weights: the usual one, unless a tighter one is better."""
    tighter = replace(settings, unary_sigma=default_sigma(len(pilot.sample)) / 3, symmetries=(0,))
    better = run_pilot(bench, tighter).boosted.loss < pilot.boosted.loss * 0.98
    return default_sigma(sample_size(bench, settings)) / (3 if better else 1)
