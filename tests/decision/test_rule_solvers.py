"""What the rule decides."""

import itertools

import numpy as np
import pytest
from _marginals import believed, brute_force, noisy, scenes
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import softmax

from sklearn_dtf import IoUDecisionRule
from sklearn_dtf._decision import sample
from sklearn_dtf.metrics import dice_score, mean_iou_score

SOLVERS = ["frank_wolfe", "greedy", "konno"]
METHODS = [*SOLVERS, "argmax", "inverse_weighted"]
SCOPES = ["fitted", "batch", "image"]


@pytest.mark.parametrize("metric", ["iou", "dice"])
@pytest.mark.parametrize("method", SOLVERS)
def test_solvers_against_brute_force(method, metric):
    gaps = []
    for seed in range(12):
        p = np.random.default_rng(seed).dirichlet([2, 1, 0.5], 5)
        labels = IoUDecisionRule(method, scope="batch", metric=metric, random_state=0).transform(p)
        assert believed(p, labels, metric) >= believed(p, p.argmax(axis=1), metric)
        gaps.append(brute_force(p, metric=metric) - believed(p, labels, metric))
    # All three are local searches, and five pixels are far from smooth.
    assert np.median(gaps) < 1e-12
    assert np.mean(gaps) < 0.01


@settings(derandomize=True, deadline=None, max_examples=40)
@given(
    st.lists(st.integers(1, 19), min_size=1, max_size=7),
    st.sampled_from(["iou", "dice"]),
    st.sampled_from([(1, 1), (0, 1), (3, 1)]),
)
def test_two_classes_are_exact(levels, metric, weights):
    foreground = np.array(levels) / 20
    p = np.column_stack([1 - foreground, foreground])
    best = brute_force(p, metric=metric, class_weight=weights)
    for scope in ["batch", "fitted"] if len(set(levels)) == len(levels) else ["batch"]:
        rule = IoUDecisionRule(scope=scope, metric=metric, class_weight=dict(enumerate(weights)))
        assert believed(p, rule.fit_transform(p), metric, weights) == pytest.approx(best)


@pytest.mark.parametrize(
    ("n", "n_classes", "shares", "metric"),
    [
        (300_000, 2, [0.95, 0.05], "iou"),
        (300_000, 4, [0.6, 0.3, 0.1, 1e-4], "iou"),
        (300_000, 4, None, "dice"),
        (10_000, 150, None, "iou"),
    ],
)
def test_default_reaches_greedy(n, n_classes, shares, metric):
    p, _ = noisy(n, n_classes, signal=2.5, shares=shares)
    target = IoUDecisionRule("greedy", metric=metric).believed_score(p, metric)
    assert target > believed(p, p.argmax(axis=1), metric) + 1e-4
    for scope in ("fitted", "batch"):
        rule = IoUDecisionRule(scope=scope, metric=metric).fit(p)
        assert rule.believed_score(p, metric) > target - 1e-5


@pytest.mark.parametrize("n_classes", [2, 3])
def test_batch_scope_splits_ties(n_classes):
    p = np.full((300, n_classes), 1 / n_classes)
    labels = IoUDecisionRule(scope="batch").transform(p)
    assert_allclose(np.bincount(labels), 300 / n_classes, atol=3)


@pytest.mark.parametrize("size", [1, 50, "auto", 10**9])
def test_konno_reaches_greedy_with_any_working_set(size):
    p, _ = noisy(600, 4, signal=1)
    rule = IoUDecisionRule("konno", working_set_size=size, random_state=0)
    labels = rule.transform(p)
    assert believed(p, labels) > IoUDecisionRule("greedy").believed_score(p) - 1e-4
    assert_array_equal(rule.transform(p), labels)


@pytest.mark.parametrize("scope", ["fitted", "batch"])
def test_baselines(scope):
    p, _ = noisy(500, 4)
    assert_array_equal(IoUDecisionRule("argmax", scope=scope).fit_transform(p), p.argmax(axis=1))
    labels = IoUDecisionRule("inverse_weighted", scope=scope).fit_transform(p)
    assert_array_equal(labels, (p / p.sum(axis=0)).argmax(axis=1))


@pytest.mark.parametrize("method", SOLVERS)
def test_fitted_rule_beats_argmax_on_new_pixels_whatever_the_batch(method):
    rule = IoUDecisionRule(method, scope="fitted", working_set_size=32, random_state=0)
    rule.fit(noisy(5000, 5, 0, signal=1)[0])
    p, y = noisy(20_000, 5, 1, signal=1)
    assert rule.score(p, y) > mean_iou_score(y, p.argmax(axis=1)) + 0.02
    assert_array_equal(rule.transform(p[:7]), rule.transform(p)[:7])


def test_coefficients_serve_the_rule():
    p, _ = noisy(100_000, 4, signal=3, shares=[0.6, 0.3, 0.1, 1e-4])
    rule = IoUDecisionRule().fit(p)
    for values in (p, p.astype(np.float64), p.astype(np.float16)):
        assert_array_equal(
            (rule.coef_ * values + rule.intercept_).argmax(-1), rule.transform(values)
        )
    coef, intercept, half = (a.astype(np.float16) for a in (rule.coef_, rule.intercept_, p))
    assert ((coef * half + intercept).argmax(axis=-1) == rule.transform(p)).mean() > 0.9995


def test_coefficients_serve_the_rule_in_torch():
    torch = pytest.importorskip("torch")
    p = torch.from_numpy(noisy((2, 30, 40), 4)[0]).permute(0, 3, 1, 2).requires_grad_()
    rule = IoUDecisionRule(class_axis=1).fit(p)
    coef, intercept = (torch.tensor(a)[:, None, None] for a in (rule.coef_, rule.intercept_))
    assert_array_equal((coef * p + intercept).argmax(1), rule.transform(p))
    assert (rule.transform(p.bfloat16()) == rule.transform(p)).mean() > 0.99


@pytest.mark.parametrize("method", SOLVERS)
def test_class_weight(method):
    p, _ = noisy(1500, 3, signal=1)
    options = {"scope": "batch", "working_set_size": 64, "random_state": 0}
    plain = IoUDecisionRule(method, **options).transform(p)
    no_background = IoUDecisionRule(method, class_weight={0: 0}, **options).transform(p)
    assert believed(p, no_background, "iou", [0, 1, 1]) > believed(p, plain, "iou", [0, 1, 1])
    assert (no_background == 0).any()


@pytest.mark.parametrize("scope", ["fitted", "batch"])
def test_classes_without_weight_go_by_probability(scope):
    p, _ = noisy(1000, 3, signal=1)
    labels = IoUDecisionRule(scope=scope, class_weight={0: 0, 1: 0}).fit_transform(p)
    assert_array_equal(labels[labels < 2], p[labels < 2, :2].argmax(axis=1))


def test_sample_weight_repeats_images():
    p, _ = noisy((3, 10, 10), 3, signal=1)
    weighted = IoUDecisionRule().fit(p, sample_weight=[3, 0, 1])
    assert_allclose(weighted.coef_, IoUDecisionRule().fit(p[[0, 0, 0, 2]]).coef_)
    as_maps = IoUDecisionRule().fit(list(p), sample_weight=[np.full((10, 10), 3), 0, 1])
    assert_allclose(weighted.coef_, as_maps.coef_)
    assert not np.allclose(weighted.coef_, IoUDecisionRule().fit(p).coef_)


@pytest.mark.parametrize("n_classes", [2, 4])
@pytest.mark.parametrize("scope", SCOPES)
@pytest.mark.parametrize("method", METHODS)
def test_certain_pixels_come_back(method, scope, n_classes):
    """Also of a class that had no mass in `fit`, or that has no weight."""
    p, y = noisy((2, 8, 8), n_classes, signal=0.5, shares=[1] * (n_classes - 1) + [1e-30])
    known = p.copy()
    known[:, 0, :n_classes] = np.eye(n_classes)
    for options in [{}, {"class_weight": {0: 0}}, {"calibration": "sigmoid", "metric": "dice"}]:
        rule = IoUDecisionRule(method, scope=scope, random_state=0, **options).fit(p, y)
        assert_array_equal(rule.transform(known)[:, 0, :n_classes], [range(n_classes)] * 2)
        assert n_classes - 1 not in rule.transform(p)


@pytest.mark.parametrize("scope", SCOPES)
@pytest.mark.parametrize("method", METHODS)
def test_degenerate_input(method, scope):
    rule = IoUDecisionRule(method, scope=scope, random_state=0)
    y = np.array([[[0, 2], [2, 3]]])
    with np.errstate(all="raise", under="ignore"):
        assert_array_equal(rule.fit_transform(np.eye(5)[y]), y)
        assert rule.believed_score(np.eye(5)[y]) == 1
        assert_array_equal(rule.fit_transform(np.ones((1, 2, 2, 1))), np.zeros((1, 2, 2)))
        one_pixel = rule.fit_transform(np.array([[[[0.2, 0.7, 0.1]]]]))
    assert one_pixel.shape == (1, 1, 1)
    assert one_pixel.item() == 1 or method == "inverse_weighted"


@pytest.mark.parametrize(("metric", "score"), [("iou", mean_iou_score), ("dice", dice_score)])
def test_image_scope_beats_argmax_and_leaves_out_absent_classes(metric, score):
    p, y = scenes(100)
    labels = IoUDecisionRule(scope="image", metric=metric).transform(p)
    assert score(y, labels, scope="image") > score(y, p.argmax(axis=-1), scope="image")
    painted = [IoUDecisionRule(scope="batch", metric=metric).transform(image) for image in p]
    assert score(y, labels, scope="image") > score(y, painted, scope="image") + 0.05
    alone = IoUDecisionRule(scope="image", metric=metric).transform([p[3]])
    assert_array_equal(alone[0], labels[3])


def test_image_scope_beats_argmax_when_the_model_is_unsure_of_classes_that_are_there():
    p, y = noisy((20, 48, 48), 5, signal=1.5)
    labels = IoUDecisionRule(scope="image").transform(p)
    gain = mean_iou_score(y, labels, scope="image") - mean_iou_score(y, p.argmax(-1), scope="image")
    assert gain > 0.005


def test_image_scope_keeps_a_small_sure_object_in_a_haze_and_drops_a_lone_spike():
    p = np.full((1, 100, 100, 3), 0.03)
    p[0, :4, :4, 1] = 0.9
    p[0, 50:60, 50:60, 2], p[0, 55, 50:55, 2] = 0.3, 0.9
    p[..., 0] = 1 - p[..., 1:].sum(axis=-1)
    assert_array_equal(IoUDecisionRule(scope="image").transform(p), p[..., 1] > 0.5)


def test_image_scope_leaves_an_empty_image_empty():
    p = np.full((2, 20, 20), 0.02)
    p[1, 5:10, 5:10] = 0.55
    rule = IoUDecisionRule(scope="image", input="foreground", class_weight={0: 0})
    assert_array_equal(rule.transform(p), p > 0.4)
    channels = IoUDecisionRule(scope="image", input="multilabel").transform(p[..., None])
    assert_array_equal(channels[..., 0], p > 0.4)


def test_partial_fit_is_bounded_and_as_good_as_fit(monkeypatch):
    monkeypatch.setattr(sample, "PIXELS_PER_CLASS", 2048)
    p, _ = noisy(200_000, 4, shares=[0.6, 0.3, 0.1, 1e-3])
    rule = IoUDecisionRule()
    for part in np.array_split(p[np.argsort(p.argmax(axis=1))], 10):
        rule.partial_fit(part)
        assert len(rule._evidence[0]["part"][1]) <= 1.5 * sample.capacity_for(4)
    assert rule.believed_score(p) > IoUDecisionRule("greedy").believed_score(p) - 2e-5


def test_partial_fit_goes_on_from_fit():
    p, _ = noisy(600, 3)
    rule = IoUDecisionRule().fit(p[:300]).partial_fit(p[300:])
    assert_allclose(rule.coef_, IoUDecisionRule().fit(p).coef_)


def test_temperature_undoes_overconfidence():
    p, y = noisy(20_000, 4, signal=1.5)
    sharp = softmax(3 * np.log(p), axis=-1)
    plain, rule = (IoUDecisionRule(calibration=c).fit(sharp, y) for c in (None, "temperature"))
    assert_allclose(rule.calibration_, [[1 / 3] * 4, [0] * 4], atol=0.02)
    assert plain.believed_score(sharp) > plain.score(sharp, y) + 0.1
    assert rule.believed_score(sharp) == pytest.approx(rule.score(sharp, y), abs=0.01)
    assert rule.score(sharp, y) > plain.score(sharp, y)


@pytest.mark.filterwarnings("ignore:The argmax of X")
@pytest.mark.parametrize("kind", ["foreground", "multilabel"])
def test_one_labelled_patch_corrects_the_shares(kind):
    p, y = noisy((2, 100, 100), 2, signal=1.5, shares=[0.9, 0.1])
    X = softmax(np.log(p) + np.array([0, 3]), axis=-1)[..., 1]
    patch = np.ma.masked_all(y.shape, dtype=int)
    patch[0, :40, :40] = y[0, :40, :40]
    if kind == "multilabel":
        X, y, patch = X[..., None], y[..., None], patch[..., None]
    rule = IoUDecisionRule(input=kind, calibration="sigmoid").fit(X, patch)
    assert rule.score(X, y) > IoUDecisionRule(input=kind).fit(X).score(X, y) + 0.05
    report = rule.class_report(X, y)
    assert_allclose(report.believed_area, report.actual_area, rtol=0.15)


def test_scores_and_report():
    p, y = noisy((3, 20, 20), 3)
    y[:, 0] = 255
    rule = IoUDecisionRule(metric="dice", class_weight={0: 0}, ignore_label=255).fit(p, y)
    labels, weights = rule.transform(p), [1, 2, 3]
    expected = mean_iou_score(y, labels, ignore_label=255, sample_weight=weights)
    assert rule.score(p, y, sample_weight=weights) == pytest.approx(expected)
    for metric in ("iou", "dice"):
        assert rule.believed_score(p, metric) == pytest.approx(believed(p, labels, metric))
    accuracy = np.take_along_axis(p, labels[..., None], axis=-1).mean()
    assert rule.believed_score(p, "accuracy") == pytest.approx(accuracy)

    report = rule.class_report(p, y)
    assert_allclose(report.actual, mean_iou_score(y, labels, ignore_label=255, average=None))
    assert report.believed.mean() == pytest.approx(believed(p[:, 1:], labels[:, 1:]))
    assert_array_equal(report.actual_area, np.bincount(y[:, 1:].ravel()))
    assert_array_equal(report.predicted_area, np.bincount(labels[:, 1:].ravel()))


def mean_over_samples(samples, labels):
    return mean_iou_score(list(samples), [labels] * len(samples), scope="image")


@pytest.mark.parametrize("method", SOLVERS)
def test_joint_samples_beat_their_marginals(method):
    # An object is there in 4 samples of 10, always whole.
    samples = np.zeros((10, 6, 6), dtype=np.uint8)
    samples[:4, :3, :3] = 7
    frequencies = np.stack([(samples == label).mean(axis=0) for label in (0, 7)], axis=-1)
    independent = IoUDecisionRule(scope="batch", classes=[0, 7]).transform(frequencies)
    rule = IoUDecisionRule(method, input="samples", scope="image", random_state=0)
    (joint,) = rule.transform([samples])
    assert mean_over_samples(samples, joint) > mean_over_samples(samples, independent) + 0.1
    assert_array_equal(rule.transform(samples[None])[0], joint)


def test_joint_samples_against_brute_force():
    gaps = []
    for seed in range(6):
        samples = np.random.default_rng(seed).choice(3, (5, 4), p=[0.6, 0.3, 0.1])
        (labels,) = IoUDecisionRule(input="samples", scope="image").transform([samples])
        labelings = map(np.array, itertools.product(range(3), repeat=4))
        best = max(mean_over_samples(samples, other) for other in labelings)
        gaps.append(best - mean_over_samples(samples, labels))
    assert np.median(gaps) < 1e-12
    assert max(gaps) < 0.03
