"""The unary model of any capacity: boosted trees, mixed with what few labels can carry.

That is a linear head and voting trees, on the planes at the cell itself.
"""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from .._features.split_tests import box_tests
from .._graph.unary import Unary
from .._learning.head_fit import fit_linear_head
from .._learning.members import Members
from .._learning.voting import Voters, fit_voters, obey
from .._training_set.cell_sample import CellSample, emphasis_of
from .._training_set.patches import class_counts
from .bench import Bench
from .settings import Settings
from .unary_course import BALANCE, boost_trees, default_sigma, sample_size, settle_trees

N_TREES = 32
MAX_DEPTH = 20
MAX_CELLS = 50_000
LINEAR_SHARE = 0.5
LINEAR_VARIANCE = 4.0
"""The prior's variance on a standardised plane's weight, times the number of cells."""
COLOUR_ODDS = 8.0
SHAPE_ODDS = 3.0
"""How much oftener than a texture the trees try a colour, and a smoothing or a curvature."""
CLICKS = 30
"""Cells of a class so few tell its colour, and hardly its texture."""
SHARE_POWER = 0.5
PAINTED_POWER = 0.4
UNPAINTED_CELLS = 3000


def settle_sizes(bench: Bench, settings: Settings) -> Settings:
    """Fill in the number and size of the trees, and the prior on their weights."""
    settings = settings.fill(unary_sigma=default_sigma(sample_size(bench, settings)))
    if not bench.capacity:
        return settings.fill(n_estimators=N_TREES, max_depth=MAX_DEPTH, min_samples_leaf=1)
    full = settle_trees(bench, settings)
    assert full.n_estimators
    n_trees = round(full.n_estimators * bench.capacity) + N_TREES * (bench.capacity < 1)
    return replace(full, n_estimators=settings.n_estimators or n_trees)


def fit_unary_model(bench: Bench, settings: Settings, doubt: float) -> Members:
    assert settings.n_estimators
    if not bench.capacity or (bench.capacity < 1 and settings.n_estimators == 1):
        return _add_simple_models(replace(bench, capacity=0), settings, settings.n_estimators, None)
    n_voters = min(N_TREES, settings.n_estimators // 2) * (bench.capacity < 1)
    fit = boost_trees(
        bench, replace(settings, n_estimators=settings.n_estimators - n_voters), doubt
    )
    boosted = Members.of_boosted(fit.unary)
    if n_voters:
        return _add_simple_models(bench, settings, n_voters, boosted)
    shift = _class_shift(bench, settings, boosted.whole)
    return boosted.map(lambda own: own.scaled(1, shift))


def _add_simple_models(
    bench: Bench, settings: Settings, n_trees: int, boosted: Members | None
) -> Members:
    data, run, rest = bench.data, bench.run, 1 - bench.capacity
    size = min(settings.n_samples(data.n_labelled), MAX_CELLS)
    balance = BALANCE if bench.preset.shows_shares else 1.0
    sample = data.draw(size, np.random.default_rng(bench.seed), balance)
    odds = _odds(bench, settings, sample)
    tests, folds = (
        box_tests(planes := np.flatnonzero(odds)),
        data.folds * (bench.holds_out or bench.can_validate),
    )
    looseness = (settings.unary_sigma or 1) / default_sigma(len(sample)) if rest == 1 else 1
    sigma = (LINEAR_VARIANCE / len(sample)) ** 0.5 * looseness
    linear = fit_linear_head(sample, folds, tests, sigma, run.threads)
    assert settings.max_depth and settings.min_samples_leaf
    depth = settings.max_depth if boosted is None else MAX_DEPTH
    n_tried = settings.n_tried(len(tests), len(tests) ** -0.5)
    voters = Voters(
        tests, odds[planes], n_trees, depth, settings.min_samples_leaf, n_tried, bench.seed
    )
    trees, leaves = fit_voters(sample, folds, voters, run.threads)
    linear_share = LINEAR_SHARE / _scarcity(sample)
    trees = trees.map(lambda own: own.scaled(rest * (1 - linear_share)))
    parts = [linear.map(lambda own: own.scaled(rest * linear_share))]
    parts += [boosted.map(lambda own: own.scaled(bench.capacity))] if boosted else []
    others = Members.sum(parts)
    shift = _class_shift(bench, settings, Unary.sum([others.whole, trees.whole]))
    others = others.map(lambda own: own.scaled(1, shift))
    if not bench.preset.shows_shares:
        given = others.whole.at(sample.sites, sample.prior)
        trees = replace(trees, whole=obey(trees.whole, leaves, given, sample.labels))
    return Members.sum([others, trees])


def _scarcity(sample: CellSample) -> float:
    """Return about 1 for strokes, and far more for clicks."""
    return float(1 + (CLICKS * len(np.unique(sample.labels)) / len(sample)) ** 2)


def _class_shift(bench: Bench, settings: Settings, unary: Unary) -> NDArray[np.float64]:
    """Return the energies that take the classes' shares among the labels to those wanted.

    The areas' shares have two witnesses, and each is trusted only to a power: how much of each
    class was painted, and how much of it the model finds among the unpainted cells.
    """
    wanted = -np.log(bench.data.class_factors)
    if bench.preset.shows_shares or settings.knows_shares:
        return wanted
    counts = class_counts(bench.data.patches, bench.data.n_classes).sum(axis=0)
    even = -np.log(emphasis_of(counts, 1.0))
    anywhere = bench.data.anywhere(UNPAINTED_CELLS, np.random.default_rng(bench.seed))
    found = (unary.at(*anywhere) + even).argmin(axis=1)
    shares = np.bincount(found, minlength=len(even)) / len(found)
    return wanted + (1 - PAINTED_POWER) * even - SHARE_POWER * np.log(shares + 0.01)


def _odds(bench: Bench, settings: Settings, sample: CellSample) -> NDArray[np.float64]:
    """Return how often each plane is tried: colours more than textures, and position never."""
    channels = bench.data.featurizer.channels
    odds = np.sign(bench.proposer(settings).plane_odds)
    colours = channels.planes_of("channel", "component")
    colours += [
        plane
        for plane, name in enumerate(channels.names)
        if name.kind in ("tone", "region") and not name.number
    ]
    odds[channels.planes_of("tone", "curvature")] *= SHAPE_ODDS
    odds[colours] = np.sign(odds[colours]) * COLOUR_ODDS * _scarcity(sample)
    odds[channels.planes_of("position")] = 0
    return odds
