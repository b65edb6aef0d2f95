"""From the strokes at one moment to a model, the labels of the image shown, and advice."""

import copy
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import chain
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .. import DecisionTreeField
from .._app.advice import Advice, advise, candidates
from .._app.class_styles import Styles, default_style, names_of
from .._app.examples import UNPAINTED, Example, Watch, fit_strokes, unwatched
from .._app.file_labelling import kind_taken_by, read_for, with_channels_for
from .._app.layouts import Spacing
from .._app.models import Model
from .._app.project import Project
from .._app.tile_labelling import label_tiles
from .._images.sequences import load
from .geometry import example_of, placement, times

__all__ = ["Painting", "Result", "placement"]


@dataclass(frozen=True)
class Result:
    model: Model
    labels: NDArray[Any]
    doubt: NDArray[np.float32] | None
    summary: str
    styles: Styles | None = None
    """For a model from a file, whose classes are shown as 1, 2, ..."""


@dataclass(frozen=True)
class Painting:
    """The image that is shown, and the others that teach the same model.

    Those are the images of a project, or else other layers.
    """

    shown: Example
    project: Project | None = None
    others: Sequence[Example] = ()
    fits: dict[str, tuple[DecisionTreeField, int]] = field(default_factory=dict)
    """By features, the field and its number of images. Paintings of equal strokes share it."""

    @classmethod
    def of(cls, image: Any, strokes: Any, pairs: Sequence[Sequence[Any]] = ()) -> "Painting":
        """Read two layers, and those of the other ``pairs`` that go with them."""
        shown, others = example_of(image, strokes), []
        for pair in pairs:
            with suppress(ValueError):  # Choosing that image tells what is wrong.
                others.append(example_of(*pair))
        kind = shown.layout.kind, shown.layout.channel_axis
        alike = [own for own in others if (own.layout.kind, own.layout.channel_axis) == kind]
        return cls(shown, others=alike)

    def is_same(self, other: "Painting") -> bool:
        """Tell whether both have the very same images, and equal strokes."""
        return len(self.others) == len(other.others) and all(
            a.image is b.image and a.layout == b.layout and np.array_equal(a.strokes, b.strokes)
            for a, b in zip((self.shown, *self.others), (other.shown, *other.others), strict=True)
        )

    @property
    def spacing(self) -> Spacing | None:
        return self.shown.layout.spacing

    def has_strokes_of(self, label: int) -> bool:
        others = [own.strokes for own in self.others]
        every = others if self.project is None else self.project.all_strokes()
        return any(label in strokes for strokes in chain([self.shown.strokes], every))

    def update(
        self, spread: float, with_doubt: bool, features: str = "filters", watch: Watch = unwatched
    ) -> Iterator[Result | None]:
        """Fit unless that is done, and predict; in between, yield to any newer update."""
        if features not in self.fits:
            self.fits[features] = self._fit(features, watch)
            yield None
        fitted, n_images = self.fits[features]
        model, shown = copy.copy(fitted).set_params(spread=spread), self._masked(self.shown)
        tiles = label_tiles(model, shown, shown.strokes if shown.strokes.any() else None, watch)
        images = "1 image" if n_images == 1 else f"{n_images} images"
        summary = (
            f"This is {shown.layout.kind}, of {times(shown.layout.shape)}{_sides(self.spacing)}.\n"
            f"{len(model.classes_)} classes, from strokes on {images}.\n"
            f"Held-out mean IoU: {_score(model.validation_score_, n_images)}."
        )
        labels = np.array([UNPAINTED, *model.classes_], shown.strokes.dtype)[tiles.places]
        yield Result(
            Model(model, stored_values=self.project is None),
            labels,
            tiles.doubt if with_doubt else None,
            summary,
        )

    def apply(self, model: Model, name: str, with_doubt: bool, watch: Watch) -> Iterator[Result]:
        """Label the image with a model from a file, whatever is painted."""
        own, shown = model.field, self._masked(self.shown)
        if shown.layout.kind != kind_taken_by(model):
            raise ValueError(
                f"This is {shown.layout.kind}, but {name} takes {kind_taken_by(model)}."
            )
        if self.project is None:
            shown = replace(shown, image=with_channels_for(model, shown.image, shown.layout))
        else:
            shown = replace(shown, image=read_for(model, self.project.images[shown.name])[0])
        tiles, given, styles = label_tiles(own, shown, watch=watch), model.styles, {}
        # A rule, or a decoder of the field's, need not choose the most probable class.
        found = (
            None
            if model.estimator is own and own.decoder == "mpm"
            else load(model.estimator.predict([shown.image])[0])
        )
        for number, label in enumerate(own.classes_.tolist(), 1):
            if found is not None:
                tiles.places[np.ma.filled(found == label, False)] = number
            color = given[label].color if label in given else None
            styles[number] = replace(default_style(number), **({"color": color} if color else {}))
        names = ", ".join(str(names_of(given).get(label, label)) for label in own.classes_.tolist())
        summary = f"Showing {name}, with the classes {names}. A stroke goes back to your model."
        yield Result(model, tiles.places, tiles.doubt if with_doubt else None, summary, styles)

    def advice(self, model: Model, watch: Watch) -> Iterator[Advice]:
        """Yield the most doubtful of some images."""
        found, own = [], model.field
        for read in self._candidates():
            with suppress(ValueError, OSError):  # Opening that image tells what is wrong with it.
                found.append(advise(own, read(), watch))
        found = found or [advise(own, self._masked(self.shown), watch)]
        yield max(found, key=lambda advice: advice.mean_doubt)

    def _candidates(self) -> list[Callable[[], Example]]:
        if (project := self.project) is None:
            return []
        names = candidates(list(project.images), project.painted(), self.shown)
        return [partial(project.example, name) for name in names]

    def _fit(self, features: str, watch: Watch) -> tuple[DecisionTreeField, int]:
        if self.project is None:
            examples = [self._masked(own) for own in (*self.others, self.shown)]
        else:
            examples = self.project.examples(watch)
        model = fit_strokes(examples, features, watch, n_jobs=-1)
        n_images = sum(bool(own.strokes.any()) for own in examples)
        return model, n_images

    def _masked(self, example: Example) -> Example:
        """In a layer, NaN stands for no data. The files of a project come with their masks."""
        if self.project is None and np.issubdtype(example.image.dtype, np.floating):
            return replace(example, image=np.ma.masked_invalid(example.image))
        return example


def _sides(spacing: Spacing | None) -> str:
    """Tell of pixels that are not square, since a wrong spacing spoils the features."""
    sides = [f"{side / min(spacing):.2g}" for side in spacing] if spacing else []
    return f", with the spacing {' : '.join(sides)}" if len(set(sides)) > 1 else ""


def _score(score: float, n_images: int) -> str:
    if np.isnan(score):
        return "too few strokes to tell"
    return f"{score:.2f}" + (", on that image alone" if n_images == 1 else "")
