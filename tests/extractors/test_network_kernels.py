"""The kernels of the network's pass, against plain NumPy."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import ndtr, softmax

from sklearn_dtf.extractors import _dinov2
from sklearn_dtf.extractors._activations import apply_gelu, to_odds
from sklearn_dtf.extractors._product_kernel import panel_widths

SIZES = st.integers(1, 140)


def normal(*shape):
    return np.random.default_rng(shape).standard_normal(shape, np.float32)


@given(SIZES, SIZES, SIZES)
def test_every_kernel_gives_the_product_and_all_the_same_bits(n_rows, depth, n_columns):
    rows, matrix = normal(n_rows, depth + 3)[:, 3:], normal(n_columns, depth).T
    bias = normal(n_columns)
    results = []
    for width in [None, *panel_widths()]:
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(_dinov2, "PANEL_WIDTH", width)
            results.append(_dinov2.Affine(matrix, bias)(rows))
        assert_allclose(results[-1], rows.astype(float) @ matrix + bias, atol=1e-4)
    for result in results[2:]:
        assert_array_equal(result, results[1])


def test_rows_of_another_length_are_refused():
    with pytest.raises(ValueError, match=r"5 columns|different from 5"):
        _dinov2.Affine(normal(4, 3))(normal(2, 5))


@given(SIZES, st.sampled_from([0.1, 10, 1000]))
def test_odds_over_their_total_are_the_softmax(n_columns, scale):
    whole = normal(3, n_columns + 2) * np.float32(scale)
    before = whole.copy()
    totals = to_odds(whole[:, 1:-1])
    expected = softmax(-before[:, 1:-1].astype(float), axis=1)
    assert_allclose(whole[:, 1:-1] / totals[:, None], expected, atol=1e-6)
    assert_array_equal(whole[:, [0, -1]], before[:, [0, -1]])


def test_gelu_is_the_exact_one():
    values = np.float32([[*np.linspace(-12, 12, 2001), -1e30, 1e30]])
    expected = values * ndtr(values.astype(float))
    apply_gelu(values)
    assert_allclose(values, expected, rtol=1e-6, atol=5e-7)
