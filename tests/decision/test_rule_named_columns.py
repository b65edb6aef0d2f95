"""Marginals that carry their classes from one step of a pipeline to the next."""

import pickle

import numpy as np
import pytest
from _marginals import noisy
from _painting import picture, regions
from numpy.testing import assert_array_equal
from sklearn.pipeline import make_pipeline

from sklearn_dtf import DecisionTreeField, IoUDecisionRule
from sklearn_dtf._images.named_columns import notes_of, with_notes
from sklearn_dtf._images.sequences import LazySequence

P, Y = noisy((4, 12, 14), 3, signal=3)
CLASSES = np.array([1, 2, 3])
FORMS = {
    "stack": lambda p: p,
    "masked": lambda p: np.ma.masked_array(p, mask=False),
    "list": list,
    "lazy": lambda p: LazySequence(p.__getitem__, range(len(p))),
    "dask": lambda p: pytest.importorskip("dask.array").from_array(p, chunks=(1, -1, -1, -1)),
}


@pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
def test_the_rule_takes_the_classes_that_the_marginals_carry(form):
    plain = form(P)
    named = pickle.loads(pickle.dumps(with_notes(plain, CLASSES)))
    y = np.minimum(Y, 1) + 1  # Without class 3, these labels would pass for column indices.
    assert_array_equal(IoUDecisionRule().fit(named, y).classes_, CLASSES)
    assert_array_equal(IoUDecisionRule(classes=[2, 1, 0]).fit(named).classes_, [2, 1, 0])
    assert notes_of(plain).classes is None
    assert notes_of(named[1:]).classes is None


def test_what_is_computed_from_named_marginals_is_plain():
    named = with_notes(P, CLASSES)
    assert np.shares_memory(named, P)
    assert type(named * 2) is np.ndarray
    assert type(named.sum()) is P.dtype.type
    assert with_notes(P, np.arange(3)) is P


@pytest.mark.parametrize("output", ["default", "pandas"])
def test_a_pipeline_can_set_its_output(output):
    model = make_pipeline(IoUDecisionRule()).set_output(transform=output)
    assert_array_equal(model.fit_transform(P), IoUDecisionRule().fit_transform(P))
    with pytest.raises(ValueError, match="transform"):
        IoUDecisionRule().set_output(transform="arrow")


@pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
def test_the_rule_takes_the_label_style_that_the_marginals_carry(form):
    p, y = noisy((4, 20, 20), 3)
    for style, is_argmax in [("auto", False), ("strokes", True)]:
        noted = pickle.loads(pickle.dumps(with_notes(form(p), np.arange(3), style)))
        assert (np.ptp(IoUDecisionRule().fit(noted, y).coef_) == 0) == is_argmax


def test_a_label_style_that_is_given_to_the_field_reaches_the_rule():
    y = [regions((32, 32), seed) for seed in range(4)]
    field = DecisionTreeField(4, label_style="strokes", random_state=0)
    model = make_pipeline(field, IoUDecisionRule()).fit([picture(labels) for labels in y], y)
    assert np.isnan(model[-1].validation_gain_)
    assert np.ptp(model[-1].coef_) == 0
