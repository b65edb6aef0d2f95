"""Bad input gets an error that names the cause."""

import numpy as np
import pytest
from _estimators import (
    X,
    Y,
    classifier,
    field,
    fitted,
)
from PIL import Image
from scipy import sparse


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
    "grey among colour": ([X[0], X[1, ..., 0]], Y[:2], "image 1 has shape"),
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
    "RGBA": ([X[0], np.dstack([X[1], Y[1]])], {}, "image 1 .* 4 channel"),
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
