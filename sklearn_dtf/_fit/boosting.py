"""Boosted unary trees: each is grown on what the earlier ones got wrong.

There is one member for each fold, which never sees that fold. Together they predict new images;
alone, each gives the held-out energies of its fold.
"""

import math
from dataclasses import replace
from functools import partial

import numpy as np
from numpy.typing import NDArray

from .._inference.energies import FLOOR, softmin
from .._model.unary import Unary
from .._trees.candidates import Candidates
from .._trees.forest import Forest
from .._trees.grower import N_STATISTICS, NewtonGain
from .._utils.progress import Run
from .loss_kernels import sum_leaves
from .settings import Settings
from .training_set import VALIDATION_CELLS, Sample, TrainingSet

N_CANDIDATES = 512
"""The tests that the trees choose from at a time; half as many on a small sample."""
CANDIDATES_PER_TRY = 8
"""A node tries one candidate in so many."""
LEARNING_RATE, MAX_LEARNING_RATE = 0.9, 0.5
"""The rate is the first over the root of a member's number of trees, and at most the second."""
TREES_PER_TURN = 7
"""After so many trees of each member, the held-out loss is measured and the candidates renewed."""
TOL, PATIENCE, LONG_PATIENCE = 0.002, 2, 8
"""Boosting stops when so many turns have not lowered the held-out loss by this share. On a small
sample, and on strokes or points, that loss is noisy, so it waits longer."""
MAX_STEP = 3.0
"""Of Newton's method in a leaf, where the curvature is small."""
SUBSAMPLE, MIN_ROWS = 0.3, 3000
"""A tree's splits are chosen on this share of the cells; on a small sample, on more."""
SURE_ODDS = 0.05
"""How often a cell that is fitted perfectly is drawn, beside one that is fitted worst."""
LEAST_CURVATURE = 1e-3


def fit_boosted_trees(data: TrainingSet, settings: Settings, run: Run) -> Unary:
    """Return trees that add to the raw predictions, as many as the held-out labels gain from."""
    sample, proposer = data.uncertain().draw(data.n_samples, run.rng), data.proposer()
    is_small = len(sample) < VALIDATION_CELLS
    patience = LONG_PATIENCE if is_small or data.style in ("strokes", "points") else PATIENCE
    n_candidates = settings.n_candidates(N_CANDIDATES // 2 if is_small else N_CANDIDATES)
    # A table's columns get the rule of a random forest.
    is_table, n_columns = data.style == "rows", len(data.featurizer.channels.center)
    usual = math.isqrt(n_columns) if is_table else n_candidates // CANDIDATES_PER_TRY
    n_tried = settings.n_tried(n_candidates, usual)
    candidates = Candidates.drawn(
        sample.sites, sample.labels, proposer, n_candidates, run.rng, run.threads
    )
    folds = data.folds[: settings.n_estimators]
    n_rounds = math.ceil(settings.n_estimators / len(folds))
    rate = min(LEARNING_RATE / math.sqrt(n_rounds), MAX_LEARNING_RATE)
    members = [
        _Member(sample, fold, settings, rate, n_tried, rng)
        for fold, rng in zip(folds, run.rng.spawn(len(folds)), strict=True)
    ]

    losses = [sum(run.threads.map(_Member.held_out_loss, members))]
    turns = range(0, n_rounds, TREES_PER_TURN)
    for done in run.progress.track(turns, len(turns), "growing unary trees"):
        n_trees = min(TREES_PER_TURN, n_rounds - done)
        gains = run.threads.map(
            partial(_Member.grow, candidates=candidates, n_trees=n_trees), members
        )
        losses.append(sum(run.threads.map(_Member.held_out_loss, members)))
        earlier, latest = losses[:-patience], losses[-patience:]
        if done + n_trees == n_rounds or (earlier and min(latest) > (1 - TOL) * min(earlier)):
            break
        candidates.renew(np.sum(gains, axis=0), proposer)

    n_kept = TREES_PER_TURN * int(np.argmin(losses))
    kept = [(member.fold, *tree) for member in members for tree in member.trees[:n_kept]]
    kept = kept[: settings.n_estimators]
    if not kept:
        return Unary.without_trees(1.0, sample.bias())
    owners, trees, tables = zip(*kept, strict=True)
    forest = Forest.join(trees)
    unary = Unary(forest, np.concatenate(tables), np.array(owners, np.int32), 1.0, sample.bias())
    return replace(unary, least_uncertainty=data.least_uncertainty)


class _Member:
    """The trees that never see one fold, and their energies on the whole sample."""

    def __init__(
        self,
        sample: Sample,
        fold: int,
        settings: Settings,
        rate: float,
        n_tried: int,
        rng: np.random.Generator,
    ) -> None:
        self.fold = fold
        self.trees: list[tuple[Forest, NDArray[np.float32]]] = []
        self._settings, self._rate, self._n_tried, self._rng = settings, rate, n_tried, rng
        self._labels, self._weights = sample.labels, sample.weights.copy()
        self._energies = sample.initial_energies().copy()
        held_out = np.flatnonzero(sample.folds == fold)
        if len(held_out) < len(sample):
            self._weights[held_out] = 0
        self._held_out_rows = held_out[:: len(held_out) // VALIDATION_CELLS + 1]
        self._held_out = sample.take(self._held_out_rows)
        self._initial = self._energies[self._held_out_rows]

    def held_out_loss(self) -> float:
        """Return the loss summed over the held-out cells, with the best weight on the trees."""
        of_trees = self._energies[self._held_out_rows] - self._initial
        _, mean = self._held_out.best_scale(of_trees, self._initial)
        return mean * float(self._held_out.weights.sum())

    def grow(self, candidates: Candidates, n_trees: int) -> NDArray[np.float64]:
        """Add trees, and return what each candidate gained in them."""
        settings, gains = self._settings, np.zeros(len(candidates.tests))
        l2 = 1 / settings.unary_sigma**2
        for _ in range(n_trees):
            probabilities = softmin(self._energies)
            rows, statistics = self._draw(probabilities)
            criterion = NewtonGain(
                candidates.bins, rows, settings.min_samples_leaf, statistics, l2, LEAST_CURVATURE
            )
            grown = candidates.grow(criterion, settings.max_depth, self._n_tried, self._rng)
            gradient, curvature = sum_leaves(
                grown.leaves, len(grown.tree), probabilities, self._labels, self._weights
            )
            tables = -self._rate * (gradient / (curvature + l2)).clip(-MAX_STEP, MAX_STEP)
            self._energies += tables.take(grown.leaves, axis=0)
            self.trees.append((grown.tree, tables))
            gains += grown.gains
        return gains

    def _draw(
        self, probabilities: NDArray[np.float32]
    ) -> tuple[NDArray[np.int32], NDArray[np.float32]]:
        """Draw rows, the badly fitted ones more often. Return them, and their statistics.

        A row's statistics are the loss's curvature and then its gradient, weighted so that their
        sums over the drawn rows estimate those over all.
        """
        n_rows, n_classes = probabilities.shape
        right = probabilities.ravel().take(np.arange(n_rows) * n_classes + self._labels)
        odds = self._weights * (np.float32(1 + SURE_ODDS) - right)
        size = max(SUBSAMPLE * n_rows, min((1 - SUBSAMPLE) * n_rows, MIN_ROWS))
        size = min(size, 2 * VALIDATION_CELLS)
        chances = np.minimum(odds * np.float32(size / odds.sum()), 1)
        rows = np.flatnonzero(self._rng.random(n_rows, np.float32) < chances).astype(np.int32)

        gradient = probabilities.take(rows, axis=0)
        statistics = np.zeros((len(rows), N_STATISTICS), np.float32)
        statistics[:, 0] = np.maximum(1 - np.einsum("ik,ik->i", gradient, gradient), FLOOR)
        gradient[np.arange(len(rows)), self._labels[rows]] -= 1
        # Histograms have a fixed width, so each tree sees the gradient from random directions.
        # With up to 8 classes nothing is lost, since it sums to zero.
        directions = self._rng.normal(size=(n_classes, min(n_classes, N_STATISTICS) - 1))
        basis = np.linalg.qr(directions - directions.mean(axis=0))[0].astype(np.float32)
        statistics[:, 1 : 1 + basis.shape[1]] = gradient @ basis
        statistics *= (self._weights[rows] / chances[rows])[:, None]
        return rows, statistics
