"""A model is never lost: saved, loaded elsewhere, or damaged."""

import copy
import pickle
import pickletools
import subprocess
import sys
from pathlib import Path

import joblib
import numpy as np
import pytest
import sklearn
import skops.io
from _estimators import (
    X_NEW,
    X,
    Y,
    classifier,
    coarse_colours,
    field,
    fitted,
    likelihood_field,
    with_rule,
)
from numpy.testing import assert_allclose, assert_array_equal

import sklearn_dtf
from sklearn_dtf import ImageFeatures

SAVED = Path(__file__).parents[1] / "saved"

LOAD_AND_PREDICT = """
import pickle, joblib, numpy as np, skops.io

ours = [name for name in skops.io.get_untrusted_types(file="skops") if "sklearn_dtf" in name]
assert {name.split(".")[-1] for name in ours} == {
    "DecisionTreeField", "ImageFeatures", "IoUDecisionRule", "PixelClassifier"
}
images, results = np.load("images.npy"), []
for models in (
    pickle.load(open("pickle", "rb")),
    joblib.load("joblib"),
    joblib.load("joblib", mmap_mode="r"),
    skops.io.load("skops", trusted=skops.io.get_untrusted_types(file="skops")),
):
    results.append([model.transform(images) for model in models])
pickle.dump(results, open("results", "wb"))
"""


def test_a_fresh_process_predicts_the_same(tmp_path, monkeypatch):
    cascade = field(init=field(), stride=2, features=ImageFeatures(normalize="image"))
    models = [fitted(likelihood_field), fitted(classifier), cascade.fit(X, Y)]
    models.append(with_rule(field)().fit(X, np.array(["a", "b", "c"])[Y]))
    (tmp_path / "pickle").write_bytes(pickle.dumps(models))
    joblib.dump(models, tmp_path / "joblib")
    skops.io.dump(models, tmp_path / "skops")
    np.save(tmp_path / "images.npy", X_NEW)
    monkeypatch.setenv("PYTHONPATH", str(Path(sklearn_dtf.__file__).parents[1]))
    subprocess.run([sys.executable, "-c", LOAD_AND_PREDICT], cwd=tmp_path, check=True)
    results = pickle.loads((tmp_path / "results").read_bytes())
    assert len(results) == 4
    for loaded in results:
        for model, result in zip(models, loaded, strict=True):
            assert_array_equal(result, model.transform(X_NEW))


def test_the_state_names_no_private_class_and_holds_no_training_data():
    saved = pickle.dumps(fitted(field))
    words = {word for _, word, _ in pickletools.genops(saved) if isinstance(word, str)}
    assert {word for word in words if word.startswith(("sklearn", "scipy"))} == {
        "sklearn_dtf._field"
    }
    assert X[0].tobytes() not in saved


@pytest.mark.filterwarnings("error")
def test_the_version_of_scikit_learn_does_not_matter(monkeypatch):
    model = copy.copy(fitted(field)).set_params(features=ImageFeatures())
    with monkeypatch.context() as patch:
        patch.setattr(sklearn.base, "__version__", "0.1")
        saved = pickle.dumps(model)
    assert_array_equal(pickle.loads(saved).transform(X_NEW), model.transform(X_NEW))


@pytest.mark.filterwarnings("error")
def test_format_1_still_loads():
    models = pickle.loads((SAVED / "format_1.pickle").read_bytes())
    with np.load(SAVED / "format_1.npz") as file:
        expected = dict(file)
    images, labels = expected["images"], expected["labels"]
    # Another processor may round a response to the other side of a threshold, at a few cells.
    errors = np.abs(models["field"].predict_proba(images) - expected["field_marginals"])
    assert np.quantile(errors, 0.97) < 1e-3
    for name in ("field", "third_order"):
        energies = models[name].energy(images, labels)
        assert_allclose(energies, expected[f"{name}_energy"], rtol=2e-3, atol=0.5)
    assert np.mean(models["third_order"].predict(images) == expected["third_order_labels"]) > 0.98
    decided = models["rule"].predict(expected["field_marginals"])
    assert np.mean(decided == expected["rule_labels"]) > 0.999


@pytest.mark.parametrize("make", [field, classifier])
def test_a_newer_format_is_refused(make):
    model = copy.deepcopy(fitted(make))
    model._format += 1
    with pytest.raises(ValueError, match="Upgrade sklearn_dtf"):
        pickle.loads(pickle.dumps(model))


def places(tree, skipped):
    """Yield the container and the key of everything in nested dicts and lists."""
    for key, value in list(tree.items() if isinstance(tree, dict) else enumerate(tree)):
        yield tree, key
        if isinstance(value, dict | list) and key not in skipped:
            yield from places(value, skipped)


def damaged(value, rng):
    yield from (None, "junk")
    if isinstance(value, np.ndarray) and value.size:
        yield from (value[:-1], value[:0], value[..., :-1], value[None], value[0], value[::-1])
        yield from (np.concatenate([value, value]), value.astype(np.int8), np.zeros_like(value))
        is_float = value.dtype.kind == "f"
        for number in (np.nan, np.inf, -3e38) if is_float else (-1, 1000, 2**31 - 1, -(2**31)):
            for place in (rng.integers(value.size), -1):
                changed = value.copy()
                changed.flat[place] = number
                yield changed
    elif isinstance(value, bool):
        yield not value
    elif isinstance(value, int):
        yield from (0, -1, value + 1, 2**40)
    elif isinstance(value, float):
        yield from (0.0, -1.0, np.nan, np.inf)


FUZZED = {
    "field": lambda: field(
        stride=2, offsets=[(0, 1)], features=ImageFeatures(extractor=coarse_colours)
    ),
    "order 3": lambda: likelihood_field(offsets=[((0, 1), (1, 0))]),
    "bp": lambda: likelihood_field(offsets=[(1, 0)], inference="bp"),
    "stages": lambda: field(n_stages=2, offsets=[]),
    "classifier": lambda: classifier(stride=2),
}


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("kind", FUZZED)
def test_damaged_state_gives_an_error_or_probabilities(kind):
    # These parts are the same in every field, so they are damaged in one.
    skipped = () if kind in ("field", "classifier") else ("spreader", "upsampler", "families")
    model, rng = FUZZED[kind]().fit(X[:2], Y[:2]), np.random.default_rng(0)
    model._state.pop("settings", None)
    model._state.pop("situation", None)
    attributes = [(vars(model), name) for name in ("classes_", "spatial_ndim_", "n_features_in_")]
    n_refused, faults, known = 0, [], np.ma.masked_equal(1 - np.eye(5, 6, dtype=int), 1)
    if "spread" in model.get_params():
        model.set_params(spread=1)
    for container, key in [*places(model._state, skipped), *attributes]:
        intact = container[key]
        for value in damaged(intact, rng) if key != "classes_" else ([0], Y[0, 0]):
            container[key] = value
            try:
                marginals = model.predict_proba([X[0, :5, :6]], known=[known])[0]
                assert_allclose(marginals.sum(axis=-1), 1, atol=1e-3)
            except Exception as error:
                if isinstance(error, ValueError) and any(word in str(error) for word in EXPLAINED):
                    n_refused += 1
                else:
                    faults.append(f"{key}: {type(error).__name__} {str(error)[:60]!r}")
        container[key] = intact
    assert sorted(set(faults)) == []
    assert n_refused > 100


EXPLAINED = ("damaged", "Upgrade", "in fit")
