"""Separable filters, derivatives, eigenvalues and the pyramid, against NumPy and SciPy."""

import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import ndimage

from sklearn_dtf._features.pyramid import Gridded
from sklearn_dtf._features.scale_kernels import (
    blur_axis,
    differentiate,
    eigenvalues,
    interpolate_axis,
)
from sklearn_dtf._images.image import whole

seeds = st.integers(0, 2**32 - 1)
shapes = st.tuples(st.integers(1, 3), st.integers(1, 12), st.sampled_from([1, 2, 7, 19]))


@given(seeds, shapes, st.integers(0, 15))
def test_blur_axis_is_a_symmetric_filter_that_repeats_the_ends(seed, shape, radius):
    rng = np.random.default_rng(seed)
    values, taps = rng.standard_normal(shape, np.float32), rng.random(radius + 1, np.float32)
    expected = ndimage.correlate1d(values, np.r_[taps[:0:-1], taps], 1, mode="nearest")
    assert_allclose(blur_axis(values, taps), expected, atol=1e-4)


@given(seeds, shapes, st.integers(1, 20))
def test_interpolate_axis_mixes_two_entries(seed, shape, n):
    rng = np.random.default_rng(seed)
    values, shares = rng.standard_normal(shape, np.float32), rng.random(n, np.float32)
    low, high = rng.integers(shape[1], size=(2, n), dtype=np.int32)
    expected = (1 - shares[:, None]) * values[:, low] + shares[:, None] * values[:, high]
    assert_allclose(interpolate_axis(values, low, high, shares), expected, atol=1e-5)


@given(seeds, shapes, st.integers(1, 3))
def test_derivatives_are_central_differences(seed, shape, ndim):
    rng = np.random.default_rng(seed)
    feature_map, scales = rng.standard_normal(shape, np.float32), rng.random(ndim, np.float32) + 0.1

    def along(values, a, taps):
        return ndimage.correlate1d(values, taps, 3 - ndim + a, mode="nearest")

    def slope(values, a):
        return scales[a] * along(values, a, [-0.5, 0, 0.5])

    gradient, hessian = differentiate(feature_map, scales)
    assert_allclose(gradient, [slope(feature_map, a) for a in range(ndim)], atol=1e-5)
    diagonal = [scales[a] ** 2 * along(feature_map, a, [1, -2, 1]) for a in range(ndim)]
    below = [slope(slope(feature_map, a), b) for a in range(ndim) for b in range(a)]
    assert_allclose(hessian, diagonal + below, atol=1e-5)


@given(seeds, st.integers(1, 3), st.sampled_from([0, 1e-6, 1, 1e8]), st.booleans())
def test_eigenvalues_are_those_of_lapack(seed, side, scale, repeated):
    rng = np.random.default_rng(seed)
    wanted = rng.integers(-1, 2, (21, side)) if repeated else rng.normal(size=(21, side))
    turns = np.linalg.qr(rng.normal(size=(21, side, side)))[0]
    matrices = np.float32(scale * turns * wanted[:, None] @ turns.transpose(0, 2, 1))
    places = [(a, a) for a in range(side)] + [(a, b) for a in range(side) for b in range(a)]
    found = eigenvalues(np.array([matrices[:, a, b] for a, b in places]))
    # The closed form loses half the digits of two eigenvalues that are equal.
    assert_allclose(found.T, np.linalg.eigvalsh(matrices)[:, ::-1], atol=1e-3 * scale)


def on_pixels(values, spacing=(math.inf, 1, 1), window=None):
    return Gridded(values, (1, 1, 1), window or whole(values.shape), spacing)


@pytest.mark.parametrize("sigma", [0.7, 2.0, 3.0, 6.0, 12.0])
@pytest.mark.parametrize(
    ("shape", "spacing"),
    [
        ((1, 1, 300), (math.inf, math.inf, 1)),
        ((1, 130, 141), (math.inf, 1, 1)),
        ((48, 100, 101), (2.5, 1, 1)),
    ],
    ids=["chain", "image", "volume"],
)
def test_a_blur_on_the_pyramid_is_near_a_gaussian(shape, spacing, sigma):
    values = np.random.default_rng(0).standard_normal(shape, np.float32)
    widths = sigma / np.array(spacing)
    expected = ndimage.gaussian_filter(values, widths, mode="nearest")
    blurred = on_pixels(values, spacing).blurred(sigma, 1.4)
    assert (blurred.values.size < values.size) == (sigma >= 2.8)
    inner = tuple(slice(n, -n or None) for n in np.ceil(3 * widths).astype(int))
    errors = (blurred.on((1, 1, 1)).values - expected)[inner]
    assert errors.std() < (0.01 if sigma < 2.8 else 0.2) * expected[inner].std()


@given(st.integers(0, 40), st.sampled_from([1, 2, 4, 8]), st.sampled_from([1, 2, 3, 4]))
def test_a_change_of_grid_does_not_shift_a_ramp(start, old, new):
    window = (slice(0, 1), slice(0, 1), slice(start, start + 100))

    def centers(step):
        return np.float32(step * (np.arange(start // step, (start + 99) // step + 1) + 0.5))

    ramp = Gridded(centers(old)[None, None], (1, 1, old), window, (math.inf, math.inf, 1))
    expected = centers(new).clip(centers(old)[0], centers(old)[-1])
    assert_allclose(ramp.on((1, 1, new)).values[0, 0], expected, atol=1e-4)


@settings(max_examples=30)
@given(st.integers(0, 30), st.integers(0, 30), st.sampled_from([1.0, 3.0, 6.0]))
def test_a_tile_is_blurred_as_the_image_is_wherever_it_starts(top, left, sigma):
    values = np.random.default_rng(0).standard_normal((1, 110, 110), np.float32)
    window = (slice(0, 1), slice(top, top + 75), slice(left, left + 76))
    of_image, of_tile = (
        feature_map.blurred(sigma, 1.4).on((1, 1, 1)).values
        for feature_map in (on_pixels(values), on_pixels(values[window], window=window))
    )
    assert_array_equal(of_tile[:, 30:-30, 30:-30], of_image[window][:, 30:-30, 30:-30])


def test_a_product_is_rounded_before_it_is_added():
    """A fused multiply-add would round once, and only some processors have one."""
    rng = np.random.default_rng(0)
    values, shares = rng.standard_normal((1, 2, 500), np.float32), rng.random(1, np.float32)
    below, above = values[0]
    found = interpolate_axis(values, np.int32([0]), np.int32([1]), shares)
    assert_array_equal(found[0, 0], below + shares * (above - below))
