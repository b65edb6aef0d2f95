"""Random trees that vote, and the weights by which painted cells keep their labels."""

import numpy as np
from _scenes import random_scene, sample_of
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from sklearn_dtf._features.split_tests import box_tests
from sklearn_dtf._learning.boosting import TreeSize
from sklearn_dtf._learning.random_trees import adjust_leaves_to_match_labels, grow_voting
from sklearn_dtf._runtime.run import Run

seeds = st.integers(0, 2**32 - 1)
SHAPE = (1, 15, 20)
TESTS = np.concatenate([box_tests(np.arange(3)), box_tests(np.arange(3), 0, [0, 1, 1])])


def grow(sample, seed, max_depth=30):
    run = Run(np.random.default_rng(seed), seed=seed)
    return grow_voting(sample, TESTS, np.ones(6), TreeSize(8, max_depth, 1, 6, 2), 0.0, run)


@settings(max_examples=25)
@given(seeds, st.sampled_from([1, 4, 30]))
def test_a_cell_walks_to_the_leaves_that_it_was_grown_in_and_gets_their_votes(seed, max_depth):
    rng = np.random.default_rng(seed)
    scene, _ = random_scene(rng, SHAPE)
    sample = sample_of(scene, rng.integers(3, size=SHAPE))
    forest, votes, leaves = grow(sample, seed, max_depth)
    assert_array_equal(forest.leaves(scene).reshape(8, -1) + forest.roots[:, None], leaves)
    one_hot, together = np.eye(3)[sample.labels], leaves[:, :, None] == leaves[:, None, :]
    assert_allclose(votes[leaves], together @ one_hot / together.sum(2, keepdims=True), atol=1e-5)


@settings(max_examples=25)
@given(seeds)
def test_cells_that_the_rest_of_the_model_outvotes_are_made_to_keep_their_labels(seed):
    rng = np.random.default_rng(seed)
    scene, planes = random_scene(rng, SHAPE)
    labels, corrected = np.int32(planes[0].ravel() > 0), rng.choice(300, 5, replace=False)
    others = np.float32(-20 * np.eye(2)[labels])
    labels[corrected] ^= 1
    _, votes, leaves = grow(sample_of(scene, labels), seed)
    tables = -votes / 2
    before = others + tables[leaves].sum(axis=0)
    adjust_leaves_to_match_labels(tables, leaves, others, labels, 2.0)
    after = others + tables[leaves].sum(axis=0)
    assert (before.argmin(axis=1) != labels).sum() == 5
    assert_array_equal(after.argmin(axis=1), labels)
    changes = np.abs(after - before).max(axis=1)
    assert np.delete(changes, corrected).mean() < 0.05 * changes[corrected].min()
