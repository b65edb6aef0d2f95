"""The smallest, flattest and oddest data still give probabilities."""

import numpy as np
import pytest
from _estimators import (
    ESTIMATORS,
    X_NEW,
    Y_NEW,
    X,
    Y,
    classifier,
    field,
    fitted,
    likelihood_field,
)
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.linear_model import LogisticRegression

from sklearn_dtf import DecisionTreeField, ImageFeatures, PixelClassifier


def default_field(**params):
    return DecisionTreeField(8, random_state=0, **params)


def linear_classifier(**params):
    return PixelClassifier(LogisticRegression(tol=1), **params)


DEGENERATE = {
    "1 x 1": (X[:, :1, :1], np.array([0, 1, 0, 1]).reshape(4, 1, 1)),
    "one pixel in all": (X[:1, :1, :1], Y[:1, :1, :1]),
    "two pixels in all": (X[:1, :1, :2], np.array([[[0, 1]]])),
    "1 x n": (X[:, 10:11], Y[:, 10:11]),
    "n x 1": (X[:, :, 3:4], Y[:, :, 3:4]),
    "constant": (np.full(Y.shape, 7), Y),
    "one class": (X, 0 * Y),
    "a class of one pixel": (X, np.arange(Y.size).reshape(Y.shape) == 77),
    "a class an image": (X, np.broadcast_to(np.arange(4)[:, None, None], Y.shape)),
    "two labelled pixels": (X, np.ma.masked_greater(np.arange(Y.size).reshape(Y.shape), 1)),
    "an image without data": (np.ma.stack([np.ma.masked_all_like(X[0]), *X[1:]]), Y),
}


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize("make", [default_field, likelihood_field, linear_classifier])
@pytest.mark.parametrize(("images", "labels"), DEGENERATE.values(), ids=DEGENERATE)
def test_degenerate_data(make, images, labels):
    model = make()
    for marginals in (model.fit_transform(images, labels), model.transform(images)):
        assert marginals.shape == (*labels.shape, len(np.unique(np.ma.compressed(labels))))
        assert_allclose(np.ma.compressed(marginals.sum(axis=-1)), 1, atol=1e-4)


@pytest.mark.parametrize("make", [field, likelihood_field])
def test_offsets_and_strides_longer_than_the_image(make):
    assert make(offsets=[(0, 1), (0, -500), (10**6, 3)]).fit(X, Y).score(X_NEW, Y_NEW) > 0.9
    assert make(stride=64).fit(X, Y).predict(X).shape == Y.shape


@pytest.mark.parametrize("make", ESTIMATORS)
def test_tiny_and_empty_images_at_prediction(make):
    images = [X[0, :1, :1], X[0, :1], X[0, :, :1], np.ma.masked_all_like(X[0])]
    labels = fitted(make).predict(images)
    assert [one.shape for one in labels] == [one.shape[:2] for one in images]
    assert labels[3].mask.all()


@pytest.mark.filterwarnings("error::RuntimeWarning", "ignore:The Gibbs chains")
@settings(max_examples=40)
@given(
    shape=st.lists(st.integers(1, 9), min_size=1, max_size=3),
    n_images=st.integers(1, 4),
    n_channels=st.sampled_from([None, 1, 2, 5]),
    n_classes=st.integers(1, 4),
    dtype=st.sampled_from(["?", "u1", "i1", ">i2", "u4", "i8", "f2", ">f4", "f8"]),
    order=st.sampled_from("CF"),
    hidden=st.sampled_from([0, 0.3, 0.9]),
    no_data=st.sampled_from([0, 0.3]),
    stride=st.integers(1, 3),
    make=st.sampled_from([default_field, likelihood_field, classifier]),
    normalize=st.sampled_from([None, "image"]),
)
def test_any_shape_type_and_layout(
    shape, n_images, n_channels, n_classes, dtype, order, hidden, no_data, stride, make, normalize
):
    rng = np.random.default_rng(0)
    size, channels = (n_images, *shape), () if n_channels is None else (n_channels,)
    values = rng.integers(2 if dtype == "?" else 100, size=size + channels)
    missing, unlabelled = rng.random(size) < no_data, rng.random(size) < hidden
    missing.flat[0] = unlabelled.flat[0] = False
    mask = np.broadcast_to(missing.reshape(size + (1,) * len(channels)), values.shape)
    images = np.ma.array(values.astype(dtype, order=order), mask=mask)
    labels = np.ma.array(rng.integers(n_classes, size=size), mask=unlabelled)
    model = make(
        spatial_ndim=len(shape), stride=stride, features=ImageFeatures(normalize=normalize)
    )
    if make is likelihood_field:
        model.set_params(offsets="auto")
    held_out, marginals = model.fit_transform(images, labels), model.transform(images)
    for result in (held_out, marginals):
        assert result.shape == (*size, len(np.unique(labels.compressed())))
        assert_array_equal(np.ma.getmaskarray(result).any(axis=-1), missing)
        assert_allclose(np.ma.compressed(result.sum(axis=-1)), 1, atol=1e-4)
    assert_allclose(
        model.transform(np.ma.array(values, mask=mask, dtype=float)), marginals, atol=0.05
    )
