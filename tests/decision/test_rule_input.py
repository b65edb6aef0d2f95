"""What the rule takes, and what it refuses."""

import tracemalloc
import warnings
import weakref

import numpy as np
import pytest
from _marginals import Counted, noisy
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.exceptions import NotFittedError

from sklearn_dtf import IoUDecisionRule
from sklearn_dtf._decision.input import chunks
from sklearn_dtf._images.sequences import LazySequence
from sklearn_dtf.metrics import mean_iou_score

SCOPES = ["fitted", "batch", "image"]
P, Y = noisy((3, 9, 11), 4, signal=1.5)
P.flags.writeable = Y.flags.writeable = False


@pytest.fixture
def small_chunks(monkeypatch):
    monkeypatch.setattr(chunks, "VALUES_PER_CHUNK", 100)
    monkeypatch.setattr(chunks, "VALUES_HELD", 100)


@settings(derandomize=True, deadline=None, max_examples=50)
@given(
    st.lists(st.integers(1, 5), min_size=1, max_size=4),
    st.integers(0, 4),
    st.sampled_from(["<f2", "<f4", ">f4", "<f8", ">f8"]),
    st.sampled_from(["C", "F"]),
    st.sampled_from(["fitted", "batch"]),
    st.sampled_from([7, 50, 1 << 18]),
)
def test_any_shape_type_and_layout(shape, axis, dtype, order, scope, size):
    p, y = noisy(shape, 3)
    p, axis = p.astype(dtype), min(axis, len(shape))
    clean = p.astype(np.promote_types(p.dtype, np.float32)).reshape(-1, 3)
    expected = IoUDecisionRule(scope=scope, calibration=None).fit_transform(clean).reshape(shape)
    X = np.moveaxis(p, -1, axis).repeat(2, axis=0).copy(order)[::2]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(chunks, "VALUES_PER_CHUNK", size)
        rule = IoUDecisionRule(scope=scope, class_axis=axis, calibration=None, n_jobs=2).fit(X, y)
        assert_array_equal(rule.transform(X), expected)
        assert rule.score(X, y) == pytest.approx(mean_iou_score(y, expected))


@pytest.mark.parametrize("scope", SCOPES)
def test_containers(scope, tmp_path, small_chunks):
    expected = IoUDecisionRule(scope=scope).fit_transform(P, Y)
    np.save(tmp_path / "p.npy", P)
    for X, options, kind in [
        (np.load(tmp_path / "p.npy", mmap_mode="r"), {}, np.ndarray),
        (P.tolist(), {}, np.ndarray),
        (np.log(P) + 50, {"input": "logits"}, np.ndarray),
        (list(P), {"n_jobs": 2}, list),
        (Counted(P), {}, list),
        (list(P.transpose(0, 3, 1, 2)), {"class_axis": 0}, list),
    ]:
        for y in (Y, Counted(Y), Y[..., None]):
            labels = IoUDecisionRule(scope=scope, **options).fit_transform(X, y)
            assert type(labels) is kind
            assert_array_equal(labels, expected)


@pytest.mark.parametrize("scope", SCOPES)
def test_zarr(scope):
    stored = pytest.importorskip("zarr").array(P, chunks=(2, 5, 11, 3))
    rule = IoUDecisionRule(scope=scope)
    assert_array_equal(rule.fit_transform(stored, Y), rule.fit_transform(P, Y))


@pytest.mark.parametrize("scope", SCOPES)
def test_mixed_sizes(scope):
    X = [P[0], P[1, :1, :1], P[2, :0], P[2, :4]]
    labels = IoUDecisionRule(scope=scope).fit_transform(X)
    assert [item.shape for item in labels] == [(9, 11), (1, 1), (0, 11), (4, 11)]


def test_large_list_and_stack_give_the_same_rule():
    p, _ = noisy((40, 60, 60), 3)
    assert_array_equal(IoUDecisionRule().fit(p).coef_, IoUDecisionRule(n_jobs=2).fit(list(p)).coef_)


@pytest.mark.parametrize(
    ("scope", "method"), [*zip(SCOPES, ["frank_wolfe"] * 3, strict=True), ("batch", "greedy")]
)
def test_lazy_items_are_read_once_a_call(scope, method, small_chunks):
    X, rule = Counted(P), IoUDecisionRule(method, scope=scope, calibration="temperature")
    calls = [lambda: rule.fit(X, Y), lambda: rule.transform(X), lambda: rule.score(X, Y)]
    for count, call in enumerate(calls, start=1):
        call()
        assert_array_equal(X.reads, count)
    X = Counted(P)
    IoUDecisionRule("greedy").transform(X)
    assert_array_equal(X.reads, 1)


@pytest.mark.parametrize("scope", SCOPES)
def test_lazy_items_are_not_held(scope):
    alive = []

    def read(index):
        assert sum(item() is not None for item in alive) <= 4
        item = P[index % 3].copy()
        alive.append(weakref.ref(item))
        return item

    assert len(IoUDecisionRule(scope=scope).fit_transform(LazySequence(read, range(20)))) == 20


def test_input_is_not_copied():
    X = np.broadcast_to(noisy((100, 100), 9)[0], (400, 100, 100, 9))
    tracemalloc.start()
    labels = IoUDecisionRule().fit_transform(X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak - labels.nbytes < 0.1 * X.nbytes


@pytest.mark.parametrize("scope", SCOPES)
def test_masked_pixels_take_no_part(scope, small_chunks):
    X = np.ma.array(P, copy=True)
    X.data[:, :4] = np.nan
    X[:, :4, :, 1] = X[2] = np.ma.masked
    rule = IoUDecisionRule(scope=scope)
    labels = rule.fit_transform(X, Y)
    assert_array_equal(labels.mask, X.mask.any(axis=-1))
    score = rule.score(X, Y)
    assert_array_equal(labels[:2, 4:], rule.fit_transform(P[:2, 4:]))
    assert score == pytest.approx(rule.score(P[:2, 4:], Y[:2, 4:]))
    assert rule.transform([X[2]])[0].mask.all()


@pytest.mark.parametrize("scope", SCOPES)
def test_foreground(scope):
    p = P[..., 1]
    expected = IoUDecisionRule(scope=scope).fit_transform(np.stack([1 - p, p], axis=-1))
    mask = np.where(Y == 1, 255, 0).astype(np.uint8)
    labels = IoUDecisionRule(scope=scope, input="foreground").fit_transform(p, mask)
    assert_array_equal(labels, (255 * expected).astype(np.uint8), strict=True)


@pytest.mark.parametrize("method", ["frank_wolfe", "greedy", "argmax", "inverse_weighted"])
@pytest.mark.parametrize("scope", ["fitted", "batch"])
def test_multilabel_decides_each_channel_alone(scope, method, small_chunks):
    X, truth = P[..., :3].transpose(0, 3, 1, 2), Y[:, None] == np.arange(3)[:, None, None]
    rule = IoUDecisionRule(method, scope=scope, input="multilabel", class_axis=1).fit(X, truth)
    decided = rule.transform(X)
    alone = IoUDecisionRule(method, scope=scope, input="foreground", class_weight={0: 0})
    for k in range(3):
        assert_array_equal(decided[:, k], alone.fit_transform(X[:, k]) == 1, strict=True)
    both, either = ((f(truth, decided)).sum(axis=(0, 2, 3)) for f in (np.minimum, np.maximum))
    assert rule.score(X, truth) == pytest.approx((both / either).mean())
    hidden = np.ma.masked_greater(X, 0.9)
    assert_array_equal(rule.transform(hidden).mask[:, 2], hidden.mask.any(axis=1))


@pytest.mark.parametrize("scope", SCOPES)
@pytest.mark.parametrize("method", ["frank_wolfe", "argmax"])
def test_samples_keep_their_labels_and_masks(scope, method, small_chunks):
    names = np.array(["a", "b", "c", "d"])
    samples = np.ma.array(names[np.stack([Y] * 5, axis=1)])
    samples[0, :, 0, 0] = np.ma.masked
    lazy = Counted(samples)
    for X, axis in [(samples, -1), (lazy, -1), (samples.transpose(0, 2, 3, 1), 3)]:
        rule = IoUDecisionRule(method, scope=scope, input="samples", class_axis=axis)
        labels = np.ma.stack(list(rule.fit_transform(X)))
        assert labels.tolist() == samples[:, 0].tolist()
    assert_array_equal(lazy.reads, 2)


@pytest.mark.parametrize(
    "names", [np.array([0, 5, 200, 201], dtype=np.uint8), np.array(["car", "road", "sky", "tree"])]
)
def test_labels_of_y_name_the_columns(names):
    indices = IoUDecisionRule().fit_transform(P)
    assert_array_equal(IoUDecisionRule().fit_transform(P, names[Y]), names[indices], strict=True)
    backwards = IoUDecisionRule(classes=names[::-1]).fit_transform(P[..., ::-1], names[Y])
    assert_array_equal(backwards, names[indices])


@pytest.mark.parametrize("void", [-1, 4, 255])
def test_void_and_missing_labels(void):
    y = np.where(Y == 2, void, Y)
    rule = IoUDecisionRule(ignore_label=void).fit(P, y)
    assert_array_equal(rule.classes_, range(4))
    assert_allclose(rule.coef_, IoUDecisionRule().fit(P).coef_)


@pytest.mark.parametrize("labels", [[0, 1, 3, 255], [-1, 0, 1, 2], [-100, 1, 2, 3], [0, 1, 3, 4]])
def test_a_label_that_may_be_void_names_no_column(labels):
    """There are as many labels as columns, but only if one of them is not void."""
    y = np.array(labels)[Y]
    with pytest.raises(ValueError, match=r"ignore_label.* as classes"):
        IoUDecisionRule().fit(P, y)
    assert_array_equal(IoUDecisionRule(classes=labels).fit(P, y).classes_, labels)


@pytest.mark.parametrize("labels", [[1, 2, 3, 4], [0, 1, 2, 4], [0, 85, 170, 255]])
def test_common_codings_name_the_columns(labels):
    assert_array_equal(IoUDecisionRule().fit(P, np.array(labels)[Y]).classes_, labels)


def test_misaligned_columns_warn():
    with warnings.catch_warnings(action="error"):
        IoUDecisionRule().fit(P, Y)
    with pytest.warns(UserWarning, match="Are the columns in the order") as record:
        IoUDecisionRule().fit(P[..., ::-1], Y)
    assert record[0].filename == __file__


def test_a_model_that_is_only_too_sure_of_itself_is_not_taken_for_misaligned_columns():
    rng = np.random.default_rng(0)
    guessed = np.where(rng.random(Y.shape) < 0.25, Y, rng.integers(4, size=Y.shape))
    with warnings.catch_warnings(action="error"):
        IoUDecisionRule().fit(0.96 * np.eye(4)[guessed] + 0.01, Y)


def with_nan():
    X = P.copy()
    X[2, 5, 6, 1] = np.nan
    return X


@pytest.mark.parametrize(
    ("X", "y", "options", "message"),
    [
        (np.log(P), None, {}, "negative.*input='logits'"),
        (np.log(P), None, {"input": "multilabel"}, "expit"),
        (255 * P[..., 0], None, {"input": "foreground"}, "above one"),
        (P.transpose(0, 3, 1, 2), None, {}, "sum to one.*class_axis"),
        (P[..., 0], None, {}, "input='foreground'"),
        (P, None, {"class_axis": 4}, "not an axis"),
        (list(with_nan()), None, {}, r"pixel \(5, 6\), image 2 of X contains NaN"),
        (with_nan(), None, {"input": "logits"}, r"pixel \(2, 5, 6\), X contains NaN"),
        ([P[0], P[1, ..., :3]], None, {}, "image 1 of X has 3 features.*expecting 4"),
        ([], None, {}, "no pixels"),
        (P[:0], None, {}, "no pixels"),
        (np.ma.masked_all(P.shape), None, {}, "no pixels"),
        (np.zeros((1, 5000)), None, {"input": "logits"}, "limit is 4096"),
        (P.astype(str), None, {}, "expected numbers"),
        (P[0], None, {"scope": "image"}, r"\[p\]"),
        (Y, None, {"input": "samples"}, r"\[s\]"),
        ([Y, Y[:2]], None, {"input": "samples", "scope": "batch"}, "as many for each"),
        (P, Y[:2], {}, "y has 2 items"),
        (list(P), [Y[0], Y[1].T, Y[2]], {}, r"image 1 of y has shape \(11, 9\).*\(9, 11\)"),
        (P, np.stack([Y] * 3, axis=-1), {}, "colour"),
        (P, np.where(P[..., 0] > 0.9, 255, Y), {}, "5 labels.*ignore_label, to every step"),
        (P, 5 * Y.clip(max=2), {}, "as classes"),
        (P, Y, {"ignore_label": 0}, "never a class"),
        (P, Y, {"classes": [0, 1]}, "classes has 2 labels"),
        (P, Y, {"classes": [0, 1, 2, 9]}, r"labels \[3\]"),
        (P, None, {"calibration": "sigmoid"}, "Pass y"),
        (P, None, {"class_weight": {9: 1}}, "class_weight"),
        (P, None, {"method": "best"}, "method must be"),
        (P, None, {"max_iter": 0}, "max_iter must be"),
    ],
)
def test_bad_input(X, y, options, message, small_chunks):
    with pytest.raises(ValueError, match=message):
        IoUDecisionRule(**options).fit_transform(X, y)


@pytest.mark.parametrize("kind", ["proba", "multilabel"])
def test_class_weight_is_checked_without_a_fit(kind):
    with pytest.raises(ValueError, match="class_weight must be"):
        IoUDecisionRule(scope="image", input=kind, class_weight="even").transform(P)


def test_sparse_input_is_refused():
    with pytest.raises(TypeError, match="toarray"):
        IoUDecisionRule().fit(sparse.eye(3))


def test_needs_fit_and_the_same_classes():
    for rule in (IoUDecisionRule(), IoUDecisionRule(scope="batch", calibration="sigmoid")):
        with pytest.raises(NotFittedError):
            rule.transform(P)
    with pytest.raises(ValueError, match=r"3 features.*expecting 4"):
        IoUDecisionRule().fit(P).transform(np.eye(3))


@pytest.mark.parametrize("call", ["fit", "partial_fit"])
def test_failed_fit_leaves_the_earlier_rule(call, small_chunks):
    rule = IoUDecisionRule().partial_fit(P[:1])
    with pytest.raises(ValueError, match="NaN"):
        getattr(rule, call)(with_nan())
    assert_array_equal(rule.coef_, IoUDecisionRule().fit(P[:1]).coef_)
    assert_allclose(rule.partial_fit(P[1:]).coef_, IoUDecisionRule().fit(P).coef_)


@pytest.mark.parametrize("options", [{}, {"scope": "image"}, {"method": "konno"}])
def test_verbose_tells_the_time_left(options, capsys):
    IoUDecisionRule(**options).fit_transform(P)
    assert capsys.readouterr().out == ""
    IoUDecisionRule(verbose=1, **options).fit_transform(P)
    assert "3/3" in (out := capsys.readouterr().out)
    assert out.count("s left") > 2
