import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.ndimage import generate_binary_structure

from sklearn_dtf.neighborhoods import nearest, rings, window


def footprint(offsets, radius):
    """Count how often each cell round the centre is a neighbour, the centre itself once."""
    steps = np.array(offsets)
    counts = np.zeros([2 * radius + 1] * steps.shape[1], int)
    np.add.at(counts, tuple((radius + np.vstack([steps, -steps, 0 * steps[0]])).T), 1)
    return counts


@pytest.mark.parametrize("ndim", [1, 2, 3])
@pytest.mark.parametrize("diagonal", [False, True])
def test_nearest_is_scipys_connectivity(ndim, diagonal):
    counts = footprint(nearest(diagonal=diagonal, spatial_ndim=ndim), 1)
    np.testing.assert_array_equal(counts, generate_binary_structure(ndim, ndim if diagonal else 1))


@pytest.mark.parametrize("ndim", [1, 2, 3])
@pytest.mark.parametrize("radius", [1, 3])
def test_a_window_holds_each_cell_once(ndim, radius):
    assert (footprint(window(radius, spatial_ndim=ndim), radius) == 1).all()


@settings(max_examples=30, derandomize=True, deadline=None)
@given(st.lists(st.integers(1, 6), min_size=1), st.integers(1, 3))
def test_rings_hold_each_neighbour_once(distances, ndim):
    offsets = rings(np.array(distances), spatial_ndim=ndim)
    assert footprint(offsets, 6).max() == 1
    assert 2 * len(offsets) == len(set(distances)) * (3**ndim - 1)
    assert {abs(step) for offset in offsets for step in offset} - {0} == set(distances)
    assert {type(step) for offset in offsets for step in offset} == {int}


def test_a_lone_distance_is_one_ring():
    assert rings(3) == [(0, 3), (3, 0), (3, -3), (3, 3)]


@pytest.mark.parametrize("value", [0, -1, 1.5, "2", None, True])
@pytest.mark.parametrize("build", [rings, window])
def test_bad_lengths_are_refused(build, value):
    with pytest.raises(ValueError, match="whole number of cells"):
        build(value)


@pytest.mark.parametrize("ndim", [0, 4, 2.0, "auto"])
def test_bad_dimensions_are_refused(ndim):
    with pytest.raises(ValueError, match="spatial_ndim must be 1"):
        nearest(spatial_ndim=ndim)
