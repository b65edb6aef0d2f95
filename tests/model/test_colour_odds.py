"""What the colours of an image's own classes say about each cell."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from sklearn_dtf._model.spreading import ColourOdds, Histograms


@given(st.integers(0, 2**32 - 1), st.integers(1, 3))
def test_a_colour_goes_to_the_class_that_showed_it_and_an_unseen_one_to_none(seed, n_components):
    rng = np.random.default_rng(seed)
    truth = rng.integers(3, size=(2, 15, 20))
    guide = np.float32(truth[..., None] + rng.normal(0, 0.01, (*truth.shape, n_components)))
    painted = rng.random(truth.shape) < 0.2
    odds = ColourOdds(guide, None, Histograms())([painted & (truth == k) for k in (0, 1)], 1.0)
    assert_allclose(odds, np.array([[1, 0], [0, 1], [0.5, 0.5]])[truth], atol=0.05)


def test_balance_says_how_much_the_larger_class_wins_of_a_shared_colour():
    colours = ColourOdds(np.zeros((1, 10, 10, 2), np.float32), None, Histograms())
    few = np.arange(100).reshape(1, 10, 10) < 20
    shares = [colours([few, ~few], balance)[0, 0, 0, 1] for balance in (1, 0.5, 0)]
    assert_allclose(shares, [1 / 2, 2 / 3, 4 / 5], atol=0.01)
