"""Models that a released version saved load whole, and give what they gave then."""

import gzip
import inspect
import pickle
import warnings
from functools import cache
from itertools import product
from pathlib import Path

import numpy as np
import pytest
from _kinds import FIELDS, FIELDS_SINCE_FORMAT_2, RULES, field_results, rule_results
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.exceptions import InconsistentVersionWarning

from sklearn_dtf import DecisionTreeField, ImageFeatures, IoUDecisionRule
from sklearn_dtf._persistence import migrations

SAVED = Path(__file__).parents[1] / "saved"

pytestmark = pytest.mark.filterwarnings("error")

ALL_FIELDS = FIELDS | FIELDS_SINCE_FORMAT_2
SAVED_FIELDS = [(1, name) for name in FIELDS] + [
    pytest.param(2, name, marks=[pytest.mark.network] * (name == "pretrained"))
    for name in ALL_FIELDS
]
SAVED_RULES = list(product((1, 2), RULES))


@cache
def golden(number):
    saved = gzip.decompress((SAVED / f"format_{number}_kinds.pickle.gz").read_bytes())
    with warnings.catch_warnings(), np.load(SAVED / f"format_{number}_kinds.npz") as file:
        # A PixelClassifier holds one of scikit-learn's own estimators.
        warnings.simplefilter("ignore", InconsistentVersionWarning)
        return pickle.loads(saved), dict(file)


@pytest.mark.parametrize(("number", "name"), SAVED_FIELDS)
def test_a_saved_field_gives_its_results(number, name):
    models, saved = golden(number)
    results = field_results(models[name], saved[f"{name}/X"], saved[f"{name}/y"])
    # Another processor may round a response to the other side of a threshold, at a few cells;
    # a sampler's chains then part ways.
    tolerance = 0.1 if getattr(models[name], "inference_", None) == "gibbs" else 1e-3
    for key in results.keys() & ({"marginals", "known", "spread"} if number > 1 else {"marginals"}):
        assert np.quantile(np.abs(results[key] - saved[f"{name}/{key}"]), 0.97) < tolerance, key
    assert np.mean(results["labels"] == saved[f"{name}/labels"]) > 0.98
    if "energy" in results:
        assert_allclose(results["energy"], saved[f"{name}/energy"], rtol=2e-3, atol=0.5)


@pytest.mark.parametrize(("number", "name"), SAVED_RULES)
def test_a_saved_rule_gives_its_results(number, name):
    models, saved = golden(number)
    results = rule_results(models[name], saved[f"{name}/X"])
    assert np.mean(results["labels"] == saved[f"{name}/labels"]) > 0.999
    assert results["believed"] == pytest.approx(saved[f"{name}/believed"], abs=1e-3)


@pytest.mark.parametrize(("number", "name"), SAVED_FIELDS + SAVED_RULES)
def test_a_saved_model_is_a_whole_estimator(number, name):
    models, saved = golden(number)
    model, X = models[name], saved[f"{name}/X"]
    assert repr(model).startswith(type(model).__name__)
    assert model.get_params(deep=False).keys() == inspect.signature(type(model)).parameters.keys()
    assert repr(clone(model)) == repr(model)
    assert_array_equal(pickle.loads(pickle.dumps(model)).predict(X), model.predict(X))


@pytest.mark.filterwarnings("default")
@pytest.mark.parametrize("number", [1, 2])
@pytest.mark.parametrize("name", ["strokes", "extractor", "likelihood by bp", "table"])
def test_a_saved_field_is_refitted_with_its_choices(number, name):
    model = pickle.loads(pickle.dumps(golden(number)[0][name]))
    before = model.stride_, model.objective_, model.offsets_
    model.set_params(warm_start=True).fit(*FIELDS[name]()[1:3])
    assert (model.stride_, model.objective_, model.offsets_) == before


@pytest.mark.parametrize("kind", [DecisionTreeField, IoUDecisionRule, ImageFeatures])
def test_a_parameter_that_a_pickle_lacks_takes_its_default(kind):
    older = kind()
    del vars(older)[max(vars(older))]
    assert pickle.loads(pickle.dumps(older)).get_params() == kind().get_params()


def test_migrations_run_in_order(monkeypatch):
    saved = pickle.dumps(IoUDecisionRule().fit(np.eye(2)))
    now = migrations.FORMAT
    monkeypatch.setattr(migrations, "FORMAT", now + 3)
    monkeypatch.setitem(migrations.MIGRATIONS, ("rule", now), lambda old: old | {"trace": "a"})
    later = ("rule", now + 2)
    monkeypatch.setitem(migrations.MIGRATIONS, later, lambda old: old | {"trace": old["trace"] * 2})
    rule = pickle.loads(saved)
    assert (rule.trace, rule._format) == ("aa", now + 3)


def test_a_damaged_model_of_format_1_is_refused():
    with pytest.raises(ValueError, match="damaged"):
        DecisionTreeField().__setstate__({"_state": {"format": 1}})
