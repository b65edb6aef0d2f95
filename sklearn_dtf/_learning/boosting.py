"""Unary trees, each grown on what the earlier ones got wrong.

There is one member for each fold, which never sees that fold. Together they predict new images;
alone, each gives the held-out energies on which everything after them is fitted.
"""

from dataclasses import dataclass
from functools import partial

import numpy as np
from numpy.typing import NDArray

from .._features.split_tests import Proposer
from .._graph.probabilities import mean_log_loss, softmin
from .._graph.unary import Unary
from .._runtime.run import Run
from .._runtime.threads import Threads
from .._training_set.cell_sample import CellSample
from .._trees.candidates import Candidates
from .._trees.forest import Forest
from .._trees.grower import N_STATISTICS, NewtonGain
from .loss_kernels import sum_leaves

MIN_ROUNDS_PER_RENEWAL = 6
MAX_RENEWALS = 14
ROUNDS_PER_TASK = 7
"""Threads wait for each other after so many trees, and go on that long after an interrupt."""
PATIENCE = 2
PLATEAU_TURNS, PLATEAU_GAIN = 3, 0.9965
"""Where trees are dear, so many turns must bring the loss below this share."""
MAX_STEP = 3.0
SCALES = (0.6, 0.75, 0.87, 1.0, 1.3)


@dataclass(frozen=True)
class Growth:
    """How unary trees are grown."""

    n_trees: int
    max_depth: int
    min_leaf: int
    n_candidates: int
    n_tried: int
    rate: float = 0.15
    ridge: float = 1.0
    share: float = 0.3
    """The share of a member's cells from which one tree's splits are chosen."""
    stops: bool = True
    """Whether the held-out cells are enough to stop by."""
    is_dear: bool = False
    """Whether the trees' time in prediction outweighs a small gain."""


@dataclass(frozen=True)
class Boosted:
    members: list[list[tuple[Forest, NDArray[np.float32]]]]
    loss: float
    """The log loss on held-out cells, at the best temperature."""
    energies: NDArray[np.float32]
    """Of each cell, by the member that has not seen it."""

    def unary(self, folds: list[int], keep: float, bias: NDArray[np.float64]) -> Unary:
        trees = [tree for member in self.members for tree in member] or [
            (Forest.stump(), np.zeros((1, len(bias)), np.float32))
        ]
        sizes = [len(member) for member in self.members]
        owners = np.repeat(folds, sizes) if any(sizes) else [0]
        return Unary(
            Forest.join([tree for tree, _ in trees]),
            np.concatenate([tables for _, tables in trees]),
            np.asarray(owners, np.int32),
            keep,
            np.asarray(bias, np.float32),
        )


class _Member:
    def __init__(
        self, sample: CellSample, fold: int, start: NDArray[np.float32], rng: np.random.Generator
    ) -> None:
        self.labels, self.rng = sample.labels, rng
        self.held_out = np.flatnonzero(sample.folds == fold)
        self.weights = sample.weights.copy()
        if len(self.held_out) < len(sample):
            self.weights[self.held_out] = 0
        self.energies = start.copy()
        self.trees: list[tuple[Forest, NDArray[np.float32]]] = []

    def advance(self, candidates: Candidates, growth: Growth) -> NDArray[np.float64]:
        """Add one tree, and return what each candidate gained in it."""
        probabilities = softmin(self.energies)
        rows, statistics = self._draw(probabilities, growth)
        criterion = NewtonGain(
            candidates.bins, rows, growth.min_leaf, statistics, growth.ridge, 1e-3
        )
        grown = candidates.grow(criterion, growth.max_depth, growth.n_tried, self.rng)
        gradient, curvature = sum_leaves(
            grown.leaves, len(grown.tree), probabilities, self.labels, self.weights
        )
        tables = -growth.rate * (gradient / (curvature + growth.ridge)).clip(-MAX_STEP, MAX_STEP)
        self.energies += tables.take(grown.leaves, axis=0)
        self.trees.append((grown.tree, tables))
        return grown.gains

    def _draw(
        self, probabilities: NDArray[np.float32], growth: Growth
    ) -> tuple[NDArray[np.int32], NDArray[np.float32]]:
        """Draw cells, the badly fitted ones more often, and return their statistics."""
        n, n_classes = probabilities.shape
        right = probabilities.ravel().take(np.arange(n) * n_classes + self.labels)
        odds = self.weights * (np.float32(1.05) - right)
        size = max(growth.share * n, min(0.7 * n, 3000))
        chances = np.minimum(odds * np.float32(size / odds.sum()), 1)
        rows = np.flatnonzero(self.rng.random(n, np.float32) < chances).astype(np.int32)
        gradient = probabilities.take(rows, axis=0)
        statistics = np.zeros((len(rows), N_STATISTICS), np.float32)
        purity = np.einsum("ik,ik->i", gradient, gradient)
        statistics[:, 0] = np.maximum(1 - purity, 1e-4)
        gradient[np.arange(len(rows)), self.labels[rows]] -= 1
        # Histograms have a fixed width, so each tree sees the gradient from random directions.
        # With up to 8 classes nothing is lost, since it sums to zero.
        directions = self.rng.normal(size=(n_classes, min(n_classes, N_STATISTICS) - 1))
        basis = np.linalg.qr(directions - directions.mean(axis=0))[0].astype(np.float32)
        statistics[:, 1 : 1 + basis.shape[1]] = gradient @ basis
        statistics *= (self.weights[rows] / chances[rows])[:, None]
        return rows, statistics


def boost(
    sample: CellSample,
    start: NDArray[np.float32],
    folds: list[int],
    growth: Growth,
    proposer: Proposer,
    run: Run,
) -> Boosted:
    """Grow a member for each of ``folds`` from the energies ``start``, while it helps held out."""
    rng, threads = run.rng, run.threads
    candidates = Candidates.drawn(
        sample.sites, sample.labels, proposer, growth.n_candidates, rng, threads
    )
    members = [
        _Member(sample, fold, start, own)
        for fold, own in zip(folds, rng.spawn(len(folds)), strict=True)
    ]
    n_rounds = -(-growth.n_trees // len(members))
    best_loss, best_by_member = _held_out_loss(sample, members, start, threads)
    best_rounds, best_energies = 0, start.copy()
    period = max(MIN_ROUNDS_PER_RENEWAL, n_rounds // MAX_RENEWALS)
    losses, no_gains = list[float](), np.zeros(growth.n_candidates)
    turns = [range(at, min(at + period, n_rounds)) for at in range(0, n_rounds, period)]

    def advance(rounds: range, index: int) -> NDArray[np.float64]:
        """Give a member its trees of some rounds; the last round may not have one for each."""
        n_trees = sum(turn * len(members) + index < growth.n_trees for turn in rounds)
        return sum((members[index].advance(candidates, growth) for _ in range(n_trees)), no_gains)

    for rounds in run.progress.track(turns, len(turns), "growing unary trees"):
        gains, done = no_gains, rounds.stop
        for first in range(0, len(rounds), ROUNDS_PER_TASK):
            task = partial(advance, rounds[first : first + ROUNDS_PER_TASK])
            gains = sum(threads.map(task, range(len(members))), gains)
        loss, by_member = _held_out_loss(sample, members, start, threads)
        # One odd image can spoil a fold, and a few cells make any loss noisy. More trees are the
        # safer choice, so they are kept unless most members have got clearly worse.
        worse = by_member > best_by_member * (1 + 3 / np.sqrt(len(sample)))
        if not growth.stops or worse.mean() <= 0.5:
            best_loss, best_rounds = min(loss, best_loss), done
            best_by_member = np.minimum(by_member, best_by_member)
            for member in members:
                best_energies[member.held_out] = member.energies[member.held_out]
        losses.append(loss)
        is_flat = len(losses) > PLATEAU_TURNS and loss > PLATEAU_GAIN * losses[-1 - PLATEAU_TURNS]
        if (
            done == n_rounds
            or done - best_rounds >= PATIENCE * period
            or (growth.stops and growth.is_dear and is_flat)
        ):
            break
        candidates.renew(gains, proposer)
    return Boosted([member.trees[:best_rounds] for member in members], best_loss, best_energies)


def _held_out_loss(
    sample: CellSample, members: list[_Member], start: NDArray[np.float32], threads: Threads
) -> tuple[float, NDArray[np.float64]]:
    """Return the least loss over a few temperatures, since the next step will fit one; and the
    same for each member alone."""
    stride = len(sample) // 60_000 + 1

    def losses(member: _Member) -> list[float]:
        """Return the weight of the member's held-out cells, and then its losses."""
        if not len(rows := member.held_out[::stride]):
            return [0.0] * (1 + len(SCALES))
        before, labels, weights = start[rows], sample.labels[rows], sample.weights[rows]
        added = member.energies[rows] - before
        scaled = (softmin(before + scale * added) for scale in SCALES)
        return [weights.sum(), *(mean_log_loss(own, labels, weights) for own in scaled)]

    weights, table = np.split(np.array(threads.map(losses, members)), [1], axis=1)
    return float((weights * table).sum(0).min() / max(weights.sum(), 1e-30)), table.min(axis=1)
