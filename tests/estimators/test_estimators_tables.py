"""The field and the pixel classifier on tables, where scikit-learn's own checks reach."""

import numpy as np
import pandas as pd
import pytest
from _estimators import (
    X,
    Y,
    field,
)
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.calibration import CalibratedClassifierCV
from sklearn.datasets import load_breast_cancer, load_digits, load_wine
from sklearn.ensemble import RandomForestClassifier, VotingClassifier
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import (
    RepeatedStratifiedKFold,
    cross_val_predict,
    cross_val_score,
)
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import (
    check_dataframe_column_names_consistency,
    check_estimator,
)

from sklearn_dtf import DecisionTreeField, IoUDecisionRule, PixelClassifier

ROWS, KINDS = load_wine(return_X_y=True)


GRAPES = np.array(["nebbiolo", "grignolino", "barbera"])[KINDS]


def naive(**params):
    return PixelClassifier(GaussianNB(), **params)


on_tables = pytest.mark.parametrize("make", [field, naive])


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    ("estimator", "n_checks"), [(DecisionTreeField(12), 68), (naive(), 67)], ids=["field", "pixel"]
)
def test_check_estimator(estimator, n_checks):
    results = check_estimator(estimator)
    assert sum(result["status"] == "passed" for result in results) >= n_checks
    check_dataframe_column_names_consistency(type(estimator).__name__, estimator)


@pytest.mark.parametrize(
    ("load", "n_repeats"), [(load_digits, 1), (load_wine, 3), (load_breast_cancer, 1)]
)
def test_within_a_point_of_a_random_forest(load, n_repeats):
    rows, labels = load(return_X_y=True)
    folds = RepeatedStratifiedKFold(n_splits=3, n_repeats=n_repeats, random_state=0)
    ours, theirs = (
        cross_val_score(kind(random_state=0), rows, labels, cv=folds).mean()
        for kind in (DecisionTreeField, RandomForestClassifier)
    )
    assert ours > theirs - 0.01


@on_tables
def test_data_frames(make):
    frame = pd.DataFrame(ROWS, range(len(ROWS), 0, -1)).add_prefix("column ")
    model = make().fit(frame, pd.Series(GRAPES, frame.index, dtype="category"))
    assert model.feature_names_in_.tolist() == frame.columns.tolist()
    assert_array_equal(model.predict(frame), make().fit(ROWS, GRAPES).predict(ROWS))
    assert model.score(frame, pd.Series(GRAPES, frame.index)) > 0.9
    assert not hasattr(model.fit(X, Y), "feature_names_in_")


@on_tables
def test_wrappers_for_tables(make):
    held_out = cross_val_predict(make(), ROWS, GRAPES, cv=3, method="predict_proba")
    assert np.mean(np.unique(GRAPES)[held_out.argmax(axis=1)] == GRAPES) > 0.8
    assert cross_val_score(make(), ROWS, GRAPES, cv=2, scoring="roc_auc_ovr").min() > 0.9
    for wrapper in (
        CalibratedClassifierCV(make(), cv=2),
        VotingClassifier([("one", make()), ("other", make(random_state=1))], voting="soft"),
        make_pipeline(make(), IoUDecisionRule()),
    ):
        assert np.mean(wrapper.fit(ROWS, GRAPES).predict(ROWS) == GRAPES) > 0.9


@on_tables
def test_fit_transform_holds_out_the_rows_of_a_table(make):
    rng = np.random.default_rng(0)
    rows, labels = rng.normal(size=(200, 60)), rng.integers(2, size=200)
    model = make()
    held_out = model.fit_transform(rows, labels)
    assert np.mean(held_out.argmax(axis=1) == labels) < 0.62
    assert not np.allclose(held_out, model.transform(rows), atol=1e-3)


@on_tables
def test_unlabelled_and_known_rows(make):
    labels = np.where(np.arange(len(ROWS)) % 3, KINDS, -1)
    model, without = make(ignore_label=-1).fit(ROWS, labels), labels >= 0
    alone = make().fit(ROWS[without], labels[without])
    assert_array_equal(model.predict_proba(ROWS), alone.predict_proba(ROWS))
    known = np.ma.array(2 - KINDS, mask=without)
    assert_array_equal(model.predict(ROWS, known=known)[~without], known.compressed())
    certain = model.fit_transform(ROWS, labels, known=known)[~without]
    assert_array_equal(certain, np.eye(3)[known.compressed()])
    out = np.empty(len(ROWS), np.uint8)
    model.predict(ROWS, out=out)
    assert_array_equal(out, model.predict(ROWS))


@pytest.mark.parametrize("params", [{}, {"decoder": "trws"}, {"inference": "gibbs"}])
def test_each_row_has_its_own_energy_and_samples(params):
    model = field(**params).fit(ROWS, KINDS)
    energies = np.column_stack([model.energy(ROWS, 0 * KINDS + label) for label in range(3)])
    odds = np.exp(-energies)
    assert_allclose(odds / odds.sum(axis=1, keepdims=True), model.predict_proba(ROWS), atol=1e-4)
    assert_allclose(model.energy_bound(ROWS), energies.min(axis=1), atol=1e-5)
    assert_array_equal(model.predict(ROWS), energies.argmin(axis=1))
    shares = (model.sample(ROWS[::20], 400) == 0).mean(axis=1)
    assert_allclose(shares, model.predict_proba(ROWS[::20])[:, 0], atol=0.1)


def test_init_on_a_table():
    frozen = FrozenEstimator(GaussianNB().fit(ROWS, GRAPES))
    for init in (GaussianNB(), field(), frozen):
        assert field(init=init).fit(ROWS[::2], GRAPES[::2]).score(ROWS, GRAPES) > 0.9
    shifted = FrozenEstimator(GaussianNB().fit(ROWS[KINDS > 0], 10 * KINDS[KINDS > 0]))
    probabilities = PixelClassifier(shifted).fit(ROWS, 10 * KINDS).predict_proba(ROWS)
    assert_allclose(probabilities[:, 1:], shifted.predict_proba(ROWS), atol=1e-6)
