"""How labels were made: found from the label maps, or told by ``label_style``."""

import numpy as np
import pytest
from _painting import paint, picture, regions, stroke_field
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from scipy import ndimage

from sklearn_dtf._images.label_style import count_contacts, style_of

seeds = st.integers(0, 1000)
shapes = st.sampled_from([(1, 96, 96), (24, 40, 40)])


def style(labels):
    return style_of(count_contacts(labels, labels >= 0))


def truth_of(shape, seed):
    return regions(shape[shape[0] == 1 :], seed, sigma=6)


@settings(max_examples=30)
@given(seeds, shapes, st.integers(2, 12), st.integers(7, 40), st.integers(1, 4), st.booleans())
def test_strokes_of_any_brush_and_direction(seed, shape, n, length, width, upright):
    painted = paint(truth_of(shape, seed), n, length, seed).reshape(shape)
    painted = ndimage.maximum_filter(painted, (1, width, 1))
    assert style(painted.swapaxes(1, 2) if upright else painted) == "strokes"


@settings(max_examples=20)
@given(seeds, st.integers(2, 5))
def test_diagonal_strokes_and_polygons(seed, gap):
    truth, (rows, columns) = regions((96, 96), seed), np.indices((96, 96))
    inner = ndimage.minimum_filter(truth, 2 * gap + 1) == ndimage.maximum_filter(truth, 2 * gap + 1)
    for shown in ((rows + columns) % 24 == 0, (rows % 32 < 14) & (columns % 32 < 14)):
        assert style(np.where(inner & shown, truth, -1)[None]) == "strokes"


@settings(max_examples=30)
@given(seeds, shapes, st.floats(0.005, 0.3))
def test_scattered_points(seed, shape, share):
    shown = np.random.default_rng(seed).random(shape) < share
    assert style(np.where(shown, truth_of(shape, seed), -1)) == "points"


@settings(max_examples=20)
@given(seeds)
def test_whole_maps_and_whole_parts_of_them_are_dense(seed):
    truth = regions((96, 96), seed, sigma=4)[None]
    corner = np.indices(truth.shape).max(axis=0) < 48
    void_rims = ndimage.minimum_filter(truth, 2) != ndimage.maximum_filter(truth, 2)
    for hidden in (False, ~corner, void_rims):
        assert style(np.where(hidden, -1, truth)) == "dense"


@pytest.mark.parametrize("axes", [[0], [1], [2], [0, 1, 2]])
@pytest.mark.parametrize("shape", [(12, 96, 96), (48, 48, 48)])
def test_whole_slices_of_a_volume_are_dense(shape, axes):
    truth, shown = regions(shape, n_classes=2, sigma=12), np.zeros(shape, bool)
    for axis in axes:
        np.moveaxis(shown, axis, 0)[5::20] = True
    assert style(np.where(shown, truth, -1)) == "dense"


@settings(max_examples=20)
@given(seeds, st.integers(0, 2), st.sampled_from(["strokes", "corner", "void rims"]))
def test_a_slice_has_the_same_style_in_a_volume_as_alone(seed, axis, made):
    truth = regions((96, 96), seed, sigma=4)
    labels = {
        "strokes": ndimage.maximum_filter(paint(truth, 4, seed=seed), (3, 1)),
        "corner": np.where(np.indices(truth.shape).max(axis=0) < 48, truth, -1),
        "void rims": np.where(ndimage.morphological_gradient(truth, 2) > 0, -1, truth),
    }[made]
    volume = np.full((20, 96, 96), -1)
    volume[7] = labels
    assert style(np.moveaxis(volume, 0, axis)) == style(labels[None])


def test_the_found_style_is_shown_and_a_given_one_is_used():
    truth = regions((48, 48))
    X, y = [picture(truth)], [paint(truth, 5)]
    found, told, other = (
        stroke_field(n_estimators=8, label_style=own).fit(X, y)
        for own in ("auto", "strokes", "dense")
    )
    assert [m.label_style_ for m in (found, told, other)] == ["strokes", "strokes", "dense"]
    assert_array_equal(found.predict_proba(X), told.predict_proba(X))
    assert (found.predict_proba(X)[0] != other.predict_proba(X)[0]).any()


@pytest.mark.parametrize("told", ["dense", "strokes", "points"])
@pytest.mark.parametrize("made", ["dense", "strokes", "points"])
def test_any_style_may_be_told_of_any_labels(made, told):
    truth = regions((48, 48))
    shown = np.random.default_rng(0).random(truth.shape) < (0.05 if made == "points" else 1)
    labels = paint(truth, 6) if made == "strokes" else np.where(shown, truth, -1)
    model = stroke_field(n_estimators=16, label_style=told).fit([picture(truth)], [labels])
    assert model.label_style_ == told
    assert model.score([picture(truth, seed=1)], [truth]) > 0.75
