"""Batches that are too long for memory, and fits that are too long for the user."""

import signal
import sys
import weakref

import numpy as np
import pytest
from _estimators import (
    X_NEW,
    X,
    Y,
    accuracy,
    coarse_colours,
    field,
    fitted,
    lazy,
    scenes,
    with_rule,
)
from numpy.testing import assert_array_equal

from sklearn_dtf import ImageFeatures
from sklearn_dtf._images.sequences import LazySequence
from sklearn_dtf._model import jobs


def test_marginals_of_a_lazy_sequence_are_lazy():
    reads = []
    marginals = fitted(field).predict_proba(lazy(X, reads))
    chosen = marginals[np.array([3, 1]), ...]
    assert (marginals.shape, chosen.shape, reads) == ((4,), (2,), [])
    assert_array_equal(chosen[1], fitted(field).predict_proba(X)[1])
    assert reads == [1]
    assert type(field().fit_transform(lazy(X), Y)) is type(marginals)


def test_a_pipeline_holds_only_a_few_images_and_marginals(monkeypatch):
    alive, most = {"images": weakref.WeakValueDictionary()}, {}
    alive["marginals"], run = weakref.WeakValueDictionary(), jobs.join_tiles

    def note(kind, array):
        alive[kind][id(array)] = array
        most[kind] = max(most.get(kind, 0), len(alive[kind]))
        return array

    monkeypatch.setattr(jobs, "join_tiles", lambda *args: note("marginals", run(*args).copy()))
    images = LazySequence(lambda index: note("images", X[index % 4].copy()), range(40))
    model = with_rule(field)(max_samples=2000).fit(images, [*Y] * 10)
    assert accuracy(model.predict(images), [*Y] * 10) > 0.9
    assert most["images"] < 20
    assert most["marginals"] < 6


@pytest.mark.skipif(sys.platform == "win32", reason="needs an interval timer")
@pytest.mark.parametrize("n_jobs", [1, 2])
def test_ctrl_c_ends_a_long_fit_and_leaves_the_model(n_jobs):
    model = field(n_jobs=n_jobs, features=ImageFeatures(extractor=coarse_colours)).fit(X, Y)
    expected = model.predict_proba(X_NEW)
    earlier = signal.signal(signal.SIGVTALRM, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            signal.setitimer(signal.ITIMER_VIRTUAL, 0.3)
            model.set_params(n_estimators=2000).fit(*scenes(20, (64, 64), noise=80))
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        signal.signal(signal.SIGVTALRM, earlier)
    assert_array_equal(model.predict_proba(X_NEW), expected)
