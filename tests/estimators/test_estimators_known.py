"""``known``: the label maps of ``fit``, passed as they are, also through pipelines."""

import pickle

import numpy as np
import pytest
from _estimators import lazy
from _painting import paint, picture, regions, stroke_field
from numpy.testing import assert_array_equal
from sklearn import config_context
from sklearn.pipeline import make_pipeline

from sklearn_dtf import IoUDecisionRule

TRUTH = np.array([regions((40, 48), seed, sigma=6) for seed in range(2)])
X, PAINTED = picture(TRUTH, noise=40), np.array([paint(truth) for truth in TRUTH])
WRONG = np.where(PAINTED < 0, -1, (PAINTED + 1) % 3)


@pytest.mark.parametrize("spread", [0, 1])
@pytest.mark.parametrize(
    "names", [[0, 1, 2, -1], [1, 2, 3, 0], [0.0, 1.0, 2.0, np.nan], ["a", "b", "c", ""]], ids=str
)
def test_ignore_label_in_known_is_the_same_as_a_mask(names, spread):
    model = stroke_field(ignore_label=names[-1], spread=spread).fit(X, np.take(names, PAINTED))
    known = np.take(names, WRONG)
    marginals = model.predict_proba(X, known=np.ma.array(known, mask=WRONG < 0))
    for form in (np.asarray, list, lazy):
        assert_array_equal(model.predict_proba(X, known=form(known)), marginals)
    assert_array_equal(model.predict(X, known=known)[WRONG >= 0], known[WRONG >= 0])


@pytest.mark.parametrize("spread", [0, 1])
@pytest.mark.parametrize("with_rule", [False, True])
def test_a_pipeline_passes_known_without_a_request(with_rule, spread):
    steps = [stroke_field(spread=spread), *[IoUDecisionRule(ignore_label=-1)] * with_rule]
    with config_context(enable_metadata_routing=True):
        model = make_pipeline(*steps).fit(X, PAINTED)
        labels = model.predict(X, known=WRONG)
    assert_array_equal(labels[WRONG >= 0], WRONG[WRONG >= 0])
    marginals = model[0].predict_proba(X, known=WRONG)
    assert_array_equal(labels, model[1].predict(marginals) if with_rule else marginals.argmax(-1))


def test_a_model_of_strokes_is_the_same_on_threads_and_after_saving():
    one, three = (stroke_field(spread=1, n_jobs=n) for n in (1, 3))
    assert_array_equal(one.fit_transform(X, PAINTED), three.fit_transform(X, PAINTED))
    assert_array_equal(one.validation_score_, three.validation_score_)
    expected = one.predict_proba(X, known=PAINTED)
    assert_array_equal(three.predict_proba(X[:1], known=PAINTED[:1]), expected[:1])
    assert_array_equal(pickle.loads(pickle.dumps(three)).predict_proba(X, known=PAINTED), expected)
