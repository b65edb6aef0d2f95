"""Models that a released version saved load whole, and give what they gave then."""

import gzip
import inspect
import pickle
import shutil
import warnings
from functools import cache
from itertools import product
from pathlib import Path

import numpy as np
import pytest
import tifffile
from _kinds import (
    ALL_FIELDS,
    ALL_RULES,
    FIELDS,
    FIELDS_SINCE_FORMAT_2,
    RULES,
    field_results,
    rule_results,
)
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.exceptions import InconsistentVersionWarning

from sklearn_dtf import DecisionTreeField, ImageFeatures, IoUDecisionRule
from sklearn_dtf._app.command import main
from sklearn_dtf._app.project import Project
from sklearn_dtf._persistence import migrations
from sklearn_dtf.datasets import make_shapes

SAVED = Path(__file__).parents[1] / "saved"

pytestmark = pytest.mark.filterwarnings("error")

FIELDS_BY_FORMAT = {1: FIELDS, 2: FIELDS | FIELDS_SINCE_FORMAT_2, 3: ALL_FIELDS}
SAVED_FIELDS = [
    pytest.param(number, name, marks=[pytest.mark.pretrained] if "pretrained" in name else [])
    for number, names in FIELDS_BY_FORMAT.items()
    for name in names
]
SAVED_RULES = [*product((1, 2), RULES), *product([3], ALL_RULES)]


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
    # The network's sums are long, and each processor orders them in its own way.
    tolerance = 1e-3 if "pretrained" in name else 1e-4
    for key in results.keys() & ({"marginals", "known", "spread"} if number > 1 else {"marginals"}):
        assert_allclose(results[key], saved[f"{name}/{key}"], atol=tolerance, err_msg=key)
    second, best = np.moveaxis(np.sort(saved[f"{name}/marginals"])[..., -2:], -1, 0)
    is_clear = best - second > 2 * tolerance
    assert_array_equal(results["labels"][is_clear], saved[f"{name}/labels"][is_clear])
    if "energy" in results:
        assert_allclose(results["energy"], saved[f"{name}/energy"], rtol=1e-5, atol=20 * tolerance)


@pytest.mark.parametrize(("number", "name"), SAVED_RULES)
def test_a_saved_rule_gives_its_results(number, name):
    models, saved = golden(number)
    results = rule_results(models[name], saved[f"{name}/X"])
    assert_array_equal(results["labels"], saved[f"{name}/labels"])
    assert results["believed"] == pytest.approx(saved[f"{name}/believed"], abs=1e-5)


@pytest.mark.parametrize(("number", "name"), SAVED_FIELDS + SAVED_RULES)
def test_a_saved_model_is_a_whole_estimator(number, name):
    models, saved = golden(number)
    model, X = models[name], saved[f"{name}/X"]
    assert repr(model).startswith(type(model).__name__)
    assert model.get_params(deep=False).keys() == inspect.signature(type(model)).parameters.keys()
    assert repr(clone(model)) == repr(model)
    assert_array_equal(pickle.loads(pickle.dumps(model)).predict(X), model.predict(X))


@pytest.mark.filterwarnings("default")
@pytest.mark.parametrize("number", [1, 2, 3])
@pytest.mark.parametrize("name", ["strokes", "extractor", "likelihood by bp", "table"])
def test_a_saved_field_is_refitted_with_its_choices(number, name):
    model = pickle.loads(pickle.dumps(golden(number)[0][name]))
    before = model.stride_, model.objective_, model.offsets_
    model.set_params(warm_start=True).fit(*FIELDS[name]()[1:3])
    assert (model.stride_, model.objective_, model.offsets_) == before


@pytest.mark.parametrize("name", ["widget", pytest.param("command", marks=pytest.mark.pretrained)])
def test_a_saved_skops_file_gives_its_labels_and_names(name, tmp_path):
    files = SAVED / "format_3_files"
    arguments = ["predict", files / f"{name}.skops", files / "project" / "c.png", "-o", tmp_path]
    assert main(list(map(str, arguments))) == 0
    labels = tifffile.imread(next(tmp_path.rglob("c.tif")))
    assert np.sum(labels != tifffile.imread(files / f"{name}.tif")) <= 1  # Of a near tie.
    assert "état" in (tmp_path / "areas.csv").read_text(encoding="utf-8")


def test_a_saved_project_keeps_its_strokes_classes_and_settings(tmp_path):
    folder = shutil.copytree(SAVED / "format_3_files" / "project", tmp_path / "project")
    project = Project.at(folder)
    assert project.painted() == ["a.png", "b.png"]
    assert (project.styles[2].name, project.styles[2].color) == ("état", "#ff8000")
    assert (project.settings.image, project.settings.features) == ("b.png", "filters")
    _, y = make_shapes(3, shape=(42, 56), random_state=1)
    for example, truth in zip(project.examples(), y[:2], strict=True):
        assert_array_equal(example.strokes[2::5], np.minimum(truth[2::5], 1) + 1)
        assert np.count_nonzero(example.strokes) == truth[2::5].size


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
