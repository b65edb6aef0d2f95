"""Filters, integral images, and box tests."""

import numpy as np
import pytest
from _scenes import HALF_RANGE, KNOTS, all_cells, random_scene, random_tests, slow_responses
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from sklearn_dtf._features.boxes import respond
from sklearn_dtf._features.filters import pool, pool_texture, spread
from sklearn_dtf._features.integrals import MAX_BOX_CELLS, N_KNOTS, integrate
from sklearn_dtf._features.regions import WithinEdges
from sklearn_dtf._features.split_tests import Proposer, box_tests, boxes_of, check_tests, reach_of
from sklearn_dtf._images.image import Image, whole

seeds = st.integers(0, 2**32 - 1)
shapes = st.tuples(st.integers(1, 4), st.integers(1, 7), st.integers(1, 21))
steps = st.tuples(*[st.integers(1, 4)] * 3).map(np.int32)


def slow_pool(feature_map, step):
    cells = np.empty(-(-np.array(feature_map.shape) // step))
    for cell in np.ndindex(cells.shape):
        cells[cell] = feature_map[tuple(map(slice, cell * step, cell * step + step))].mean()
    return cells


def slow_textures(feature_map):
    padded = np.pad(np.float64(feature_map), ((0, 0), (1, 1), (1, 1)), mode="edge")

    def at(dy, dx):
        return np.roll(padded, (-dy, -dx), (1, 2))[:, 1:-1, 1:-1]

    gradient = at(0, 1) - at(0, -1) + 1j * (at(1, 0) - at(-1, 0))
    size = np.sqrt(np.abs(gradient))
    xx, yy = at(0, 1) + at(0, -1) - 2 * feature_map, at(1, 0) + at(-1, 0) - 2 * feature_map
    xy = (at(1, 1) + at(-1, -1) - at(1, -1) - at(-1, 1)) / 4
    curvatures = np.linalg.eigvalsh(np.moveaxis([[xx, xy], [xy, yy]], (0, 1), (-2, -1)))
    alignments = [np.abs(np.cos(np.angle(gradient) - k * np.pi / 6)) for k in range(6)]
    orientations = [size * np.maximum(own - np.cos(np.pi / 6), 0) for own in alignments]
    return [size, 2 * curvatures[..., 1], 2 * curvatures[..., 0], *orientations]


@given(seeds, shapes, steps)
def test_pool_takes_block_means(seed, shape, step):
    feature_map = np.random.default_rng(seed).normal(size=shape)
    assert_allclose(pool(feature_map, step), slow_pool(feature_map, step), atol=1e-5)


@settings(max_examples=40)
@given(seeds, shapes, steps)
def test_textures_are_pooled_gradients_curvatures_and_orientations(seed, shape, step):
    feature_map = np.random.default_rng(seed).standard_normal(shape, np.float32)
    expected = [slow_pool(texture, step) for texture in slow_textures(feature_map)]
    assert_allclose(pool_texture(feature_map, step), expected, atol=1e-4)


@given(seeds, st.tuples(st.integers(1, 3), st.integers(1, 8), st.integers(1, 3), st.integers(1, 9)))
def test_spread_weights_each_value_by_the_links_on_the_way(seed, shape):
    rng = np.random.default_rng(seed)
    values = rng.standard_normal(shape, np.float32)
    links = rng.random((shape[0], shape[1] - 1, shape[2]), np.float32)
    expected = np.zeros(shape)
    for i, j in np.ndindex(shape[1], shape[1]):
        expected[:, i] += links[:, min(i, j) : max(i, j)].prod(axis=1)[..., None] * values[:, j]
    spread(values, links)
    assert_allclose(values, expected, atol=1e-5)


def test_region_means_stop_at_edges_and_leave_out_no_data():
    sides = np.zeros((1, 12, 12, 1), np.float32)
    sides[:, :, 6:] = 10
    rng = np.random.default_rng(0)
    valid = rng.random(sides.shape[:3]) < 0.8
    values = np.where(valid[..., None], sides + rng.standard_normal(sides.shape, np.float32), 1e6)
    means = WithinEdges(sides, np.ones(3), 12.0, 0.3).means(np.float32(values), valid)
    assert_allclose(means, sides, atol=0.4)


@given(seeds, shapes, st.booleans())
def test_integrate_sums_the_feature_map_mapped_through_its_knots(seed, shape, masked):
    rng = np.random.default_rng(seed)
    feature_map = 30 * rng.standard_normal(shape[::-1], np.float32).T
    knots = np.float32(rng.uniform(0.2, 3, N_KNOTS).cumsum() - 25)
    valid = rng.random(shape) < (0.6 if masked else 1)
    sums = np.zeros(np.add(shape, (0, 1, 1)), np.uint32)
    integrate(feature_map, knots, valid.view(np.uint8) if masked else None, sums)
    held = np.diff(np.diff(np.diff(sums.view(np.int32), axis=0, prepend=0), axis=1), axis=2)
    assert_allclose(held, valid * np.interp(feature_map, knots, KNOTS), atol=0.51)
    assert not sums[:, 0].any() and not sums[:, :, 0].any()


@settings(max_examples=40)
@given(seeds, st.tuples(st.integers(1, 3), st.integers(1, 4), st.integers(1, 7)), st.booleans())
def test_responses_are_box_means_cut_to_the_image(seed, shape, masked):
    rng = np.random.default_rng(seed)
    scene, maps = random_scene(rng, shape, masked)
    tests = random_tests(rng, 5, 8)
    expected = [slow_responses(maps, scene.valid, test).ravel() for test in tests]
    assert_allclose(scene.respond(tests, all_cells(shape)), expected, atol=0.01)


@pytest.mark.parametrize("value", [-HALF_RANGE, HALF_RANGE])
def test_the_largest_box_is_exact_where_the_sums_wrap_round(value):
    sums = np.zeros((1, 1, 801, 801), np.uint32)
    integrate(np.full((1, 800, 800), value, np.float32), KNOTS, None, sums[0])
    half = (int(MAX_BOX_CELLS**0.5) - 1) // 2
    tests = box_tests(np.array([0]), 0, [0, half, half])
    assert_array_equal(respond(sums, None, tests, np.int32([[0, 600, 600]])), [[value]])


@settings(max_examples=30)
@given(seeds, st.sampled_from([0, 1, 7, 400]), st.sampled_from([(np.inf, 1, 1), (3, 1, 1)]))
def test_proposed_tests_are_valid_and_within_reach(seed, reach, cell_size):
    rng = np.random.default_rng(seed)
    proposer = Proposer(np.array([1.0, 0.0, 2.0]), reach, np.array(cell_size, float))
    drawn = proposer.draw(200, rng)
    for tests in (drawn, proposer.vary(drawn, rng)):
        check_tests(tests, 3)
        boxes = boxes_of(tests)
        assert (reach_of(tests) <= reach / proposer.cell_size).all()
        assert (boxes[..., 0] != 1).all()
        assert (boxes[..., 5:] - boxes[..., 2:5] + 1).prod(axis=-1).max() <= MAX_BOX_CELLS


def read(pixels, ndim):
    image = Image(pixels[(0,) * (3 - ndim)], "image", ndim, -1)
    return image.read(whole(image.shape))
