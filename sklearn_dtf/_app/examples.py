"""Painted images, and the field that the command and the widget fit to images."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from .. import DecisionTreeField, ImageFeatures
from .._images.sequences import LazySequence
from .._utils.wording import worded_for_command
from ..datasets._files import Layout
from ..extractors import PretrainedExtractor
from ..extractors._backbone import DEFAULT_MODEL, load_network
from ..extractors._pretrained import DEPTHS
from .trust import check_default_network

FEATURES = ("pretrained", "filters")
UNPAINTED = 0
ISOTROPIC = 1.05
"""A pixel whose sides differ by less than this factor is taken as square."""

Watch = Callable[[str, float], None]
"""Is told what long work is doing and what share of that step is done. It may end the work by
raising ``CancelledError``."""


@dataclass(frozen=True)
class Example:
    name: str
    image: Any
    strokes: Any
    layout: Layout


def unwatched(text: str, share: float) -> None:
    pass


def new_field(
    layouts: dict[str, Layout], features: str, watch: Watch = unwatched, **params: Any
) -> DecisionTreeField:
    """Return a field for the images with these names. Its seed is fixed, so refits agree."""
    first, usual = next(iter(layouts.items()))
    for name, layout in layouts.items():
        if layout.ndim != usual.ndim:
            raise ValueError(
                f'"{name}" is {layout.kind}, but "{first}" is {usual.kind}. One model takes one '
                "kind of image: remove the labels of one of them."
            )
    chosen: Any = None
    if features == "pretrained":
        watch("Loading the network, which is downloaded on first use...", 0)
        _load_network()
        chosen = features
    told = [layout.spacing for layout in layouts.values() if layout.spacing]
    spacing = np.median(told, axis=0) if told else np.ones(usual.ndim)
    if spacing.max() > ISOTROPIC * spacing.min():
        extractor = chosen and PretrainedExtractor(depths=DEPTHS)
        chosen = ImageFeatures(spacing=tuple(spacing.tolist()), extractor=extractor)
    axes: dict[str, Any] = {"spatial_ndim": usual.ndim, "channel_axis": usual.channel_axis}
    return DecisionTreeField(features=chosen, random_state=0, **axes | params)


def _load_network() -> None:
    check_default_network()
    try:
        load_network(DEFAULT_MODEL)
    except (OSError, ImportError) as error:
        raise OSError(
            f'{error} To do without the network, give --features filters, or choose "Filters '
            'only" in napari.'
        ) from error


def fit_strokes(
    examples: Sequence[Example], features: str, watch: Watch = unwatched, **params: Any
) -> DecisionTreeField:
    """Fit one field to all strokes, or raise a ``ValueError`` that says what to paint."""
    painted = [example for example in examples if example.strokes.any()]
    classes = {label for example in painted for label in painted_labels(example.strokes)}
    if not classes:
        raise ValueError("Paint with two classes or more, such as an object and what is around it.")
    if len(classes) == 1:
        raise ValueError(
            "Only one class is painted. Paint something else, such as the background, with another."
        )

    def image(index: int) -> Any:
        text = f"Learning from {painted[index].name} ({index + 1} of {len(painted)})..."
        watch(text, (index + 0.5) / len(painted))
        return painted[index].image

    params |= {"label_style": "strokes", "ignore_label": UNPAINTED}
    layouts = {example.name: example.layout for example in painted}
    field = new_field(layouts, features, watch, **params)
    strokes = [example.strokes for example in painted]
    with worded_for_command(list(layouts)):
        return field.fit(LazySequence(image, range(len(painted))), strokes)


def painted_labels(strokes: Any) -> list[int]:
    return np.unique(strokes[strokes != UNPAINTED]).tolist()
