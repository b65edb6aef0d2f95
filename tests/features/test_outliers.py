"""A few hot or dead pixels change the labels only where they lie."""

from functools import cache

import numpy as np
import pytest
from _painting import iou, stroke_field
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from sklearn_dtf import ImageFeatures
from sklearn_dtf._features.principal import robust_moments

ROWS, COLUMNS = np.indices((96, 96))
DISTANCES = np.hypot(ROWS % 48 - 24, COLUMNS % 48 - 24)


def scene(seed, radius, n_channels):
    """Return four faint cells under shot noise, where they are, and strokes on the first."""
    cells = radius > DISTANCES
    counts = np.random.default_rng(seed).poisson(120 + 80 * cells, (n_channels, 96, 96))
    painted = np.full(cells.shape, -1)
    painted[[3, 4, 47, 48]], painted[:, 47:49] = 0, 0
    painted[:48, :48][DISTANCES[:48, :48] < radius - 2] = 1
    painted[:48, :48][np.abs(DISTANCES[:48, :48] - radius - 3) < 1] = 0
    return np.moveaxis(counts, 0, -1).astype(np.float32), cells, painted


def spoiled(image, value, count=6):
    image, rng = image.copy(), np.random.default_rng(1)
    image[tuple(rng.integers(image.shape, size=(count, 3)).T)] = value
    image[70:72, 50:52, 0] = value
    return image


@cache
def fitted(radius, n_channels, normalize, value=None):
    image, _, painted = scene(0, radius, n_channels)
    image = image if value is None else spoiled(image, value)
    return stroke_field(features=ImageFeatures(normalize=normalize)).fit([image], [painted])


@pytest.mark.parametrize("value", [65535, -1e30])
@pytest.mark.parametrize("normalize", [None, "image"])
@pytest.mark.parametrize(("radius", "n_channels"), [(14, 1), (5, 3)])
def test_outliers_in_a_new_image_or_in_the_painted_one(radius, n_channels, normalize, value):
    image, cells, _ = scene(1, radius, n_channels)
    clean = fitted(radius, n_channels, normalize)
    expected = iou(clean.predict([image])[0] == 1, cells)
    assert expected > 0.7
    assert iou(clean.predict([spoiled(image, value)])[0] == 1, cells) > expected - 0.06
    model = fitted(radius, n_channels, normalize, value)
    assert iou(model.predict([image])[0] == 1, cells) > expected - 0.06


@given(st.integers(0, 1000), st.integers(1, 10), st.floats(1e3, 1e30), st.sampled_from([-1, 1]))
def test_moments_are_plain_without_outliers_and_hardly_move_with_them(seed, count, size, sign):
    rows = np.random.default_rng(seed).normal(3, 2, (2000, 2))
    plain = rows.mean(axis=0), rows.std(axis=0)
    assert_allclose(robust_moments(rows, 0.005), plain)
    rows[:count, 0] = sign * size
    assert_allclose(robust_moments(rows, 0.005), plain, atol=0.07)


def test_rare_objects_far_brighter_than_the_ground_are_still_told_apart():
    truth = np.zeros((128, 128), int)
    truth[20:25, 20:25] = truth[90:95, 30:35] = 1
    truth[30:35, 90:95] = truth[80:85, 100:105] = 2
    first, second = np.random.default_rng(0).poisson(np.take([20, 900, 2000], [truth, truth.T]))
    painted = np.where((truth > 0) | (np.arange(128) % 8 == 3), truth, -1)
    labels = stroke_field().fit([first], [painted]).predict([second])[0]
    assert np.mean((labels == truth.T)[truth.T > 0]) > 0.9


@pytest.mark.parametrize("normalize", [None, "image"])
def test_a_hot_pixel_beside_sparse_spots_on_a_blank_ground(normalize):
    truth = np.zeros((128, 128), int)
    truth[20:24, 20:24], truth[30:34, 90:94], truth[80:84, 50:54] = 1, 2, 1
    painted = np.where((truth > 0) | (np.arange(128) % 8 == 3), truth, -1)
    clean, hot = 10.0 * np.stack([truth, truth])
    hot[100, 100] = 1e7
    for seen, new in [(clean, hot), (hot, clean)]:
        model = stroke_field(features=ImageFeatures(normalize=normalize)).fit([seen], [painted])
        assert np.mean((model.predict([new])[0] == truth)[truth > 0]) > 0.9
