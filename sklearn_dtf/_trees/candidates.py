"""The tests that growing trees choose from, binned on the sampled cells.

Only the candidates of the moment are held, in bytes. Those that have gained little are dropped for
new ones as the trees grow.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Self

import numpy as np
from numpy.typing import NDArray

from .._features.integral_features import IntegralFeatures
from .._features.split_tests import MAP_INDEX, TEST_SIZE, Proposer, Tests
from .._utils.threads import SERIAL, Threads
from .forest import Forest, tree_from_splits
from .grower import N_BINS, Criterion, bin_responses, grow
from .walker import BLOCK_CELLS, find_leaves

RUN_LENGTH = 1024
EDGE_SAMPLES = 1500
KEPT_SHARE = 0.4
VARIED_SHARE = 0.4


@dataclass(frozen=True)
class Sites:
    """Cells of several crops, sorted by crop."""

    integrals: Sequence[IntegralFeatures]
    crop: NDArray[np.intp]
    cells: NDArray[np.int32]

    def __len__(self) -> int:
        return len(self.cells)

    def take(self, rows: NDArray[np.intp]) -> Self:
        return type(self)(self.integrals, self.crop[rows], self.cells[rows])

    def by_crop(self) -> list[tuple[int, NDArray[np.int32]]]:
        """Return the index of each crop that has sites, and their cells."""
        crops, starts = np.unique(self.crop, return_index=True)
        return list(zip(crops.tolist(), np.split(self.cells, starts[1:]), strict=True))

    def runs(self) -> list[slice]:
        """Cut the sites into short runs, each in one crop."""
        changes = np.diff(self.crop) != 0
        changes[RUN_LENGTH - 1 :: RUN_LENGTH] = True
        return [slice(*ends) for ends in pairwise([0, *np.flatnonzero(changes) + 1, len(self)])]

    def respond(self, tests: Tests, run: slice) -> NDArray[np.float32]:
        return self.integrals[self.crop[run.start]].respond(tests, self.cells[run])

    def responses(self, tests: Tests, threads: Threads = SERIAL) -> NDArray[np.float32]:
        """Return the ``(n_sites, n_tests)`` responses."""
        rows = np.empty((len(self), len(tests)), np.float32)

        def fill(run: slice) -> None:
            rows[run] = self.respond(tests, run).T

        threads.map(fill, self.runs())
        return rows

    def extracted(self) -> NDArray[np.float32]:
        """Return the ``(n_sites, n_features)`` features of the extractor."""
        parts = []
        for crop, cells in self.by_crop():
            coarse = self.integrals[crop].extracted
            assert coarse is not None
            parts.append(coarse.at_cells(cells))
        return np.concatenate(parts)


@dataclass(frozen=True)
class Grown:
    """A new tree, with the leaf of each site and the gain of each candidate."""

    tree: Forest
    leaves: NDArray[np.int32]
    gains: NDArray[np.float64]


class Bins:
    """The candidates' binned responses: one byte for each test and site, held in both orders.

    A node's histograms read many tests of each of its sites, and routing reads a few tests of
    all sites. In the wrong order, either would wait for memory at every byte.
    """

    def __init__(self, n_sites: int, n_tests: int) -> None:
        self.by_site = np.zeros((n_sites, n_tests), np.uint8)
        self.by_test = np.zeros((n_tests, -(-n_sites // BLOCK_CELLS) * BLOCK_CELLS), np.uint8)

    def route(
        self,
        column: NDArray[np.int32],
        limit: NDArray[np.int32],
        left: NDArray[np.int32],
        depth: int,
    ) -> NDArray[np.int32]:
        """Return the leaf that each site reaches in a tree from ``grow``."""
        nodes = np.stack([column, limit, left], axis=1)
        return find_leaves(self.by_test.view(np.int8), nodes, depth)[: len(self.by_site)]


class Candidates:
    def __init__(
        self,
        sites: Sites,
        targets: NDArray[np.integer],
        tests: Tests,
        rng: np.random.Generator,
        threads: Threads,
    ) -> None:
        self._sites, self._rng, self._threads = sites, rng, threads
        # Thresholds are drawn from all targets alike, so that some set a rare one apart.
        odds = np.cumsum(1 / np.bincount(targets)[targets])
        self._marks = odds / odds[-1]
        self.tests = np.empty((len(tests), TEST_SIZE), np.int32)
        self.edges = np.full((len(tests), N_BINS), np.inf, np.float32)
        self.bins = Bins(len(sites), len(tests))
        self._put(np.arange(len(tests)), tests)

    @classmethod
    def drawn(
        cls,
        sites: Sites,
        targets: NDArray[np.integer],
        proposer: Proposer,
        count: int,
        rng: np.random.Generator,
        threads: Threads,
    ) -> Self:
        """Start from the feature maps at the cell itself, and from random tests."""
        points = proposer.points(count // 2, rng)
        tests = np.concatenate([points, proposer.draw(count - len(points), rng)])
        return cls(sites, targets, tests, rng, threads)

    def renew(self, gains: NDArray[np.float64], proposer: Proposer) -> None:
        """Keep the best candidates; replace the rest by their variations and by new draws."""
        ranked = np.argsort(-gains, kind="stable")
        kept, dropped = np.split(ranked, [int(KEPT_SHARE * len(ranked)) + 1])
        parents = self._rng.choice(kept[: len(kept) // 2 + 1], int(VARIED_SHARE * len(dropped)))
        varied = proposer.vary(self.tests[parents], self._rng)
        drawn = proposer.draw(len(dropped) - len(varied), self._rng)
        if len(dropped):
            self._put(np.sort(dropped), np.concatenate([varied, drawn]))

    def grow(
        self, criterion: Criterion, max_depth: int, n_tried: int, rng: np.random.Generator
    ) -> Grown:
        seed = int(rng.integers(2**63))
        column, limit, left, gain, depth = grow(criterion, max_depth, n_tried, 1e-6, seed)
        tree = tree_from_splits(self.tests, column, self.edges[column, limit], left, gain, depth)
        leaves = self.bins.route(column, limit, left, depth)
        return Grown(tree, leaves, np.bincount(column, gain, len(self.tests)).astype(np.float64))

    def _put(self, columns: NDArray[np.intp], tests: Tests) -> None:
        sites = self._sites
        tests = tests[
            np.argsort(tests[:, MAP_INDEX], kind="stable")
        ]  # A feature map is then read once.
        shares = (np.arange(EDGE_SAMPLES) + self._rng.random()) / EDGE_SAMPLES
        rows = np.unique(np.searchsorted(self._marks, shares))
        some, halves = sites.take(rows), np.array_split(tests, min(len(tests), 2))
        ordered = self._threads.map(lambda half: np.sort(some.responses(half).T.copy()), halves)
        edges = _edges(np.concatenate(ordered), self._rng)
        self.tests[columns], self.edges[columns, :-1] = tests, edges

        def fill(runs: list[slice]) -> None:
            for run in runs:
                bin_responses(sites.respond(tests, run), edges, columns, self.bins, run)

        runs = sites.runs()
        self._threads.map(fill, [runs[start : start + 8] for start in range(0, len(runs), 8)])


def _edges(values: NDArray[np.float32], rng: np.random.Generator) -> NDArray[np.float32]:
    """Return thresholds that cut each sorted row into even parts, in the widest gaps nearby."""
    n_tests, n = values.shape
    span = -(-max(n - 1, 1) // (N_BINS - 1))
    picks = np.linspace(0, n - 1, span * (N_BINS - 1) + 1).round().astype(np.intp)
    below = values[:, picks[:-1]].reshape(n_tests, N_BINS - 1, span)
    above = values[:, picks[1:]].reshape(n_tests, N_BINS - 1, span)
    gaps = (above - below) * rng.uniform(0.5, 1, below.shape[1:]).astype(np.float32)
    widest = gaps.argmax(axis=2)[..., None]
    middles = (np.take_along_axis(below, widest, 2) + np.take_along_axis(above, widest, 2)) / 2
    return middles[..., 0]
