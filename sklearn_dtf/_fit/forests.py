"""Trees that are grown on the labels themselves: at random, or by information gain."""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from .._features.integrals import HALF_RANGE
from .._features.split_tests import Proposer, Tests
from .._inference.energies import ABSENT
from .._trees.candidates import Candidates, Grown
from .._trees.forest import Forest, tree_from_splits
from .._trees.grower import InformationGain
from .._trees.random_cuts import grow_at_random
from .._utils.params import Scope
from .._utils.progress import Run
from .._utils.threads import SERIAL
from .boosting import CANDIDATES_PER_TRY, N_CANDIDATES
from .settings import Settings
from .training_set import Sample

N_LEVELS = 256
"""Random trees see each response as one byte."""
AGREEMENT_TESTS, TUPLE_TESTS = (128, 0.7), (384, 0.2)
"""The candidates of a factor's tree, and the share of them that read between its cells. Whether
labels agree shows in the edges between them, and which labels they are shows at the cells."""


def grow_random_trees(
    sample: Sample, tests: Tests, n_trees: int, shrinkage: float, settings: Settings, run: Run
) -> tuple[Forest, NDArray[np.float32]]:
    """Grow extremely randomised trees on some tests. Return them, and each node's class shares."""
    # Even bins will do: a feature map is spread evenly over its range, whatever the labels are.
    width = np.float32(2 * HALF_RANGE / N_LEVELS)
    levels = np.ceil((sample.sites.responses(tests) + np.float32(HALF_RANGE)) / width) - 1
    bins = levels.clip(0, N_LEVELS - 1).T.astype(np.uint8, order="C")
    n_tried = settings.n_tried(len(tests), math.isqrt(len(tests)))
    limits = sample.n_classes, settings.max_depth, settings.min_samples_leaf, n_tried

    def grow(seed: int) -> tuple[Forest, NDArray[np.float64]]:
        column, limit, left, gain, masses, depth = grow_at_random(
            bins, sample.labels, sample.weights, *limits, seed
        )
        thresholds = np.asarray((limit + 1) * width - HALF_RANGE, np.float32)
        thresholds[left == np.arange(len(left))] = np.inf
        return tree_from_splits(tests, column, thresholds, left, gain, depth), masses

    seeds = np.random.SeedSequence(run.seed).generate_state(n_trees, np.uint64).tolist()
    trees, masses = zip(*run.threads.imap(grow, seeds), strict=True)
    forest, by_class = Forest.join(trees), np.concatenate(masses)
    totals = by_class.sum(axis=1, keepdims=True)
    shares = by_class / totals

    # A node's shares are the sum of the changes on the way to it, each shrunk by its parent's size.
    changes, inner = shares.copy(), np.flatnonzero(~forest.is_leaf)
    for children in (forest.left[inner], forest.left[inner] + 1):
        changes[children] = (shares[children] - shares[inner]) / (1 + shrinkage / totals[inner])
    return forest, np.asarray(forest.paths() @ changes, np.float32)


def grow_forest(sample: Sample, proposer: Proposer, settings: Settings, run: Run) -> list[Grown]:
    """Grow unary trees by information gain, each on a random half of the cells."""
    n_candidates = settings.n_candidates(N_CANDIDATES // 2)
    n_tried = settings.n_tried(n_candidates, n_candidates // CANDIDATES_PER_TRY)
    candidates = Candidates.drawn(
        sample.sites, sample.labels, proposer, n_candidates, run.rng, run.threads
    )

    def grow(rng: np.random.Generator) -> Grown:
        rows = np.sort(rng.permutation(len(sample))[: len(sample) // 2 + 1]).astype(np.int32)
        labels, weights = sample.labels[rows], sample.weights[rows]
        min_leaf = settings.min_samples_leaf
        criterion = InformationGain(candidates.bins, rows, min_leaf, labels, weights)
        return candidates.grow(criterion, settings.max_depth, n_tried, rng)

    # Two trees share one set of candidates, whose worst are then replaced.
    grown = run.threads.map(grow, run.rng.spawn(min(2, settings.n_estimators)))
    while len(grown) < settings.n_estimators:
        candidates.renew(grown[-1].gains + grown[-2].gains, proposer)
        grown += run.threads.map(grow, run.rng.spawn(min(2, settings.n_estimators - len(grown))))
    return grown


def grow_factor_tree(
    scope: Scope,
    sample: Sample,
    labels: Sequence[NDArray[np.int32]],
    proposer: Proposer,
    rng: np.random.Generator,
    *,
    depth: int,
    min_leaf: int,
    agreement_only: bool,
) -> Forest:
    """Grow a tree on the label tuples of the factors that are anchored at the sampled cells.

    With ``agreement_only`` the target is just whether the labels are equal. That leaves it to
    the unary model to tell the classes apart, and spends a shallow tree on finding outlines.
    """
    tuples = np.stack([sample.gather_beside(labels, offset) for offset in scope])
    rows = np.flatnonzero((tuples != ABSENT).all(axis=0))
    if not depth or not len(rows):
        return Forest.stump()
    sample, tuples = sample.take(rows), tuples[:, rows].astype(np.int64)
    if agreement_only:
        codes = (tuples == tuples[0]).all(axis=0)
    else:
        codes = np.ravel_multi_index(tuple(tuples), tuples.max(axis=1) + 1)
    targets = np.unique(codes, return_inverse=True)[1].astype(np.int32)
    n_tests, share_between = AGREEMENT_TESTS if agreement_only else TUPLE_TESTS
    tests = proposer.draw_for_scope(scope, n_tests, share_between, rng)
    candidates = Candidates(sample.sites, targets, tests, rng, SERIAL)
    every_row = np.arange(len(rows), dtype=np.int32)
    criterion = InformationGain(candidates.bins, every_row, min_leaf, targets, sample.weights)
    return candidates.grow(criterion, depth, n_tests, rng).tree
