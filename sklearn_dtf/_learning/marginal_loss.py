"""The log loss of the marginals that truncated inference gives (Domke, PAMI 2013)."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import count

import numpy as np
from numpy.typing import NDArray

from .._graph.energies import ABSENT, Energies
from .._inference.methods import METHODS
from .._model.fitted_field import Inference
from .._runtime.progress import QUIET, Progress
from .._runtime.threads import Threads
from .._trees.forest import Forest
from .optimize import Vector, descend, minimize
from .pieces import Piece

MAX_ITER = 30
FULL_BATCH_CELLS = 50_000
BATCH_CELLS = 10_000
N_STEPS = 400
RATE = 0.05
SUMMED_WEIGHTS = 48
"""Adam moves all weights alike, so where more than these add up in a cell, its steps shrink."""
POTTS_SIGMA = 10.0
"""A node's reward for equal labels is shared by all classes, so its prior is so much wider."""


@dataclass(frozen=True)
class Weights:
    """The unary energies are ``scale * held_out + bias``."""

    scale: float
    bias: NDArray[np.float32]
    tables: list[NDArray[np.float32]]

    def on(self, piece: Piece) -> Energies:
        return piece.using(np.float32(self.scale) * piece.energies.unary + self.bias, self.tables)


class MarginalLoss:
    """By the log of the scale, the bias, then for each node a Potts weight and a full table.

    ``class_share`` narrows the prior of the weights that tell classes apart.
    """

    def __init__(
        self,
        pieces: Sequence[Piece],
        trees: Sequence[Forest],
        inference: Inference,
        threads: Threads,
        class_share: float = 1.0,
    ) -> None:
        self._class_share = class_share
        self._pieces, self._threads, self._n_steps = pieces, threads, inference.n_steps
        loss = METHODS[inference.method].loss
        assert loss is not None
        self._loss = loss
        self._n_classes = n_classes = pieces[0].energies.unary.shape[3]
        self._cuts = np.cumsum([len(tree) for tree in trees], dtype=int)
        self._paths = Forest.join(trees).paths() if trees else np.zeros((0, 0))
        self._equal = np.eye(n_classes).ravel()
        by_class, by_leaf = np.zeros(n_classes), [np.zeros(len(tree)) for tree in trees]
        for piece in pieces:
            used = piece.weights > 0
            by_class += np.bincount(piece.labels[used], piece.weights[used], n_classes)
            for counts, factors in zip(by_leaf, piece.energies.factors, strict=False):
                present = factors.leaves != ABSENT
                counts += np.bincount(factors.leaves[present], piece.weights[present], len(counts))
        self.total = float(by_class.sum())
        shares = (by_class + 1) / (by_class + 1).sum()
        by_node = self._paths.T @ np.concatenate([[], *by_leaf])
        pairs = 0.3 * (
            np.outer(shares, shares).ravel() + self._equal * np.repeat(shares, n_classes)
        )
        by_weight = np.outer(by_node, np.r_[0.3, pairs]).ravel()
        self.curvature = np.r_[0.5 * self.total, 0.3 * by_class, by_weight]

    def sigma(self, pairwise_sigma: float) -> Vector:
        node = pairwise_sigma * np.r_[POTTS_SIGMA, np.full(self._n_classes**2, self._class_share)]
        # The bias gets a tight prior: the unary trees have seen far more images than this loss.
        bias = np.full(self._n_classes, min(10 * self._class_share / np.sqrt(self.total), 1.0))
        return np.r_[1.0, bias, np.tile(node, self._paths.shape[0])]

    def unpack(self, weights: Vector) -> Weights:
        n_classes = self._n_classes
        nodes = weights[1 + n_classes :].reshape(-1, 1 + n_classes**2)
        tables = self._paths @ (nodes[:, 1:] - nodes[:, :1] * self._equal)
        tables = tables.astype(np.float32).reshape(-1, n_classes, n_classes)
        scale = np.exp(weights[0].clip(-5, 5))
        bias = np.asarray(weights[1 : 1 + n_classes], np.float32)
        return Weights(float(scale), bias, np.split(tables, self._cuts)[:-1])

    def fit(
        self,
        pairwise_sigma: float,
        start: Vector | None,
        effort: float,
        rng: np.random.Generator,
        progress: Progress = QUIET,
    ) -> Vector:
        """Return fitted weights; ``effort`` is the share of the usual number of steps.

        Cells of one image err together, so seeing many images matters more than converging on
        a few: a large sample is passed over only once or twice, a few pieces at a time.
        """
        sigma, n_cells = self.sigma(pairwise_sigma), sum(p.labels.size for p in self._pieces)
        if n_cells <= FULL_BATCH_CELLS or not len(self._cuts):
            return minimize(self, sigma, start, round(effort * MAX_ITER), progress)
        # An even number of pieces to a batch keeps two threads busy.
        n_pieces = len(self._pieces)
        size = min(2 * max(round(BATCH_CELLS * n_pieces / n_cells / 2), 1), n_pieces)

        def estimate(batch: NDArray[np.intp], weights: Vector) -> Callable[[], Vector]:
            on_piece = partial(self._on_piece, self.unpack(weights))
            parts = self._threads.start(on_piece, [self._pieces[i] for i in batch])
            return lambda: n_pieces / size * self._sum(parts)[1]

        orders = (rng.permutation(n_pieces)[n_pieces % size :] for _ in count())
        epochs = (order.reshape(-1, size) for order in orders)
        estimators = (partial(estimate, batch) for epoch in epochs for batch in epoch)
        path_lengths = np.split(self._paths.sum(axis=1), self._cuts[:-1])
        n_summed = sum(own.max() for own in path_lengths)
        rates = RATE * np.minimum(sigma, 0.2) * min(SUMMED_WEIGHTS / n_summed, 1)
        start = self._smoothing(pairwise_sigma) if start is None else start
        return descend(estimators, round(effort * N_STEPS), sigma, start, rates, progress)

    def _smoothing(self, pairwise_sigma: float) -> Vector:
        """Return weights that trade some of a cell's own evidence for that of its neighbours."""
        reward = min(0.75 / len(self._cuts), POTTS_SIGMA * pairwise_sigma)
        nodes = np.zeros((self._cuts[-1], 1 + self._n_classes**2))
        nodes[np.r_[0, self._cuts[:-1]], 0] = reward
        return np.r_[-0.4 * reward * len(self._cuts), np.zeros(self._n_classes), nodes.ravel()]

    def __call__(self, weights: Vector) -> tuple[float, Vector]:
        on_piece = partial(self._on_piece, self.unpack(weights))
        return self._sum(self._threads.imap(on_piece, self._pieces))

    def _on_piece(self, weights: Weights, piece: Piece) -> tuple[float, Vector]:
        """Return the loss, and its gradient by the scale, the bias and the tables."""
        loss, by_unary, by_tables = self._loss(
            weights.on(piece), self._n_steps, piece.labels, piece.weights
        )
        by_scale = weights.scale * np.einsum("dhwk,dhwk->", by_unary, piece.energies.unary)
        parts = [[by_scale], np.einsum("dhwk->k", by_unary), *map(np.ravel, by_tables)]
        return loss, np.concatenate(parts, dtype=np.float64)

    def _sum(self, parts: Iterable[tuple[float, Vector]]) -> tuple[float, Vector]:
        total, gradient = 0.0, np.zeros(1)
        for loss, own in parts:
            total, gradient = total + loss, gradient + own
        head, tables = np.split(gradient, [1 + self._n_classes])
        nodes = self._paths.T @ tables.reshape(-1, self._n_classes**2)
        return total, np.r_[head, np.column_stack([-nodes @ self._equal, nodes]).ravel()]
