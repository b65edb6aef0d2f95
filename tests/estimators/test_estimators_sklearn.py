"""The field and the pixel classifier among scikit-learn's tools, on tables and on images."""

import numpy as np
import pandas as pd
import pytest
from _estimators import (
    X_NEW,
    Y_NEW,
    X,
    Y,
    accuracy,
    classifier,
    coarse_colours,
    field,
    fitted,
    lazy,
    with_rule,
)
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import config_context
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.datasets import load_breast_cancer, load_digits, load_wine
from sklearn.ensemble import RandomForestClassifier, VotingClassifier
from sklearn.frozen import FrozenEstimator
from sklearn.metrics import make_scorer
from sklearn.model_selection import (
    GridSearchCV,
    KFold,
    RepeatedStratifiedKFold,
    cross_val_predict,
    cross_val_score,
)
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.svm import LinearSVC
from sklearn.utils.estimator_checks import (
    check_dataframe_column_names_consistency,
    check_estimator,
)

from sklearn_dtf import DecisionTreeField, ImageFeatures, IoUDecisionRule, PixelClassifier
from sklearn_dtf.metrics import mean_iou_score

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


def test_classifiers_that_cannot_serve_are_explained():
    with pytest.raises(ValueError, match="CalibratedClassifierCV"):
        PixelClassifier(LinearSVC()).fit(X, Y)
    with pytest.raises(ValueError, match="takes no sample_weight"):
        PixelClassifier(KNeighborsClassifier()).fit(X, Y, sample_weight=[1, 2, 3, 4])
    with pytest.raises(ValueError, match="Pass it unfitted"):
        field(init=FrozenEstimator(GaussianNB().fit(X.reshape(-1, 3), Y.ravel()))).fit(X, Y)


def test_grid_search_over_both_steps_in_processes():
    model = Pipeline([("pixels", field(features=ImageFeatures())), ("rule", IoUDecisionRule())])
    grid = [
        {"pixels__features__reach": [2], "rule__method": ["argmax", "greedy"]},
        {"pixels": [classifier()], "pixels__estimator__max_depth": [1]},
    ]
    search = GridSearchCV(model, grid, cv=2, n_jobs=2, error_score="raise").fit(list(X), list(Y))
    *fields, stump = search.cv_results_["mean_test_score"]
    assert min(fields) > 0.8 > stump
    assert accuracy(search.predict(X_NEW), Y_NEW) > 0.9


def test_cross_validation_keeps_a_lazy_sequence_lazy():
    scorer, seen = make_scorer(mean_iou_score), []

    def score(model, images, labels):
        seen.append(images)
        return scorer(model, images, labels)

    scores = cross_val_score(classifier(), lazy(X), lazy(Y), cv=KFold(2), scoring=score)
    assert scores.min() > 0.7
    assert [type(images) for images in seen] == [type(lazy(X))] * 2


def test_a_fold_that_lacks_a_class():
    labels = np.array([0, 5, 200])[Y]
    labels[:2][labels[:2] == 5] = 0
    model = with_rule(field)(class_weight={0: 1, 5: 2, 200: 1})
    assert model.fit(X[:2], labels[:2]).classes_.tolist() == [0, 200]
    assert 0.3 < model.score(X[2:], labels[2:]) < 2 / 3
    model = with_rule(field)(classes=[0, 5, 200]).fit(X[:2], labels[:2])
    assert accuracy(model.predict(X[2:]) == 200, labels[2:] == 200) > 0.9


@pytest.mark.parametrize("form", [np.asarray, lazy])
def test_pipeline_memory_fits_the_field_once(form, tmp_path, capsys):
    features = ImageFeatures(extractor=coarse_colours, memory=str(tmp_path / "maps"))
    first = field(verbose=1, features=features)
    model = make_pipeline(first, IoUDecisionRule(), memory=str(tmp_path))
    labels = clone(model).fit(form(X), Y).predict(X_NEW)
    assert "stride_" in capsys.readouterr().out
    assert_array_equal(clone(model).fit(form(X), Y).predict(X_NEW), labels)
    assert "stride_" not in capsys.readouterr().out


def test_sample_weight_and_known_are_routed():
    wrong, weights = np.concatenate([Y[:2], (Y[2:] + 1) % 3]), np.array([1, 1, 0, 0])
    known = np.ma.array((Y_NEW + 1) % 3, mask=np.random.default_rng(0).random(Y_NEW.shape) < 0.95)
    with config_context(enable_metadata_routing=True):
        first = field().set_fit_request(sample_weight=True).set_transform_request(known=True)
        rule = IoUDecisionRule().set_fit_request(sample_weight=True)
        model = make_pipeline(first, rule.set_score_request(sample_weight=True))
        labels = model.fit(X, wrong, sample_weight=weights).predict(X_NEW, known=known)
        assert model.score(X, wrong, sample_weight=weights) > 0.8
    assert_array_equal(labels[~known.mask], known.compressed())
    assert accuracy(labels, Y_NEW) > 0.8


def test_a_frozen_field_under_another_rule():
    model = make_pipeline(FrozenEstimator(fitted(field)), IoUDecisionRule(method="argmax"))
    assert_array_equal(model.fit(X_NEW, Y_NEW).predict(X), fitted(field).predict(X))


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("n_estimators", 0),
        ("n_estimators", 2.5),
        ("max_depth", -1),
        ("min_samples_leaf", None),
        ("max_features", 1.5),
        ("max_samples", 0),
        ("features", coarse_colours),
        ("offsets", (0, 1)),
        ("offsets", [(0, 0)]),
        ("offsets", [(0, 1, 1)]),
        ("offsets", [(0.5, 1)]),
        ("offsets", None),
        ("pairwise_depth", -1),
        ("objective", "likelihood"),
        ("unary_sigma", 0),
        ("pairwise_sigma", np.nan),
        ("inference", "trws"),
        ("decoder", None),
        ("init", "forest"),
        ("init", GaussianNB),
        ("stride", 0),
        ("class_weight", [1, 2, 3]),
        ("class_weight", {7: 1}),
        ("class_prior", [0.5, 0.5]),
        ("class_prior", [0, 0, 0]),
        ("classes", [0, 1, 1, 2]),
        ("classes", range(300)),
        ("ignore_label", [0, 1]),
        ("spatial_ndim", 4),
        ("channel_axis", 3),
        ("channel_axis", None),
        ("warm_start", "yes"),
        ("n_jobs", 0),
        ("random_state", "seed"),
        ("random_state", -1),
        ("verbose", -1),
    ],
    ids=str,
)
def test_a_bad_parameter_is_named(name, value):
    with pytest.raises(ValueError, match=name):
        field(**{name: value}).fit(X, Y)


def test_parameters_may_be_numpy_scalars_and_arrays():
    model = field(
        n_estimators=np.int64(12),
        unary_sigma=np.float32(1),
        offsets=np.array([(0, 1), (1, 0)]),
        warm_start=np.True_,
        stride=np.uint8(1),
        channel_axis=np.int8(-1),
        n_jobs=np.int64(1),
        classes=np.arange(3),
    )
    assert_array_equal(clone(model).fit(X, Y).predict(X), fitted(field).predict(X))
    assert model.fit(X, Y).fit(X, Y).score(X_NEW, Y_NEW) > 0.9
