"""The lattice, and energies as sums of weights along paths."""

import math

import numpy as np
import pytest
from _scenes import all_cells, random_forest, random_scene, random_tree, slow_path, sum_tables
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from sklearn_dtf._inference.energies import ABSENT, Energies
from sklearn_dtf._model.factors import FactorType, place_factors
from sklearn_dtf._model.lattice import at_lattice_points, blocks, in_cells, lattice_shape, shifted
from sklearn_dtf._model.unary import Unary

seeds = st.integers(0, 2**32 - 1)
shapes = st.tuples(st.integers(1, 3), st.integers(1, 5), st.integers(1, 6))
steps = st.tuples(*[st.integers(1, 4)] * 3).map(np.int32)
SCOPES = [[(0, 0, 1)], [(0, -2, 1)], [(1, 0, 0)], [(0, 0, 9)], [(0, 1, 0), (0, 0, -1)]]


def is_inside(cell, shape):
    return all(0 <= at < n for at, n in zip(cell, shape, strict=True))


@settings(max_examples=30)
@given(seeds, shapes, st.booleans())
def test_an_energy_is_the_sum_of_the_weights_along_all_paths(seed, shape, masked):
    rng, n_classes = np.random.default_rng(seed), 3
    scene, _ = random_scene(rng, shape, masked)
    valid = scene.valid if masked else np.ones(shape, bool)
    labels = np.where(valid, rng.integers(ABSENT, n_classes, shape), ABSENT)
    cells, expected, tables = all_cells(shape), 0.0, []
    scopes = [np.int32([(0, 0, 0), *others]) for others in [[], *SCOPES]]
    forests = [random_forest(rng, [3, 2])] + [random_tree(rng, 3) for _ in SCOPES]
    for forest, scope in zip(forests, scopes, strict=True):
        weights = rng.normal(size=(len(forest), *(n_classes,) * len(scope)))
        summed = forest.paths() @ weights.reshape(len(forest), -1)
        tables.append(np.float32(summed.reshape(weights.shape)))
        for cell, responses in zip(cells, scene.respond(forest.tests, cells).T, strict=True):
            state = [labels[tuple(c)] if is_inside(c, shape) else ABSENT for c in cell + scope]
            for tree in range(0 if ABSENT in state else len(forest.roots)):
                expected += weights[slow_path(forest, tree, responses), *state].sum()
    unary = Unary(forests[0], tables[0], np.int32([0, 0]), 0.0, np.zeros(n_classes, np.float32))
    types = list(map(FactorType, scopes, forests, tables))[1:]
    energies = Energies(unary.apply(scene, None), place_factors(types, scene))
    assert energies.total(labels) == pytest.approx(expected, abs=1e-3)


@settings(max_examples=30)
@given(seeds, shapes)
def test_a_factor_exists_only_where_all_its_cells_have_data(seed, shape):
    rng = np.random.default_rng(seed)
    scene, _ = random_scene(rng, shape, masked=True)
    for others in SCOPES:
        scope = np.int32([(0, 0, 0), *others])
        (factors,) = place_factors([FactorType(scope, random_tree(rng, 2), np.zeros(0))], scene)
        for cell in np.ndindex(shape):
            exists = all(is_inside(c, shape) and scene.valid[tuple(c)] for c in cell + scope)
            assert (factors.leaves[cell] != ABSENT) == exists


def test_the_unary_energy_is_the_mean_over_its_members():
    rng = np.random.default_rng(0)
    scene, _ = random_scene(rng, (1, 6, 7))
    forest = random_forest(rng, [2, 3, 2, 1, 3])
    tables, bias = rng.standard_normal((len(forest), 3), np.float32), np.float32([1, -2, 0])
    raw = rng.standard_normal((1, 6, 7, 3), np.float32)
    unary = Unary(forest, tables, np.int32([0, 0, 2, 2, 2]), 0.4, bias)
    energies = unary.apply(scene, raw)
    assert_allclose(energies, 0.4 * raw + bias + sum_tables(forest, scene, tables) / 2, atol=1e-5)
    members = [unary.member(owner).apply(scene, raw) for owner in (0, 2)]
    assert_allclose(np.mean(members, axis=0), energies, atol=1e-5)
    assert_allclose(unary.scaled(3, bias).apply(scene, raw), 3 * energies + bias, atol=1e-5)


@given(shapes, st.tuples(*[st.integers(-7, 7)] * 3))
def test_shifted_reads_at_an_offset(shape, offset):
    array = np.arange(math.prod(shape)).reshape(shape)
    moved = all_cells(shape) + offset
    expected = [array[tuple(cell)] if is_inside(cell, shape) else -1 for cell in moved]
    assert_array_equal(shifted(array, np.int32(offset), -1).ravel(), expected)


@given(st.tuples(*[st.integers(1, 14)] * 3), steps, st.integers(1, 300))
def test_blocks_cover_each_cell_once(shape, step, max_cells):
    pixels, cells = np.zeros(shape, int), np.zeros(lattice_shape(shape, step), int)
    for block in blocks(shape, step, max_cells):
        pixels[block] += 1
        cells[in_cells(block, step)] += 1
        assert 0 < cells[in_cells(block, step)].size <= max_cells
    assert (pixels == 1).all() and (cells == 1).all()


@given(seeds, shapes, steps, st.sampled_from([0.1, 0.5, 1.0]))
def test_a_cell_takes_the_label_of_one_of_its_own_pixels(seed, shape, step, share):
    labels = np.arange(math.prod(shape), dtype=np.int32).reshape(shape)
    labels[np.random.default_rng(seed).random(shape) > share] = ABSENT
    on_lattice = at_lattice_points(labels, step)
    assert on_lattice.shape == lattice_shape(shape, step)
    for cell, label in np.ndenumerate(on_lattice):
        own = labels[tuple(map(slice, cell * step, cell * step + step))]
        assert label in (own[own != ABSENT].tolist() or [ABSENT])


@pytest.mark.parametrize("stride", [2, 3, 4])
def test_lattice_points_are_not_shifted_against_the_image(stride):
    for ramp in np.indices((1, 24, 24), np.int32)[1:]:
        assert at_lattice_points(ramp, np.int32([1, stride, stride])).mean() == ramp.mean()
