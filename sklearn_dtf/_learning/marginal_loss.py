"""The log loss of the marginals that truncated inference gives (Domke, PAMI 2013)."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from .._graph.energies import ABSENT, Energies
from .._inference import belief_propagation_loss, mean_field_loss
from .._model.field import Inference
from .._runtime.threads import Threads
from .._trees.forest import Forest
from .optimize import Vector
from .pieces import Piece

POTTS_LOOSENESS = 10.0
"""A node's reward for equal labels is shared by all classes, so it gets a wider prior."""


@dataclass(frozen=True)
class Weights:
    """The unary energies are ``scale * held_out + bias``."""

    scale: float
    bias: NDArray[np.float32]
    tables: list[NDArray[np.float32]]

    def on(self, piece: Piece) -> Energies:
        return piece.using(np.float32(self.scale) * piece.energies.unary + self.bias, self.tables)


class MarginalLoss:
    """By the log of the scale, the bias, then for each node a Potts weight and a full table."""

    def __init__(
        self,
        pieces: Sequence[Piece],
        trees: Sequence[Forest],
        inference: Inference,
        threads: Threads,
    ) -> None:
        self._pieces, self._threads, self._n_steps = pieces, threads, inference.n_steps
        self._loss = belief_propagation_loss if inference.method == "bp" else mean_field_loss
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
        node = pairwise_sigma * np.r_[POTTS_LOOSENESS, np.ones(self._n_classes**2)]
        # The bias gets a tight prior: the unary trees have seen far more images than this loss.
        bias = np.full(self._n_classes, min(10 / np.sqrt(self.total), 1.0))
        return np.r_[1.0, bias, np.tile(node, self._paths.shape[0])]

    def unpack(self, weights: Vector) -> Weights:
        n_classes = self._n_classes
        nodes = weights[1 + n_classes :].reshape(-1, 1 + n_classes**2)
        tables = self._paths @ (nodes[:, 1:] - nodes[:, :1] * self._equal)
        tables = tables.astype(np.float32).reshape(-1, n_classes, n_classes)
        scale, bias = np.exp(weights[0].clip(-5, 5)), np.float32(weights[1 : 1 + n_classes])
        return Weights(float(scale), bias, np.split(tables, self._cuts)[:-1])

    def __call__(self, weights: Vector) -> tuple[float, Vector]:
        current = self.unpack(weights)

        def on_piece(piece: Piece) -> tuple[float, Vector]:
            loss, by_unary, by_tables = self._loss(
                current.on(piece), self._n_steps, piece.labels, piece.weights
            )
            by_scale = current.scale * np.einsum("dhwk,dhwk->", by_unary, piece.energies.unary)
            parts = [[by_scale], np.einsum("dhwk->k", by_unary), *map(np.ravel, by_tables)]
            return loss, np.concatenate(parts, dtype=np.float64)

        total, gradient = 0.0, np.zeros(1)
        for loss, own in self._threads.imap(on_piece, self._pieces):
            total, gradient = total + loss, gradient + own
        head, tables = np.split(gradient, [1 + self._n_classes])
        nodes = self._paths.T @ tables.reshape(-1, self._n_classes**2)
        return total, np.r_[head, np.column_stack([-nodes @ self._equal, nodes]).ravel()]
