"""Trees as flat arrays."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from .._features.cell_blocks import CellBlocks
from .._features.integral_features import IntegralFeatures
from .._features.split_tests import MAP_INDEX, SIGN, TEST_SIZE, Tests, boxes_of, check_tests
from .._persistence.state import require
from .._utils.threads import SERIAL, Threads
from .walker import BLOCK_CELLS, Walk

MAX_DEPTH = 64
STEPS_PER_CALL = 30_000_000
"""Steps down a tree in one call of the kernel: a few hundredths of a second."""
MAX_RANK = 127
"""Ranks are signed bytes. A test with more thresholds is ranked in several parts."""


@dataclass(frozen=True)
class Route:
    """A forest as the walker reads it: thresholds as ranks among those on the same test.

    Ranking ``r`` counts the ``thresholds[cuts[r] : cuts[r + 1]]`` below ``tests[r]``.
    """

    tests: Tests
    thresholds: NDArray[np.float32]
    cuts: NDArray[np.int32]
    nodes: NDArray[np.int32]
    """For each node: a ranking, the rank above which a cell goes right, and the left child,
    counted from the root."""
    roots: NDArray[np.int32]
    """Followed by the number of nodes."""
    depths: NDArray[np.int32]

    @classmethod
    def of(
        cls,
        tests: Tests,
        test: NDArray[np.int32],
        threshold: NDArray[np.float32],
        left: NDArray[np.int32],
        roots: NDArray[np.int32],
        depths: NDArray[np.int32],
    ) -> Self:
        """Arrange the arrays of a ``Forest``."""
        inner = np.flatnonzero(left != np.arange(len(left)))
        # With the other bits of negative floats flipped, they sort as integers.
        bits = threshold[inner].view(np.int32)
        keys = (test[inner].astype(np.int64) << 32) + (bits ^ (bits >> 31 & 0x7FFFFFFF))
        keys, split = np.unique(keys, return_inverse=True)
        example = np.empty(len(keys), np.intp)
        example[split] = inner
        split_tests = test[example]
        ranks = (np.arange(len(split_tests)) - np.searchsorted(split_tests, split_tests)) % MAX_RANK
        starts = np.flatnonzero(ranks == 0)

        bounds = np.append(roots, len(left)).astype(np.int32)
        nodes = np.empty((len(left), 3), np.int32)
        nodes[:, 0], nodes[:, 1], nodes[:, 2] = 0, MAX_RANK, left - roots.repeat(np.diff(bounds))
        nodes[inner, 0], nodes[inner, 1] = np.cumsum(ranks == 0)[split] - 1, ranks[split]
        cuts = np.append(starts, len(split_tests)).astype(np.int32)
        return cls(tests[split_tests[starts]], threshold[example], cuts, nodes, bounds, depths)


@dataclass(frozen=True)
class Forest:
    """Each tree's nodes lie together, and children come after their parent.

    A cell goes from a node to ``left[node]``, or to the node after that if its response to
    ``tests[test[node]]`` is above ``threshold[node]``. A leaf is its own left child.
    """

    tests: NDArray[np.int32]
    test: NDArray[np.int32]
    threshold: NDArray[np.float32]
    left: NDArray[np.int32]
    gain: NDArray[np.float32]
    roots: NDArray[np.int32]
    depths: NDArray[np.int32]

    @classmethod
    def stump(cls) -> Self:
        """Return a tree that is only a leaf."""
        zero, tests = np.zeros(1, np.int32), np.zeros((1, TEST_SIZE), np.int32)
        threshold, gain = np.full(1, np.inf, np.float32), np.zeros(1, np.float32)
        return cls(tests, zero, threshold, zero, gain, zero, zero)

    @classmethod
    def join(cls, forests: Sequence["Forest"]) -> Self:
        """Put forests end to end; a test that several of them use is kept once."""
        nodes = np.cumsum([0] + [len(forest) for forest in forests])
        firsts = np.cumsum([0] + [len(forest.tests) for forest in forests])
        rows = np.concatenate([forest.tests for forest in forests])
        keys = rows.view(f"V{rows.itemsize * TEST_SIZE}").ravel()
        _, distinct, index = np.unique(keys, return_index=True, return_inverse=True)

        def joined(name: str, shifts: NDArray[np.int64]) -> NDArray[np.int32]:
            parts = [getattr(f, name) + shift for f, shift in zip(forests, shifts, strict=False)]
            return np.concatenate(parts).astype(np.int32)

        return cls(
            tests=rows[distinct],
            test=index[joined("test", firsts)].astype(np.int32),
            threshold=np.concatenate([forest.threshold for forest in forests]),
            left=joined("left", nodes),
            gain=np.concatenate([forest.gain for forest in forests]),
            roots=joined("roots", nodes),
            depths=np.concatenate([forest.depths for forest in forests]),
        )

    def part(self, start: int, stop: int) -> tuple["Forest", slice]:
        """Return the trees from ``start`` to ``stop``, and where their nodes were."""
        first = self.roots[start]
        nodes = slice(first, self.roots[stop] if stop < len(self.roots) else len(self))
        used, test = np.unique(self.test[nodes], return_inverse=True)
        splits = (test.astype(np.int32), self.threshold[nodes], self.left[nodes] - first)
        trees = (self.roots[start:stop] - first, self.depths[start:stop])
        return Forest(self.tests[used], *splits, self.gain[nodes], *trees), nodes

    def __len__(self) -> int:
        return len(self.left)

    @property
    def is_leaf(self) -> NDArray[np.bool_]:
        return self.left == np.arange(len(self))

    def paths(self) -> sparse.csr_array:
        """Return the matrix whose row ``q`` marks the nodes from the root down to ``q``."""
        parent = np.full(len(self), -1)
        inner = np.flatnonzero(~self.is_leaf)
        parent[self.left[inner]] = parent[self.left[inner] + 1] = inner
        rows, columns = [np.arange(len(self))], [np.arange(len(self))]
        while (deeper := parent[columns[-1]] >= 0).any():
            rows.append(rows[-1][deeper])
            columns.append(parent[columns[-1][deeper]])
        index = np.concatenate(rows), np.concatenate(columns)
        return sparse.csr_array((np.ones(len(index[0])), index), shape=(len(self), len(self)))

    def gain_by_map(self, n_maps: int) -> NDArray[np.float64]:
        boxes = boxes_of(self.tests)[self.test]
        used = np.abs(boxes[..., SIGN])
        shares = self.gain[:, None] * used / np.maximum(used.sum(axis=1, keepdims=True), 1)
        return np.bincount(boxes[..., MAP_INDEX].ravel(), shares.ravel(), n_maps).astype(np.float64)

    def leaves(self, integrals: IntegralFeatures) -> NDArray[np.int32]:
        """Return ``(n_trees, d, h, w)`` leaves, each counted from the root of its tree."""
        leaves = np.empty((len(self.roots), math.prod(integrals.shape)), np.int32)
        blocks = CellBlocks(integrals)
        walk = Walk(self._route, blocks)
        for span in spans_of(blocks, self._steps):
            walk.write_leaves(leaves, *span)
        return leaves.reshape(-1, *integrals.shape)

    def add_tables(
        self,
        blocks: CellBlocks,
        tables: NDArray[np.float32],
        totals: NDArray[np.float32],
        threads: Threads = SERIAL,
    ) -> None:
        """Add to each cell's row of ``totals`` its leaves' rows, which ``padded_rows`` made."""
        walk, spans = Walk(self._route, blocks), spans_of(blocks, self._steps, threads.size)
        threads.map(lambda span: walk.add_tables(tables, totals, *span), spans)

    @cached_property
    def _route(self) -> Route:
        return Route.of(self.tests, self.test, self.threshold, self.left, self.roots, self.depths)

    @property
    def _steps(self) -> int:
        return int(self.depths.sum()) + len(self.tests)

    def check(self, n_maps: int) -> None:
        check_tests(self.tests, n_maps)
        n = self.left.size
        shapes = {array.shape for array in (self.test, self.threshold, self.left, self.gain)}
        require(shapes == {(n,)} and n, "the arrays of its nodes differ in length")
        require(self.roots.shape == self.depths.shape == (self.roots.size,), "a depth is missing")
        require(((self.depths >= 0) & (self.depths <= MAX_DEPTH)).all(), "a depth is impossible")
        require(((self.test >= 0) & (self.test < len(self.tests))).all(), "a test is missing")
        sizes = np.append(self.roots[1:], n) - self.roots.astype(np.int64)
        require(self.roots[:1].tolist() == [0] and (sizes > 0).all(), "its roots are out of order")
        ends = np.repeat(self.roots + sizes, sizes)
        inside = (self.left > np.arange(n)) & (self.left < ends - 1)
        require(
            np.where(self.is_leaf, self.threshold == np.inf, inside).all(),
            "a node's children lie outside its tree",
        )


def spans_of(blocks: CellBlocks, steps: int, n_threads: int = 1) -> list[tuple[int, int]]:
    """Cut the blocks into short calls of a kernel that takes so many steps for a cell."""
    n = blocks.n_blocks
    size = max(min(STEPS_PER_CALL // (BLOCK_CELLS * steps), -(-n // (2 * n_threads - 1))), 1)
    return [(at, min(at + size, n)) for at in range(0, n, size)]


def tree_from_splits(
    tests: Tests,
    test: NDArray[np.int32],
    threshold: NDArray[np.float32],
    left: NDArray[np.int32],
    gain: NDArray[np.float32],
    depth: int,
) -> Forest:
    """Return one tree, which keeps of ``tests`` only those that it uses."""
    # Leaves borrow the root's test, whose response is there anyway.
    test = np.where(left == np.arange(len(left)), test[0], test)
    used, index = np.unique(test, return_inverse=True)
    roots, depths = np.zeros(1, np.int32), np.array([depth], np.int32)
    return Forest(tests[used], index.astype(np.int32), threshold, left, gain, roots, depths)
