"""L-BFGS and its limit; stochastic descent, against a known minimum and against L-BFGS."""

from itertools import repeat

import numpy as np
import pytest
from _estimators import X, Y, likelihood_field
from numpy.testing import assert_allclose
from scipy.ndimage import gaussian_filter
from sklearn.exceptions import ConvergenceWarning

from sklearn_dtf import DecisionTreeField
from sklearn_dtf._fit import marginal_loss, paper_recipe
from sklearn_dtf._fit.optimize import descend, minimize
from sklearn_dtf.neighborhoods import window


def test_descent_settles_at_the_minimum_although_its_gradients_start_early():
    target, asked = np.linspace(-1, 1, 20), []

    def estimate(weights):
        asked.append(weights)
        return lambda: 4 * (weights - target)

    found = descend(repeat(estimate), 200, np.ones(20), np.zeros(20), np.full(20, 0.05))
    assert_allclose(found, 0.8 * target, atol=0.01)
    swing = np.abs(np.array(asked[60:120]) - 0.8 * target).mean()
    assert swing < 0.007  # 0.01 if the gradients are asked for at the present weights


def test_descent_comes_near_lbfgs_with_many_neighbours_and_a_loose_prior(monkeypatch):
    rng = np.random.default_rng(1)
    y = gaussian_filter(rng.standard_normal((30, 24, 24)), (0, 2, 2)) > 0
    X = y + 3 * rng.standard_normal(y.shape)
    priors = {"unary_sigma": 0.1, "pairwise_sigma": 0.3}
    field = DecisionTreeField(10, offsets=window(4), objective="marginal", random_state=0, **priors)
    monkeypatch.setattr(marginal_loss, "BATCH_CELLS", 1000)

    def loss(full_batch_cells):
        monkeypatch.setattr(marginal_loss, "FULL_BATCH_CELLS", full_batch_cells)
        p = field.fit(X, y).predict_proba(X)[..., 1]
        return -np.log(np.where(y, p, 1 - p) + 1e-9).mean()

    assert loss(0) < 1.3 * loss(y.size)


class Valley:
    """A quadratic loss whose curvatures L-BFGS is not told."""

    curvature, steepness = np.ones(30), np.geomspace(1, 100, 30)

    def __call__(self, weights):
        return self.steepness @ (weights - 1) ** 2 / 2, self.steepness * (weights - 1)


@pytest.mark.filterwarnings("error")
def test_reaching_the_limit_warns_if_the_optimum_was_wanted():
    sigma = np.ones(30)
    optimum = Valley.steepness / (Valley.steepness + 1)
    assert_allclose(minimize(Valley(), sigma, None, 200, warn=True), optimum, atol=0.01)
    minimize(Valley(), sigma, None, 3)
    with pytest.warns(ConvergenceWarning, match="after 3 iterations"):
        minimize(Valley(), sigma, None, 3, warn=True)


def test_a_pseudolikelihood_that_is_cut_short_warns(monkeypatch):
    monkeypatch.setattr(paper_recipe, "MAX_ITERATIONS", 2)
    with pytest.warns(ConvergenceWarning, match="unary_sigma"):
        likelihood_field().fit(X, Y)
