"""Label maps as people have them."""

import warnings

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
    fitted,
    likelihood_field,
    scenes,
    with_rule,
)
from numpy.testing import assert_array_equal

NAMES = {
    "0 and 255": np.array([0, 255, 255], np.uint8),
    "booleans": np.array([False, True, True]),
    "strings": np.array(["ground", "box", "a long name"]),
    "objects": np.array(["ground", "box", "crate"], object),
    "bytes": np.array([b"g", b"b", b"c"]),
    "negative": np.array([-128, 127, -1], np.int8),
    "huge": np.array([2**64 - 1, 2**64 - 2, 0], np.uint64),
    "whole floats": np.array([0.0, 3.0, 7.0], np.float32),
    "big-endian": np.array([1, 256, 2], ">u2"),
}


@pytest.mark.parametrize("names", NAMES.values(), ids=NAMES)
def test_labels_come_back_as_they_were(names):
    model = with_rule(field)().fit(X, names[Y])
    assert model.classes_.tolist() == sorted(set(names.tolist()))
    for labels in (model.predict(X_NEW), model[0].predict(X_NEW)):
        assert labels.dtype.kind == names.dtype.kind
        assert accuracy(labels, names[Y_NEW]) > 0.9
    assert model[0].score(X_NEW, names[Y_NEW]) > 0.9


@pytest.mark.parametrize("void", [-1, 3, 255, np.nan])
def test_void_is_the_same_as_a_mask(void):
    hidden = np.broadcast_to(np.arange(24) % 7 == 0, Y.shape)
    labels = np.where(hidden, void, Y.astype(int))
    model = field(ignore_label=void).fit(X, labels)
    assert model.classes_.tolist() == [0, 1, 2]
    masked = field().fit(X, np.ma.array(Y, mask=hidden))
    assert_array_equal(model.predict_proba(X), masked.predict_proba(X))
    assert model.score(X, labels) == pytest.approx((model.predict(X) == Y)[~hidden].mean())


def test_void_given_to_one_step_only_is_explained():
    model = with_rule(field)().set_params(decisiontreefield__ignore_label=255)
    with pytest.raises(ValueError, match="ignore_label, to every step"):
        model.fit(X, np.where(np.arange(24) == 0, 255, Y))


@pytest.mark.parametrize("make", [field, likelihood_field])
def test_twenty_classes_in_uint8(make):
    rng = np.random.default_rng(0)
    labels = np.uint8([np.kron(rng.permutation(20).reshape(4, 5), np.ones((4, 4))) for _ in X])
    images = np.stack([labels % 5, labels // 5], axis=-1)
    small, wide = (make(max_depth=7).fit(images, labels.astype(t)) for t in (np.uint8, int))
    assert_array_equal(small.predict_proba(images), wide.predict_proba(images))
    assert small.score(images, labels) > 0.9


def test_a_mask_with_one_channel():
    assert_array_equal(field().fit(X, Y[..., None]).transform(X), fitted(field).transform(X))
    assert fitted(field).score(X, Y[..., None]) == fitted(field).score(X, Y)


def test_unpainted_area_is_noticed():
    images, truth = scenes(1, (64, 64))
    strokes = np.zeros_like(truth)
    for label in (1, 2):
        rows, columns = np.nonzero(truth[0] == label)
        strokes[0, rows.min() + 9 : rows.min() + 11, columns.min() + 3 : columns.max() - 3] = label
    with pytest.warns(UserWarning, match="ignore_label=0"):
        classifier().fit(images, strokes)
    spots = np.zeros_like(truth)
    spots[0, 5:12, 5:12], spots[0, 30:38, 40:47] = 1, 2
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        classifier().fit(images, spots)
        classifier().fit(images, strokes > 0)
        classifier(ignore_label=0).fit(images, strokes)
        classifier(classes=[0, 1, 2]).fit(images, strokes)
