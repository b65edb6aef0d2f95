"""The rule among scikit-learn's tools, on disk, and on Dask."""

import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import joblib
import numpy as np
import pytest
from _marginals import Counted, noisy
from numpy.testing import assert_array_equal
from sklearn import config_context
from sklearn.datasets import load_wine
from sklearn.ensemble import RandomForestClassifier
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.utils.estimator_checks import check_estimator

from sklearn_dtf import DecisionTreeField, IoUDecisionRule, PixelClassifier
from sklearn_dtf.datasets import make_shapes

P, Y = noisy((4, 12, 14), 3, signal=1)

EXPECTED_FAILURES = {
    "check_estimators_overwrite_params": "three labels for two columns",
    "check_estimators_fit_returns_self": "three labels for two columns",
    "check_readonly_memmap_input": "three labels for two columns",
}


@pytest.mark.filterwarnings("ignore")
def test_check_estimator():
    results = check_estimator(
        IoUDecisionRule(input="logits"), expected_failed_checks=EXPECTED_FAILURES
    )
    assert sum(result["status"] == "passed" for result in results) >= 48
    failed = [result for result in results if result["status"] == "xfail"]
    assert {result["check_name"] for result in failed} == set(EXPECTED_FAILURES)
    assert all("labels" in str(result["exception"]) for result in failed)


def test_grid_search_with_an_integer_cv():
    p, y = noisy((4, 40, 40), 4, signal=1)
    grid = {"method": ["argmax", "frank_wolfe", "greedy"]}
    search = GridSearchCV(IoUDecisionRule(), grid, cv=2, error_score="raise").fit(list(p), list(y))
    argmax, *others = search.cv_results_["mean_test_score"]
    assert min(others) > argmax


def test_sample_weight_is_routed():
    weights = np.array([5.0, 0, 0, 1])
    direct = IoUDecisionRule().fit(P, Y, weights)
    with config_context(enable_metadata_routing=True):
        rule = IoUDecisionRule().set_fit_request(sample_weight=True)
        model = make_pipeline(FunctionTransformer(), rule.set_score_request(sample_weight=True))
        model.fit(P, Y, sample_weight=weights)
        assert model.score(P, Y, sample_weight=weights) == direct.score(P, Y, weights)
        assert model.score(P, Y) == direct.score(P, Y)
    assert_array_equal(rule.coef_, direct.coef_)


def test_data_frames():
    pandas = pytest.importorskip("pandas")
    frame = pandas.DataFrame(P.reshape(-1, 3), columns=["a", "b", "c"])
    rule = IoUDecisionRule().fit(frame, pandas.Series(frame.columns[Y.ravel()]))
    assert_array_equal(
        rule.predict(frame), frame.columns[IoUDecisionRule().fit_transform(P).ravel()]
    )
    with pytest.raises(ValueError, match="same order"):
        rule.predict(frame[["b", "a", "c"]])


def test_saved_rules_decide_the_same_in_a_fresh_process(tmp_path):
    rule = IoUDecisionRule(calibration="sigmoid").fit(P, 10 * Y)
    joblib.dump((rule, P), tmp_path / "rule")
    script = (
        "import sys, joblib; rule, p = joblib.load(sys.argv[1], mmap_mode='r');"
        "print(rule.predict(p).tolist()); rule.partial_fit(p)"
    )
    run = subprocess.run(
        [sys.executable, "-c", script, tmp_path / "rule"],
        capture_output=True,
        text=True,
        check=True,
    )
    assert run.stdout.strip() == str(rule.predict(P).tolist())
    assert_array_equal(pickle.loads(pickle.dumps(rule)).predict(P), rule.predict(P))


def test_skops_needs_to_trust_only_the_rule():
    skops = pytest.importorskip("skops.io")
    rule = IoUDecisionRule(calibration="temperature").partial_fit(P, Y)
    loaded = skops.loads(skops.dumps(rule), trusted=[IoUDecisionRule])
    assert_array_equal(loaded.predict(P), rule.predict(P))
    assert_array_equal(loaded.partial_fit(P[:1]).coef_, rule.partial_fit(P[:1]).coef_)


def test_newer_format_is_refused():
    rule = IoUDecisionRule().fit(P)
    rule._format += 1
    with pytest.raises(ValueError, match="Upgrade"):
        pickle.loads(pickle.dumps(rule))


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("coef_", np.ones(2)),
        ("intercept_", np.full(3, np.nan)),
        ("classes_", np.arange(2)),
        ("calibration_", np.ones(3)),
        ("_format", None),
    ],
)
def test_damaged_state_is_refused(name, value):
    rule = IoUDecisionRule().fit(P)
    setattr(rule, name, value)
    with pytest.raises(ValueError, match="damaged"):
        rule.predict(P)


def test_damaged_sample_is_refused():
    rule = IoUDecisionRule().fit(P)
    part = rule._evidence[0]["part"]
    part[1] = part[1][:5]
    with pytest.raises(ValueError, match="damaged"):
        rule.partial_fit(P)


def test_predict_from_several_threads():
    rule = IoUDecisionRule(scope="batch", n_jobs=2).fit(P)
    with ThreadPoolExecutor(4) as pool:
        assert_array_equal(list(pool.map(rule.predict, P)), [rule.predict(p) for p in P])


def test_pipeline_on_lazy_images_with_known_pixels():
    X, y = make_shapes(4, shape=(24, 24), random_state=0)
    known = [np.ma.masked_all((24, 24), dtype=y.dtype) for _ in X]
    known[1][:4, 0] = [3, 2, 1, 0]
    with config_context(enable_metadata_routing=True):
        field = DecisionTreeField(
            n_estimators=2, offsets=[(0, 1)], classes=range(4), random_state=0
        )
        rule = IoUDecisionRule(calibration="sigmoid")
        model = make_pipeline(field.set_transform_request(known=True), rule)
        labels = model.fit(Counted(X), Counted(y)).predict(Counted(X), known=known)
    assert isinstance(labels, list)
    assert_array_equal(labels[1][:4, 0], [3, 2, 1, 0])
    assert np.mean(np.array(labels) == y) > 0.7


def test_forest_and_rule_on_a_table():
    table, labels = load_wine(return_X_y=True)
    forest = RandomForestClassifier(10, random_state=0)
    model = make_pipeline(PixelClassifier(forest, random_state=0), IoUDecisionRule())
    names = np.array(["a", "b", "c"])[labels]
    assert model.fit(table[::2], names[::2]).score(table[1::2], names[1::2]) > 0.75


def test_a_pipeline_explains_known_and_stays_lazy_on_dask():
    dask, da = pytest.importorskip("dask"), pytest.importorskip("dask.array")
    X, y = map(np.array, make_shapes(4, shape=(24, 24), random_state=0))
    field = DecisionTreeField(n_estimators=2, offsets=[], random_state=0)
    model = make_pipeline(field, IoUDecisionRule()).fit(X, y)
    with pytest.raises(ValueError, match="routing"):
        model.predict(X, known=y)

    def refuse(*args, **kwargs):
        raise AssertionError("It was computed.")

    lazy = da.from_array(X, chunks=(1, 12, 24, 3))
    with dask.config.set(scheduler=refuse):
        stack, items = model.predict(lazy), model.predict(list(lazy))
    assert_array_equal(stack.compute(), model.predict(X))
    assert_array_equal([item.compute() for item in items], model.predict(X))
