import pickle
import warnings

import numpy as np
import pytest
from _marginals import Counted
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import ndimage
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.model_selection import GridSearchCV, cross_val_score, cross_validate
from sklearn.pipeline import make_pipeline

from sklearn_dtf import DecisionTreeField, IoUDecisionRule
from sklearn_dtf.datasets import make_shapes
from sklearn_dtf.model_selection import cross_val_marginals, split_regions


class Remembers(ClassifierMixin, BaseEstimator):
    """Is sure of class 0 on the pixels of one image that it was trained on, else of class 1."""

    def __init__(self, unused=0):
        self.unused = unused

    def fit(self, X, y, sample_weight=None):
        self.X_, self.y_, self.weights_ = list(X), list(y), sample_weight
        self.classes_ = np.unique(self.y_[0].compressed())
        return self

    def predict_proba(self, X):
        return [np.eye(len(self.classes_))[self.y_[0].mask.astype(int)] for _ in X]

    def score(self, X, y):
        return 0.0


def scene():
    """Return an image that is dark on the left and bright on the right, and 12 strokes."""
    image = np.random.default_rng(0).normal(size=(48, 48)) + 9 * (np.arange(48) >= 24)
    strokes = np.ma.masked_all((48, 48), np.uint8)
    strokes[4::8, 4:18], strokes[4::8, 30:44] = 0, 1
    return image, strokes


def shown(y, indices):
    """Return where each image is labelled in a training or test set."""
    labelled = np.zeros((len(y), *y[0].shape), bool)
    for index in indices:
        labelled[index % len(y)] = ~y[index].mask
    return labelled


@settings(max_examples=40, deadline=None, derandomize=True)
@given(st.integers(0, 999), st.sampled_from([(400,), (30, 30), (30, 30, 1), (9, 14, 14)]))
def test_regions_stay_whole_and_classes_are_wherever_they_can_be(seed, shape):
    rng = np.random.default_rng(seed)
    n_images, n_splits = rng.integers(1, 4), rng.integers(2, 6)
    # Strokes and points, none of which touches another.
    full = np.ones((3,) * len(shape))
    regions = [ndimage.label(rng.random(shape) < 0.03, full)[0] for _ in range(n_images)]
    regions = np.stack(
        [np.where(numbers > 0, numbers + 1000 * i, 0) for i, numbers in enumerate(regions)]
    )
    labels = rng.choice([0, 7, 9], regions.max() + 1, p=[0.7, 0.25, 0.05])[regions]
    labels[regions == 0] = -1
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*never tested")
        _, y, cv = split_regions(labels, labels, n_splits, ignore_label=-1, random_state=seed)
    assert len(cv) == n_splits
    tests = np.stack([shown(y, test) for _, test in cv])
    for (train, _), test in zip(cv, tests, strict=True):
        assert_array_equal(shown(y, train), (regions > 0) & ~test)
        assert not set(regions[test]) & set(regions[~test])
    for label in np.unique(labels[regions > 0]):
        of_class = labels == label
        count = len(np.unique(regions[of_class]))
        assert (tests.sum(axis=0)[of_class] == (count > 1)).all()
        assert tests[:, of_class].any(axis=1).sum() == (count > 1) * min(count, n_splits)


def test_each_fit_sees_the_image_itself_once():
    image, strokes = scene()
    X, y, cv = split_regions([image], [strokes], 3, random_state=0)
    params = {"sample_weight": split_regions([2.0], [strokes])[0]}
    results = cross_validate(Remembers(), X, y, cv=cv, params=params, return_estimator=True)
    for model in results["estimator"]:
        assert [seen is image for seen in model.X_] == [True]
        assert model.y_[0].count() == strokes.count() * 2 / 3
        assert model.weights_ == [2.0]
    best = GridSearchCV(Remembers(), {"unused": [0, 1]}, cv=cv).fit(X, y).best_estimator_
    assert [seen is image for seen in best.X_] == [True]
    assert_array_equal(best.y_[0].filled(9), scene()[1].filled(9))


def test_a_pipeline_is_scored_within_one_scene():
    image, strokes = scene()
    split = split_regions([image], [strokes.filled(255)], 2, ignore_label=255, random_state=0)
    X, y, cv = pickle.loads(pickle.dumps(split))
    model = make_pipeline(DecisionTreeField(4, random_state=0), IoUDecisionRule())
    assert cross_val_score(model, X, y, cv=cv, error_score="raise").min() > 0.9


@pytest.mark.parametrize("container", [list, Counted])
def test_marginals_come_from_the_model_that_has_not_seen_the_region(container):
    image, strokes = scene()
    strokes[0, :3] = 2
    with pytest.warns(UserWarning, match=r"classes \[2\].*never tested"):
        X, y, cv = split_regions(container([image]), container([strokes]), 3)
    (marginals,) = cross_val_marginals(Remembers(), X, y, cv=cv)
    assert_array_equal(marginals.mask[..., 0], strokes.filled(0) == 2)
    assert_allclose(marginals[..., 1].compressed(), 1)


def test_lazy_images_are_not_read_and_unlabelled_ones_are_in_no_split():
    image, strokes = scene()
    images = Counted([image, image])
    X, _, cv = split_regions(images, [np.ma.masked_all_like(strokes), strokes], 3)
    subsets = [X[part] for split in cv for part in split]
    assert not np.any(images.reads)
    assert [len(list(subset)) for subset in subsets] == [1] * 6
    assert_array_equal(images.reads, [0, 6])


def test_a_scene_on_disk_splits_as_one_in_memory(tmp_path):
    zarr = pytest.importorskip("zarr")
    image, strokes = scene()
    arrays = image[None], strokes.filled(255)[None]
    stored = [zarr.array(array, store=tmp_path / str(i)) for i, array in enumerate(arrays)]
    marginals = []
    for data in (arrays, stored):
        X, y, cv = split_regions(*data, 2, ignore_label=255, random_state=0)
        marginals.append(cross_val_marginals(DecisionTreeField(4, random_state=0), X, y, cv=cv))
    assert_array_equal(*marginals)


@pytest.mark.parametrize("n_images", [1, 4])
def test_dense_maps_are_held_out_in_blocks_or_whole(n_images):
    images, labels = make_shapes(n_images, shape=(64, 64), random_state=0)
    _, y, cv = split_regions(images, labels, 4, random_state=0)
    tests = np.stack([shown(y, test) for _, test in cv])
    assert tests.sum(axis=0).max() == 1
    for (train, _), test in zip(cv, tests, strict=True):
        assert set(labels[shown(y, train)]) == set(labels.ravel())
        assert 0.1 < test.mean() < 0.4
        assert ndimage.binary_erosion(test, np.ones((1, 8, 8))).any()
        assert n_images == 1 or test.all(axis=(1, 2)).sum() == 1


def test_strokes_stay_whole_even_if_the_ignore_label_is_not_given():
    image, strokes = scene()
    _, y, cv = split_regions([image], [strokes.filled(255)], 3, random_state=0)
    regions = ndimage.label(~strokes.mask)[0]
    for _, test in cv:
        held_out = shown(y, test)[0]
        assert set(regions[held_out]) & set(regions[~held_out]) == {0}


def test_a_given_style_decides_between_blocks_and_regions():
    labels = np.indices((48, 48))[0] // 8 % 2  # Six bands.
    for style, bands_stay_whole in [("auto", False), ("strokes", True)]:
        _, y, cv = split_regions([labels], [labels], 3, label_style=style, random_state=0)
        by_band = np.stack([shown(y, test).reshape(6, -1) for _, test in cv])
        assert (by_band.all(axis=2) == by_band.any(axis=2)).all() == bands_stay_whole
    with pytest.raises(ValueError, match="label_style"):
        split_regions([labels], [labels], label_style="scribbles")


def test_the_seed_decides_the_folds():
    image, strokes = scene()
    splits = [split_regions([image], [strokes], 3, random_state=seed) for seed in (0, 0, 1)]
    first, again, other = (shown(y, cv[0][1]) for _, y, cv in splits)
    assert_array_equal(first, again)
    assert (first != other).any()


def test_bad_arguments():
    image, strokes = scene()
    for arguments, message in [
        (([image], [strokes], 13), "only 12 labelled regions"),
        (([image], [strokes], 1), "n_splits"),
        (([image], strokes), "in a list"),
        (([image], [np.ma.masked_all_like(strokes)]), "no labelled pixel"),
        ((image, np.arange(48) % 2), "GroupKFold"),
    ]:
        with pytest.raises(ValueError, match=message):
            split_regions(*arguments)
