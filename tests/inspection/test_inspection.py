"""The displays: what they compute, and what they put on the axes."""

import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.calibration import calibration_curve
from sklearn.exceptions import NotFittedError
from sklearn.pipeline import make_pipeline

from sklearn_dtf import DecisionTreeField, IoUDecisionRule
from sklearn_dtf.datasets import make_shapes
from sklearn_dtf.inspection import (
    BelievedScoreDisplay,
    LabelDisplay,
    LeafDisplay,
    MarginalDisplay,
    ReliabilityDisplay,
)
from sklearn_dtf.metrics import mean_iou_score

plt = pytest.importorskip("matplotlib.pyplot")

X, y = make_shapes(4, shape=(23, 26), random_state=0)
y = 10 * y
QUICK = {"n_estimators": 8, "unary_sigma": 0.3, "pairwise_sigma": 0.1, "random_state": 0}


@pytest.fixture(autouse=True)
def close_figures():
    yield
    plt.close("all")


@pytest.fixture(scope="module")
def model():
    field = DecisionTreeField(offsets=[(0, 1), (2, -1)], pairwise_depth=2, stride=2, **QUICK)
    return make_pipeline(field, IoUDecisionRule()).fit(X, y)


def test_each_label_has_the_colour_of_its_legend_entry(model):
    display = LabelDisplay.from_estimator(model, X[0], names={0: "ground"})
    display.figure_.canvas.draw()
    legend, (image, overlay) = display.ax_.get_legend(), display.ax_.images
    assert [text.get_text() for text in legend.get_texts()] == ["ground", "10", "20", "30"]
    colours = np.array([patch.get_facecolor() for patch in legend.get_patches()])
    assert_allclose(overlay.get_array(), colours[model.predict(X[:1])[0] // 10])
    assert_allclose(image.get_array(), X[0] / 255)


def test_unlabelled_pixels_stay_uncovered():
    labels = np.ma.array([["sky", "void"], ["sea", "sky"]], mask=[[0, 0], [0, 1]])
    ax = LabelDisplay(np.eye(2), labels, ignore_label="void").plot().ax_
    assert_array_equal(ax.images[1].get_array()[..., 3], [[1, 0], [1, 0]])
    assert [text.get_text() for text in ax.get_legend().get_texts()] == ["sea", "sky"]


@pytest.mark.parametrize("n_classes", [2, 15, 60])
def test_all_classes_have_different_colours(n_classes):
    labels = np.arange(n_classes)[None]
    overlay = LabelDisplay(0 * labels, labels).plot(legend=False).ax_.images[1].get_array()
    assert len(np.unique(overlay[0].data, axis=0)) == n_classes


@pytest.mark.parametrize("channels", [(), (1,), (2,), (7,)])
def test_any_image_is_stretched_to_the_screen_without_its_masked_pixels(channels):
    image = np.ma.array(np.random.default_rng(0).integers(900, 1000, (5, 6, *channels), np.uint16))
    image[0, 0] = 60_000
    image[0, 0] = np.ma.masked
    shown = LabelDisplay(image, np.zeros((5, 6), int)).plot().ax_.images[0].get_array()
    assert shown.shape == (5, 6, 3) and (shown[0, 0] == 1).all()
    assert shown[1:].min() < 0.2 and shown[1:].max() > 0.8


def test_the_image_is_shown_as_the_estimator_reads_it():
    beliefs = np.moveaxis(np.eye(4)[y // 10] * 0.6 + 0.1, -1, 1)
    images = np.concatenate([X[:, None, ..., 0], beliefs], axis=1)
    field = DecisionTreeField(offsets=[(0, 1)], init="precomputed", channel_axis=0, **QUICK)
    field.fit(images, y)
    assert_array_equal(LabelDisplay.from_estimator(field, images[0]).image, X[0, ..., :1])
    grey = LeafDisplay.from_estimator(field, images).image
    assert grey.shape == (23, 26, 3) and not np.ptp(grey, axis=2).any()


def test_marginals_have_a_panel_each_and_one_for_the_entropy(model):
    image = np.ma.array(X[0], copy=True)
    image[:3] = np.ma.masked
    display = MarginalDisplay.from_estimator(model[0], image)
    p = model[0].predict_proba([image])[0]
    assert [ax.get_title() for ax in display.axes_] == ["0", "10", "20", "30", "uncertainty"]
    assert_allclose(display.axes_[2].images[0].get_array()[3:], p[3:, :, 2])
    assert np.isnan(display.uncertainty_[:3]).all()
    assert_allclose(display.uncertainty_[3:], -(p * np.log2(p))[3:].sum(axis=2) / 2, atol=1e-5)


def test_reliability_is_scikit_learns_curve_on_the_labelled_pixels():
    rng = np.random.default_rng(0)
    p, classes = rng.dirichlet(np.ones(3), (2, 20, 30)), np.array([7, 5, 9])
    truth = rng.choice([5, 7, 9, 255], p.shape[:3])
    display = ReliabilityDisplay.from_predictions(
        list(truth), list(p), classes=classes, ignore_label=255, n_bins=7
    )
    used = truth != 255
    right = classes[p.argmax(axis=-1)] == truth
    actual, believed = calibration_curve(right[used], p.max(axis=-1)[used], n_bins=7)
    assert_allclose(display.ax_.lines[1].get_data(), [believed, actual], atol=1e-6)
    assert display.actual @ display.shares == pytest.approx(right[used].mean())


def test_reliability_of_an_estimator_adds_up_to_its_accuracy(model):
    display = ReliabilityDisplay.from_estimator(model[:-1], X, y, name="field")
    assert display.actual @ display.shares == pytest.approx(model[0].score(X, y))
    assert display.ax_.get_legend().get_texts()[0].get_text().startswith("field: believed")


def test_the_bars_are_the_believed_and_the_actual_scores(model):
    ax = BelievedScoreDisplay.from_estimator(model, X, y).ax_
    believed, actual = (bars.datavalues for bars in ax.containers)
    assert_allclose(actual, mean_iou_score(y, model.predict(X), average=None))
    assert believed.mean() == pytest.approx(model[1].believed_score(model[0].transform(X)))


def test_the_leaves_share_out_the_cells_and_their_patches_are_means(model):
    covered, shares = np.zeros(y[0].shape, int), []
    while sum(shares) < 1 - 1e-9:
        display = LeafDisplay.from_estimator(model[0], X[:1], factor=1, leaf=len(shares))
        covered += display.active
        shares.append(display.share)
        first, second = display.cells[:, 0]
        assert_array_equal(second - first, [4, -2])
        corners = 2 * np.argwhere(display.active[::2, ::2])
        for start in (first, second):
            pixels = X[0][tuple((corners + start - first).T)]
            assert_allclose(display.patch[tuple(start)], pixels.mean(axis=0) / 255)
    assert len(shares) > 1 and shares == sorted(shares, reverse=True)
    assert (covered[:20, 2:] == 1).all() and covered.sum() == 20 * 24


def test_a_leafs_table_is_what_the_energy_adds_for_a_pair_of_labels(model):
    display = LeafDisplay.from_estimator(model[0], X[:1], factor=1)
    row, column = np.argwhere(display.active)[0]
    maps = np.ma.masked_all((16, *y[0].shape), int)
    for labels, (first, second) in zip(maps, np.ndindex(4, 4), strict=True):
        labels[row, column], labels[row + 4, column - 2] = 10 * first, 10 * second
    energies = model[0].energy([X[0]] * 16, maps).reshape(4, 4)
    # The unary energies add to whole rows and columns, which two differences take out.
    expected, shown = (np.diff(np.diff(table), axis=0) for table in (energies, display.energies))
    assert np.abs(expected - expected.T).max() > 1e-3
    assert_allclose(shown, expected, atol=1e-4)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda m: LabelDisplay(X, y).plot(), "Pass one image"),
        (lambda m: LabelDisplay(X[0], y[0].T).plot(), "one label for each"),
        (lambda m: LabelDisplay(X[0], y[0], classes=[0]).plot(), "not among the classes"),
        (lambda m: LabelDisplay(X[0], y[0]).plot(names=["one"]), "names has 1 entries"),
        (lambda m: MarginalDisplay(X[0]).plot(), "sum to one"),
        (lambda m: MarginalDisplay(np.ones((2, 3, 3, 1))).plot(), "those of one image"),
        (lambda m: MarginalDisplay(np.ones((3, 3, 1))).plot(plt.gca()), "2 panels"),
        (lambda m: MarginalDisplay.from_estimator(m, X[0]), r"model\[:-1\]"),
        (lambda m: ReliabilityDisplay.from_predictions([3], [[1.0]], ignore_label=3), "no label"),
        (lambda m: ReliabilityDisplay.from_predictions([0], [[1.0]], classes=[0, 1]), "columns"),
        (lambda m: BelievedScoreDisplay.from_estimator(m[0], X, y), "IoUDecisionRule"),
        (lambda m: LeafDisplay.from_estimator(m, X), r"model\[0\]"),
        (lambda m: LeafDisplay.from_estimator(m[0], X, factor=2), "factor"),
        (lambda m: LeafDisplay.from_estimator(m[0], X, leaf=4), "leaf"),
        (lambda m: LeafDisplay.from_estimator(m[0], [X[0, :2]], factor=1), "room"),
    ],
)
def test_bad_input_is_named(model, call, message):
    with pytest.raises(ValueError, match=message):
        call(model)


def test_an_unfitted_field_has_no_leaves():
    with pytest.raises(NotFittedError):
        LeafDisplay.from_estimator(DecisionTreeField(), X)


def test_without_matplotlib_the_error_names_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib.pyplot", None)
    with pytest.raises(ImportError, match=r"\[plot\]"):
        LabelDisplay(X[0], y[0]).plot()
