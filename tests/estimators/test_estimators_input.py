"""Data as people have it."""

import warnings

import numpy as np
import pandas as pd
import pytest
from _estimators import (
    ESTIMATORS,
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
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image
from scipy import sparse
from sklearn.linear_model import LogisticRegression

from sklearn_dtf import DecisionTreeField, ImageFeatures, PixelClassifier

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


def with_value(images, value):
    images = images.astype(np.float32)
    images[2, 5, 5, 0] = value
    return images


BAD_FITS = {
    "one image": (X[0], Y[0], r"\[image\]"),
    "one small image": (X[0, :8, :8], Y[0, :8, :8], r"\[image\]"),
    "one grey image": (X[0, ..., 0], Y[0], r"\[image\]"),
    "one PIL image": (Image.fromarray(X[0]), Image.fromarray(Y[0]), r"\[image\]"),
    "mask not in a list": ([X[0]], Y[0], r"\[image\]"),
    "colour mask": (X, np.stack([Y] * 3, axis=-1), "colour mask.*palette"),
    "grey among colour": ([X[0], X[1, ..., 0]], Y[:2], "Image 1 has shape"),
    "mask of another size": (X[:2], [Y[0], Y[1, 1:]], r"label map 1 of y has shape \(19, 24\)"),
    "channels first": (np.moveaxis(X, -1, 1), Y, "channel_axis"),
    "fewer masks": (X, Y[:3], "4 images, but y has 3"),
    "NaN": (with_value(X, np.nan), Y, "image 2 .*masked_invalid"),
    "infinity": (with_value(X, -np.inf), Y, "image 2 .*masked_invalid"),
    "one label an image": (X, [0, 1, 0, 1], "one label map for each"),
    "file names": (["a.png", "b.png"], Y[:2], "load_folder"),
    "generator": ((image for image in X), Y, "X is a generator"),
    "masks by name": (X[:1], {"a": Y[0]}, "label map|sequence"),
    "no images": (X[:0], Y[:0], "no images"),
    "empty image": ([X[0, :0]], [Y[0, :0]], "empty axis"),
    "ragged image": ([[[1, 2], [3]]], [Y[0]], "rectangular"),
    "complex": (X.astype(complex), Y, "complex"),
    "sparse mask": (X, [sparse.csr_array(labels) for labels in Y], "toarray"),
    "resized mask": (X, Y / 3, "nearest-neighbour"),
    "strings and numbers": (X[:2], [Y[0], Y[1].astype(str)], "only numbers or only strings"),
    "all void": (X, np.ma.masked_all(Y.shape, int), "no labelled pixel"),
    "no data": (np.ma.masked_all(X.shape), Y, "No labelled pixel has data"),
    "photograph as labels": (X, X[..., 0], "photograph"),
    "instances as labels": (X, np.arange(Y.size).reshape(Y.shape) // 4, "limit is 256"),
    "two scales": ([X[0], X[1] / 255], Y[:2], "image 1 is float.*one scale"),
    "volumes": (np.stack([X[..., 0]] * 2), np.stack([Y] * 2), "spatial_ndim"),
}


@pytest.mark.parametrize("make", [field, classifier])
@pytest.mark.parametrize(("images", "labels", "message"), BAD_FITS.values(), ids=BAD_FITS)
def test_bad_input_to_fit(make, images, labels, message):
    with pytest.raises(ValueError, match=message):
        make().fit(images, labels)


@pytest.mark.parametrize(
    ("weights", "message"),
    [
        ([1, 2], "sample_weight has 2"),
        (2.0, "one item for each image"),
        ([1, 1, -1, 1], "label map 2.*not negative"),
        (np.full(Y.shape, np.nan), "finite"),
        (np.ones((4, 3, 3)), "a map of shape"),
        ([0] * 4, "zero on every"),
    ],
)
def test_bad_weights(weights, message):
    with pytest.raises(ValueError, match=message):
        field().fit(X, Y, sample_weight=weights)


BAD_PREDICTIONS = {
    "one image": (X[0], {}, r"\[image\]"),
    "one grey image": (X[0, ..., 0], {}, r"\[image\]"),
    "RGBA": ([X[0], np.dstack([X[1], Y[1]])], {}, "Image 1 .* 4 channel"),
    "NaN": (with_value(X, np.nan), {}, "image 2 contains NaN"),
    "0 to 1": (X / 255, {}, "one scale"),
    "16 bits": (X.astype(np.uint16) * 257, {}, "one scale"),
    "known of another size": (X, {"known": Y[:, 1:]}, "label map 0 of known has shape"),
    "known too few": (X, {"known": Y[:1]}, "known has 1"),
    "known with a new label": (X, {"known": Y + 1}, "not among the classes"),
    "out too few": (X, {"out": np.empty_like(Y[:1])}, "one array for each"),
    "out of another size": (X, {"out": np.empty_like(X)}, "shape"),
    "out too narrow": (X, {"out": np.empty(Y.shape, bool)}, "cannot hold"),
}


@pytest.mark.parametrize(
    ("images", "more", "message"), BAD_PREDICTIONS.values(), ids=BAD_PREDICTIONS
)
def test_bad_input_to_predict(images, more, message):
    with pytest.raises(ValueError, match=message):
        fitted(field).predict(images, **more)


def test_one_dark_image_does_not_hide_a_change_of_scale():
    with pytest.raises(ValueError, match="one scale"):
        field().fit([X[0] // 40, *X[1:]], Y).predict(X / 255)
    with pytest.raises(ValueError, match="one scale"):
        field().fit(X / 255, Y).predict(X // 40)


def test_the_same_scale_in_another_type_is_read_alike():
    model = fitted(field)
    assert_allclose(model.transform(X.astype(np.float32)), model.transform(X), atol=1e-4)
    assert model.predict(X // 40).shape == model.predict(0 * X).shape == Y.shape


VALUES = {
    "uint16": lambda y: (33000 + 40 * y.astype(int)).astype(np.uint16),
    "uint16 with a hot pixel": lambda y: np.where(
        np.arange(y.size).reshape(y.shape) % 480 == 7, 65535, 33000 + 40 * y.astype(int)
    ).astype(np.uint16),
    "0 to 1": lambda y: 0.5 + y / 1000,
    "0 to 255": lambda y: np.float16(255 * y),
    "a million": lambda y: np.where(y, 1e6, -1e6),
    "tiny": lambda y: np.float32(y * 1e-20),
    "far from zero": lambda y: 10**11 + y.astype(np.int64),
    "booleans": lambda y: y,
    "RGBA": lambda y: np.stack([np.full(y.shape, 9)] * 3 + [255 * y], axis=-1).astype(np.uint8),
}


@pytest.mark.parametrize("paint", VALUES.values(), ids=VALUES)
def test_values_are_told_apart(paint):
    assert field().fit(paint(Y == 1), Y == 1).score(paint(Y_NEW == 1), Y_NEW == 1) > 0.99


def memory_map(array, path):
    np.save(path, array)
    return np.load(path, mmap_mode="r")


def objects(array, path):
    return pd.Series(list(array), index=range(len(array), 0, -1)).to_numpy()


LAYOUTS = {
    "Fortran": lambda array, path: np.asfortranarray(array),
    "strided": lambda array, path: np.repeat(array[:, ::-1], 2, axis=2)[:, ::-1, ::2],
    "big-endian": lambda array, path: array.astype(">u2"),
    "memory map": memory_map,
    "PIL": lambda array, path: [Image.fromarray(one) for one in array],
    "nested lists": lambda array, path: array.tolist(),
    "tuple": lambda array, path: tuple(array),
    "objects": objects,
    "series": lambda array, path: pd.Series(list(array), index=range(len(array), 0, -1)),
    "nothing masked": lambda array, path: np.ma.array(array, mask=False),
}


@pytest.mark.parametrize("convert", LAYOUTS.values(), ids=LAYOUTS)
def test_any_layout_gives_the_result_of_a_clean_array(convert, tmp_path):
    images, labels = convert(X, tmp_path / "X.npy"), convert(Y, tmp_path / "y.npy")
    model = field().fit(images, labels)
    assert_array_equal(list(model.transform(images)), fitted(field).transform(X))
    assert model.score(images, labels) == fitted(field).score(X, Y)


@pytest.mark.network
def test_tensors():
    import torch

    images = torch.tensor(np.moveaxis(X, -1, 1), dtype=torch.bfloat16, requires_grad=True)
    model = field(channel_axis=0).fit(images, torch.tensor(Y), torch.ones(4))
    assert_array_equal(model.transform(images), fitted(field).transform(X))


@pytest.mark.parametrize("axis", [0, 1, -3])
def test_channel_axis(axis):
    images = np.moveaxis(X, -1, axis % 3 + 1)
    marginals = field(channel_axis=axis).fit(images, Y).transform(images)
    assert_array_equal(marginals, fitted(field).transform(X))


def test_a_palette_image_is_read_as_colours_and_a_palette_mask_as_indices():
    images = [Image.fromarray(one).quantize(64) for one in X]
    masks = [Image.fromarray(one).convert("P") for one in Y]
    assert field().fit(images, masks).score(X_NEW, Y_NEW) > 0.9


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
