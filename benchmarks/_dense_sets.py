"""The data sets with dense labels, in one form, and the default pipeline fitted on each."""

from pathlib import Path
from typing import Any

import _datasets
import joblib
import numpy as np
from sklearn.pipeline import Pipeline, make_pipeline

from sklearn_dtf import DecisionTreeField, IoUDecisionRule

SMALL_SETS = ["isbi", "stare", "dubai", "hippocampus"]
SETS = [*SMALL_SETS, "labelmefacade", *(f"stanford{fold}" for fold in range(1, 6))]


def load(root: str, name: str) -> _datasets.Split:
    """Return images and labels 0, 1, ..., or ``VOID``; ``stanford3`` tests on the third fold."""
    if name.startswith("stanford"):
        return _datasets.stanford(root, int(name[-1]))
    X, y, X_test, y_test = getattr(_datasets, name)(root)
    if name == "isbi":
        y, y_test = ([np.int8(labels > 0) for labels in part] for part in (y, y_test))
    return X, y, X_test, y_test


def common_settings(y: Any, seed: int = 0) -> dict[str, Any]:
    """Return all that a model is told about a data set."""
    volumes = {"spatial_ndim": 3} if y[0].ndim == 3 else {}
    return {"ignore_label": _datasets.VOID, "random_state": seed, **volumes}


def pipeline(y: Any, seed: int = 0, **settings: Any) -> Pipeline:
    field = DecisionTreeField(**common_settings(y, seed), **settings)
    return make_pipeline(field, IoUDecisionRule(ignore_label=_datasets.VOID))


def model_path(folder: str, name: str) -> Path:
    Path(folder).mkdir(parents=True, exist_ok=True)
    return Path(folder, f"{name}.joblib")


def fitted_pipeline(folder: str | None, name: str, X: Any, y: Any) -> Pipeline:
    """Return the default pipeline that ``quality.py`` left in the folder, or fit one."""
    if folder and model_path(folder, name).exists():
        return joblib.load(model_path(folder, name))
    return pipeline(y).fit(X, y)
