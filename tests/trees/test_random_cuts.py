"""Extremely randomised trees: what every node must satisfy, and what the draws must give."""

from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from sklearn_dtf._trees.random_cuts import grow_at_random

seeds = st.integers(0, 2**32 - 1)
PARTS = ("column", "limit", "left", "gain", "masses", "depth")


def grow(bins, labels, *, rows=np.s_[:], weights=None, seed=0, size=(60, 1, 2)):
    """``size`` is the greatest depth, the smallest leaf and the number of cuts tried."""
    weights = np.ones(len(labels), np.float32) if weights is None else weights
    cells = np.ascontiguousarray(np.uint8(bins)[:, rows]), np.int32(labels)[rows], weights[rows]
    return SimpleNamespace(**dict(zip(PARTS, grow_at_random(*cells, 4, *size, seed), strict=True)))


def path(tree, cell):
    nodes = [0]
    while tree.left[node := nodes[-1]] != node:
        nodes.append(tree.left[node] + (cell[tree.column[node]] > tree.limit[node]))
    return nodes


def gini(masses):
    return masses.sum() - masses @ masses / masses.sum()


@given(
    seed=seeds,
    n=st.integers(1, 80),
    n_bins=st.sampled_from([1, 3, 256]),
    size=st.tuples(st.sampled_from([1, 3, 64]), st.integers(1, 4), st.integers(1, 5)),
)
def test_every_node_describes_the_cells_that_reach_it(seed, n, n_bins, size):
    rng = np.random.default_rng(seed)
    bins, labels = rng.integers(n_bins, size=(5, n)), rng.integers(4, size=n)
    weights, rows = rng.random(n, np.float32) + 0.1, rng.permutation(n)[: n // 2 + 1]
    tree = grow(bins, labels, rows=rows, weights=weights, seed=seed, size=size)
    paths = [path(tree, cell) for cell in bins.T[rows]]
    masses = np.zeros(tree.masses.shape)
    for nodes, row in zip(paths, rows, strict=True):
        masses[nodes, labels[row]] += weights[row]
    assert_allclose(tree.masses, masses, rtol=1e-6)
    assert tree.depth == max(map(len, paths)) - 1 <= size[0]
    assert (np.bincount(np.concatenate(paths), minlength=len(masses))[1:] >= size[1]).all()
    for node, left in enumerate(tree.left):
        gain = 0 if left == node else gini(masses[node]) - sum(map(gini, masses[left : left + 2]))
        assert tree.gain[node] == pytest.approx(gain, abs=1e-4)
        assert left == node or np.count_nonzero(masses[node]) > 1


@given(seeds)
def test_leaves_are_pure_where_the_columns_tell_all_cells_apart(seed):
    rng = np.random.default_rng(seed)
    bins, labels = [rng.permutation(256) for _ in range(3)], rng.integers(4, size=256)
    tree = grow(bins, labels, seed=seed)
    leaves = [path(tree, cell)[-1] for cell in np.transpose(bins)]
    assert_array_equal(np.eye(4, dtype=bool)[labels], tree.masses[leaves] > 0)


def test_columns_and_cuts_are_drawn_evenly():
    bins, labels = np.tile(np.arange(100, 200), (4, 1)), np.arange(100) % 2
    stumps = [grow(bins, labels, seed=s, size=(1, 1, 1)) for s in range(1000)]
    columns, limits = np.transpose([(own.column[0], own.limit[0]) for own in stumps])
    assert_allclose(np.bincount(columns) / 1000, [0.25] * 4, atol=0.05)
    assert_allclose(np.quantile(limits, [0, 0.25, 0.5, 0.75, 1]), [100, 124, 149, 174, 198], atol=5)


def test_the_best_of_the_tried_cuts_wins():
    rng = np.random.default_rng(0)
    labels = rng.integers(2, size=200)
    bins = np.vstack([rng.integers(256, size=(3, 200)), 255 * labels])
    assert {grow(bins, labels, seed=seed, size=(1, 1, 60)).column[0] for seed in range(20)} == {3}


def test_more_cells_in_one_branch_leave_the_other_as_it_was():
    rng = np.random.default_rng(0)
    bins, labels = rng.integers(1, 255, size=(4, 300)), rng.integers(4, size=300)
    bins[:, :2] = 0, 255  # So that the root has the same range, and with one try the same cut.
    before = grow(bins, labels, rows=np.arange(200), size=(60, 1, 1))
    goes_left = bins[before.column[0]] <= before.limit[0]
    rows = np.flatnonzero((np.arange(300) < 200) | goes_left)
    after = grow(bins, labels, rows=rows, size=(60, 1, 1))
    assert len(after.left) > len(before.left)
    assert (~goes_left).sum() > 20
    for cell in bins.T[~goes_left]:
        old, new = (np.c_[t.column, t.limit][path(t, cell)[:-1]] for t in (before, after))
        assert_array_equal(old, new)
