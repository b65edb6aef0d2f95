"""Strokes that keep off outlines still give right outlines, since the image places them."""

from dataclasses import replace

import numpy as np
import pytest
from _large import Watched
from _painting import iou, paint, picture, regions, stroke_field
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import ndimage
from scipy.special import softmax

from sklearn_dtf import ImageFeatures
from sklearn_dtf._features.integral_features import IntegralFeatures
from sklearn_dtf._fit.outlines import snap_to_edges
from sklearn_dtf._images.image import three_axes, whole
from sklearn_dtf._model import tiling
from sklearn_dtf._model.local_colours import LocalColours

seeds = st.integers(0, 2**32 - 1)


def balls(shape, seed, radius=11):
    """Return a mask of balls, and an image in which they are brightest in the middle."""
    rng = np.random.default_rng(seed)
    is_centre = np.zeros(shape, bool)
    for corner in np.ndindex(*(np.array(shape) // (3 * radius))):
        is_centre[tuple(3 * radius * np.array(corner) + rng.integers(13, 20, len(shape)))] = True
    distances = ndimage.distance_transform_edt(~is_centre)
    image = np.where(distances < radius, 100 + 8 * (radius - distances), 40)
    return distances < radius, image + rng.normal(0, 6, shape)


def cautious_strokes(mask, every=5):
    """Return rows of labels that keep five pixels off the outlines."""
    is_deep = ndimage.distance_transform_edt(mask) + ndimage.distance_transform_edt(~mask) > 5
    in_rows = np.indices(mask.shape)[-2] % every == 0
    if mask.ndim == 3:
        in_rows &= np.indices(mask.shape)[0] % 8 == 0
    return np.where(is_deep & in_rows, mask, -1)


def scene_of(guide, valid=None):
    return IntegralFeatures.blank(0, valid, np.float32(guide), np.array([np.inf, 1, 1]))


@pytest.mark.parametrize("shape", [(100, 100), (200, 200), (34, 66, 66)], ids=str)
def test_objects_keep_their_size(shape):
    (mask, image), (new_mask, new_image) = balls(shape, 0), balls(shape, 1)
    model = stroke_field(spatial_ndim=len(shape)).fit([image], [cautious_strokes(mask)])
    assert model.label_style_ == "strokes"
    assert iou(model.predict([new_image])[0] == 1, new_mask) > 0.88


def test_many_bands_with_no_data_keep_their_outlines():
    mask, image = balls((100, 100), 0)
    rng = np.random.default_rng(0)
    bands = image[..., None] * rng.uniform(0.5, 2, 12) + rng.normal(0, 6, (100, 100, 12))
    no_data = np.indices(bands.shape)[1] < 18
    scene = np.ma.array(np.where(no_data, -9999, bands), mask=no_data)
    labels = stroke_field().fit([scene], [cautious_strokes(mask)]).predict([scene])[0]
    assert_array_equal(labels.mask, no_data[..., 0])
    assert iou(labels[:, 18:] == 1, mask[:, 18:]) > 0.88


def test_tiles_leave_no_seams_and_probabilities_agree_with_labels(monkeypatch):
    mask, image = balls((100, 100), 0)
    model = stroke_field().fit([image], [cautious_strokes(mask)])
    large = balls((100, 900), 1)[1]
    at_once, marginals = model.predict([large])[0], model.predict_proba([large])[0]
    assert_array_equal(marginals.argmax(axis=-1), at_once)
    monkeypatch.setattr(tiling, "TILE_BYTES", 15_000_000)
    tiled = model.predict([watched := Watched(large)])[0]
    assert sum(size > 5000 for size in watched.reads) > 2
    assert np.mean(tiled == at_once) >= 0.9995


def tokens(image):
    """Stand in for a network, which sees contrast and hardly any brightness."""
    fine, coarse = (ndimage.gaussian_filter(np.float32(image), sigma) for sigma in (2, 8))
    return np.dstack([fine - coarse, np.abs(fine - coarse)])[::4, ::4]


@pytest.mark.parametrize("features", [None, ImageFeatures(extractor=tokens)], ids=["none", "map"])
@pytest.mark.parametrize("labels", ["maps", "strokes"])
def test_brightness_counts_in_a_frame_that_objects_fill(features, labels):
    rng = np.random.default_rng(1)

    def frame(share):
        noise = ndimage.gaussian_filter(rng.normal(size=(48, 48)), 3)
        mask = noise > np.quantile(noise, 1 - share)
        return np.int8(mask), rng.normal(60 + 120 * mask, 8)

    y, X = zip(*(frame(0.25) for _ in range(3)), strict=True)
    if labels == "strokes":
        flat = [ndimage.minimum_filter(mask, 5) == ndimage.maximum_filter(mask, 5) for mask in y]
        y = np.where(flat & (np.arange(48)[:, None] % 12 == 5), y, -1)
    crowded, image = frame(0.9)
    assert stroke_field(features=features).fit(list(X), list(y)).score([image], [crowded]) > 0.95


@settings(max_examples=20)
@given(seeds, st.integers(-2, 2))
def test_a_shifted_outline_is_moved_onto_the_edge_and_strokes_stay(seed, shift):
    truth = regions((1, 40, 40), seed, 2, sigma=10)
    found = np.int32(ndimage.shift(truth, (0, 0, shift), order=0, mode="nearest"))
    painted = np.full(truth.shape, -1, np.int32)
    painted[0, 20, 20] = truth[0, 20, 20]
    labels, is_free = snap_to_edges(found, painted, scene_of(truth[..., None]), radius=4)
    assert labels[0, 20, 20] == truth[0, 20, 20]
    assert not is_free[0, 20, 20]
    assert np.mean(labels == truth) > 0.97


def slow_local_colours(energies, guide, valid, settings):
    refined, radius = energies, settings.radius
    for _ in range(settings.n_rounds):
        members = softmax(-settings.sharpness * refined, axis=-1) * valid[..., None]
        refined = np.empty_like(energies)
        for row, column in np.ndindex(valid.shape):
            window = np.s_[
                max(row - radius, 0) : row + radius + 1,
                max(column - radius, 0) : column + radius + 1,
            ]
            shares, colours = (np.vstack(array[window]) for array in (members, guide))
            counts, size = shares.sum(axis=0) + settings.least_count, valid[window].sum()
            means = shares.T @ colours / counts[:, None]
            total = shares.sum(axis=1) @ np.square(colours).sum(axis=1)
            spread = max(total - counts @ np.square(means).sum(axis=1), 0) / size
            distances = np.square(guide[row, column] - means).sum(axis=1)
            refined[row, column] = (
                settings.keep * energies[row, column]
                + settings.trust * distances / (2 * (spread + settings.least_variance))
                + np.log1p(settings.least_share * size / counts)
            )
    of_colours, of_model = (e - e.min(axis=-1, keepdims=True) for e in (refined, energies))
    return np.minimum(of_colours, of_model + settings.max_gain)


@settings(max_examples=10)
@given(seeds, st.integers(2, 4), st.integers(2, 3))
def test_local_colours_are_those_of_their_definition(seed, n_classes, radius):
    rng = np.random.default_rng(seed)
    energies = rng.standard_normal((9, 11, n_classes), np.float32)
    guide, valid = picture(regions((9, 11), seed), 40) / 100, rng.random((9, 11)) < 0.9
    colours = replace(LocalColours(radius), n_rounds=2)
    found = colours(energies[None], scene_of(guide[None], valid[None]))[0]
    assert_allclose(
        found, slow_local_colours(energies, guide, valid, colours), rtol=0.01, atol=0.02
    )


@pytest.mark.parametrize("shape", [(64, 64), (200, 200), (12, 40, 40)], ids=str)
def test_strokes_that_no_feature_explains_stay_as_painted_and_change_no_other_image(shape):
    rng, truth = np.random.default_rng(0), regions(shape, n_classes=2)
    painted = paint(truth, 12)
    painted[..., 20:23, 10:25] = 1 - truth[..., 20:23, 10:25]
    image, other = picture(truth), picture(truth, seed=1)
    model = stroke_field(spatial_ndim=len(shape), label_style="strokes").fit([image], [painted])
    assert np.mean((model.predict([image])[0] == painted)[painted >= 0]) > 0.98

    field = model._labeller().field
    view = field.featurizer.view(
        model._images([other])[0].read(whole(three_axes(shape)), False), None
    )
    energies = rng.standard_normal((*view.integrals.shape, 2), np.float32)
    field.painted_cells.enforce(changed := energies.copy(), view.integrals)
    assert_array_equal(changed, energies)
