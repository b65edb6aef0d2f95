"""From the strokes at one moment to a model, the labels of the image shown, and advice."""

import copy
import math
from collections.abc import Callable, Generator, Sequence
from contextlib import suppress
from contextvars import copy_context
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import chain, count, pairwise
from typing import Any
from uuid import UUID, uuid4

import joblib
import numpy as np
from numpy.typing import NDArray

from .. import DecisionTreeField
from .._app.class_styles import ClassStyle, Styles
from .._app.examples import UNPAINTED, Example, Watch, fit_strokes, unwatched
from .._app.file_labelling import MOST_PIXELS_FOR_OBJECTS
from .._app.models import Model, kind_taken_by, read_frames, with_channels_for
from .._app.project import Project, check_grid
from .._app.trust import check_default_network
from .._images.sequences import load
from .._utils.array_cache import CACHE, key_of
from ..datasets._files import Layout, Spacing
from ..extractors._network_source import STORE
from ..objects import split_objects
from .disk_cache import remembered
from .uncertainty import Advice, advise, candidates, label_tiles


@dataclass(frozen=True)
class Result:
    model: Model
    labels: NDArray[Any]
    uncertainty: NDArray[np.float32] | None
    summary: str
    spacing: Spacing | None
    styles: Styles | None = None
    """For a model from a file, whose classes are shown as 1, 2, ..."""
    objects: NDArray[Any] | None = None
    """Those that a model of objects has found."""

    def objects_of(self, label: int) -> NDArray[Any]:
        if self.objects is not None:
            return self.objects
        if self.labels.size > MOST_PIXELS_FOR_OBJECTS:
            raise ValueError(f"The limit is {MOST_PIXELS_FOR_OBJECTS:,} pixels.")
        return split_objects(self.labels == label, spacing=self.spacing)


@dataclass(frozen=True)
class Painting:
    """The image that is shown, and the others that teach the same model.

    Those are the images of a project, or else other layers.
    """

    shown: Example
    project: Project | None = None
    layers: Sequence[Example] = ()
    """Without a project, all images that teach the model, in the order of their choice."""
    fits: dict[str, tuple[DecisionTreeField, int]] = field(default_factory=dict)
    """By features, the field and its number of images. Paintings of equal strokes share it."""
    left_out: Sequence[str] = ()
    """The other layers of strokes, which cannot teach the same model."""
    identity: UUID = field(default_factory=uuid4)
    """Stands for the layers in a key, as the files do in a project."""

    @classmethod
    def of(cls, image: Any, strokes: Any, pairs: Sequence[Sequence[Any]] = ()) -> "Painting":
        """Read two layers, and those of all ``pairs`` that go with them."""
        shown, others = example_of(image, strokes), {}
        kind = shown.layout.kind, shown.layout.channel_axis
        for other_image, other_strokes in pairs:
            with suppress(ValueError):  # Choosing that image tells what is wrong.
                other = example_of(other_image, other_strokes)
                if (other.layout.kind, other.layout.channel_axis) == kind:
                    others[other_strokes.unique_id] = other
        left_out = [layer.name for _, layer in pairs if layer.unique_id not in others]
        others[strokes.unique_id] = shown
        return cls(shown, layers=list(others.values()), left_out=left_out)

    def is_same(self, other: "Painting") -> bool:
        """Tell whether both have the very same images, and equal strokes."""
        return len(self.layers) == len(other.layers) and all(
            a.image is b.image and a.layout == b.layout and np.array_equal(a.strokes, b.strokes)
            for a, b in zip((self.shown, *self.layers), (other.shown, *other.layers), strict=True)
        )

    @property
    def spacing(self) -> Spacing | None:
        return self.shown.layout.spacing

    def has_strokes_of(self, label: int) -> bool:
        saved = () if self.project is None else map(self.project.strokes, self.project.painted())
        every = chain((example.strokes for example in self.layers), saved)
        return any(label in strokes for strokes in every)

    def update(
        self,
        spread: float,
        with_uncertainty: bool = True,
        features: str = "filters",
        watch: Watch = unwatched,
    ) -> Generator[Result, None, None]:
        """Fit unless that is done, and label the image."""
        if features not in self.fits:
            self.fits[features] = self._fit(features, watch)
        (fitted, n_images), layout = self.fits[features], self.shown.layout
        fitted = copy.copy(fitted).set_params(spread=spread)
        places, uncertainty = self._label(fitted, self.shown, watch)
        summary = (
            f"This is {layout.kind}, of {times(layout.shape)}{_sides(self.spacing)}.\n"
            f"{len(fitted.classes_)} classes, from strokes on {n_images} "
            + ("image." if n_images == 1 else "images.")
            + "".join(f'\n"{name}" does not fit, and is left out.' for name in self.left_out)
        )
        labels = np.array([UNPAINTED, *fitted.classes_], self.shown.strokes.dtype)[places]
        model = Model(fitted, stored_values=self.project is None)
        yield Result(
            model, labels, uncertainty if with_uncertainty else None, summary, self.spacing
        )

    def apply(self, model: Model, name: str, watch: Watch) -> Generator[Result, None, None]:
        """Label the image with a model from a file, whatever is painted."""
        fitted, shown = model.field, self._masked(self.shown)
        if shown.layout.ndim != fitted.spatial_ndim_:
            raise ValueError(
                f"This is {shown.layout.kind}, but {name} takes {kind_taken_by(model)}."
            )
        if self.project is None:
            shown = replace(shown, image=with_channels_for(model, shown.image, shown.layout))
        else:
            (image,), _ = read_frames(model, self.project.images[shown.name])
            shown = replace(shown, image=image)
        tiles, objects = label_tiles(fitted, shown, watch=watch), None
        # A rule, or a decoder of the field's, need not choose the most probable class.
        if model.estimator is not fitted or fitted.decoder != "mpm":
            found = load(model.estimator.predict([shown.image])[0])
            if model.finds_objects:
                objects, found = np.ma.filled(found, 0), np.minimum(found, 1)
            for place, label in enumerate(model.classes, 1):
                tiles.places[np.ma.filled(found == label, False)] = place
        names = [given or str(number) for number, given in model.classes.values()]
        styles = dict(enumerate(map(ClassStyle, names, model.outline_colors), 1))
        summary = (
            f"Showing {name}, with the classes {', '.join(names)}.{_score(model)} A stroke goes "
            "back to your model."
        )
        yield Result(model, tiles.places, tiles.uncertainty, summary, self.spacing, styles, objects)

    def advice(self, model: Model, watch: Watch) -> Generator[Advice, None, None]:
        """Yield the most uncertain image so far after each of some. Then label the next ahead."""
        found, images = [], [] if self.project is None else list(self.project.images)
        names = candidates(images, self.project.painted(), self.shown) if self.project else []
        for index, name in enumerate(names):
            watch(f"Looking for the next place to paint, on {name}...", index / len(names))
            with suppress(ValueError, OSError):  # Opening that image tells what is wrong with it.
                found.append(self._advise(model, name, watch))
                yield max(found, key=lambda advice: advice.mean_uncertainty)
        if not found:
            yield self._advise(model, self.shown.name, watch)
        if following := dict(pairwise(images)).get(self.shown.name):
            with suppress(ValueError, OSError):
                self._advise(model, following, watch)

    def _advise(self, model: Model, name: str, watch: Watch) -> Advice:
        example = self.shown
        if self.project is not None and name != self.shown.name:
            example = self.project.example(name)
        _, uncertainty = self._label(model.field, example, without_share(watch))
        return advise(example, uncertainty)

    def _fit(self, features: str, watch: Watch) -> tuple[DecisionTreeField, int]:
        examples = self.layers if self.project is None else self.project.examples(watch)
        painted = [self._masked(example) for example in examples if example.strokes.any()]
        if features == "pretrained":
            check_default_network()  # A field from the cache would load it unchecked.
        fit = partial(fit_strokes, painted, features, watch, n_jobs=-1)
        key = key_of(features, *map(self._key, painted))
        return remembered(key, partial(_with_features_on_disk, fit, watch)), len(painted)

    def _label(
        self, fitted: DecisionTreeField, example: Example, watch: Watch
    ) -> tuple[NDArray[np.uint16], NDArray[np.float32]]:
        """Return each pixel's place in ``classes_`` from 1, and its uncertainty."""

        def compute() -> NDArray[Any]:
            known = example.strokes if example.strokes.any() else None
            tiles = label_tiles(fitted, self._masked(example), known, watch)
            arrays: list[NDArray[Any]] = [tiles.places, tiles.uncertainty]
            return np.rec.fromarrays(arrays, dtype=[("places", "u2"), ("uncertainty", "f4")])

        key = key_of(joblib.hash(fitted), self._key(example))
        both = CACHE.get(key, partial(_with_features_on_disk, compute, watch))
        return both["places"], both["uncertainty"]

    def _key(self, example: Example) -> str:
        """Return a hash of an image and its strokes. Pixels that are not in memory are not read."""
        files = () if self.project is None else self.project.images[example.name]
        origin = [(path, path.stat().st_mtime_ns) for path in files] or self.identity
        pixels = example.image if isinstance(example.image, np.ndarray) else np.empty(0)
        values = np.ma.getdata(pixels), np.ma.getmask(pixels)
        return key_of(example.name, origin, example.layout, example.strokes, *values)

    def _masked(self, example: Example) -> Example:
        """In a layer, NaN stands for no data. The files of a project come with their masks."""
        if self.project is None and np.issubdtype(example.image.dtype, np.floating):
            return replace(example, image=np.ma.masked_invalid(example.image))
        return example


def without_share(watch: Watch) -> Watch:
    """Return a watch for a part of some work: it tells what is done, and leaves the bar alone."""
    return lambda text, _: watch(text, -1)


def _with_features_on_disk(work: Callable[[], Any], watch: Watch) -> Any:
    """Do some work, during which the network reports each window and keeps it on disk."""
    numbers = count(1)

    def store(key: str, compute: Callable[[], NDArray[Any]]) -> NDArray[Any]:
        def watched() -> NDArray[Any]:
            without_share(watch)(f"Running the network, on part {next(numbers)}...", 0)
            return compute()

        return CACHE.get(key, partial(remembered, key, watched))

    context = copy_context()
    context.run(STORE.set, store)
    return context.run(work)


def _sides(spacing: Spacing | None) -> str:
    """Tell of pixels that are not square, since a wrong spacing spoils the features."""
    sides = [f"{side / min(spacing):.2g}" for side in spacing] if spacing else []
    return f", with the spacing {' : '.join(sides)}" if len(set(sides)) > 1 else ""


def _score(model: Model) -> str:
    """Tell the held-out score of label maps. That of strokes says little about whole images."""
    is_from_maps = getattr(model.field, "label_style_", None) == "dense" and not model.finds_objects
    if not is_from_maps or np.isnan(score := model.field.validation_score_):
        return ""
    return f" Its held-out mean IoU was {score:.2f}."


def example_of(image: Any, strokes: Any) -> Example:
    """Read two layers, or raise a ``ValueError`` that says why they do not go together.

    The strokes are a copy, since the user paints on.
    """
    shape, painted = grid(image), grid(strokes)
    # napari lines layers up by their last axes, so only a first axis can be left over.
    has_channels_first = not image.rgb and painted == shape[1:]
    if painted != shape and not has_channels_first:
        raise ValueError(
            f'"{strokes.name}" has the shape {times(painted)}, but "{image.name}" has '
            f"{times(shape)}. Choose another layer, or press New."
        )
    check_grid(painted, image.name)
    corners = _corners(image, painted)
    steps = (corners[1:] - corners[0]) / np.array(painted)[:, None]
    if np.abs(corners - _corners(strokes, painted)).max() > np.linalg.norm(steps, axis=1).min() / 2:
        raise ValueError(
            f'"{strokes.name}" does not lie on "{image.name}". Give both the same scale and '
            "position, or press New."
        )
    n_channels = math.prod(_finest(image).shape) // math.prod(painted)
    layout = Layout(
        painted, n_channels, 0 if has_channels_first else -1, _spacing(steps, image.units)
    )
    return Example(image.name, _finest(image), np.array(_finest(strokes)), layout)


def grid(layer: Any) -> tuple[int, ...]:
    """Return a layer's shape, without the colours."""
    return tuple(_finest(layer).shape[: layer.ndim])


def placement(layer: Any, ndim: int) -> dict[str, Any]:
    """Return the attributes that lay a layer of ``ndim`` axes on the last axes of this one."""
    return {
        "scale": layer.scale[-ndim:],
        "translate": layer.translate[-ndim:],
        "rotate": layer.rotate[-ndim:, -ndim:],
        "shear": layer.shear[-math.comb(ndim, 2) :],
        "affine": layer.affine.affine_matrix[-ndim - 1 :, -ndim - 1 :],
        "units": layer.units[-ndim:],
    }


def times(shape: tuple[int, ...]) -> str:
    return " x ".join(map(str, shape))


def _finest(layer: Any) -> Any:
    return layer.data[0] if layer.multiscale else layer.data


def _corners(layer: Any, shape: tuple[int, ...]) -> NDArray[np.float64]:
    """Return where the origin of the last axes, and the end of each, lie in the world."""
    points = np.pad(np.diag(shape), ((1, 0), (layer.ndim - len(shape), 0)))
    return np.array([layer.data_to_world(point)[-len(shape) :] for point in points])


def _spacing(steps: NDArray[np.float64], units: Any) -> Spacing | None:
    """Return the length of a step along each axis, in the last axis's unit.

    There is none if the units differ in kind, as those of time and of space do.
    """
    units = units[-len(steps) :]
    if not all(unit.is_compatible_with(units[-1]) for unit in units):
        return None
    factors = [(1 * unit).m_as(units[-1]) for unit in units]
    return tuple(np.linalg.norm(steps * factors, axis=1).tolist())
