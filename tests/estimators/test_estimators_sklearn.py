"""The field and the pixel classifier among scikit-learn's tools, on images."""

import numpy as np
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
from numpy.testing import assert_array_equal
from sklearn import config_context
from sklearn.base import clone
from sklearn.frozen import FrozenEstimator
from sklearn.metrics import make_scorer
from sklearn.model_selection import (
    GridSearchCV,
    KFold,
    cross_val_score,
)
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.svm import LinearSVC

from sklearn_dtf import ImageFeatures, IoUDecisionRule, PixelClassifier
from sklearn_dtf.metrics import mean_iou_score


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


@pytest.mark.parametrize("classes", [[1, 2, 3, 4], [30, 5, 20, 10]], ids=str)
def test_the_rule_follows_classes_that_only_the_field_was_given(classes):
    names = np.array(classes[:3])
    model = make_pipeline(field(classes=classes), IoUDecisionRule()).set_output(transform="default")
    assert model.fit(X, names[Y]).classes_.tolist() == classes
    assert accuracy(model.predict(X_NEW), names[Y_NEW]) > 0.9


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
        assert accuracy(model.predict(X_NEW), Y_NEW) > 0.9
    assert_array_equal(labels[~known.mask], known.compressed())


def test_a_frozen_field_under_another_rule():
    model = make_pipeline(FrozenEstimator(fitted(field)), IoUDecisionRule(method="argmax"))
    assert_array_equal(model.fit(X_NEW, Y_NEW).predict(X), fitted(field).predict(X))
