"""Random trees that vote. With few labels their average is steadier than boosting."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from .._features.integrals import HALF_RANGE
from .._features.split_tests import Tests
from .._graph.unary import Unary
from .._runtime.threads import Threads
from .._training_set.cell_sample import CellSample
from .._trees.forest import Forest, tree_from_splits
from .._trees.random_cuts import grow_at_random
from .members import Members

BIN_WIDTH = 2 * HALF_RANGE / 256
"""Planes are already spread evenly, by knots that no label has touched."""
CERTAINTY = 4.0
"""The energy by which all trees together favour a class that all of them vote for."""
LEAD = 2.0
"""The energy by which a painted cell is made to prefer its own label."""
OBEYING_ROUNDS = 4


@dataclass(frozen=True)
class Voters:
    """How the trees are grown. Their ``tests`` each read one box, and are drawn by ``odds``."""

    tests: Tests
    odds: NDArray[np.float64]
    n_trees: int
    max_depth: int
    min_leaf: int
    n_tried: int
    seed: int


def fit_voters(
    sample: CellSample, folds: list[int], voters: Voters, threads: Threads
) -> tuple[Members, NDArray[np.int32]]:
    """Return the trees, and the ``(n_trees, n_cells)`` leaves of the sample in them.

    The members without a fold share as many trees among them.
    """
    levels = (sample.sites.responses(voters.tests) + np.float32(HALF_RANGE)) / np.float32(BIN_WIDTH)
    bins = (np.ceil(levels) - 1).clip(0, 255).astype(np.uint8)
    marks, n_classes = np.cumsum(voters.odds) / voters.odds.sum(), len(sample.emphasis)
    size = voters.max_depth, voters.min_leaf, voters.n_tried

    def fit(without: int | None, n_trees: int) -> tuple[Unary, NDArray[np.int32]]:
        cells = bins, marks, sample.rows_without(without), sample.labels, sample.weights

        def grow(index: int) -> tuple[Forest, NDArray[np.float64], NDArray[np.int32]]:
            column, limit, left, gain, masses, depth, leaves = grow_at_random(
                *cells, n_classes, *size, voters.seed + (index << 32)
            )
            edges = np.asarray((limit + 1) * BIN_WIDTH - HALF_RANGE, np.float32)
            edges[left == np.arange(len(left))] = np.inf
            return tree_from_splits(voters.tests, column, edges, left, gain, depth), masses, leaves

        trees, masses, leaves = zip(*threads.imap(grow, range(n_trees)), strict=True)
        forest, shares = Forest.join(trees), np.concatenate(masses)
        tables = np.asarray(-CERTAINTY / n_trees * shares / shares.sum(1, keepdims=True), "f4")
        bias = np.asarray(np.log(sample.emphasis), np.float32)
        unary = Unary(forest, tables, np.zeros_like(forest.roots), 0.0, bias)
        return unary, np.stack(leaves) + forest.roots[:, None]

    whole, leaves = fit(None, voters.n_trees)
    each = -(-voters.n_trees // max(len(folds), 1))
    return Members(whole, {fold: fit(fold, each)[0] for fold in folds}), leaves


def obey(
    trees: Unary, leaves: NDArray[np.int32], others: NDArray[np.float32], labels: NDArray[np.int32]
) -> Unary:
    """Return the trees with weights by which the sampled cells prefer their own labels.

    ``others`` are the energies that the rest of the model gives them. What a cell lacks goes
    mostly to its smallest leaves, so that little else is changed.
    """
    tables, cells = trees.tables.copy(), np.arange(len(labels))
    shares = 1 / np.bincount(leaves.ravel())[leaves]
    shares /= shares.sum(axis=0)
    for _ in range(OBEYING_ROUNDS):
        energies = others + trees.bias + sum(tables.take(own, axis=0) for own in leaves)
        right = energies[cells, labels]
        energies[cells, labels] = np.inf
        lack = LEAD - (energies.min(axis=1) - right)
        if not len(short := np.flatnonzero(lack > 0)):
            break
        raises = np.zeros_like(tables)
        np.maximum.at(raises, (leaves[:, short], labels[short]), shares[:, short] * lack[short])
        tables -= raises
    return replace(trees, tables=tables)
