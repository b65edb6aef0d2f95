"""Trees grown by information gain: on labels for a forest, on label tuples for a factor type."""

from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

from .._features.split_tests import Proposer
from .._graph.energies import ABSENT
from .._runtime.threads import SERIAL, Threads
from .._training_set.cell_sample import CellSample
from .._trees.candidates import Candidates, Grown
from .._trees.forest import Forest
from .._trees.grower import InformationGain
from .._validation.offsets import Scope
from .boosting import TreeSize

FACTOR_CANDIDATES = 384


def grow_forest(
    sample: CellSample,
    size: TreeSize,
    proposer: Proposer,
    rng: np.random.Generator,
    threads: Threads,
) -> list[Grown]:
    """Grow unary trees, each on a random half of the cells, and two on one set of candidates."""
    candidates = Candidates.drawn(
        sample.sites, sample.labels, proposer, size.n_candidates, rng, threads
    )

    def grow_one(own: np.random.Generator) -> Grown:
        rows = np.sort(own.permutation(len(sample))[: len(sample) // 2 + 1]).astype(np.int32)
        labels, weights = sample.labels[rows], sample.weights[rows]
        criterion = InformationGain(candidates.bins, rows, size.min_leaf, labels, weights)
        return candidates.grow(criterion, size.max_depth, size.n_tried, own)

    grown: list[Grown] = []
    while len(grown) < size.n_trees:
        if grown:
            gains = np.sum([one.gains for one in grown[-2:]], axis=0)
            candidates.renew(gains, proposer)
        count = min(2, size.n_trees - len(grown))
        grown += threads.map(grow_one, rng.spawn(count))
    return grown


def around(
    sample: CellSample,
    arrays: Sequence[NDArray[np.int32]] | Mapping[int, NDArray[np.int32]],
    offset: NDArray[np.int32],
) -> NDArray[np.int32]:
    """Read one array for each patch at ``offset`` from the cells; ``ABSENT`` outside it."""
    parts = []
    for patch, cells in sample.by_patch():
        moved = np.array(cells) + offset[:, None]
        inside = ((moved >= 0) & (moved < np.array(arrays[patch].shape)[:, None])).all(axis=0)
        parts.append(np.where(inside, arrays[patch][tuple(moved * inside)], ABSENT))
    return np.concatenate(parts).astype(np.int32)


def grow_factor_tree(
    scope: Scope,
    sample: CellSample,
    labels: Sequence[NDArray[np.int32]],
    depth: int,
    min_leaf: int,
    proposer: Proposer,
    rng: np.random.Generator,
    agreement_only: bool,
) -> Forest:
    """Grow a tree on the label tuples of the factors anchored at the cells.

    With ``agreement_only`` the target is just whether the labels are equal. That leaves it to
    the unary trees to tell the classes apart, and spends a shallow tree on finding boundaries.
    """
    tuples = np.stack([around(sample, labels, offset) for offset in scope])
    rows = np.flatnonzero((tuples != ABSENT).all(axis=0))
    if not depth or not len(rows):
        return Forest.stump()
    sample, tuples = sample.take(rows), tuples[:, rows].astype(np.int64)
    if agreement_only:
        codes = (tuples == tuples[0]).all(axis=0)
    else:
        codes = np.ravel_multi_index(tuple(tuples), tuples.max(axis=1) + 1)
    targets = np.unique(codes, return_inverse=True)[1].astype(np.int32)
    n_tests = FACTOR_CANDIDATES // (3 if agreement_only else 1)
    tests = proposer.draw_for_scope(scope, n_tests, 0.7 if agreement_only else 0.2, rng)
    candidates = Candidates(sample.sites, targets, tests, rng, SERIAL)
    everyone = np.arange(len(rows), dtype=np.int32)
    criterion = InformationGain(candidates.bins, everyone, min_leaf, targets, sample.weights)
    return candidates.grow(criterion, depth, n_tests, rng).tree
