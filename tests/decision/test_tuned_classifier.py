"""The classifier for tables that decides by the rule."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse
from sklearn import config_context
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.datasets import make_classification
from sklearn.exceptions import NotFittedError, UnsetMetadataPassedError
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import f1_score, jaccard_score
from sklearn.model_selection import (
    GridSearchCV,
    GroupKFold,
    ShuffleSplit,
    TunedThresholdClassifierCV,
    cross_val_predict,
    cross_validate,
)
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from sklearn.svm import LinearSVC
from sklearn.tree import DecisionTreeClassifier
from sklearn.utils.estimator_checks import check_estimator

from sklearn_dtf import IoUDecisionRule
from sklearn_dtf.model_selection import TunedIoUClassifierCV


def table(n, shares):
    return make_classification(
        n, 10, n_informative=6, n_classes=len(shares), weights=shares, random_state=1
    )


X, Y = table(1500, [0.8, 0.14, 0.06])
GROUPS = np.arange(len(Y)) % 7
WEIGHTS = np.where(Y == 2, 4.0, 1.0)


@pytest.mark.filterwarnings("ignore")
def test_check_estimator():
    check_estimator(TunedIoUClassifierCV(LogisticRegression()))


@pytest.mark.parametrize("class_weight", [None, "balanced"])
@pytest.mark.parametrize(("metric", "score"), [("iou", jaccard_score), ("dice", f1_score)])
def test_it_gains_over_its_estimator(metric, score, class_weight):
    rows, y = table(9000, [0.85, 0.1, 0.05])
    plain = LogisticRegression(class_weight=class_weight)
    tuned = TunedIoUClassifierCV(plain, IoUDecisionRule(metric=metric)).fit(rows[:3000], y[:3000])
    before, after = (
        score(y[3000:], model.predict(rows[3000:]), average="macro")
        for model in (tuned.estimator_, tuned)
    )
    assert after > before + 0.02
    assert_array_equal(tuned.predict_proba(rows), tuned.estimator_.predict_proba(rows))
    assert not hasattr(plain, "coef_")


def test_two_classes_do_as_well_as_a_tuned_threshold():
    rows, y = table(9000, [0.92, 0.08])
    ours, theirs = (
        f1_score(y[3000:], model.fit(rows[:3000], y[:3000]).predict(rows[3000:]), average="macro")
        for model in (
            TunedIoUClassifierCV(LogisticRegression(), IoUDecisionRule(metric="dice")),
            TunedThresholdClassifierCV(LogisticRegression(), scoring="f1_macro"),
        )
    )
    assert ours > theirs - 0.005


def test_sorted_rows_with_missing_values_are_cross_validated():
    rows, y = table(1000, [0.9, 0.1])
    rows[::7, 0], order = np.nan, np.argsort(y)
    tuned = TunedIoUClassifierCV(DecisionTreeClassifier(min_samples_leaf=20, random_state=0))
    scores = cross_validate(tuned, rows[order], y[order], scoring=["jaccard", "roc_auc"])
    assert scores["test_jaccard"].min() > 0.1
    assert scores["test_roc_auc"].min() > 0.6


def test_one_grid_compares_the_methods():
    tuned = TunedIoUClassifierCV(
        LogisticRegression(), IoUDecisionRule(working_set_size=32, random_state=0), cv=3
    )
    grid = {"rule__method": ["argmax", "greedy", "konno", "frank_wolfe"]}
    search = GridSearchCV(tuned, grid, scoring="jaccard_macro", cv=2, error_score="raise")
    argmax, *others = search.fit(*table(4000, [0.8, 0.14, 0.06])).cv_results_["mean_test_score"]
    assert min(others) > argmax


def test_a_data_frame_and_its_labels_reach_the_estimator_untouched():
    pandas = pytest.importorskip("pandas")
    frame = pandas.DataFrame({"size": X[:, 0], "kind": np.where(X[:, 1] > 0, "a", "b")})
    frame.index = frame.index[::-1]
    names = pandas.Series(np.array(["road", "car", "sign"])[Y], frame.index)
    columns = make_column_transformer((OneHotEncoder(), ["kind"]), remainder="passthrough")
    model = make_pipeline(columns, LogisticRegression(class_weight={"sign": 2}))
    tuned = pickle.loads(pickle.dumps(TunedIoUClassifierCV(model).fit(frame, names)))
    assert_array_equal(tuned.feature_names_in_, ["size", "kind"])
    assert_array_equal(tuned.classes_, ["car", "road", "sign"])
    assert np.mean(tuned.predict(frame) == names) > 0.5


def test_sparse_rows_and_precomputed_distances_give_what_dense_rows_do():
    rows, y = X[:600], Y[:600]
    distances = np.linalg.norm(rows[:, None] - rows, axis=-1)
    expected = TunedIoUClassifierCV(KNeighborsClassifier(15)).fit(rows, y).predict(rows)
    for data, metric in [(sparse.coo_array(rows), "euclidean"), (distances, "precomputed")]:
        tuned = TunedIoUClassifierCV(KNeighborsClassifier(15, metric=metric), n_jobs=1)
        assert_array_equal(tuned.fit(data, y).predict(data), expected)


@pytest.mark.filterwarnings("ignore:The least populated", "ignore:The classes")
@pytest.mark.parametrize("cv", [None, ShuffleSplit(2, test_size=0.4, random_state=0)])
def test_a_class_of_one_row_keeps_its_column(cv):
    y = np.r_[-1, Y[1:]]
    tuned = TunedIoUClassifierCV(LogisticRegression(), cv=cv).fit(X, y)
    assert_array_equal(tuned.rule_.classes_, [-1, 0, 1, 2])
    assert np.mean(tuned.predict(X) == y) > 0.7


def test_a_fitted_estimator_is_only_read():
    model = LogisticRegression().fit(X[:500], Y[:500])
    coef, rows, y = model.coef_.copy(), X[500:], Y[500:]
    tuned = TunedIoUClassifierCV(model, cv="prefit").fit(rows, y, sample_weight=WEIGHTS[500:])
    expected = IoUDecisionRule().fit(model.predict_proba(rows), y, WEIGHTS[500:])
    assert_array_equal(tuned.rule_.coef_, expected.coef_)
    assert_array_equal(tuned.estimator_.coef_, coef)
    frozen = clone(TunedIoUClassifierCV(FrozenEstimator(model), cv="prefit"))
    assert_array_equal(frozen.fit(rows, y).estimator_.coef_, coef)
    with pytest.raises(NotFittedError):
        TunedIoUClassifierCV(LogisticRegression(), cv="prefit").fit(X, Y)


def test_groups_and_weights_arrive_with_and_without_routing():
    cv, model = GroupKFold(3), LogisticRegression()
    weighted = {"sample_weight": WEIGHTS}
    proba = cross_val_predict(
        model, X, Y, groups=GROUPS, cv=cv, params=weighted, method="predict_proba"
    )
    order = np.concatenate([test for _, test in cv.split(X, Y, GROUPS)])
    expected = IoUDecisionRule().fit(proba[order], Y[order], WEIGHTS[order])
    found = [TunedIoUClassifierCV(model, cv=cv).fit(X, Y, groups=GROUPS, **weighted)]
    with config_context(enable_metadata_routing=True):
        with pytest.raises(UnsetMetadataPassedError):
            TunedIoUClassifierCV(model, cv=cv).fit(X, Y, groups=GROUPS, **weighted)
        tuned = TunedIoUClassifierCV(clone(model).set_fit_request(sample_weight=True), cv=cv)
        found.append(make_pipeline(tuned).fit(X, Y, groups=GROUPS, **weighted)[0])
        rule = IoUDecisionRule().set_fit_request(sample_weight="w")
        tuned = TunedIoUClassifierCV(clone(model).set_fit_request(sample_weight="w"), rule, cv=cv)
        found.append(tuned.fit(X, Y, groups=GROUPS, w=WEIGHTS))
    for tuned in found:
        assert_array_equal(tuned.rule_.coef_, expected.coef_)
        assert_array_equal(tuned.estimator_.coef_, model.fit(X, Y, WEIGHTS).coef_)


def test_a_failed_fit_leaves_the_earlier_classifier():
    tuned = TunedIoUClassifierCV(LogisticRegression(), IoUDecisionRule()).fit(X, Y)
    expected = tuned.predict(X)
    with pytest.raises(ValueError, match="metric"):
        tuned.set_params(rule__metric="f1").fit(X[:, :3], Y)
    assert_array_equal(tuned.predict(X), expected)


def test_an_estimator_without_probabilities_is_refused():
    with pytest.raises(ValueError, match="CalibratedClassifierCV"):
        TunedIoUClassifierCV(LinearSVC()).fit(X, Y)
