"""Pairwise factors whose weights are fitted through inference, on out-of-fold energies."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._graph.energies import ABSENT, Energies
from .._graph.factors import FactorType, place_factors
from .._model.fitted_field import Inference
from .._runtime.run import Run
from .._training_set.training_set import PROBE_CELLS, TrainingSet, n_samples
from .._trees.forest import Forest
from .._validation.offsets import Scope
from .factor_trees import grow_factor_tree
from .marginal_loss import MarginalLoss
from .optimize import Vector
from .pieces import Piece, choose_windows, loss_of_marginals

ByPatch = Callable[[int], NDArray[np.float32]]


@dataclass(frozen=True)
class Pairwise:
    """Factors that go with the unary energies ``scale * energies + bias``."""

    types: tuple[FactorType, ...]
    sigma: float
    scale: float
    bias: NDArray[np.float32]


@dataclass(frozen=True)
class MarginalFactors:
    scopes: Sequence[Scope]
    inference: Inference
    depth: int
    sigma: float | None
    """Of the prior on the weights; ``None`` leaves it to held-out labels."""
    class_share: float
    """The factor on that prior for the weights that tell classes apart, unless held-out labels
    gain far more without it."""
    prunes: bool
    """Whether the far scopes, or all, are dropped if held-out labels clearly gain from that."""

    def fit(self, data: TrainingSet, energies: ByPatch, run: Run) -> Pairwise:
        patches, scopes = data.patches, self.scopes
        weights = [data.class_weighted(patch.weights, patch.labels) for patch in patches]
        # The cost of a cell grows with the square of the number of classes.
        budget = n_samples(data.max_samples, (size := sum(w.size for w in weights)) / data.coverage)
        budget = max(int(budget * min(10 if scopes else 3, 1000 / data.n_classes**2)), PROBE_CELLS)
        windows = choose_windows(weights, budget * (1 + (data.n_cells < size / 2)), run.rng)
        run.threads.map(energies, windows)
        trees = self._grow_trees(data, energies, run) if scopes else []
        types = [FactorType(s, t, np.zeros(0, "f4")) for s, t in zip(scopes, trees, strict=True)]

        def cut(index: int) -> list[Piece]:
            whole = Energies(energies(index), place_factors(types, patches[index].integrals))
            return [Piece.cut(whole, patches[index], weights[index], w) for w in windows[index]]

        pieces = [piece for group in run.threads.imap(cut, windows) for piece in group]
        n_types, sigma, share, start = len(trees), self.sigma or 1.0, self.class_share, None
        if trees and (self.sigma is None or self.prunes or share < 1):
            n_types, sigma, share, start = self._choose(pieces, trees, data, run)
        loss = MarginalLoss(pieces, trees[:n_types], self.inference, run.threads, share)
        fitted = loss.unpack(loss.fit(sigma, start, 1, run.rng, run.progress))
        types = [replace(kind, tables=own) for kind, own in zip(types, fitted.tables, strict=False)]
        return Pairwise(tuple(types), sigma, fitted.scale, fitted.bias)

    def _grow_trees(self, data: TrainingSet, energies: ByPatch, run: Run) -> list[Forest]:
        """Grow the factors' trees. Beside scattered points, the energies' labels stand in."""
        labels = [patch.labels for patch in data.patches]
        if data.situation.is_sparse:
            guessed = run.threads.map(lambda i: energies(i).argmin(axis=-1), range(len(labels)))
            labels = [
                np.where(own == ABSENT, g, own) for own, g in zip(labels, guessed, strict=True)
            ]
        sample, proposer = data.draw(2 * PROBE_CELLS, run.rng), data.proposer
        size = self.depth, max(len(sample) // 500, 5)

        def grow(task: tuple[Scope, np.random.Generator]) -> Forest:
            return grow_factor_tree(task[0], sample, labels, *size, proposer, task[1], True)

        return run.threads.map(grow, zip(self.scopes, run.rng.spawn(len(self.scopes)), strict=True))

    def _choose(
        self, pieces: Sequence[Piece], trees: Sequence[Forest], data: TrainingSet, run: Run
    ) -> tuple[int, float, float, Vector | None]:
        """Return the number of factor types to keep, their sigma and class share, and a start."""
        train = [piece for piece in pieces if piece.fold != data.folds[0]] or pieces
        test = [piece for piece in pieces if piece.fold == data.folds[0]] or pieces
        test = test[:: len(test) // 60 + 1]

        def trial(
            n_types: int, sigma: float, share: float = self.class_share, rng: Any = run.rng
        ) -> tuple[float, Vector]:
            loss = MarginalLoss(train, trees[:n_types], self.inference, run.threads, share)
            weights = loss.fit(sigma, None, 0.3, rng)
            energies = map(loss.unpack(weights).on, test)
            score = loss_of_marginals(test, energies, self.inference, run.threads)
            run.progress.say(f"{n_types} factor types, sigma {sigma:.3g}: loss {score:.4f}")
            return score, weights

        total = sum(float(own.weights.sum()) for own in pieces)
        sigmas = [self.sigma] if self.sigma else [own / total**0.5 for own in (3, 12, 48)]
        least, best, start = np.inf, 1.0, None
        for sigma in sigmas:
            score, weights = trial(len(trees), sigma)
            if score >= 0.995 * least:
                break
            least, best, start = score, sigma, weights
        if self.class_share < 1:  # A rule between classes, such as one lying left of another.
            score, weights = trial(len(trees), sigmas[-1], 1.0, run.restarted().rng)
            if score < 0.7 * least:
                return len(trees), sigmas[-1], 1.0, weights
        for n_types in (0, min(data.situation.ndim, len(trees))) if self.prunes else ():
            # The comparison is noisy, and more neighbours seldom harm: fewer must win clearly.
            if trial(n_types, best)[0] < 0.98 * least:
                return n_types, best, self.class_share, None
        return len(trees), best, self.class_share, start
