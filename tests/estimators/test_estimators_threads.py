"""Threads: the estimators' own, and those of whoever calls them."""

import multiprocessing
import sys
import threading
import time
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from _estimators import X_NEW, X, Y, field, fitted, likelihood_field
from numpy.testing import assert_array_equal
from sklearn.dummy import DummyClassifier

from sklearn_dtf import PixelClassifier


def test_held_out_marginals_of_small_patches_come_without_a_deadlock():
    """Every thread waits for a patch's marginals, which must not then ask the pool for a fit."""
    labels = np.ma.masked_all_like(Y[:2])
    labels[:, 6:14, 8:16] = Y[:2, 6:14, 8:16]
    results = []
    caller = threading.Thread(
        target=lambda: results.append(likelihood_field(n_jobs=2).fit_transform(X[:2], labels)),
        daemon=True,
    )
    caller.start()
    caller.join(120)
    assert_array_equal(results, [likelihood_field().fit_transform(X[:2], labels)])


@pytest.mark.parametrize("as_init", [False, True])
def test_no_two_calls_of_a_classifier_overlap(as_init):
    inside, crowds = [], []

    class Watched(DummyClassifier):
        def predict_proba(self, X):
            inside.append(self)
            time.sleep(0.01)
            crowds.append(len(inside))
            inside.pop()
            return super().predict_proba(X)

    model = field(init=Watched()) if as_init else PixelClassifier(Watched())
    model.set_params(n_jobs=3).fit_transform(X, Y)
    model.predict(X)
    assert set(crowds) == {1}


def test_a_wrapped_classifier_cannot_lose_the_warning_filters():
    class Forgetful(DummyClassifier):
        def predict_proba(self, X):
            warnings.resetwarnings()  # What a forest's threads can leave behind.
            return super().predict_proba(X)

    model = PixelClassifier(Forgetful()).fit(X, Y)
    warnings.filterwarnings("ignore", "the user's own")
    before = list(warnings.filters)
    model.predict(X_NEW)
    assert warnings.filters == before


def test_predict_from_several_threads():
    models = [fitted(field), likelihood_field(inference="gibbs").fit(X[:2], Y[:2])]
    tasks = [(model, [image]) for model in models for image in X]
    expected = [model.predict_proba(images) for model, images in tasks]
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda task: task[0].predict_proba(task[1]), 2 * tasks))
    assert_array_equal(results, 2 * expected)


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
@pytest.mark.skipif(sys.platform != "linux", reason="forking is safe only on Linux")
def test_predict_after_fork():
    model = field(n_jobs=2).fit(X, Y)
    expected = model.predict_proba(X)
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert_array_equal(pool.apply_async(model.predict_proba, [X]).get(timeout=300), expected)
