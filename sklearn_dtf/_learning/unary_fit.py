"""Boosted unary trees, and the small pilot fits by which their settings are chosen."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from .._features.symmetry import candidates, combinations
from .._graph.unary import Unary
from .._model.probabilities import mean_log_loss, softmin
from .._runtime.progress import QUIET
from .._training_set.cell_sample import CellSample
from .._training_set.patches import count_cells
from .._training_set.training_set import Data
from .boosting import Boosted, Growth, boost
from .settings import Settings

BALANCE = 0.5
TRIED_SHARE = {"points": 1 / 32, "strokes": 1 / 64}
"""Of the many splits that part a few labels, the best is no truer than the others."""
PILOT_TREES = 48
PILOT_SAMPLES = 40_000
SYMMETRY_TOLERANCE = {"dense": 0.04, "points": 0.1, "strokes": 0.2}
"""The share of its gain that a model may lose on mirror images that count as likely ones."""


@dataclass(frozen=True)
class UnaryFit:
    unary: Unary
    sample: CellSample
    boosted: Boosted
    start_loss: float
    held_out: NDArray[np.intp]
    """The variables that one of the members has not seen."""

    @property
    def error(self) -> float:
        """The held-out error, averaged over the classes."""
        labels = self.sample.labels[self.held_out]
        wrong = self.boosted.energies[self.held_out].argmin(axis=1) != labels
        sizes = np.bincount(labels)
        return float(np.mean(np.bincount(labels, wrong)[sizes > 0] / sizes[sizes > 0]))


def sample_size(data: Data, settings: Settings) -> int:
    """Return how many variables the trees see, counting mirror images."""
    n_labelled = count_cells(data.patches)
    return min(settings.n_samples(n_labelled), n_labelled * len(settings.symmetries or (0,)))


def settle_trees(data: Data, settings: Settings) -> Settings:
    """Fill in the trees' number and size, from the number of variables."""
    size = sample_size(data, settings)
    few = data.source.style == "strokes"
    return settings.fill(
        n_estimators=96 if few else 800 if size > 50_000 and not data.priors else 400,
        max_depth=4 if few else 6,
        min_samples_leaf=1 + size // 10_000,
    )


def fit_unary(data: Data, settings: Settings, pilot: bool = False) -> UnaryFit:
    source, size = data.source, sample_size(data, settings)
    assert settings.n_estimators and settings.max_depth and settings.min_samples_leaf
    n_trees, folds = settings.n_estimators, data.folds
    rng = source.rng
    if pilot:
        # All pilots draw alike, so that they differ by their settings and not by luck.
        rng = np.random.default_rng(source.pilot_seed)
        folds, size = folds[:2], min(size, PILOT_SAMPLES)
        n_trees = min(PILOT_TREES, max(n_trees // 4, 2))
    sample = data.draw(size, BALANCE, settings.symmetries or (0,), rng)
    n_candidates = settings.n_candidates(256 if pilot or size < 20_000 else 512)
    growth = Growth(
        n_trees,
        settings.max_depth,
        settings.min_samples_leaf,
        n_candidates,
        settings.n_tried(n_candidates, TRIED_SHARE.get(source.style, 1 / 8)),
        rate=min((0.5 if data.priors else 1.0) * 1.8 / (n_trees / len(folds)) ** 0.5, 0.5),
        ridge=(settings.unary_sigma or default_sigma(size)) ** -2,
        share=min(40_000 / len(sample), 0.3),
    )
    start, keep, bias = _start(data, sample)
    folds = folds[:n_trees]
    progress = QUIET if pilot else source.progress
    boosted = boost(sample, start, folds, growth, data.proposer(), rng, source.threads, progress)
    # The trees are grown with rare classes emphasised; this takes the emphasis out again.
    unary = boosted.unary(folds, keep, bias + np.log(sample.emphasis / source.class_factors))
    start_loss = mean_log_loss(softmin(start), sample.labels, sample.weights)
    return UnaryFit(
        unary, sample, boosted, start_loss, np.flatnonzero(np.isin(sample.folds, folds))
    )


def default_sigma(size: int) -> float:
    return float((1 + size / 4000) ** -0.5)


def _start(
    data: Data, sample: CellSample
) -> tuple[NDArray[np.float32], float, NDArray[np.float64]]:
    """Return the energies that the trees start from, which are ``keep * prior + bias``."""
    n_classes = data.source.n_classes
    if not data.priors:
        shares = np.bincount(sample.labels, sample.weights, n_classes) / len(sample)
        bias = -np.log(shares + 1e-9)
        return np.tile(np.asarray(bias, np.float32), (len(sample), 1)), 0.0, bias
    prior = sample.gather(data.priors)
    bias = -np.log(sample.emphasis)
    keep = min(
        (0.1, 0.25, 0.4, 0.55, 0.7, 0.85, 1.0, 1.2, 1.5),
        key=lambda k: mean_log_loss(softmin(k * prior + bias), sample.labels, sample.weights),
    )
    return np.asarray(keep * prior + bias, np.float32), keep, bias


def choose_symmetries(data: Data, pilot: UnaryFit) -> tuple[int, ...]:
    """Return the flips and swaps under which the pilot labels held-out cells about as well."""
    generators = candidates(data.featurizer.channels)
    sample, rows = pilot.sample, pilot.held_out
    if not generators or not len(rows):
        return (0,)
    held_out = sample.take(rows[:: len(rows) // 8000 + 1])
    prior = held_out.gather(data.priors) if data.priors else 0.0
    members = {fold: pilot.unary.member(fold) for fold in np.unique(held_out.folds).tolist()}
    shift = pilot.unary.bias - np.log(sample.emphasis / data.source.class_factors)

    def loss(symmetry: int) -> float:
        sites = replace(held_out.sites, symmetry=np.full(len(held_out), symmetry))
        energies = np.zeros((len(held_out), len(shift))) + pilot.unary.keep * prior + shift
        for fold, member in members.items():
            own = np.flatnonzero(held_out.folds == fold)
            leaves = member.forest.leaves_of(sites.take(own).responses(member.forest.tests))
            energies[own] += member.tables[leaves].sum(axis=0)
        return mean_log_loss(softmin(energies), held_out.labels, held_out.weights)

    plain, *mirrored = data.source.threads.map(loss, [0, *generators])
    # Where the loss is tiny, even a small part of the gain would be a large part of the errors.
    allowed = SYMMETRY_TOLERANCE[data.source.style] * min(
        max(pilot.start_loss - plain, 0), 2 * plain + 0.05
    )
    allowed += plain / np.sqrt(len(held_out))
    data.source.progress.say(f"held-out loss {plain:.3f}; on mirror images {np.round(mirrored, 3)}")
    return combinations(
        [g for g, own in zip(generators, mirrored, strict=True) if own <= plain + allowed]
    )


def choose_sigma(data: Data, settings: Settings, pilot: UnaryFit) -> float:
    """Return the prior on the leaves' weights: the usual one, unless a tighter one is better."""
    size = len(pilot.sample)
    tighter = replace(settings, unary_sigma=default_sigma(size) / 3, symmetries=(0,))
    better = fit_unary(data, tighter, pilot=True).boosted.loss < pilot.boosted.loss * 0.98
    return default_sigma(sample_size(data, settings)) / (3 if better else 1)
