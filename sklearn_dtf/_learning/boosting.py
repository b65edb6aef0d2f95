"""Unary trees, each grown on what the earlier ones got wrong.

There is one member for each fold, which never sees that fold. Together they predict new images;
alone, each gives the held-out energies on which everything after them is fitted.
"""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from numpy.typing import NDArray

from .._features.split_tests import Proposer
from .._graph.probabilities import softmin
from .._graph.unary import Unary
from .._runtime.run import Run
from .._training_set.cell_sample import CellSample
from .._training_set.training_set import PROBE_CELLS, TrainingSet
from .._trees.candidates import Candidates
from .._trees.forest import Forest
from .._trees.grower import N_STATISTICS, NewtonGain
from .learner import Base, PerFold
from .loss_kernels import sum_leaves

N_TURNS = 14
"""The candidate tests are renewed, and the held-out loss is measured, about so many times."""
MAX_STEP = 3.0
"""Of Newton's method in a leaf, where the curvature is small."""


@dataclass(frozen=True)
class TreeSize:
    n_trees: int
    max_depth: int
    min_leaf: int
    n_candidates: int
    n_tried: int


@dataclass(frozen=True)
class BoostedTrees:
    """All members learn from the out-of-fold energies so far, and share their candidate tests."""

    size: TreeSize
    learning_rate: float
    """For members of one tree; it falls with the root of their number of trees."""
    l2: float
    spared_errors: float
    """The share of the errors so far that may lie in the sure cells, which are skipped."""
    least_gain: float
    """Boosting stops when three turns lower the held-out loss by less than this share."""

    def fit(self, data: TrainingSet, base: Base, run: Run) -> PerFold:
        doubt = data.least_doubt(base.out_of_fold, self.spared_errors, run)
        data = data.with_priors(base.out_of_fold, run.threads)
        sample = data.in_doubt(doubt, run.threads).draw(data.n_seen, run.rng, mirrored=True)
        unary = replace(self.boost(sample, data.folds, data.proposer, run), doubt=doubt)
        return lambda fold: unary if fold is None else unary.member(fold)

    def boost(self, sample: CellSample, folds: list[int], proposer: Proposer, run: Run) -> Unary:
        """Grow a member for each of ``folds``, while that helps on its held-out cells."""
        size, folds, (start, bias) = self.size, folds[: self.size.n_trees], sample.start()
        candidates = Candidates.drawn(
            sample.sites, sample.labels, proposer, size.n_candidates, run.rng, run.threads
        )
        rate = min(self.learning_rate * (size.n_trees / len(folds)) ** -0.5, 0.5)
        members = list(
            map(partial(_Member, self, rate, sample, start), folds, run.rng.spawn(len(folds)))
        )
        n_rounds = -(-size.n_trees // len(members))
        period, no_gains = max(6, n_rounds // N_TURNS), np.zeros(size.n_candidates)
        turns = [range(at, min(at + period, n_rounds)) for at in range(0, n_rounds, period)]
        best, best_rounds, losses = np.array(run.threads.map(_Member.loss, members)), 0, []

        def advance(rounds: range, index: int) -> NDArray[np.float64]:
            """Give a member its trees of some rounds; the last may not have one for each."""
            n_trees = sum(turn * len(members) + index < size.n_trees for turn in rounds)
            return sum((members[index].advance(candidates) for _ in range(n_trees)), no_gains)

        for rounds in run.progress.track(turns, len(turns), "growing unary trees"):
            gains = sum(run.threads.map(partial(advance, rounds), range(len(members))), no_gains)
            by_member = np.array(run.threads.map(_Member.loss, members))
            # One odd image can spoil a fold, and a few cells make any loss noisy. More trees are
            # the safer choice, so they are kept unless most members have got clearly worse.
            if np.mean(by_member > best * (1 + 3 / np.sqrt(len(sample)))) <= 0.5:
                best, best_rounds = np.minimum(by_member, best), rounds.stop
            losses.append(by_member.sum())
            is_flat = len(losses) > 3 and losses[-1] > (1 - self.least_gain) * losses[-4]
            if is_flat or rounds.stop in (n_rounds, best_rounds + 2 * period):
                break
            candidates.renew(gains, proposer)
        grown = [
            (f, *own) for f, m in zip(folds, members, strict=True) for own in m.trees[:best_rounds]
        ]
        if not grown:
            return Unary.without_trees(1.0, bias)
        owners, trees, tables = zip(*grown, strict=True)
        return Unary(
            Forest.join(trees), np.concatenate(tables), np.array(owners, np.int32), 1.0, bias
        )


class _Member:
    def __init__(
        self,
        learner: BoostedTrees,
        rate: float,
        sample: CellSample,
        start: NDArray[np.float32],
        fold: int,
        rng: np.random.Generator,
    ) -> None:
        self.size, self.l2, self.rate, self.rng = learner.size, learner.l2, rate, rng
        self.labels, self.weights, self.energies = (
            sample.labels,
            sample.weights.copy(),
            start.copy(),
        )
        held_out = np.flatnonzero(sample.folds == fold)
        if len(held_out) < len(sample):
            self.weights[held_out] = 0
        self.rows = held_out[:: len(held_out) // PROBE_CELLS + 1]
        self.held_out, self.start = sample.take(self.rows), start[self.rows]
        self.trees: list[tuple[Forest, NDArray[np.float32]]] = []

    def loss(self) -> float:
        """Return the loss summed over the held-out cells, with the best weight on the trees."""
        _, mean = self.held_out.best_scale(self.energies[self.rows] - self.start, self.start)
        return mean * float(self.held_out.weights.sum())

    def advance(self, candidates: Candidates) -> NDArray[np.float64]:
        """Add one tree, and return what each candidate gained in it."""
        probabilities, size = softmin(self.energies), self.size
        rows, statistics = self._draw(probabilities)
        criterion = NewtonGain(candidates.bins, rows, size.min_leaf, statistics, self.l2, 1e-3)
        grown = candidates.grow(criterion, size.max_depth, size.n_tried, self.rng)
        gradient, curvature = sum_leaves(
            grown.leaves, len(grown.tree), probabilities, self.labels, self.weights
        )
        tables = -self.rate * (gradient / (curvature + self.l2)).clip(-MAX_STEP, MAX_STEP)
        self.energies += tables.take(grown.leaves, axis=0)
        self.trees.append((grown.tree, tables))
        return grown.gains

    def _draw(
        self, probabilities: NDArray[np.float32]
    ) -> tuple[NDArray[np.int32], NDArray[np.float32]]:
        """Draw cells, the badly fitted ones more often, and return their statistics."""
        n, n_classes = probabilities.shape
        right = probabilities.ravel().take(np.arange(n) * n_classes + self.labels)
        odds = self.weights * (np.float32(1.05) - right)
        size = max(min(0.3 * n, 2 * PROBE_CELLS), min(0.7 * n, 3000))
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
