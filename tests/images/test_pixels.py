"""Images as people have them: any values, type and layout."""

import numpy as np
import pandas as pd
import pytest
from _estimators import (
    X_NEW,
    Y_NEW,
    X,
    Y,
    field,
    fitted,
)
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image


def test_one_dark_image_does_not_hide_a_change_of_scale():
    with pytest.raises(ValueError, match="one scale"):
        field().fit([X[0] // 40, *X[1:]], Y).predict(X / 255)
    with pytest.raises(ValueError, match="one scale"):
        field().fit(X / 255, Y).predict(X // 40)


def test_the_same_scale_in_another_type_is_read_alike():
    model = fitted(field)
    assert_allclose(model.transform(X.astype(np.float32)), model.transform(X), atol=1e-4)
    with pytest.warns(UserWarning, match="another range"):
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
