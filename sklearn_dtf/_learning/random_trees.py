"""Extremely randomised trees that vote. With few labels their average is steadier than boosting."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from .._features.integrals import HALF_RANGE
from .._features.split_tests import Tests, box_tests
from .._graph.unary import Unary
from .._runtime.run import Run
from .._training_set.cell_sample import CellSample
from .._training_set.training_set import PROBE_CELLS, TrainingSet
from .._trees.forest import Forest, tree_from_splits
from .._trees.random_cuts import grow_at_random
from .boosting import TreeSize
from .learner import Base, Fold, PerFold


@dataclass(frozen=True)
class RandomTrees:
    """Trees on the planes at the cell itself. The fits without a fold share as many among them."""

    size: TreeSize
    strength: float
    """The energy by which all trees together favour a class that all of them vote for."""
    colour_odds: float
    """How much oftener than another plane a colour is tried."""
    shrinkage: float
    """A split of so few cells counts half. Many of the last ones only set a correction apart."""
    margin: float
    """If not 0, the energy by which each labelled cell is made to prefer its label."""

    def fit(self, data: TrainingSet, base: Base, run: Run) -> PerFold:
        sample = data.draw(min(3 * PROBE_CELLS, data.n_samples), run.rng)
        odds = np.sign(data.proposer.plane_odds[: data.featurizer.first_context])
        odds[data.featurizer.channels.colour_planes] *= self.colour_odds
        tests, odds = box_tests(np.flatnonzero(odds)), odds[odds > 0]

        def without(fold: Fold) -> Unary:
            if not (self.strength or (self.margin and fold is None)):
                return Unary.without_trees(1.0, np.zeros(data.n_classes))
            n_trees = -(-self.size.n_trees // (1 if fold is None else len(data.folds)))
            cells, size = (
                sample.take(sample.rows_without(fold)),
                replace(self.size, n_trees=n_trees),
            )
            forest, votes, leaves = grow_voting(cells, tests, odds, size, self.shrinkage, run)
            tables = np.float32(-self.strength / n_trees) * votes
            if self.margin and fold is None:
                others = np.asarray(sample.start(base[None])[0] + data.class_shift, np.float32)
                adjust_leaves_to_match_labels(tables, leaves, others, sample.labels, self.margin)
            return Unary(forest, tables, 0 * forest.roots, 1.0, np.zeros_like(tables[0]))

        return without


def grow_voting(
    sample: CellSample,
    tests: Tests,
    odds: NDArray[np.float64],
    size: TreeSize,
    shrinkage: float,
    run: Run,
) -> tuple[Forest, NDArray[np.float32], NDArray[np.int32]]:
    """Return the trees, the classes' shares in their nodes, and each tree's leaf of each cell."""
    # Even bins will do: the planes are spread evenly, by knots that no label has touched.
    width = np.float32(2 * HALF_RANGE / 256)
    levels = np.ceil((sample.sites.responses(tests) + np.float32(HALF_RANGE)) / width) - 1
    bins, marks = levels.clip(0, 255).astype(np.uint8), np.cumsum(odds) / odds.sum()
    cells = bins, marks, np.arange(len(sample)), sample.labels, sample.weights
    limits = len(sample.emphasis), size.max_depth, size.min_leaf, size.n_tried

    def grow(index: int) -> tuple[Forest, NDArray[np.float64], NDArray[np.int32]]:
        column, limit, left, gain, masses, depth, leaves = grow_at_random(
            *cells, *limits, run.seed + (index << 32)
        )
        edges = np.asarray((limit + 1) * width - HALF_RANGE, np.float32)
        edges[left == np.arange(len(left))] = np.inf
        return tree_from_splits(tests, column, edges, left, gain, depth), masses, leaves

    trees, masses, leaves = zip(*run.threads.imap(grow, range(size.n_trees)), strict=True)
    forest, shares = Forest.join(trees), np.concatenate(masses)
    totals, inner = shares.sum(axis=1, keepdims=True), np.flatnonzero(~forest.is_leaf)
    steps = (shares := shares / totals).copy()
    for children in (forest.left[inner], forest.left[inner] + 1):
        steps[children] = (shares[children] - shares[inner]) / (1 + shrinkage / totals[inner])
    votes = np.asarray(forest.paths() @ steps, np.float32)
    return forest, votes, np.stack(leaves) + forest.roots[:, None]


def adjust_leaves_to_match_labels(
    tables: NDArray[np.float32],
    leaves: NDArray[np.int32],
    others: NDArray[np.float32],
    labels: NDArray[np.int32],
    margin: float,
) -> None:
    """Change the trees' weights, in place, so that the cells prefer their labels by ``margin``.

    ``others`` are the energies that the rest of the model gives them. What a cell lacks goes
    mostly to its smallest leaves, so that little else is changed. That may take from another cell
    in them, so it is repeated a few times.
    """
    cells, shares = np.arange(len(labels)), 1 / np.bincount(leaves.ravel())[leaves]
    shares /= shares.sum(axis=0)
    for _ in range(4):
        energies = others + sum(tables.take(own, axis=0) for own in leaves)
        right = energies[cells, labels]
        energies[cells, labels] = np.inf
        lack = margin - (energies.min(axis=1) - right)
        if not len(short := np.flatnonzero(lack > 0)):
            break
        raises = np.zeros_like(tables)
        np.maximum.at(raises, (leaves[:, short], labels[short]), shares[:, short] * lack[short])
        tables -= raises
