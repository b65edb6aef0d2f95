"""Binning, growing and walking trees."""

from dataclasses import replace

import numpy as np
import pytest
from _scenes import (
    N_MAPS,
    all_cells,
    random_forest,
    random_scene,
    random_tests,
    slow_path,
    sum_tables,
)
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import entropy

from sklearn_dtf._trees import forest as forest_module
from sklearn_dtf._trees.candidates import Bins
from sklearn_dtf._trees.forest import Forest, tree_from_splits
from sklearn_dtf._trees.grower import (
    N_BINS,
    N_STATISTICS,
    InformationGain,
    NewtonGain,
    bin_responses,
    grow,
)
from sklearn_dtf._utils.threads import Threads

seeds = st.integers(0, 2**32 - 1)
shapes = st.tuples(
    st.integers(1, 3), st.integers(1, 4), st.sampled_from([1, 2, 9, 40, 97, 300])
) | st.tuples(st.integers(1, 2), st.sampled_from([16, 17, 35]), st.sampled_from([1, 7, 16, 25]))
MIN_GAIN = 1e-3


def held(values):
    bins = Bins(*values.shape)
    bins.by_site[:], bins.by_test[:, : len(values)] = values, values.T
    return bins


@given(seeds, st.integers(1, 70))
def test_a_bin_counts_the_edges_below_the_response(seed, n):
    rng = np.random.default_rng(seed)
    responses = np.float32(rng.integers(-25, 25, (3, n)))
    edges = np.float32(np.sort(rng.integers(-20, 20, (3, N_BINS - 1))))
    columns, bins = rng.permutation(5).astype(np.intp), held(np.full((n + 3, 5), 255))
    bin_responses(responses, edges, columns[:3], bins, slice(2, n + 2))
    expected = np.full((5, n + 3), 255)
    expected[columns[:3], 2:-1] = list(map(np.searchsorted, edges, responses))
    assert_array_equal(bins.by_test[:, : n + 3], expected)
    assert_array_equal(bins.by_site, expected.T)


def information_gain(rng, bins, rows, min_leaf):
    """Return a criterion, and the score of a side: minus infinity if it is not allowed."""
    targets = rng.integers(5, size=len(rows), dtype=np.int32)
    weights = np.float32(rng.uniform(0.1, 2, len(rows)))

    def score(side):
        totals = np.bincount(targets[side], weights[side])
        return -totals.sum() * entropy(totals) if len(side) >= min_leaf else -np.inf

    return InformationGain(held(bins), rows, min_leaf, targets, weights), score


def newton_gain(rng, bins, rows, min_leaf):
    # Each row's curvature is 1, so a least weight is also a least number of rows.
    statistics = rng.standard_normal((len(rows), N_STATISTICS), np.float32)
    statistics[:, 0], ridge = 1, 0.7

    def score(side):
        gradient = statistics[side, 1:].sum(axis=0, dtype=float)
        return gradient @ gradient / (len(side) + ridge) if len(side) >= min_leaf else -np.inf

    return NewtonGain(held(bins), rows, min_leaf, statistics, ridge, min_leaf - 0.5), score


@pytest.mark.parametrize("make", [information_gain, newton_gain])
@pytest.mark.parametrize(("n", "min_leaf"), [(1, 1), (2, 1), (12, 1), (40, 1), (40, 6), (40, 21)])
def test_every_node_has_the_split_that_exhaustive_search_finds(make, n, min_leaf):
    rng, max_depth = np.random.default_rng(n + min_leaf), 3
    bins = rng.integers(N_BINS, size=(n + 10, 10), dtype=np.uint8)
    rows = np.int32(rng.permutation(len(bins))[:n])
    criterion, score = make(rng, bins, rows, min_leaf)
    column, limit, left, gains, deepest = grow(criterion, max_depth, 10, MIN_GAIN, 0)

    def sides(members, c, b):
        right = bins[rows[members], c] > b
        return members[~right], members[right]

    def gain(members, c, b):
        both = sum(map(score, sides(members, c, b)))
        return both - score(members) if both > -np.inf else 0

    nodes = {0: (np.arange(n), 0)}
    for node in range(len(left)):
        members, depth = nodes[node]
        options = [(c, b) for c in range(10) for b in np.unique(bins[rows[members], c])]
        best = max(gain(members, *option) for option in options) if depth < max_depth else 0
        if left[node] == node:
            assert best < 2 * MIN_GAIN
            continue
        assert gain(members, column[node], limit[node]) == pytest.approx(best, abs=1e-3)
        assert gains[node] == pytest.approx(best, abs=1e-3)
        for child, side in enumerate(sides(members, column[node], limit[node]), left[node]):
            nodes[child] = (side, depth + 1)
    assert deepest == max(depth for _, depth in nodes.values())


def test_newton_splits_keep_enough_rows_however_heavy_they_are():
    rng = np.random.default_rng(0)
    bins = rng.integers(N_BINS, size=(300, 6), dtype=np.uint8)
    statistics = np.float32(rng.exponential(size=(300, N_STATISTICS)) ** 3)
    criterion = NewtonGain(held(bins), np.arange(300, dtype=np.int32), 20, statistics, 0.1, 1e-3)
    column, limit, left, _, depth = grow(criterion, 6, 6, MIN_GAIN, 0)
    sizes = np.bincount(held(bins).route(column, limit, left, depth), minlength=len(left))
    assert len(left) > 1 and sizes[left == np.arange(len(left))].min() >= 20


@settings(max_examples=30)
@given(seeds, st.integers(1, 600), st.integers(0, 10))
def test_routing_bins_follows_the_splits(seed, n, max_depth):
    rng = np.random.default_rng(seed)
    bins = rng.integers(N_BINS, size=(n, 7), dtype=np.uint8)
    criterion, _ = information_gain(rng, bins, np.arange(0, n, 2, dtype=np.int32), 1)
    column, limit, left, _, depth = grow(criterion, max_depth, 2, MIN_GAIN, seed)
    expected = []
    for row in bins:
        node = 0
        while left[node] != node:
            node = left[node] + (row[column[node]] > limit[node])
        expected.append(node)
    assert_array_equal(held(bins).route(column, limit, left, depth), expected)


@given(seeds, shapes, st.booleans(), st.sampled_from([2, 12, 300]))
def test_responses_along_rows_are_exactly_those_at_cells(seed, shape, masked, reach):
    """A cell must fall on the same side of a threshold in training and in prediction."""
    rng = np.random.default_rng(seed)
    scene, _ = random_scene(rng, shape, masked)
    tests = random_tests(rng, 4, reach)
    left, zeros = np.int32([1, 1, 2]), np.zeros(3, np.int32)
    for test, responses in zip(tests, scene.respond(tests, all_cells(shape)), strict=True):
        values = rng.choice(responses, 80)  # More thresholds than a byte can rank.
        thresholds = np.r_[values, np.nextafter(values, np.float32(-np.inf))]
        trees = [
            tree_from_splits(test[None], zeros, np.float32([t, np.inf, np.inf]), left, zeros, 1)
            for t in thresholds
        ]
        leaves = Forest.join(trees).leaves(scene).reshape(len(trees), -1)
        assert_array_equal(leaves, 1 + (responses > thresholds[:, None]))


@settings(max_examples=25)
@given(seeds, shapes, st.booleans(), st.sampled_from([1, 8, 11]))
def test_walking_finds_the_leaves_and_sums_their_rows(seed, shape, masked, width):
    rng = np.random.default_rng(seed)
    scene, _ = random_scene(rng, shape, masked)
    forest = random_forest(rng, [3, 0, 5, 1])
    forest.check(N_MAPS)
    responses = scene.respond(forest.tests, all_cells(shape))
    nodes = np.array([[slow_path(forest, t, own)[-1] for own in responses.T] for t in range(4)])
    assert_array_equal(forest.leaves(scene).reshape(4, -1) + forest.roots[:, None], nodes)
    tables = rng.standard_normal((len(forest), width), np.float32)
    totals = sum_tables(forest, scene, tables).reshape(-1, width)
    assert_allclose(totals, tables[nodes].sum(axis=0), atol=1e-5)


def test_walking_goes_on_below_the_levels_that_fit_a_byte():
    rng = np.random.default_rng(0)
    scene, _ = random_scene(rng, (1, 20, 30))
    forest = random_forest(rng, [11, 7, 8, 2] * 5, splitting=0.95)
    assert np.diff(forest.roots).max() > 1000
    responses = scene.respond(forest.tests, all_cells(scene.shape)).T
    nodes = np.array(
        [[slow_path(forest, tree, row)[-1] for row in responses] for tree in range(20)]
    )
    assert_array_equal(forest.leaves(scene).reshape(20, -1) + forest.roots[:, None], nodes)
    for width in (8, 9, 20):
        tables = rng.standard_normal((len(forest), width), np.float32)
        totals = sum_tables(forest, scene, tables).reshape(-1, width)
        assert_allclose(totals, tables[nodes].sum(axis=0), atol=1e-5)


def test_short_calls_on_threads_give_the_same_sums(monkeypatch):
    rng = np.random.default_rng(0)
    scene, _ = random_scene(rng, (2, 9, 37))
    forest = random_forest(rng, [4, 4])
    tables = rng.standard_normal((len(forest), 3), np.float32)
    expected = sum_tables(forest, scene, tables)
    monkeypatch.setattr(forest_module, "STEPS_PER_CALL", 1)
    with Threads(2) as threads:
        assert_array_equal(sum_tables(forest, scene, tables, threads), expected)


def test_a_part_of_a_forest_keeps_its_trees():
    rng = np.random.default_rng(0)
    scene, _ = random_scene(rng, (1, 9, 9))
    forest = random_forest(rng, [2, 4, 3, 1])
    for start, stop in [(0, 1), (1, 3), (2, 4)]:
        part, nodes = forest.part(start, stop)
        assert_array_equal(part.leaves(scene), forest.leaves(scene)[start:stop])
        assert_array_equal(part.threshold, forest.threshold[nodes])


@pytest.mark.parametrize("name", ["left", "test", "roots", "depths", "tests"])
def test_a_forest_that_points_outside_itself_is_refused(name):
    forest = random_forest(np.random.default_rng(0), [2, 3])
    damaged = getattr(forest, name).copy()
    damaged.flat[0] = 10_000
    with pytest.raises(ValueError, match="damaged"):
        replace(forest, **{name: damaged}).check(N_MAPS)
