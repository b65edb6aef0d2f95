"""Models that a released version saved load whole, and give what they gave then."""

import gzip
import pickle
from functools import cache
from pathlib import Path

import numpy as np
import pytest
from _kinds import FIELDS, RULES, field_results, rule_results
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone

from sklearn_dtf import DecisionTreeField, ImageFeatures, IoUDecisionRule
from sklearn_dtf._validation import migrations

SAVED = Path(__file__).parents[1] / "saved"

pytestmark = pytest.mark.filterwarnings("error")


@cache
def format_1():
    models = pickle.loads(gzip.decompress((SAVED / "format_1_kinds.pickle.gz").read_bytes()))
    with np.load(SAVED / "format_1_kinds.npz") as file:
        return models, dict(file)


@pytest.mark.parametrize("name", FIELDS)
def test_a_field_of_format_1_gives_its_results(name):
    models, saved = format_1()
    results = field_results(models[name], saved[f"{name}/X"], saved[f"{name}/y"])
    # Another processor may round a response to the other side of a threshold, at a few cells;
    # a sampler's chains then part ways.
    errors = np.abs(results["marginals"] - saved[f"{name}/marginals"])
    assert np.quantile(errors, 0.97) < (0.1 if models[name].inference_ == "gibbs" else 1e-3)
    assert np.mean(results["labels"] == saved[f"{name}/labels"]) > 0.98
    assert_allclose(results["energy"], saved[f"{name}/energy"], rtol=2e-3, atol=0.5)


@pytest.mark.parametrize("name", RULES)
def test_a_rule_of_format_1_gives_its_results(name):
    models, saved = format_1()
    results = rule_results(models[name], saved[f"{name}/X"])
    assert np.mean(results["labels"] == saved[f"{name}/labels"]) > 0.999
    assert results["believed"] == pytest.approx(saved[f"{name}/believed"], abs=1e-3)


@pytest.mark.parametrize("name", [*FIELDS, *RULES])
def test_a_model_of_format_1_is_a_whole_estimator(name):
    models, saved = format_1()
    model, X = models[name], saved[f"{name}/X"]
    assert repr(model).startswith(type(model).__name__)
    assert model.get_params(deep=False).keys() == type(model)().get_params().keys()
    assert repr(clone(model)) == repr(model)
    assert_array_equal(pickle.loads(pickle.dumps(model)).predict(X), model.predict(X))


@pytest.mark.filterwarnings("default")
@pytest.mark.parametrize("name", ["strokes", "extractor", "likelihood by bp", "table"])
def test_a_field_of_format_1_is_refitted_with_its_choices(name):
    model = pickle.loads(pickle.dumps(format_1()[0][name]))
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
