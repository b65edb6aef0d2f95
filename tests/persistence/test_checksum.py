"""A file that is damaged anywhere is refused, or gives what the intact one gives."""

import copy
import io
import pickle
from functools import cache

import joblib
import numpy as np
import pytest
import sklearn
import skops.io
from _estimators import X_NEW, X, Y, classifier, field, fitted
from numpy.testing import assert_array_equal
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from sklearn_dtf import IoUDecisionRule
from sklearn_dtf._persistence.checksum import checksums

MARGINALS = np.random.default_rng(0).dirichlet([1, 1, 1], Y.shape) / 2 + np.eye(3)[Y] / 2


@cache
def model_and_input(kind):
    if kind == "rule":
        return IoUDecisionRule().fit(MARGINALS, Y), MARGINALS[:1]
    return fitted({"field": field, "classifier": classifier}[kind]), X_NEW[:1]


def arrays_in(value):
    if isinstance(value, np.ndarray):
        yield value
    elif isinstance(value, dict | list):
        for part in value.values() if isinstance(value, dict) else value:
            yield from arrays_in(part)


@pytest.mark.parametrize("kind", ["field", "classifier", "rule"])
def test_one_wrong_bit_in_any_array_is_refused(kind):
    model = model_and_input(kind)[0]
    saved, arrays = pickle.dumps(model), list(arrays_in(vars(model)))
    if kind == "classifier":
        arrays.append(model.estimator_.tree_.value)
    contents = [array.tobytes("A") for array in arrays if array.nbytes > 16]
    places = [saved.index(data) + 8 for data in contents if saved.count(data) == 1]
    assert len(places) > 2
    for place in places:
        damaged = bytearray(saved)
        damaged[place] ^= 1
        with pytest.raises(ValueError, match="damaged: its checksum"):
            pickle.loads(damaged)


@pytest.mark.parametrize("name", ["channel_axis", "_format", "classes_", "_checksums"])
@pytest.mark.parametrize("is_lost", [False, True])
def test_a_changed_or_lost_attribute_is_refused(name, is_lost):
    state = fitted(field).__getstate__() | {name: 2}
    if is_lost:
        del state[name]
    with pytest.raises(ValueError, match="damaged"):
        field().__setstate__(state)


def test_a_joblib_file_with_a_lost_sector_is_refused(tmp_path):
    model = fitted(field)
    joblib.dump(model, file := io.BytesIO())
    largest = max(arrays_in(vars(model)), key=lambda array: array.nbytes).tobytes("A")
    (tmp_path / "model").write_bytes(file.getvalue().replace(largest, bytes(512) + largest[512:]))
    with pytest.raises(ValueError, match="damaged: its checksum"):
        joblib.load(tmp_path / "model", mmap_mode="r")


@pytest.mark.parametrize(
    "estimator",
    [
        make_pipeline(StandardScaler(), KNeighborsClassifier(algorithm="kd_tree")),
        HistGradientBoostingClassifier(max_iter=2),
    ],
    ids=["neighbours", "boosting"],
)
def test_an_intact_model_loads_whatever_it_holds(estimator, tmp_path):
    names = np.array(["a", "b", "é"], dtype=object)
    model = classifier(estimator=estimator, classes=tuple(names), stride=np.int64(2))
    model.fit(X, names[Y]).note_ = {np.int64(1): (np.float32(0.1), np.nan), "any": slice(2)}
    with sklearn.config_context(enable_metadata_routing=True):
        routed = copy.copy(model).set_score_request(sample_weight=True)
    joblib.dump(model, tmp_path / "model")
    copies = [copy.deepcopy(routed), pickle.loads(pickle.dumps(routed, protocol=2))]
    copies.append(joblib.load(tmp_path / "model", mmap_mode="r"))
    if isinstance(estimator, HistGradientBoostingClassifier):  # skops cannot save a k-d tree.
        saved = skops.io.dumps(model)
        copies.append(skops.io.loads(saved, trusted=skops.io.get_untrusted_types(data=saved)))
    for loaded in copies:
        assert vars(loaded).keys() - {"_metadata_request"} == vars(model).keys()
        assert_array_equal(loaded.predict(X_NEW[:1]), model.predict(X_NEW[:1]))


def test_checksums_follow_values_and_not_their_storage():
    array = np.arange(6.0).reshape(2, 3)
    plain = checksums({"a": array, "b": [1, "x"]})
    assert checksums({"b": (np.int8(1), "x"), "a": np.asfortranarray(array, ">f8")}) == plain
    for other in (array.reshape(3, 2), array.view(np.int64), array[::-1]):
        assert checksums({"a": other, "b": [1, "x"]}) != plain


def test_the_checksum_is_the_same_under_any_numpy():
    """The value is that of NumPy 1.26 and of 2.4. If it changes, saved models no longer load."""
    values = [np.float32(0.1), np.array(["é"]), np.True_]
    found = checksums({"a": np.arange(6.0).reshape(2, 3), np.int64(2): values})
    assert found["plain"] == 4782119202
