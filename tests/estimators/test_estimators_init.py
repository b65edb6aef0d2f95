"""``init``: refining the probabilities of another model."""

import numpy as np
import pytest
from _estimators import (
    X_NEW,
    Y_NEW,
    X,
    Y,
    accuracy,
    classifier,
    field,
    likelihood_field,
)
from numpy.testing import assert_array_equal
from sklearn.frozen import FrozenEstimator
from sklearn.tree import DecisionTreeClassifier

both_objectives = pytest.mark.parametrize("make", [field, likelihood_field])


def blind(labels, seed=0):
    """Return images that say nothing, with noisy probabilities of the labels as last channels."""
    rng = np.random.default_rng(seed)
    odds = np.exp(1.5 * np.eye(3)[labels] + rng.normal(size=(*labels.shape, 3)))
    return np.concatenate([rng.random((*labels.shape, 1)), odds / odds.sum(-1, keepdims=True)], -1)


@both_objectives
def test_precomputed_probabilities_are_improved(make):
    model, new = make(init="precomputed").fit(blind(Y), Y), blind(Y_NEW, 1)
    assert model.score(new, Y_NEW) > accuracy(new[..., 1:].argmax(axis=-1), Y_NEW) + 0.05
    assert model.feature_importances_[1:].sum() > 0.5
    with pytest.raises(ValueError, match=r"image 0 must be probabilities.*softmax"):
        model.predict(np.log(new))
    with pytest.raises(ValueError, match="dstack"):
        model.fit(X, Y)


@pytest.mark.parametrize("stride", [1, 2])
def test_a_cascade_takes_over_the_settings_for_the_data(stride):
    images, labels = np.moveaxis(X, -1, 1), np.where(np.arange(24) == 0, 9, 2 * Y)
    first = field(stride=3)
    model = field(init=first, stride=stride, ignore_label=9, channel_axis=0)
    assert accuracy(model.fit_transform(images, labels).argmax(axis=-1), Y) > 0.85
    assert model.score(np.moveaxis(X_NEW, -1, 1), 2 * Y_NEW) > 0.85
    assert model.init_.classes_.tolist() == [0, 2, 4]
    assert not hasattr(first, "classes_")


def test_the_field_does_not_trust_an_init_that_memorises():
    noise = np.random.default_rng(0).integers(2, size=Y.shape)
    model = field(init=DecisionTreeClassifier(max_features=5)).fit(X, noise)
    assert model.init_.score(X, noise) > 0.95
    assert model.predict_proba(X_NEW).max(axis=-1).mean() < 0.7


def test_a_frozen_init_is_not_refitted_and_not_shared():
    first = classifier().fit(X_NEW, Y_NEW)
    model = field(init=FrozenEstimator(first)).fit(X, Y)
    assert_array_equal(model.init_.predict_proba(X), first.predict_proba(X))
    marginals = model.predict_proba(X)
    first.fit(X, Y > 0)
    assert_array_equal(model.predict_proba(X), marginals)
    with pytest.raises(ValueError, match="frozen init has the classes"):
        model.fit(X, Y)
