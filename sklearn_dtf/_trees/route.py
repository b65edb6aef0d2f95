"""A forest as the walker reads it: thresholds as ranks among those on the same test."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from .._features.split_tests import Tests

MAX_RANK = 127
"""Ranks are signed bytes. A test with more thresholds is ranked in several parts."""


@dataclass(frozen=True)
class Route:
    """Ranking ``r`` counts the ``thresholds[cuts[r] : cuts[r + 1]]`` below ``tests[r]``."""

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
