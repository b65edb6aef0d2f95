"""What the default rule learns from labels."""

import pickle
import warnings

import numpy as np
import pytest
from _marginals import Counted, believed, noisy, scenes
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from scipy.special import expit, softmax

from sklearn_dtf import IoUDecisionRule, _rule
from sklearn_dtf.metrics import dice_score, mean_iou_score

pytestmark = pytest.mark.filterwarnings("error")

SHARES = np.array([0.8, 0.15, 0.05])


def balanced(seed, shares=SHARES, shape=(8, 40, 40)):
    """Return what a class-balanced loss gives: the posteriors under equal shares."""
    p, y = noisy(shape, len(shares), seed, shares=shares)
    p = p / np.float32(shares)
    return p / p.sum(axis=-1, keepdims=True), y


def network(lead, seed=0, shares=(0.7, 0.3, 0)):
    rng = np.random.default_rng(seed)
    y = rng.choice(3, size=(4, 32, 48), p=shares)
    return softmax(lead * np.eye(3)[y] + rng.normal(size=(*y.shape, 3)), axis=-1), y


@pytest.mark.parametrize("scope", ["fitted", "batch", "image"])
def test_a_balanced_network_is_decided_as_if_it_were_true(scope):
    (p, y), (true, _) = balanced(1), noisy((8, 40, 40), 3, 1, shares=SHARES)
    rule = IoUDecisionRule(scope=scope).fit(*balanced(0))
    argmax = mean_iou_score(y, p.argmax(axis=-1))
    assert IoUDecisionRule().fit(p).score(p, y) < argmax
    assert rule.score(p, y) > IoUDecisionRule().fit(true).score(true, y) - 0.01
    assert rule.validation_gain_ == pytest.approx(rule.score(p, y) - argmax, abs=0.02)


@pytest.mark.parametrize("shares", [SHARES, np.array([0.9, 0.1])])
def test_the_default_rule_is_served_from_its_coefficients_alone(shares):
    rule, (p, _) = IoUDecisionRule().fit(*balanced(0, shares)), balanced(1, shares)
    assert rule.calibration_ is None
    assert rule.coef_[0] > rule.coef_[-1]
    assert_array_equal(rule.predict(p), (rule.coef_ * p + rule.intercept_).argmax(axis=-1))
    coef, intercept, half = (a.astype(np.float16) for a in (rule.coef_, rule.intercept_, p))
    assert np.mean((coef * half + intercept).argmax(axis=-1) == rule.predict(p)) > 0.999


@pytest.mark.parametrize(
    ("method", "scope"),
    [("greedy", "batch"), ("konno", "batch"), ("frank_wolfe", "batch"), ("greedy", "fitted")],
)
def test_the_named_method_decides_on_the_corrected_probabilities(method, scope):
    (p, y), (new, _) = balanced(0), balanced(1, shape=(2, 40, 40))
    options = {"scope": scope, "working_set_size": 32, "random_state": 0}
    rule = IoUDecisionRule(method, **options).fit(p, y)
    slope, bias = rule.calibration_
    corrected, new_corrected = (softmax(slope * np.log(q) + bias, axis=-1) for q in (p, new))
    plain = IoUDecisionRule(method, calibration=None, **options).fit(corrected)
    assert np.mean(rule.predict(new) != plain.predict(new_corrected)) < 0.002
    assert np.mean(rule.predict(new) != new.argmax(axis=-1)) > 0.05


@pytest.mark.parametrize(("n", "bias"), [(2, 12), (3, 12), (4, -6), (25, 2)])
def test_the_coefficients_undo_a_bias(n, bias):
    p, y = noisy(40_000, n, signal=3)
    biased = softmax(np.log(p) + np.linspace(0, bias, n), axis=-1)
    best = IoUDecisionRule().fit(p).believed_score(p)
    assert believed(p, IoUDecisionRule().fit(biased, y).predict(biased)) > best - 0.005


def test_a_class_that_the_labelled_area_lacks_is_still_predicted():
    p, y = balanced(0)
    rule = IoUDecisionRule(classes=range(3)).fit(p, np.ma.masked_equal(y, 1))
    assert rule.class_report(p, y).actual[1] > 0.4


@pytest.mark.parametrize(("slope", "bias"), [(1, 2.5), (1, -2.5), (3, 0), (0.3, 1)])
def test_two_classes_reach_the_tuned_threshold(slope, bias):
    p, y = noisy((12, 50, 50), 2, shares=[0.9, 0.1])
    p = expit(slope * np.log(p[..., 1] / p[..., 0], dtype=float) + bias)
    order = np.argsort(-p[::2], axis=None)
    hits = y[::2].ravel()[order].cumsum()
    tuned = p[::2].ravel()[order][np.argmax(hits / (hits[-1] + 1 + np.arange(len(hits))))]
    rule = IoUDecisionRule(input="foreground", metric="dice").fit(p[::2], y[::2])
    ours, theirs = (
        dice_score(y[1::2], said, labels=[1]) for said in (rule.predict(p[1::2]), p[1::2] >= tuned)
    )
    assert ours > theirs - 0.004


def test_each_channel_gets_its_own_threshold():
    (p, y), (new, y_new) = (noisy((8, 40, 40), 2, seed, shares=[0.9, 0.1]) for seed in (0, 1))

    def channels(p, y):
        odds = np.log(p[..., 1] / p[..., 0])
        return expit(odds[..., None] + [-3, 0, 3]), np.stack([y] * 3, axis=-1)

    rule = IoUDecisionRule(input="multilabel").fit(*channels(p, y))
    assert np.ptp(rule.class_report(*channels(new, y_new)).actual) < 0.01


def test_labels_that_bear_out_the_probabilities_change_nothing():
    p, y = noisy((8, 40, 40), 4, signal=1)
    plain = IoUDecisionRule(calibration=None).fit(p, y)
    for rule in (IoUDecisionRule().fit(p), IoUDecisionRule().fit(p, y)):
        assert_array_equal([rule.coef_, rule.intercept_], [plain.coef_, plain.intercept_])
    assert np.isnan(plain.validation_gain_)
    gain = rule.score(p, y) - mean_iou_score(y, p.argmax(axis=-1))
    assert rule.validation_gain_ == pytest.approx(gain, abs=0.001)


def test_where_the_argmax_is_right_it_is_kept():
    p, _ = noisy((8, 40, 40), 4, signal=1)
    y = p.argmax(axis=-1)
    assert IoUDecisionRule(calibration=None).fit(p).score(p, y) < 0.6
    rule = IoUDecisionRule().fit(p, y)
    assert (rule.score(p, y), rule.validation_gain_) == (1, 0)


@pytest.mark.parametrize("method", ["frank_wolfe", "greedy"])
@pytest.mark.parametrize("n_classes", [2, 3])
def test_a_rule_that_loses_on_held_out_images_gives_way_to_the_argmax(n_classes, method):
    """Each image overrates another class, so what some images teach misleads on the others."""
    p, y = noisy((4, 30, 30), n_classes, shares=[1] * n_classes)
    p = softmax(np.log(p) + 3 * np.eye(n_classes)[np.arange(4) % n_classes, None, None], axis=-1)
    rule = IoUDecisionRule(method).fit(p, y)
    assert rule.validation_gain_ == 0
    assert_array_equal(rule.predict(p), p.argmax(axis=-1))


@pytest.mark.parametrize(
    "form", [list, Counted, lambda a: a.reshape(-1, *a.shape[2:]), np.ma.array]
)
def test_one_scene_or_any_container_is_corrected(form):
    (p, y), (new, y_new) = balanced(0), balanced(1)
    score = IoUDecisionRule().fit(p, y).score(new, y_new)
    assert IoUDecisionRule().fit(form(p), form(y)).score(new, y_new) > score - 0.005


def test_one_labelled_patch_is_enough_and_so_are_random_points():
    p, y = balanced(0, shape=(1, 240, 240))
    patch, points = np.full((2, *y.shape), -1)
    patch[:, 20:100, 20:100] = y[:, 20:100, 20:100]
    chosen = np.random.default_rng(1).random(y.shape) < 0.1
    points[chosen] = y[chosen]
    best = IoUDecisionRule().fit(p, y).score(p, y)
    for labels in (patch, points):
        assert IoUDecisionRule(ignore_label=-1).fit(p, labels).score(p, y) > best - 0.01


@pytest.mark.parametrize("scope", ["fitted", "batch", "image"])
@pytest.mark.parametrize("painted", [np.s_[4:28:8], np.s_[4:28:8, ::4]], ids=["strokes", "clicks"])
def test_labels_that_hide_the_shares_give_the_argmax(scope, painted):
    y = np.zeros((24, 32, 64), int)
    y[..., 48:], y[..., 58:] = 1, 2
    p = softmax(2 * np.eye(3)[y] + np.random.default_rng(0).normal(size=(*y.shape, 3)), axis=-1)
    brush = np.zeros((32, 64), bool)
    brush[painted] = True
    brush[:, 5:50] = brush[:, 55:59] = False
    rule = IoUDecisionRule(scope=scope).fit(p, np.ma.array(y, mask=np.tile(~brush, (24, 1, 1))))
    assert_array_equal(rule.predict(p), p.argmax(axis=-1))
    assert np.isnan(rule.validation_gain_)


def test_batches_add_up_also_after_saving():
    (p, y), (new, _) = balanced(0), balanced(1)
    rule = IoUDecisionRule()
    for batch in np.split(np.arange(8), 4):
        rule = pickle.loads(pickle.dumps(rule.partial_fit(p[batch], y[batch])))
    assert_array_equal(rule.predict(new), IoUDecisionRule(n_jobs=2).fit(p, y).predict(new))


def test_batches_are_solved_once_with_the_settings_that_they_came_with(monkeypatch):
    p, y = balanced(0)
    expected, rule, calls = IoUDecisionRule().fit(p, y), IoUDecisionRule(), []
    learn = _rule.learn
    monkeypatch.setattr(_rule, "learn", lambda *args: calls.append(args) or learn(*args))
    for image, labels in zip(p, y, strict=True):
        rule.partial_fit([image], [labels])
    rule.set_params(metric="dice")
    assert_array_equal(rule.coef_, expected.coef_)
    assert rule.validation_gain_ == expected.validation_gain_
    assert_array_equal(rule.predict(p), expected.predict(p))
    assert len(calls) == 1


def test_a_batch_may_be_overwritten_once_it_is_added():
    p, y = balanced(0)
    weights = np.random.default_rng(0).uniform(1, 2, y.shape)
    expected = IoUDecisionRule().fit(p, y, weights)
    rule = IoUDecisionRule().partial_fit(p, y, weights)
    p[:], y[:], weights[:] = 0, 0, 0
    assert_array_equal(rule.coef_, expected.coef_)


@pytest.mark.parametrize("scope", ["fitted", "image"])
def test_images_without_weight_teach_nothing(scope):
    (p, y), (new, _) = balanced(0), balanced(1)
    wrong = np.concatenate([y, np.zeros_like(y)])
    weighted = IoUDecisionRule(scope=scope).fit(np.concatenate([p, p]), wrong, [1] * 8 + [0] * 8)
    assert_array_equal(weighted.predict(new), IoUDecisionRule(scope=scope).fit(p, y).predict(new))


def test_class_weights_steer_the_correction():
    (p, y), (true, _) = balanced(0), noisy((8, 40, 40), 3, 0, shares=SHARES)
    plain, rare = (
        IoUDecisionRule(class_weight=weights).fit(p, y).predict(p)
        for weights in (None, {0: 0, 1: 1, 2: 0})
    )
    assert believed(true, rare, "iou", [0, 1, 0]) > believed(true, plain, "iou", [0, 1, 0]) - 0.002
    assert np.sum(rare == 1) != np.sum(plain == 1)


@pytest.mark.parametrize("scope", ["fitted", "batch", "image"])
@pytest.mark.parametrize(("lead", "n_true"), [(10, 0), (7, 0), (5, 0), (7, 2)])
def test_a_class_that_fit_hardly_saw_is_not_painted(scope, lead, n_true):
    (p, y), (later, _) = network(lead), network(lead - 1.5, 1)
    y[0, 0, :n_true] = 2
    assert np.mean(IoUDecisionRule(calibration=None).fit(p).predict(later) == 2) > 0.005
    rule = IoUDecisionRule(scope=scope, classes=range(3)).fit(p, y)
    assert np.sum(rule.predict(later) == 2) <= np.sum(later.argmax(axis=-1) == 2)
    comes, y_comes = network(lead, 2, (0.4, 0.3, 0.3))
    assert rule.score(comes, y_comes) > 0.97


def test_without_labels_an_absent_class_is_dropped_and_a_faint_one_is_named():
    assert 2 not in IoUDecisionRule().fit(network(10)[0]).predict(network(7, 1)[0])
    faint = network(6)[0]
    with pytest.warns(UserWarning, match=r"classes \[2\] .* absent") as record:
        rule = IoUDecisionRule().fit(faint)
    assert record[0].filename == __file__
    assert_array_equal(rule.coef_, IoUDecisionRule(calibration=None).fit(faint).coef_)


def test_a_faint_class_that_labels_show_is_predicted():
    p, y = noisy((8, 60, 60), 2, signal=0.8, shares=[0.99, 0.01])
    assert p[..., 1].max() < 0.5
    assert IoUDecisionRule().fit(p, y).class_report(p, y).actual[1] > 0.02


@pytest.mark.parametrize("sharpness", [0.5, 1, 3])
def test_labels_teach_which_classes_an_image_has(sharpness):
    p, y = scenes(80)
    p = softmax(sharpness * np.log(p), axis=-1)
    rule = IoUDecisionRule(scope="image")
    guessed = rule.predict(p[40:])
    learned = pickle.loads(pickle.dumps(rule.fit(p[:40], y[:40]))).predict(p[40:])
    argmax, before, after = (
        mean_iou_score(y[40:], said, scope="image")
        for said in (p[40:].argmax(-1), guessed, learned)
    )
    assert after > max(argmax, before) + 0.01
    assert rule.validation_gain_ == pytest.approx(after - argmax, abs=0.06)
    assert_array_equal(rule.set_params(n_jobs=2).predict(list(p[40:])), learned)


def test_labels_teach_which_channels_an_image_has():
    p, y = scenes(60)
    p, y = softmax(2 * np.log(p), axis=-1), np.eye(5, dtype=bool)[y]
    rule = IoUDecisionRule(scope="image", input="multilabel")
    guessed, learned = rule.predict(p[30:]), rule.fit(p[:30], y[:30]).predict(p[30:])
    before, after = (
        (said.any(axis=(1, 2)) != y[30:].any(axis=(1, 2))).sum() for said in (guessed, learned)
    )
    assert after < 0.7 * before


@settings(derandomize=True, deadline=None, max_examples=40)
@given(
    st.integers(0, 99),
    st.tuples(st.integers(1, 7), st.integers(1, 30), st.integers(1, 30)),
    st.integers(2, 5),
    st.sampled_from(["fitted", "batch", "image"]),
    st.sampled_from([None, "balanced", {0: 0}]),
    st.sampled_from([0, 0.3, 0.99]),
)
def test_a_certain_pixel_keeps_its_class_whatever_the_labels(seed, shape, n, scope, weights, void):
    p, y = balanced(seed, 0.5 ** np.arange(n), shape)
    y = np.ma.array(y, mask=np.random.default_rng(seed).random(shape) < void)
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        rule = IoUDecisionRule(scope=scope, class_weight=weights, classes=range(n)).fit(p, y)
    assert_array_equal(rule.predict([np.eye(n)[None]])[0][0], range(n))
