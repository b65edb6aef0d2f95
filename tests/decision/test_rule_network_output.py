"""Networks' outputs as they come: the right labels, or a message with the cause and the remedy."""

import numpy as np
import pytest
from _marginals import noisy
from numpy.testing import assert_array_equal
from scipy.special import expit

from sklearn_dtf import IoUDecisionRule

pytestmark = pytest.mark.filterwarnings("error")

P, Y = noisy((4, 20, 24), 3)
NCHW = np.moveaxis(P, -1, 1)
BYTES = np.round(255 * P).astype(np.uint8)


@pytest.mark.parametrize("scope", ["fitted", "batch", "image"])
@pytest.mark.parametrize("axis", [1, -1])
def test_one_channel_of_logits_is_the_second_class(axis, scope):
    p, y = noisy((4, 20, 24), 2)
    logits = np.log(p[..., 1] / p[..., 0], dtype=float)
    expected = IoUDecisionRule(input="foreground", scope=scope).fit_transform(expit(logits), y)
    rule = IoUDecisionRule(input="logits", class_axis=axis, scope=scope)
    X, y = np.expand_dims(logits, axis), np.expand_dims(y, axis)
    assert_array_equal(rule.fit_transform(X, y), expected)


@pytest.mark.parametrize("axis", [1, -1])
def test_labels_may_have_a_channel(axis):
    expected = IoUDecisionRule().fit(P, Y).score(P, Y)
    y = np.expand_dims(Y, axis)
    assert IoUDecisionRule(class_axis=1).fit(NCHW, y).score(NCHW, y) == expected
    chw = IoUDecisionRule(class_axis=0).fit(list(NCHW), list(y))
    assert chw.score(list(NCHW), list(y)) == expected
    sigmoid, mask = NCHW[:, 1:2], Y == 1
    rule = IoUDecisionRule(input="foreground").fit(sigmoid, mask)
    assert rule.score(sigmoid, mask) == rule.score(sigmoid[:, 0], mask)


@pytest.mark.parametrize(
    ("X", "y", "options", "message"),
    [
        (BYTES, None, {}, "divide bytes"),
        (BYTES[..., 1], None, {"input": "foreground"}, "by 255"),
        (BYTES, None, {"input": "multilabel"}, "by 255"),
        (np.float32(BYTES), None, {}, "divide bytes"),
        (P[..., 1:2], None, {}, "one channel .* input='foreground'"),
        (P[..., 1:2], Y == 1, {}, "one channel .* input='foreground'"),
        ({"out": P}, None, {}, "Take the logits out"),
        (P[:, ::4, ::8], Y, {}, "resize it to the labels"),
        (list(NCHW), None, {"class_axis": 1}, "0 for a list of CHW"),
        (NCHW[..., ::4, ::4], Y, {"class_axis": 1}, "resize it to the labels"),
        (list(P[:, ::2, ::2]), list(Y), {}, "resize it to the labels"),
        (P, np.eye(3)[Y], {}, "one-hot"),
        (iter(P), None, {}, "partial_fit"),
        (list(zip(P, Y, strict=True)), None, {}, "pass the labels as y"),
    ],
)
def test_what_cannot_be_read_is_explained(X, y, options, message):
    with pytest.raises(ValueError, match=message):
        IoUDecisionRule(**options).fit(X, y)


@pytest.mark.parametrize(
    ("X", "axis", "message"),
    [
        (P, -1, "input='proba'"),
        (P[..., 1:2], -1, "input='foreground'"),
        (BYTES, -1, "divide bytes"),
        (P / 2, -1, "input='multilabel'"),
        (np.log(P[..., 1]), -1, "add a last axis"),
        (list(np.log(P[..., 1])), -1, "add a last axis"),
        (np.log(NCHW[0]), -1, "pass class_axis=0"),
        (np.log(NCHW[:, :, None].repeat(8, axis=2)), -1, "pass class_axis=1"),
        (list(np.log(NCHW)), 1, "pass class_axis=0"),
        (np.log(NCHW), -1, "pass class_axis=1"),
    ],
)
def test_doubtful_logits_are_pointed_out(X, axis, message):
    with pytest.warns(UserWarning, match=message):
        IoUDecisionRule(input="logits", class_axis=axis, calibration=None).fit(X)


@pytest.mark.parametrize("shape", [(500, 21), (4, 200, 21), (60, 80, 21), (2, 32, 32, 21)])
def test_logits_of_many_classes_are_not_doubted(shape):
    logits = np.random.default_rng(0).normal(size=shape)
    assert IoUDecisionRule(input="logits").fit_transform(logits).shape == shape[:-1]


def test_a_data_loader_is_given_batch_by_batch():
    torch = pytest.importorskip("torch")
    pairs = torch.utils.data.TensorDataset(torch.tensor(NCHW).log(), torch.tensor(Y)[:, None])
    loader = torch.utils.data.DataLoader(pairs, batch_size=2)
    rule = IoUDecisionRule(input="logits", class_axis=1)
    with pytest.raises(ValueError, match="partial_fit"):
        rule.fit(loader)
    with pytest.raises(ValueError, match="pass the labels as y"):
        rule.fit(pairs)
    for logits, y in loader:
        rule.partial_fit(logits, y)
    expected = IoUDecisionRule().fit_transform(P, Y)
    assert_array_equal(np.concatenate(rule.predict([batch for batch, _ in loader])), expected)


@pytest.mark.parametrize(
    ("classes", "ignore_label", "filled"),
    [
        (np.uint8([0, 1, 63]), 200, 200),
        (np.uint8([0, 1, 63]), -1, -1),
        (np.uint8([0, 1, 63]), None, 255),
        (np.uint8([0, 254, 255]), None, 253),
        (np.int8([0, 1, 63]), None, -1),
        (np.array(["a", "b", "c"]), "void", "void"),
    ],
)
def test_masked_labels_fill_with_no_class(classes, ignore_label, filled):
    X = np.ma.array(P, copy=True)
    X[:, :3] = np.ma.masked
    rule = IoUDecisionRule(classes=classes, ignore_label=ignore_label).fit(X)
    for labels in (rule.predict(X)[0], rule.predict(list(X))[0]):
        assert set(labels.filled()[:3].flat) == set(labels.data[:3].flat) == {filled}
        assert_array_equal(labels[3:], rule.predict(P)[0, 3:])


@pytest.mark.parametrize("wrap", [lambda y: y, list], ids=["array", "list"])
def test_the_fill_value_of_an_xarray_is_no_label(wrap):
    xarray = pytest.importorskip("xarray")
    y = Y.copy()
    y[:, :5] = 99
    labels, masked = wrap(xarray.DataArray(y, attrs={"_FillValue": 99})), np.ma.masked_equal(y, 99)
    expected = IoUDecisionRule().fit(P, masked).score(P, masked)
    assert IoUDecisionRule().fit(wrap(P), labels).score(wrap(P), labels) == expected
