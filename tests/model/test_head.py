"""The head's kernel, and the unary model that joins raw predictions, a head and trees."""

from dataclasses import replace

import numpy as np
import pytest
from _scenes import all_cells, random_forest, random_scene, random_tests, sum_tables
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import softmax

from sklearn_dtf._features.cell_blocks import CellBlocks
from sklearn_dtf._model.unary import Head, Unary
from sklearn_dtf._trees import forest as forest_module
from sklearn_dtf._utils.threads import SERIAL, Threads

seeds = st.integers(0, 2**32 - 1)
shapes = st.tuples(st.integers(1, 3), st.integers(1, 20), st.integers(1, 70))


def random_head(rng, n_tests=4, n_units=5, n_classes=3):
    hidden = rng.standard_normal((n_units, 1 + n_tests), np.float32)
    output = rng.standard_normal((n_classes, 1 + n_tests + n_units), np.float32)
    for layer in (hidden, output):
        layer[:, 1 : 1 + n_tests] /= 10_000  # The size of a response.
    return Head(random_tests(rng, n_tests, 4), hidden, output)


def slow_outputs(head, scene):
    responses = np.float64(scene.respond(head.tests, all_cells(scene.shape)).T)
    inputs = np.c_[np.ones(len(responses)), responses]
    return np.c_[inputs, np.maximum(inputs @ head.hidden.T, 0)] @ head.output.T


def random_unary(rng, head=None, uncertainty=0.0):
    forest = random_forest(rng, [2, 3, 1])
    tables, bias = rng.standard_normal((len(forest), 3), np.float32), np.float32([1, -2, 0])
    return Unary(forest, tables, np.int32([0, 1, 1]), 0.5, bias, head, uncertainty)


@settings(max_examples=60)
@given(
    seed=seeds,
    shape=shapes,
    masked=st.booleans(),
    sizes=st.tuples(st.integers(1, 6), st.sampled_from([0, 1, 9]), st.integers(1, 11)),
    share=st.sampled_from([None, 0, 0.1, 0.8]),
)
def test_the_kernel_adds_the_outputs_at_the_wanted_cells(seed, shape, masked, sizes, share):
    rng = np.random.default_rng(seed)
    (scene, _), head = random_scene(rng, shape, masked), random_head(rng, *sizes)
    wanted = None if share is None else rng.random(shape) < share
    outputs = slow_outputs(head, scene)
    energies = np.ones(outputs.shape, np.float32)
    head.add_to(energies, CellBlocks(scene, wanted), SERIAL)
    assert_allclose(energies, 1 + outputs * np.reshape(share is None or wanted, (-1, 1)), atol=1e-4)


def test_a_cell_gets_the_same_bits_in_any_block_and_on_any_thread(monkeypatch):
    rng = np.random.default_rng(0)
    (scene, _), head = random_scene(rng, (2, 37, 90)), random_head(rng)
    everywhere, listed, threaded = np.zeros((3, 2 * 37 * 90, 3), np.float32)
    head.add_to(everywhere, CellBlocks(scene), SERIAL)
    few = rng.random(scene.shape) < 0.2
    head.add_to(listed, CellBlocks(scene, few), SERIAL)
    assert_array_equal(listed[few.ravel()], everywhere[few.ravel()])
    monkeypatch.setattr(forest_module, "STEPS_PER_CALL", 1)
    with Threads(3) as threads:
        head.add_to(threaded, CellBlocks(scene), threads)
    assert_array_equal(threaded, everywhere)


@settings(max_examples=30)
@given(seeds, shapes, st.sampled_from([0.0, 0.1, 0.4, 1.0]))
def test_the_head_and_the_trees_add_to_uncertain_raw_predictions(seed, shape, uncertainty):
    rng = np.random.default_rng(seed)
    (scene, _), unary = random_scene(rng, shape), random_unary(rng, random_head(rng), uncertainty)
    raw = 2 * rng.standard_normal((*shape, 3), np.float32)
    added = slow_outputs(unary.head, scene).reshape(raw.shape)
    added += sum_tables(unary.forest, scene, unary.tables) / 2
    unsure = 1 - softmax(-raw, axis=-1).max(axis=-1, keepdims=True) >= uncertainty
    expected = 0.5 * raw + unary.bias + unsure * added
    assert_allclose(unary.apply(scene, raw), expected, atol=1e-4)
    assert_allclose(unary.scaled(2, 1).apply(scene, raw), 2 * expected + 1, atol=2e-4)


@pytest.mark.parametrize("name", ["tests", "hidden", "output"])
def test_a_head_whose_layers_do_not_fit_is_refused(name):
    head = random_head(np.random.default_rng(0))
    head.check(3, 3)
    for cut in (np.s_[1:], np.s_[:, 1:]):
        with pytest.raises(ValueError, match="damaged"):
            replace(head, **{name: getattr(head, name)[cut]}).check(3, 3)
