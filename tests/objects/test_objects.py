"""Parting, learning, measuring and scoring separate objects."""

import pickle
from functools import cache
from itertools import permutations

import dask.array as da
import numpy as np
import pytest
import skops.io
from _estimators import classifier, field, lazy
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from numpy.testing import assert_allclose, assert_array_equal
from scipy import ndimage
from skimage import measure
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline

from sklearn_dtf import ImageFeatures
from sklearn_dtf.metrics import object_f1_score
from sklearn_dtf.objects import ObjectSegmenter, split_objects
from sklearn_dtf.objects._measuring import measure_objects
from sklearn_dtf.objects._watershed import cores_and_rims, join_cores_and_rims


def balls(shape, centres, radii, spacing=1):
    """Return numbered balls. Where they overlap, a pixel belongs to the one it is deepest in."""
    places = np.moveaxis(np.indices(shape), 0, -1) * spacing
    distances = [np.linalg.norm(places - centre, axis=-1) for centre in centres]
    depths = np.reshape(radii, (-1, *[1] * len(shape))) - np.array(distances)
    return np.where(depths.max(axis=0) > 0, depths.argmax(axis=0) + 1, 0)


def is_the_same(truth, found):
    return object_f1_score([truth], [found], threshold=0.75) == 1


@pytest.mark.parametrize("radius", [3, 6, 20, 70])
def test_touching_discs_are_parted_at_any_size(radius):
    centres = np.array([(1.5, 1.5), (1.5, 3.3), (3.1, 4.1), (5.5, 1.5)]) * radius
    truth = balls((7 * radius, 7 * radius), centres, radius)
    found = split_objects(truth > 0)
    assert found.dtype == np.int32
    assert is_the_same(truth, found)


def test_small_objects_beside_large_ones_are_parted_and_kept_but_specks_are_dropped():
    small = [(row, column) for row in (15, 40, 65) for column in (100, 112, 135, 147)]
    truth = balls((90, 160), [(45, 45), *small], [36] + [7] * 12)
    mask = truth > 0
    mask[[1, 3, 5, 86, 88], ::2] = True
    found = split_objects(mask)
    assert is_the_same(truth, found)
    assert not found[truth == 0].any()


@pytest.mark.parametrize("angle", range(0, 90, 15))
@pytest.mark.parametrize("width", [4, 12])
def test_an_ellipse_with_pinholes_is_one_object(angle, width):
    rows, columns = np.indices((90, 90)) - 44.3
    turned = (rows + 1j * columns) * np.exp(1j * np.radians(angle))
    mask = np.hypot(turned.real / 3, turned.imag) < width
    mask[44, 44] = False
    assert split_objects(mask).max() == 1


def test_a_lumpy_sheet_is_parted_at_its_gaps():
    centres = [(20 + 14 * row, 20 + 14 * column) for row in range(5) for column in range(5)]
    truth = balls((96, 96), centres, 9)
    assert is_the_same(truth, split_objects(truth > 0))


def test_spacing_makes_flat_voxels_round():
    truth = balls((12, 40, 60), [(14, 20, 16), (32, 20, 16), (22, 20, 44)], 10, (4, 1, 1))
    assert is_the_same(truth, split_objects(truth > 0, spacing=(2, 0.5, 0.5)))


@settings(max_examples=60)
@given(arrays(bool, st.lists(st.integers(1, 9), min_size=2, max_size=3).map(tuple)))
def test_any_mask_gives_objects_inside_its_regions_numbered_without_gaps(mask):
    before, found = mask.copy(), split_objects(mask)
    assert_array_equal(mask, before)
    assert not found[~mask].any()
    assert found.any() == mask.any()
    for number in range(1, found.max() + 1):
        assert measure.label(ndimage.binary_fill_holes(mask))[found == number].std() == 0


def test_a_full_mask_is_one_object_and_no_data_stays_masked():
    assert (split_objects(np.ones((20, 30), bool)) == 1).all()
    mask = np.ma.masked_array(np.full((20, 30), 255), np.indices((20, 30))[1] // 10 == 1)
    found = split_objects(mask)
    assert_array_equal(found.mask, mask.mask)
    assert found.filled()[0, [0, 15, 29]].tolist() == [1, 0, 2]


@pytest.mark.parametrize(
    ("mask", "spacing", "message"),
    [
        (np.ones(5, bool), None, "one image or one volume"),
        (np.arange(9).reshape(3, 3), None, "labels == 1"),
        (np.full((3, 3), 0.3), None, "labels == 1"),
        (np.full((3, 3), "cell"), None, "labels == 1"),
        (np.ones((3, 3), bool), (1, 1, 1), "spacing must be 2"),
    ],
)
def test_a_bad_mask_is_refused(mask, spacing, message):
    with pytest.raises(ValueError, match=message):
        split_objects(mask, spacing=spacing)


@pytest.mark.parametrize("side", [4, 5, 20])
def test_the_true_classes_of_packed_squares_give_them_back(side):
    rows, columns = np.indices((3 * side, 4 * side)) // side
    truth = np.pad(1 + 4 * rows + columns, 2)
    assert is_the_same(truth, join_cores_and_rims(np.eye(3)[cores_and_rims(truth, None)]))


def bricks(seed, shape=(48, 56)):
    """Return boxes in rows, which only a dim line parts, and their numbers."""
    rng, places = np.random.default_rng(seed), np.indices(shape)
    places[-1] += rng.integers(12)
    numbers = (1000 + places[-2] // 16 * 10 + places[-1] // 12) * (places[-2] % 16 > 3)
    image = np.where(places[-1] % 12 == 0, 110, 200) * (numbers > 0)
    return rng.normal(image + 30, 8).astype(np.float32), numbers


X, Y = map(list, zip(*map(bricks, range(4)), strict=True))


@cache
def fitted(make=field):
    return ObjectSegmenter(make()).fit(X[:3], Y[:3])


@pytest.mark.parametrize("make", [field, classifier, lambda: None])
def test_objects_are_parted_by_their_look_where_their_shape_cannot_tell(make):
    assert fitted(make).score(X[3:], Y[3:]) > 0.85
    assert object_f1_score(Y[3:], [split_objects(Y[3] > 0)]) < 0.5


def test_results_come_in_the_form_of_the_images():
    (expected,) = fitted().predict(X[3:])
    assert_array_equal(np.unique(expected), np.arange(expected.max() + 1))
    for images in (np.array(X[3:]), da.from_array(np.array(X[3:]))):
        assert_array_equal(fitted().predict(images), expected[None], strict=True)
    assert_array_equal(fitted().predict(lazy(X[3:]))[0], expected)
    holes = np.indices(expected.shape)[0] < 16
    found = fitted().predict(np.ma.masked_array(X[3:], [holes]))[0]
    assert_array_equal(found.mask, holes)
    assert object_f1_score([expected * ~holes], [found.filled()]) > 0.85


def test_unlabelled_pixels_are_neither_learned_nor_scored():
    partly = [np.where(np.indices(y.shape)[0] < 16, -1, y) for y in Y]
    model = ObjectSegmenter(field(), ignore_label=-1).fit(lazy(X[:3]), lazy(partly[:3]))
    assert model.score(X[3:], partly[3:]) > 0.85
    assert model.predict(X[3:])[0][4:16].all(axis=0).mean() > 0.8


def test_a_volume_with_thick_slices():
    truth = balls((10, 36, 44), [(13, 10, 10), (13, 10, 25), (13, 26, 30)], 8, (3, 1, 1))
    volumes = np.random.default_rng(0).normal(truth > 0, 0.1, (2, *truth.shape))
    estimator = field(spatial_ndim=3, offsets=[], features=ImageFeatures(spacing=(3, 1, 1)))
    model = ObjectSegmenter(estimator).fit(volumes[:1], [truth])
    assert model.score(volumes[1:, :, ::-1], [truth[:, ::-1]]) == 1


def test_it_works_in_a_search_and_a_pipeline_and_leaves_its_estimator_alone():
    model = ObjectSegmenter(field(offsets=[]))
    search = GridSearchCV(model, {"estimator__n_estimators": [2, 6]}, cv=2, error_score="raise")
    assert search.fit(X, Y).best_score_ > 0.7
    assert make_pipeline(clone(model)).fit(X[:2], Y[:2]).score(X[3:], Y[3:]) > 0.7
    assert repr(model.estimator) == repr(field(offsets=[]))
    with pytest.raises(NotFittedError):
        model.predict(X)


def test_it_is_saved_whole_and_refused_if_damaged():
    model, archive = fitted(), skops.io.dumps(fitted())
    trusted = [type(model), type(model.estimator)]
    for copy in (pickle.loads(pickle.dumps(model)), skops.io.loads(archive, trusted=trusted)):
        assert_array_equal(copy.predict(X[3:]), model.predict(X[3:]))
    with pytest.raises(ValueError, match="damaged"):
        ObjectSegmenter().__setstate__(model.__getstate__() | {"ignore_label": 3})


@pytest.mark.parametrize(
    ("estimator", "y", "message"),
    [
        (None, [0 * Y[0]], "no object"),
        (None, [-Y[0]], "positive number"),
        (None, [Y[0] / 7], "continuous"),
        (None, Y[0], "single map in a list"),
        (None, None, "one item for each image"),
        (LogisticRegression(), Y[:1], "PixelClassifier"),
    ],
)
def test_a_failed_fit_names_its_cause_and_leaves_the_model(estimator, y, message):
    model = pickle.loads(pickle.dumps(fitted())).set_params(estimator=estimator)
    with pytest.raises(ValueError, match=message):
        model.fit(X[:1], y)
    assert_array_equal(model.predict(X[3:]), fitted().predict(X[3:]))


def test_measures_are_in_the_unit_of_the_spacing():
    objects = np.zeros((10, 12), np.int32)
    objects[:2, 3:6], objects[4:8, 4:9] = 1, 2
    table = measure_objects(objects, np.dstack([objects * 10, objects + 1]), (2, 0.25))
    assert_allclose(table["area"], [3, 10])
    assert_allclose([table["centroid-0"], table["centroid-1"]], [[1, 11], [1, 1.5]])
    assert_allclose([table["intensity_mean-0"], table["intensity_mean-1"]], [[10, 20], [2, 3]])
    assert table["touches_border"].tolist() == [True, False]
    assert measure_objects(0 * objects, objects).keys() == measure_objects(objects, objects).keys()


@given(arrays(np.int32, (2, 3, 4), elements=st.integers(0, 3)))
def test_flat_and_tiny_objects_of_a_volume_have_finite_measures(objects):
    table = measure_objects(objects, objects, (3.1, 0.7, 0.7))
    assert all(np.isfinite(column).all() for column in table.values())


MAPS = arrays(np.int64, (2, 2, 4), elements=st.integers(0, 3))


@given(MAPS, MAPS, st.sampled_from([0, 0.2, 0.5, 0.8]))
def test_f1_is_that_of_the_best_of_all_matchings(y_true, y_pred, threshold):
    def is_match(true, found):
        return (true & found).sum() > threshold * (true | found).sum()

    n_matched = sum(
        max(
            sum(is_match(true == a, found == b) for a, b in enumerate(order, 1))
            for order in permutations([1, 2, 3])
        )
        for true, found in zip(y_true, y_pred, strict=True)
    )
    n_objects = sum(len(np.unique(one[one > 0])) for one in (*y_true, *y_pred))
    score = object_f1_score(y_true, list(10**9 * y_pred), threshold=threshold)
    assert score == pytest.approx(2 * n_matched / n_objects if n_objects else 1)


def test_an_object_in_an_unlabelled_part_is_no_error():
    truth = np.ma.masked_equal([[1, 1, 0, 0, 9, 9]], 9)
    assert object_f1_score([truth], [np.array([[5, 5, 0, 6, 6, 6]])]) == 1
    assert object_f1_score([truth], [np.array([[5, 5, 6, 6, 6, 0]])]) == pytest.approx(2 / 3)


@pytest.mark.parametrize(
    ("y_pred", "threshold", "message"),
    [(Y[:1], 0.5, "1 items"), ([y.T for y in Y], 0.5, "same shape"), (Y, 1, "threshold")],
)
def test_bad_input_to_the_score(y_pred, threshold, message):
    with pytest.raises(ValueError, match=message):
        object_f1_score(Y, y_pred, threshold=threshold)
