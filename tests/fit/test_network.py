"""The head's loss and its gradient, and what a fitted head can tell apart."""

import numpy as np
import pytest
from _scenes import HALF_RANGE, random_scene, sample_of
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.special import log_softmax, softmax
from sklearn.linear_model import LogisticRegression

from sklearn_dtf._features.split_tests import box_tests
from sklearn_dtf._fit import networks
from sklearn_dtf._fit.network_loss import NetworkLoss, Whitening
from sklearn_dtf._fit.networks import LinearModel
from sklearn_dtf._model.unary import Unary

TESTS = box_tests(np.arange(3))


def fit_linear(sample, sigma):
    return LinearModel(sample, np.ones(3)).fit(sample, l2=1 / (3 * len(sample) * sigma**2))


def fit_with_units(sample, rng):
    features = sample.sites.responses(TESTS)
    whitening, offsets = Whitening(features), sample.initial_energies()
    loss = NetworkLoss(whitening.transform(features), offsets, sample.labels, sample.weights)
    first, second = loss.layers(networks._descend(loss, sample.sites.crop, 200, rng))
    head = networks._head(TESTS, whitening.undo(first), second)
    return Unary.without_trees(1.0, sample.bias(), head)


def slow_energies(features, first, second):
    direct, sums = np.split(np.float64(features) @ first, [second.shape[1]], axis=1)
    return direct + np.maximum(sums, 0) @ second


@given(st.integers(0, 2**32 - 1), st.integers(1, 60), st.integers(2, 11), st.integers(0, 5))
def test_the_loss_and_its_gradient_are_those_of_a_perceptron(seed, n, n_classes, n_units):
    rng, width = np.random.default_rng(seed), 4
    features, offsets = (rng.standard_normal((n, k), np.float32) for k in (width, n_classes))
    labels, weights = rng.integers(n_classes, size=n, dtype=np.int32), rng.random(n, np.float32)
    cut = width * (n_classes + n_units)

    def twin(vector):
        layers = vector[:cut].reshape(width, -1), vector[cut:].reshape(n_units, n_classes)
        logs = log_softmax(-offsets - slow_energies(features, *layers), axis=1)
        return -weights @ logs[np.arange(n), labels]

    vector = rng.normal(0, 0.5, cut + n_units * n_classes)
    loss, gradient = NetworkLoss(features, offsets, labels, weights)(vector)
    assert loss == pytest.approx(twin(vector), rel=1e-4, abs=1e-4)
    slopes = [
        (twin(vector + move) - twin(vector - move)) / 2e-7 for move in 1e-7 * np.eye(len(vector))
    ]
    assert_allclose(gradient, slopes, atol=1e-3)


def test_a_layer_on_whitened_features_is_turned_into_one_on_the_given_ones():
    rng = np.random.default_rng(0)
    features = np.float32(
        rng.normal(size=(200, 3)) @ rng.normal(size=(3, 5)) * [1, 900, 0, 1, 1] + 7
    )
    whitening, layer = Whitening(features), np.float32(rng.normal(size=(6, 4)))
    found = np.c_[np.ones(200), features] @ whitening.undo(layer)
    assert_allclose(found, whitening.transform(features.copy()) @ layer, atol=1e-3)


def test_a_linear_head_under_a_loose_prior_is_a_logistic_regression():
    rng = np.random.default_rng(0)
    scene, maps = random_scene(rng, (1, 30, 40))
    rows = maps.reshape(3, -1).T / HALF_RANGE
    labels = (rows @ rng.normal(0, 2, (3, 3)) + rng.gumbel(size=rows.shape)).argmax(axis=1)
    head = fit_linear(sample_of(scene, labels), sigma=100.0)
    expected = LogisticRegression(C=1e6).fit(rows, labels).predict_proba(rows)
    assert_allclose(softmax(-head.apply(scene, None), axis=-1).reshape(-1, 3), expected, atol=0.02)


def test_hidden_units_learn_what_no_feature_map_and_no_sum_of_feature_maps_shows():
    rng = np.random.default_rng(0)
    (scene, maps), (new, new_maps) = (random_scene(rng, (1, 50, 50)) for _ in range(2))
    labels, wanted = (np.abs(p[0] + p[1]) > np.abs(p[2]) for p in (maps, new_maps))
    sample = sample_of(scene, labels)
    linear = fit_linear(sample, sigma=1.0)
    with_units = fit_with_units(sample, rng)
    scores = [np.mean(h.apply(new, None).argmin(axis=-1) == wanted) for h in (linear, with_units)]
    assert scores[0] < 0.7 < 0.9 < scores[1]
