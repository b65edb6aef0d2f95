"""Random trees that vote."""

from types import SimpleNamespace

import numpy as np
from _scenes import random_scene, sample_of
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from sklearn_dtf._features.split_tests import box_tests
from sklearn_dtf._fit import forests
from sklearn_dtf._utils.progress import Run

seeds = st.integers(0, 2**32 - 1)
SHAPE = (1, 15, 20)
TESTS = np.concatenate([box_tests(np.arange(3)), box_tests(np.arange(3), 0, [0, 1, 1])])


def grow(sample, seed, max_depth=30):
    run = Run(np.random.default_rng(seed), seed=seed)
    settings = SimpleNamespace(max_depth=max_depth, min_samples_leaf=1, n_tried=lambda *_: 2)
    return forests.grow_random_trees(sample, TESTS, 8, 0.0, settings, run)


@settings(max_examples=25)
@given(seeds, st.sampled_from([1, 4, 30]))
def test_a_cell_walks_to_the_leaves_that_it_was_grown_in_and_gets_their_votes(seed, max_depth):
    rng = np.random.default_rng(seed)
    scene, _ = random_scene(rng, SHAPE)
    sample = sample_of(scene, rng.integers(3, size=SHAPE))
    forest, votes = grow(sample, seed, max_depth)
    leaves = forest.leaves(scene).reshape(8, -1) + forest.roots[:, None]
    one_hot, together = np.eye(3)[sample.labels], leaves[:, :, None] == leaves[:, None, :]
    assert_allclose(votes[leaves], together @ one_hot / together.sum(2, keepdims=True), atol=1e-5)
