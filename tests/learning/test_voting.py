"""Random trees that vote, and the weights by which painted cells keep their labels."""

import numpy as np
import pytest
from _scenes import random_scene, sample_of
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from sklearn_dtf._features.split_tests import box_tests
from sklearn_dtf._learning.voting import CERTAINTY, Voters, fit_voters, obey
from sklearn_dtf._runtime.threads import SERIAL

seeds = st.integers(0, 2**32 - 1)
SHAPE = (1, 15, 20)


def voters(seed=0, max_depth=30):
    tests = np.concatenate([box_tests(np.arange(3)), box_tests(np.arange(3), 0, [0, 1, 1])])
    return Voters(tests, np.ones(6), 8, max_depth, 1, 2, seed)


@settings(max_examples=25)
@given(seeds, st.sampled_from([1, 4, 30]))
def test_a_cell_walks_to_the_leaves_that_it_was_grown_in_and_gets_their_votes(seed, max_depth):
    rng = np.random.default_rng(seed)
    scene, _ = random_scene(rng, SHAPE)
    sample = sample_of(scene, rng.integers(3, size=SHAPE))
    members, leaves = fit_voters(sample, [], voters(seed, max_depth), SERIAL)
    forest = members.whole.forest
    assert_array_equal(forest.leaves(scene).reshape(8, -1) + forest.roots[:, None], leaves)
    one_hot, together = np.eye(3)[sample.labels], leaves[:, :, None] == leaves[:, None, :]
    votes = (together @ one_hot / together.sum(axis=2, keepdims=True)).mean(axis=0)
    assert_allclose(members.whole.apply(scene, None).reshape(-1, 3), -CERTAINTY * votes, atol=1e-5)


def test_noise_is_memorised_by_the_whole_and_not_by_the_member_without_the_fold():
    rng = np.random.default_rng(0)
    scene, _ = random_scene(rng, SHAPE)
    sample = sample_of(scene, rng.integers(2, size=SHAPE), rng.integers(3, size=SHAPE))
    members, _ = fit_voters(sample, [0, 1, 2], voters(), SERIAL)
    assert_array_equal(members.whole.at(sample.sites, None).argmin(axis=1), sample.labels)
    held_out = np.mean(members.on_sample(sample).argmin(axis=1) == sample.labels)
    assert held_out == pytest.approx(0.5, abs=0.1)


@settings(max_examples=25)
@given(seeds)
def test_cells_that_the_rest_of_the_model_outvotes_are_made_to_keep_their_labels(seed):
    rng = np.random.default_rng(seed)
    scene, planes = random_scene(rng, SHAPE)
    labels, corrected = np.int32(planes[0].ravel() > 0), rng.choice(300, 5, replace=False)
    others = np.float32(-20 * np.eye(2)[labels])
    labels[corrected] ^= 1
    sample = sample_of(scene, labels)
    members, leaves = fit_voters(sample, [], voters(seed), SERIAL)
    before, after = (
        others + trees.at(sample.sites, None)
        for trees in (members.whole, obey(members.whole, leaves, others, labels))
    )
    assert (before.argmin(axis=1) != labels).sum() == 5
    assert_array_equal(after.argmin(axis=1), labels)
    changes = np.abs(after - before).max(axis=1)
    assert np.delete(changes, corrected).mean() < 0.05 * changes[corrected].min()
