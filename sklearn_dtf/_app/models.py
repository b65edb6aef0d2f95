"""The models that the command and the widget take, and what those note on them."""

import copy
from typing import Any, TypeAlias

from sklearn.pipeline import Pipeline

from .. import DecisionTreeField
from .class_styles import Styles, from_rows, to_rows

Model: TypeAlias = DecisionTreeField | Pipeline
"""A field, or a pipeline of a field and a rule."""


def field_of(model: Model) -> DecisionTreeField:
    return model[0] if isinstance(model, Pipeline) else model


def annotated(
    field: DecisionTreeField, styles: Styles, stored_values: bool = False, n_files: int = 1
) -> DecisionTreeField:
    """Return a copy that carries what the command needs besides the weights, in plain values.

    ``stored_values`` says that it was trained on what napari reads from a TIFF: the numbers in the
    file, without its palette, inversion or scale. ``n_files`` is how many files made one image.
    """
    field = copy.copy(field)
    field._notes = {"classes": to_rows(styles), "stored_values": stored_values, "n_files": n_files}
    return field


def styles_of(model: Model) -> Styles:
    return from_rows(_notes(model).get("classes", []))


def takes_stored_values(model: Model) -> bool:
    return bool(_notes(model).get("stored_values"))


def takes_numbered_files(model: Model) -> bool:
    return _notes(model).get("n_files", 1) != 1


def _notes(model: Model) -> dict[str, Any]:
    return getattr(field_of(model), "_notes", {})


def portable(model: Model) -> Model:
    """Return a copy without the threads and reports, which whoever uses it chooses."""
    field = copy.copy(field_of(model)).set_params(n_jobs=None, verbose=0)
    if not isinstance(model, Pipeline):
        return field
    return Pipeline([(model.steps[0][0], field), *model.steps[1:]])
