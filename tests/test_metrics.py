import numpy as np
import pytest
from _marginals import Counted
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import metrics as reference
from sklearn.dummy import DummyClassifier
from sklearn.model_selection import cross_val_score

from sklearn_dtf._images import label_pairs as pairs
from sklearn_dtf.metrics import (
    class_accuracy_score,
    dice_score,
    mean_iou_score,
    pixel_accuracy_score,
)

SCORES = [mean_iou_score, dice_score, class_accuracy_score, pixel_accuracy_score]


def maps(seed=0, n_classes=4, shape=(3, 5, 6)):
    return np.random.default_rng(seed).integers(n_classes, size=(2, *shape), dtype=np.uint8)


@settings(derandomize=True, deadline=None, max_examples=25)
@given(
    st.integers(0, 1000), st.integers(1, 20), st.sampled_from(["macro", "weighted", "micro", None])
)
def test_agrees_with_scikit_learn(seed, n_classes, average):
    truth, predicted = maps(seed, n_classes)
    weights = np.random.default_rng(seed).uniform(0.1, 1, truth.shape)
    flat = truth.ravel(), predicted.ravel()
    for ours, theirs in [
        (mean_iou_score, reference.jaccard_score),
        (dice_score, reference.f1_score),
    ]:
        assert_allclose(
            ours(truth, predicted, average=average, sample_weight=weights),
            theirs(*flat, average=average, sample_weight=weights.ravel()),
        )
    assert_allclose(
        class_accuracy_score(truth, predicted),
        reference.recall_score(*flat, labels=np.unique(truth), average="macro"),
    )
    assert_allclose(pixel_accuracy_score(truth, predicted), reference.accuracy_score(*flat))


@pytest.mark.parametrize("void", [-1, 3, 255])
def test_void_is_no_class(void):
    assert mean_iou_score([2, 1, void, void], [2, 1, void, 1], ignore_label=void) == 1
    assert_array_equal(mean_iou_score([1, 1], [1, void], ignore_label=void, average=None), [0.5])


def test_absent_class_is_left_out():
    truth, predicted = [0, 0, 2, 2], [0, 2, 2, 2]
    assert mean_iou_score(truth, predicted, labels=[0, 1, 2]) == pytest.approx(7 / 12)
    scores = mean_iou_score(truth, predicted, labels=[2, 1, 0], average=None)
    assert_allclose(scores, [2 / 3, np.nan, 1 / 2])


@pytest.mark.parametrize("score", SCORES)
def test_every_container_gives_the_same(score, monkeypatch):
    truth, predicted = maps()
    numbers = np.array([1.0, 0.0, 3.0])
    expected = score(truth.ravel(), predicted.ravel(), sample_weight=np.repeat(numbers, 30))
    monkeypatch.setattr(pairs, "PIXELS_AT_ONCE", 60)
    names, lazy = np.array(list("abcd")), Counted(truth)
    for pair in [
        (truth, predicted),
        (list(truth), predicted),
        (lazy, Counted(predicted)),
        (truth.tolist(), predicted.astype(">i4")),
        (truth[..., None], predicted.astype(float)),
        (names[truth], names[predicted].astype(object)),
    ]:
        assert score(*pair, sample_weight=numbers) == pytest.approx(expected)
    assert_array_equal(lazy.reads, 1)
    as_maps = [np.full((5, 6), number) for number in numbers]
    assert score(truth, predicted, sample_weight=as_maps) == pytest.approx(expected)


@pytest.mark.parametrize("score", SCORES)
def test_masked_pixels_are_not_scored(score):
    truth, predicted = maps()
    unlabelled, no_data = maps(1) == 0
    scored = ~unlabelled & ~no_data
    masked = np.ma.array(truth, mask=unlabelled), np.ma.array(predicted, mask=no_data)
    assert score(*masked) == pytest.approx(score(truth[scored], predicted[scored]))


def test_image_scope_averages_over_images_with_labels():
    truth = [np.array([[0, 0, 1, 1]]), np.array([[2, 2]]), np.array([[9]])]
    predicted = [np.array([[0, 1, 1, 1]]), np.array([[2, 2]]), np.array([[0]])]
    options = {"scope": "image", "ignore_label": 9}
    assert mean_iou_score(truth, predicted, **options) == pytest.approx((7 / 12 + 1) / 2)
    weighted = mean_iou_score(truth, predicted, sample_weight=[1, 3, 5], **options)
    assert weighted == pytest.approx((7 / 12 + 3) / 4)
    assert_allclose(mean_iou_score(truth, predicted, average=None, **options), [1 / 2, 2 / 3, 1])


def test_works_as_a_scorer():
    X, y = np.zeros((20, 1)), np.arange(20) % 2
    scoring = reference.make_scorer(mean_iou_score, ignore_label=255)
    assert_allclose(cross_val_score(DummyClassifier(), X, y, scoring=scoring), 0.25)


@pytest.mark.parametrize(
    ("truth", "predicted", "options", "message"),
    [
        ([np.ones((2, 2))] * 2, [np.ones((2, 2)), np.ones((2, 3))], {}, r"image 1.*\(2, 3\)"),
        ([0, 1], [0], {}, "y_pred has 1 items"),
        ([0, 1], [0.2, 0.8], {}, "continuous"),
        ([0, 1], ["a", "b"], {}, "numbers in both"),
        ([], [], {}, "no pixel"),
        ([3], [0], {"ignore_label": 3}, "no pixel"),
        ([0], [0], {"sample_weight": [0]}, "no pixel"),
        ([0], [0], {"sample_weight": [-1]}, "not negative"),
        (np.ones((2, 2)), np.ones((2, 2)), {"scope": "image"}, r"\[y_true\]"),
        ([0], [0], {"scope": "pixel"}, "scope must be"),
        ([0], [0], {"average": "binary"}, "average must be"),
    ],
)
def test_bad_input(truth, predicted, options, message):
    with pytest.raises(ValueError, match=message):
        mean_iou_score(truth, predicted, **options)
