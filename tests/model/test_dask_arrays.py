"""Dask arrays and clusters."""

import dask.array as da
import joblib
import numpy as np
import pytest
from _estimators import (
    X,
    Y,
    field,
    fitted,
    refiner,
    with_rule,
)
from _large import STRIP
from _marginals import noisy
from distributed import Client, LocalCluster
from numpy.testing import assert_array_equal
from sklearn.model_selection import GridSearchCV, KFold

from sklearn_dtf import IoUDecisionRule


@pytest.mark.parametrize("make", [field, refiner])
def test_dask_arrays_stay_lazy(make, small_tiles):
    reads = []

    def note(block):
        reads.append(block.shape)
        return np.ma.masked_greater(block, 230)

    image = da.from_array(STRIP, chunks=(20, 150, 3)).map_blocks(note, meta=STRIP[:0, :0])
    marginals, labels = fitted(make).predict_proba([image])[0], fitted(make).predict(image[None])
    assert reads == []
    assert marginals.npartitions > 1
    expected = fitted(make).predict_proba([note(STRIP)])[0]
    assert_array_equal(marginals.compute().mask, expected.mask)
    assert np.mean(labels.compute()[0] == expected.argmax(axis=-1)) >= 0.999


def test_a_pipeline_is_fitted_on_dask_arrays():
    images, labels = da.from_array(X, chunks=(1, 10, 24, 3)), da.from_array(Y, chunks=2)
    model = with_rule(field)().fit(images, labels)
    assert_array_equal(model.predict(images), with_rule(field)().fit(X, Y).predict(X))


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    """Two worker processes, which take seconds to start."""
    settings = {"threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    folder = tmp_path_factory.mktemp("dask")
    with LocalCluster(n_workers=2, local_directory=folder, **settings) as started:
        yield started


def test_the_field_on_a_cluster(cluster, small_tiles):
    search = GridSearchCV(field(), {"max_depth": [1, 3]}, cv=KFold(2), error_score="raise")
    with Client(cluster):
        labels = fitted(field).predict(da.from_array(STRIP[None], chunks=100)).compute()
        with joblib.parallel_config(backend="dask"):
            scores = search.set_params(n_jobs=2).fit(X, Y).cv_results_["mean_test_score"]
    assert_array_equal(labels, fitted(field).predict([STRIP]))
    assert_array_equal(scores, search.set_params(n_jobs=1).fit(X, Y).cv_results_["mean_test_score"])


def test_the_rule_on_a_cluster(cluster):
    marginals = da.from_array(noisy((4, 12, 14), 3, signal=1)[0], chunks=(3, 5, 14, 2))
    cases = [
        (marginals, {"classes": [7, 8, 9]}),
        (marginals, {"scope": "image"}),
        (marginals, {"scope": "batch"}),
        (marginals.transpose(0, 3, 1, 2), {"class_axis": 1}),
        (marginals[..., 1], {"input": "foreground"}),
        (marginals, {"input": "multilabel"}),
        (da.ma.masked_greater(marginals, 0.9), {}),
    ]
    for array, options in cases:
        expected = IoUDecisionRule(**options).fit_transform(array.compute())
        with Client(cluster):
            labels = IoUDecisionRule(**options).fit_transform(array)
            assert isinstance(labels, da.Array)
            assert (labels.shape, labels.dtype) == (expected.shape, expected.dtype)
            assert labels.compute().tolist() == expected.tolist()
