"""Marginals that carry their classes from one step of a pipeline to the next."""

import pickle

import numpy as np
import pytest
from _marginals import noisy
from numpy.testing import assert_array_equal
from sklearn.pipeline import make_pipeline

from sklearn_dtf import IoUDecisionRule
from sklearn_dtf._images.lazy import LazySequence
from sklearn_dtf._images.named_columns import classes_of, with_classes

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
    named = pickle.loads(pickle.dumps(with_classes(plain, CLASSES)))
    y = np.minimum(Y, 1) + 1  # Without class 3, these labels would pass for column indices.
    assert_array_equal(IoUDecisionRule().fit(named, y).classes_, CLASSES)
    assert_array_equal(IoUDecisionRule(classes=[2, 1, 0]).fit(named).classes_, [2, 1, 0])
    assert classes_of(plain) is None
    assert classes_of(named[1:]) is None


def test_what_is_computed_from_named_marginals_is_plain():
    named = with_classes(P, CLASSES)
    assert np.shares_memory(named, P)
    assert type(named * 2) is np.ndarray
    assert type(named.sum()) is P.dtype.type
    assert with_classes(P, np.arange(3)) is P


@pytest.mark.parametrize("output", ["default", "pandas"])
def test_a_pipeline_can_set_its_output(output):
    model = make_pipeline(IoUDecisionRule()).set_output(transform=output)
    assert_array_equal(model.fit_transform(P), IoUDecisionRule().fit_transform(P))
    with pytest.raises(ValueError, match="transform"):
        IoUDecisionRule().set_output(transform="arrow")
