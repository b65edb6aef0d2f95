"""Split tests: a feature map's mean over a box, less a second such mean, perhaps made absolute.

A test is a row of 17 integers, laid out as ``Test`` in ``boxes.pxd``: two boxes, each a feature
map, a sign and the lowest and highest offset on three axes; then whether the result is absolute.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray

from .._persistence.state import require
from .integrals import MAX_BOX_CELLS

Tests = NDArray[np.int32]

TEST_SIZE = 17
MAP_INDEX, SIGN, LOW, HIGH = 0, 1, slice(2, 5), slice(5, 8)
MAX_REACH = 1024


def boxes_of(tests: Tests) -> NDArray[np.int32]:
    """Return a ``(n_tests, 2, 8)`` view of the boxes."""
    return tests[:, :-1].reshape(len(tests), 2, 8)


def box_tests(maps: NDArray[np.integer], centers: ArrayLike = 0, halves: ArrayLike = 0) -> Tests:
    """Return tests that each read one box."""
    tests = np.zeros((len(maps), TEST_SIZE), np.int32)
    box = boxes_of(tests)[:, 0]
    box[:, MAP_INDEX], box[:, SIGN] = maps, 1
    box[:, LOW], box[:, HIGH] = np.subtract(centers, halves), np.add(centers, halves)
    return tests


def differences(first: Tests, second: Tests, absolute: ArrayLike) -> Tests:
    """Return the tests ``first - second``, of tests that read one box."""
    tests = first.copy()
    boxes_of(tests)[:, 1] = boxes_of(second)[:, 0]
    boxes_of(tests)[:, 1, SIGN] *= -1
    tests[:, -1] = absolute
    return tests


def reach_of(tests: Tests) -> NDArray[np.int32]:
    """Return the farthest offset that the tests read, on each axis."""
    return np.abs(boxes_of(tests)[..., 2:]).reshape(-1, 3).max(axis=0, initial=0)


def check_tests(tests: Tests, n_maps: int) -> None:
    require(tests.ndim == 2 and tests.shape[1] == TEST_SIZE, "its tests have the wrong shape")
    boxes = boxes_of(tests).astype(np.int64)
    maps = boxes[..., MAP_INDEX]
    require(((maps >= 0) & (maps < n_maps)).all(), "a test reads a feature map that is not there")
    require((np.abs(boxes[..., SIGN]) <= 1).all(), "a test has an impossible sign")
    require((boxes[..., LOW] <= boxes[..., HIGH]).all(), "a test has an empty box")
    require((np.abs(boxes[..., 2:]) <= MAX_REACH).all(), "a test reaches too far")


@dataclass(frozen=True)
class Proposer:
    """Draws candidate tests."""

    map_odds: NDArray[np.float64]
    reach: float
    cell_size: NDArray[np.float64]

    def draw_maps(self, n: int, rng: np.random.Generator) -> NDArray[np.int64]:
        return rng.choice(len(self.map_odds), n, p=self.map_odds / self.map_odds.sum())

    def points(self, n: int, rng: np.random.Generator) -> Tests:
        """Draw up to ``n`` different feature maps, read at the cell itself."""
        return box_tests(rng.permutation(np.flatnonzero(self.map_odds))[:n])

    def draw(self, n: int, rng: np.random.Generator) -> Tests:
        """Draw boxes of all scales: at the cell or beside it, alone or in pairs."""
        scales = 0.7 * (max(self.reach, 1) / 0.7) ** rng.random((n, 1))
        maps, kind = self.draw_maps(n, rng), rng.random(n)
        first = self._boxes(maps, scales, rng.random(n) < 0.5, rng)
        second = self._boxes(maps, scales, rng.random(n) < 0.7, rng)
        across = (kind > 0.8) | ((kind > 0.5) & (self.reach == 0))
        second[across] = first[across]
        boxes_of(second)[across, 0, MAP_INDEX] = self.draw_maps(across.sum(), rng)
        paired = differences(first, second, ~across & (rng.random(n) < 0.3))
        return self._confine(np.where(kind[:, None] > 0.5, paired, first))

    def vary(self, tests: Tests, rng: np.random.Generator) -> Tests:
        """Return tests near the given ones: with boxes moved a little, or on another map."""
        varied = tests.copy()
        boxes = boxes_of(varied)
        swapped = rng.random(len(tests)) < 0.35
        alike = boxes[:, 0, MAP_INDEX] == boxes[:, 1, MAP_INDEX]
        boxes[swapped, 0, MAP_INDEX] = self.draw_maps(swapped.sum(), rng)
        boxes[alike, 1, MAP_INDEX] = boxes[alike, 0, MAP_INDEX]
        size = np.abs(boxes[..., 2:]).max(axis=-1, keepdims=True)
        moves = rng.normal(size=(*boxes.shape[:2], 6)) * (0.4 + 0.25 * size)
        moves *= ~swapped[:, None, None] * np.abs(boxes[..., SIGN, None])
        corners = boxes[..., 2:] + np.rint(moves / np.tile(self.cell_size, 2)).astype(np.int32)
        boxes[..., 2:] = np.sort(corners.reshape(-1, 2, 2, 3), axis=2).reshape(-1, 2, 6)
        return self._confine(varied)

    def draw_for_scope(
        self, scope: NDArray[np.int32], n: int, between: float, rng: np.random.Generator
    ) -> Tests:
        """Draw tests at and beside a factor's cells, and a share of what lies ``between`` them."""
        scope = scope.clip(1 - MAX_REACH // 2, MAX_REACH // 2 - 1)
        ends = rng.permuted(np.tile(np.arange(len(scope)), (n, 1)), axis=1)
        maps, kind = self.draw_maps(n, rng), rng.random(n)
        present = np.isfinite(self.cell_size) * min(self.reach, 1)
        halves = (rng.random((n, 1)) < 0.2) * present.astype(int)
        beside = (rng.integers(-1, 2, (n, 3)) * (rng.random((n, 3)) < 0.3) * present).astype(int)
        one, other = scope[ends[:, 0]], scope[ends[:, 1]]
        contrasts = differences(
            box_tests(maps, one, halves), box_tests(maps, other, halves), kind < 0.7 * between
        )
        spans = box_tests(maps)
        boxes_of(spans)[:, 0, LOW] = np.minimum(one, other)
        boxes_of(spans)[:, 0, HIGH] = np.maximum(one, other)
        points = box_tests(maps, one + beside, halves)
        kind = kind[:, None]
        return _limit_volume(
            np.where(kind < 0.8 * between, contrasts, np.where(kind < between, spans, points))
        )

    def _boxes(
        self,
        maps: NDArray[np.int64],
        scales: NDArray[np.float64],
        moved: NDArray[np.bool_],
        rng: np.random.Generator,
    ) -> Tests:
        n = len(maps)
        centers = moved[:, None] * scales * rng.uniform(-1, 1, (n, 3)) * (rng.random((n, 3)) < 0.7)
        square = rng.random((n, 1)) < 0.5
        halves = scales * np.where(square, rng.random((n, 1)), rng.random((n, 3)) ** 2)
        halves *= np.where(moved[:, None], 0.6, 1.0)
        return box_tests(maps, np.rint(centers / self.cell_size), np.floor(halves / self.cell_size))

    def _confine(self, tests: Tests) -> Tests:
        limit = np.tile(np.floor(self.reach / self.cell_size), 2).astype(np.int32)
        boxes_of(tests)[..., 2:] = boxes_of(tests)[..., 2:].clip(-limit, limit)
        return _limit_volume(tests)


def _limit_volume(tests: Tests) -> Tests:
    """Halve, in place, the boxes whose sums could overflow."""
    boxes = boxes_of(tests)
    while True:
        sides = boxes[..., HIGH] - boxes[..., LOW] + 1
        excess = (sides.prod(axis=-1, keepdims=True, dtype=np.int64) > MAX_BOX_CELLS) * (sides // 4)
        if not excess.any():
            return tests
        boxes[..., LOW] += excess
        boxes[..., HIGH] -= excess
