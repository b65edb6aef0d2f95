"""A model as the command and the widget hold it: an estimator, and what they know besides."""

import copy
from collections.abc import Sequence
from dataclasses import dataclass, replace
from dataclasses import field as dataclass_field
from typing import Any

import numpy as np
from sklearn.pipeline import Pipeline

from .. import DecisionTreeField
from .._images.description import describe, description_of
from ..datasets._files import Files, ImageReader, Layout, Spacing, kind_of
from ..objects import ObjectSegmenter
from .class_styles import COLORS, Styles, colors_of, names_of

OBJECT_CLASSES: dict[Any, tuple[int, str | None]] = {0: (0, "background"), 1: (1, "object")}


@dataclass(frozen=True)
class Model:
    estimator: Any
    """A field, a pipeline of a field and a rule, or an ``ObjectSegmenter`` over a field."""
    styles: Styles = dataclass_field(default_factory=dict)
    stored_values: bool = False
    """Whether it was trained on what napari reads from a TIFF: the numbers in the file, without
    its palette, inversion or scale."""
    band_endings: Sequence[str] = ()
    """How the names of the files ended, if several made one image."""

    @property
    def finds_objects(self) -> bool:
        return isinstance(self.estimator, ObjectSegmenter)

    @property
    def field(self) -> DecisionTreeField:
        if isinstance(self.estimator, Pipeline):
            return self.estimator[0]
        return self.estimator.estimator_ if self.finds_objects else self.estimator

    @property
    def classes(self) -> dict[Any, tuple[int, str | None]]:
        """By label, each class's number in the files and its name."""
        if self.finds_objects:
            return OBJECT_CLASSES
        names = names_of(self.styles)
        return {
            label: (index, names.get(label, label))
            if isinstance(label, str)
            else (int(label), names.get(label))
            for index, label in enumerate(self.field.classes_.tolist())
        }

    @property
    def outline_colors(self) -> list[str]:
        """A colour for each of ``classes``: the one that it was given, or else a usual one."""
        given = colors_of(self.styles)
        return [given.get(label, COLORS[n % len(COLORS)]) for n, label in enumerate(self.classes)]

    def counted_label(self, wanted: str | None) -> Any:
        """Return the label whose objects are counted, given the name or number of its class."""
        if wanted is None:
            return 1 if self.finds_objects else None
        by_text = {str(number): label for label, (number, _) in self.classes.items()}
        by_text |= {name: label for label, (_, name) in self.classes.items() if name}
        if self.finds_objects and by_text.get(wanted) != 1:
            raise ValueError("This is a model of objects, and counts them. Leave out --objects.")
        if wanted not in by_text:
            choices = ", ".join(name or str(number) for number, name in self.classes.values())
            raise ValueError(f"--objects must be one of the model's classes: {choices}.")
        return by_text[wanted]

    def with_threads(self, n_jobs: int | None) -> "Model":
        """Return a copy that uses so many threads, and prints nothing."""
        estimator = field = copy.copy(self.field).set_params(n_jobs=n_jobs, verbose=0)
        if isinstance(self.estimator, Pipeline):
            (name, _), rule = self.estimator.steps
            estimator = Pipeline([(name, field), rule])
        elif self.finds_objects:
            estimator = copy.copy(self.estimator)
            estimator.estimator_ = field
        return replace(self, estimator=estimator)


def read_frames(
    model: Model, files: Files, pixel_size: tuple[Spacing, str] | None = None
) -> tuple[list[Any], Layout]:
    """Return an image as the model was trained to see it, and its layout.

    The list has one array, or one for each frame of a time lapse that has an axis too many.
    """
    reader = ImageReader(files, None, model.stored_values, pixel_size)
    if reader.has_open_axis:
        # The end at which the model had its channels is tried before the other.
        axes = (None, 0, -1) if model.field.channel_axis == 0 else (None, -1, 0)
        readers = (ImageReader(files, axis, model.stored_values, pixel_size) for axis in axes)
        reader = next((one for one in readers if one.layout.kind == kind_taken_by(model)), reader)
    if reader.layout.ndim == model.field.spatial_ndim_:
        frames, layout = [reader.read()], reader.layout
    elif reader.is_time_lapse and reader.layout.ndim == model.field.spatial_ndim_ + 1:
        frames, layout = reader.frames()
    else:
        raise ValueError(
            f"{files[0]} is {reader.layout.kind}, but the model takes {kind_taken_by(model)}. "
            "Train a model on files like this one."
        )
    return [with_channels_for(model, frame, layout) for frame in frames], layout


def kind_taken_by(model: Model) -> str:
    return kind_of(model.field.spatial_ndim_, model.field.n_features_in_)


def with_channels_for(model: Model, image: Any, layout: Layout) -> Any:
    """Return the image with its channels on the model's axis."""
    axis = model.field.channel_axis
    if image.ndim == layout.ndim or (axis - layout.channel_axis) % image.ndim == 0:
        return image
    moved, description = np.moveaxis(image, layout.channel_axis, axis), description_of(image)
    return describe(moved, description) if description else moved
