import numpy as np
import pandas as pd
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
    pixel_confusion_matrix,
    pixel_report,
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


@settings(derandomize=True, deadline=None, max_examples=25)
@given(st.integers(0, 1000), st.integers(2, 9), st.sampled_from(["true", "pred", "all", None]))
def test_confusion_matrix_agrees_with_scikit_learn(seed, n_classes, normalize):
    truth, predicted = maps(seed, n_classes)
    weights = np.random.default_rng(seed).uniform(0.1, 1, truth.shape) if seed % 2 else None
    options = {"normalize": normalize, "labels": [1, 12, 0] if seed % 3 == 0 else None}
    matrix = pixel_confusion_matrix(list(truth), predicted, sample_weight=weights, **options)
    flat = None if weights is None else weights.ravel()
    expected = reference.confusion_matrix(
        truth.ravel(), predicted.ravel(), sample_weight=flat, **options
    )
    assert_allclose(matrix, expected)
    assert matrix.dtype == expected.dtype


def test_confusion_matrix_of_each_image_leaves_out_void():
    truth = [np.array([["a", "b", "-", "b"]]), np.array([["-"]]), np.array([["b", "b"]])]
    predicted = [np.array([["a", "a", "b", "-"]]), np.array([["a"]]), np.array([["b", "b"]])]
    matrices = pixel_confusion_matrix(truth, predicted, ignore_label="-", scope="image")
    assert matrices.tolist() == [[[1, 0], [1, 0]], [[0, 0], [0, 0]], [[0, 0], [0, 2]]]


def blocks():
    """Return maps of three classes in stripes, and a prediction that is mostly right."""
    truth = np.tile(np.arange(24, dtype=np.uint8) // 8, (2, 20, 1))
    return truth, np.roll(truth, 1, axis=2)


@pytest.mark.parametrize("score", [*SCORES, pixel_confusion_matrix])
@pytest.mark.parametrize(
    ("table", "message"),
    [
        (np.eye(3, dtype=bool), "one-hot.*argmax"),
        (np.eye(3), "one-hot.*argmax"),
        (np.eye(3, dtype=np.uint8)[:, 1:], "one-hot, without a channel for the background"),
        (np.array([(0, 0, 0), (255, 0, 0), (0, 128, 128)], np.uint8), "colours"),
    ],
)
def test_maps_with_channels_are_refused(score, table, message):
    last = [table[own] for own in blocks()]
    for pair in (last, [np.moveaxis(own, -1, 1) for own in last]):
        for arrange in (np.asarray, list, Counted):
            with pytest.raises(ValueError, match=message):
                score(*map(arrange, pair))
    with pytest.raises(ValueError, match=message):
        score(last[0][0], last[1][0])


def test_labels_that_resemble_channels_are_scored():
    line = np.tile(np.arange(24) == 5, (3, 20, 1))
    volume = np.broadcast_to(100 * blocks()[0][:, None], (2, 3, 20, 24))
    for truth in (line, list(line), volume, list(volume), np.moveaxis(volume, 1, -1) // 100):
        assert mean_iou_score(truth, truth) == 1


def test_labels_may_have_one_channel():
    truth, predicted = blocks()
    expected = mean_iou_score(truth, predicted)
    assert mean_iou_score(truth[:, None], predicted) == expected
    assert mean_iou_score(list(truth), list(predicted[:, None])) == expected


@pytest.mark.parametrize(
    "codes", [(0, 255, 255), (0, 100, 100), (-1, -1, 1), (1, 2, 3), (0, 128, 255), (10, 20, 30)]
)
def test_maps_that_code_their_labels_differently_are_refused(codes):
    truth, predicted = blocks()
    labels, indices = np.unique(codes, return_inverse=True)
    pair = np.take(codes, truth), indices[predicted]
    for first, second in (pair, pair[::-1]):
        with pytest.raises(ValueError, match="code their classes differently"):
            mean_iou_score(first, second)
    assert mean_iou_score(*pair, labels=np.union1d(labels, indices)) < 0.4


@pytest.mark.parametrize(
    ("true", "said", "expected"),
    [((0, 0, 2), (0, 0, 1), 1 / 3), ((0, 3, 7), (0, 5, 9), 1 / 5), ((0, 255, 0), (0, 0, 0), 1 / 3)],
)
def test_a_class_that_is_taken_for_another_is_scored(true, said, expected):
    truth, _ = blocks()
    assert mean_iou_score(np.take(true, truth), np.take(said, truth)) == pytest.approx(expected)


@settings(max_examples=25)
@given(st.integers(0, 1000), st.integers(2, 6))
def test_the_report_agrees_with_scikit_learn_and_with_the_mean_iou(seed, n_classes):
    truth, predicted = maps(seed, n_classes)
    table = pd.DataFrame(pixel_report(truth, predicted)).set_index("class")
    precision, recall, dice, area = reference.precision_recall_fscore_support(
        truth.ravel(), predicted.ravel(), zero_division=np.nan
    )
    expected = np.array([precision, recall, dice, area, np.bincount(predicted.ravel())]).T
    columns = ["precision", "recall", "dice", "true_area", "predicted_area"]
    assert_allclose(table[columns][:-1], expected)
    assert table.loc["all", "iou"] == mean_iou_score(truth, predicted)
    assert table.loc["all", "true_area"] == truth.size


def test_the_areas_of_the_report_follow_each_images_spacing():
    truth = [np.array([[1, 1], [2, 9]]), np.array([[1, 2], [2, 2]])]
    predicted = [np.ones((2, 2), int)] * 2
    plain = pixel_report(truth, predicted, ignore_label=9)
    assert (plain["true_area"], plain.unit) == ([3, 4, 7], "pixels")
    assert np.isnan(plain["precision"][1])
    report = pixel_report(truth, predicted, ignore_label=9, spacing=[(1, 2), (5, 2)], unit="um")
    assert (report["true_area"], report.unit) == ([14, 32, 46], "um^2")
    assert report["predicted_area"] == [46, 0, 46]
    assert report["iou"] == plain["iou"]
    volume = pixel_report([np.stack(truth)], [np.stack(truth)], spacing=(3, 1, 2), unit="mm")
    assert (volume["true_area"][-1], volume.unit) == (48, "mm^3")


def test_a_name_stays_on_its_line_of_the_report():
    text = str(pixel_report([0, 1], [0, 1], target_names={1: "a\nb\x1b[2J"}))
    assert [line.split()[0] for line in text.split("\n")] == ["class", "0", r"a\nb\x1b[2J", "all"]


@pytest.mark.parametrize(
    ("options", "told"),
    [
        ({"spacing": 0.5}, "for each axis"),
        ({"spacing": (1, 0)}, "positive"),
        ({"spacing": (1,)}, "1 axes"),
        ({"spacing": [(1, 1)] * 2}, "2 images"),
        ({"unit": "mm"}, "spacing is missing"),
    ],
)
def test_a_spacing_that_does_not_fit_is_refused(options, told):
    with pytest.raises(ValueError, match=told):
        pixel_report(*maps(), **options)
