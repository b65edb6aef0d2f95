"""The pseudo-likelihood: each sampled cell is predicted from its true neighbours.

Given its neighbours, a factor adds one line of its table to a cell's energies. So the tables
are laid out as rows, once for each place in the scope, and a cell is a list of rows.
"""

import math
from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

from .._inference.energies import ABSENT
from .._trees.forest import Forest
from .._utils.padding import against_last, padded_zeros, whole_vectors
from .._utils.params import Scope
from .._utils.threads import SERIAL, Threads
from .loss_kernels import row_loss
from .optimize import Vector
from .training_set import VALIDATION_CELLS, Sample

N_PARTS = 4
"""The sample is summed in this many parts, whatever the number of threads."""
TYPICAL_CURVATURE = 0.02


def factor_entries(
    scope: Scope,
    n_nodes: int,
    n_classes: int,
    sample: Sample,
    labels: Sequence[NDArray[np.int32]],
    leaves: Mapping[int, NDArray[np.int32]],
) -> NDArray[np.int32]:
    """Return, for each cell and each place in the scope, the row that it is given.

    It is ``ABSENT`` where the factor does not exist or a neighbour has no label.
    """
    shape = (len(scope), n_nodes, *(n_classes,) * (len(scope) - 1))
    entries = np.empty((len(sample), len(scope)), np.int32)
    for place, offset in enumerate(scope):
        others = np.delete(scope, place, axis=0) - offset
        index = [sample.gather_beside(leaves, -offset)]
        index += [sample.gather_beside(labels, other) for other in others]
        rows = np.ravel_multi_index((np.full(len(sample), place), *index), shape, mode="clip")
        entries[:, place] = np.where(np.min(index, axis=0) == ABSENT, ABSENT, rows)
    return entries


class RowLoss:
    """The log loss by the rows, when cell ``i`` has the sum of ``rows[entries[i]]``."""

    def __init__(
        self,
        entries: NDArray[np.int32],
        labels: NDArray[np.int32],
        weights: NDArray[np.float32],
        shape: tuple[int, ...],
        threads: Threads = SERIAL,
    ) -> None:
        self.sample, self._threads = (entries, labels, weights), threads
        size = max(math.ceil(len(labels) / N_PARTS), VALIDATION_CELLS, shape[0])
        self._parts = [slice(first, first + size) for first in range(0, len(labels), size)]
        # Kept from call to call: fresh pages would cost as much as the sums.
        self._gradients = padded_zeros(len(self._parts), shape[0], whole_vectors(shape[1] - 1))

    def __call__(self, rows: NDArray[np.float32]) -> tuple[float, NDArray[np.float32]]:
        relative, n_classes = against_last(rows), rows.shape[1]
        entries, labels, weights = self.sample

        def part(index: int) -> float:
            cells = self._parts[index]
            sample = entries[cells], labels[cells], weights[cells]
            return row_loss(relative, *sample, n_classes, self._gradients[index])

        loss = sum(self._threads.map(part, range(len(self._parts))))
        summed = np.add.reduce(self._gradients, out=relative)[:, : n_classes - 1]
        return loss, np.column_stack([summed, -np.einsum("ik->i", summed)])


class PseudoLikelihood:
    """The negative log pseudo-likelihood, by the weights in all nodes of all trees.

    ``forests[i]`` has factors of ``orders[i]``, and ``entries[i]`` are the rows that they give to
    the cells. ``offsets`` are fixed energies of the cells.
    """

    def __init__(
        self,
        forests: Sequence[Forest],
        orders: Sequence[int],
        entries: Sequence[NDArray[np.int32]],
        labels: NDArray[np.int32],
        weights: NDArray[np.float32],
        n_classes: int,
        offsets: NDArray[np.float32] | None,
        threads: Threads,
    ) -> None:
        self._paths = [forest.paths() for forest in forests]
        self._shapes = [(len(f), *(n_classes,) * o) for f, o in zip(forests, orders, strict=True)]
        self.sizes = [int(np.prod(shape)) for shape in self._shapes]
        lengths = [o * size // n_classes for o, size in zip(orders, self.sizes, strict=True)]
        # Row 0 is zero, and stands for the factors that are absent.
        self._starts = np.cumsum([1, *lengths])
        columns = [
            np.where(rows == ABSENT, 0, rows + start)
            for rows, start in zip(entries, self._starts, strict=False)
        ]
        fixed = np.zeros((0, n_classes)) if offsets is None else offsets
        if offsets is not None:
            columns.append(self._starts[-1] + np.arange(len(labels))[:, None])
        self._rows = np.concatenate(
            [np.zeros((self._starts[-1], n_classes)), fixed], dtype=np.float32
        )
        joined = np.ascontiguousarray(np.concatenate(columns, axis=1), np.int32)
        self._loss = RowLoss(joined, labels, weights, self._rows.shape, threads)
        uses = sum(np.bincount(c, weights, minlength=len(self._rows)) for c in joined.T)
        self.curvature = self._to_nodes(np.outer(uses, np.full(n_classes, TYPICAL_CURVATURE)))

    def tables(self, weights: Vector) -> list[NDArray[np.float32]]:
        """Return each forest's sums of weights along paths."""
        parts = np.split(weights, np.cumsum(self.sizes)[:-1])
        return [
            (paths @ part.reshape(shape[0], -1)).reshape(shape).astype(np.float32)
            for paths, part, shape in zip(self._paths, parts, self._shapes, strict=True)
        ]

    def __call__(self, weights: Vector) -> tuple[float, Vector]:
        n_classes = self._rows.shape[1]
        for start, tables in zip(self._starts, self.tables(weights), strict=False):
            for axis in range(1, tables.ndim):
                rows = np.moveaxis(tables, axis, -1).reshape(-1, n_classes)
                self._rows[start : start + len(rows)] = rows
                start += len(rows)
        loss, gradient = self._loss(self._rows)
        return loss, self._to_nodes(gradient)

    def _to_nodes(self, by_row: NDArray[np.floating]) -> Vector:
        """Apply the transpose of the map from weights to rows."""
        parts = []
        for index, (paths, shape) in enumerate(zip(self._paths, self._shapes, strict=True)):
            places = by_row[self._starts[index] : self._starts[index + 1]].reshape(-1, *shape)
            by_table = sum(np.moveaxis(rows, -1, axis) for axis, rows in enumerate(places, start=1))
            parts.append((paths.T @ np.reshape(by_table, (shape[0], -1))).ravel())
        return np.concatenate(parts)
