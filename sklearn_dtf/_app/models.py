"""A model as the command and the widget hold it: an estimator, and what they know besides."""

import copy
from dataclasses import dataclass, replace
from dataclasses import field as dataclass_field
from typing import Any

from sklearn.pipeline import Pipeline

from .. import DecisionTreeField
from .class_styles import Styles


@dataclass(frozen=True)
class Model:
    estimator: Any
    """A field, or a pipeline of a field and a rule."""
    styles: Styles = dataclass_field(default_factory=dict)
    stored_values: bool = False
    """Whether it was trained on what napari reads from a TIFF: the numbers in the file, without
    its palette, inversion or scale."""
    band_endings: list[str] = dataclass_field(default_factory=list)
    """If several files made one image, how their names ended."""

    @property
    def field(self) -> DecisionTreeField:
        return self.estimator[0] if isinstance(self.estimator, Pipeline) else self.estimator

    def with_threads(self, n_jobs: int | None) -> "Model":
        """Return a copy that uses so many threads, and prints nothing."""
        field = copy.copy(self.field).set_params(n_jobs=n_jobs, verbose=0)
        if isinstance(self.estimator, Pipeline):
            (name, _), rule = self.estimator.steps
            return replace(self, estimator=Pipeline([(name, field), rule]))
        return replace(self, estimator=field)
