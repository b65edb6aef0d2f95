"""The labels of a mask or an annotation file on its image, and whether a set of them agrees."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from .._images.image import whole
from .._images.sequences import is_dask, load
from .._utils.labels import distinct_labels
from .._utils.wording import remedy
from ._annotation_files import open_annotations
from ._encoding import indexed
from ._formats import absolute, is_annotation, open_raster
from ._grids import on_image
from ._masks import (
    NumbersAreNoClassesError,
    Palette,
    check_lossless,
    check_not_smoothed,
    mask_labels,
    whole_numbers,
    with_class_axis,
)
from ._reading import Sources, as_array, is_large, open_image
from ._record import Colour, Raster, masked, plain_axes, require

SIGNED = [[1], [-32768]]
"""The scaling with which ImageJ stores signed integers."""
WHITES = ({1}, {255}, {65535})
"""What a mask of one class and its background holds besides 0."""


@dataclass(frozen=True)
class Labels:
    path: Path
    values: Any
    colors: dict[Any, Colour]
    """By label, as far as the file says."""
    names: dict[int, str] = field(default_factory=dict)
    """What the numbers in a mask stand for, if it says."""
    shown: dict[int, Colour] = field(default_factory=dict)
    """The colour or grey in which a viewer shows each number of a mask of up to 8 bits."""

    @cached_property
    def found(self) -> frozenset[Any]:
        """The labels that occur. A large map is read a chunk at a time."""
        parts = map(load, self.values.blocks.ravel()) if is_dask(self.values) else [self.values]
        distinct = (distinct_labels(np.ma.compressed(part)) for part in parts)
        return frozenset(label for labels in distinct for label in labels.tolist())


def read_labels(
    path: Path,
    image_files: Sources | None = None,
    lazy: bool | None = None,
    palette: Palette | None = None,
    *,
    as_shown: bool = False,
    background: Any = None,
    objects: bool = False,
    **choice: Any,
) -> Labels:
    """Read a mask or an annotation file; with ``lazy=None``, as a Dask array if it is large.

    With ``as_shown``, a mask's labels are its names, or else its colours: as ``"#rrggbb"``, or for
    ``objects`` as one number each. ``background`` is the label of what is undrawn or transparent.
    ``choice`` names the column and the layer of a vector file.
    """
    path, image = absolute(path), None if image_files is None else open_image(image_files)
    if is_annotation(path):
        if image is None:
            raise ValueError(f"{path} holds annotations, which need their image to become labels.")
        drawn, colors = open_annotations(
            path, image, background=background, objects=objects, **choice
        )
        return Labels(path, as_array(drawn, lazy), colors)
    mask = open_raster(path)
    if as_shown or palette or not _can_stay_unread(mask, image, lazy):
        mask = _interpreted(mask, image, palette, as_shown and not mask.names)
    mask = on_image(mask, image)
    if as_shown and not objects:
        labels = _as_text(mask)
    elif as_shown or palette:
        labels = Labels(path, as_array(mask, lazy=False), {})
    else:
        shown = _shown(mask)
        has_palette = mask.table is not None and mask.table.shape[1] == 3
        colors = mask.colors or (shown if has_palette else {})
        labels = Labels(path, as_array(mask, lazy), colors, mask.names, shown)
    return labels if background is None else _with_background(labels, background)


def _can_stay_unread(mask: Raster, image: Raster | None, lazy: bool | None) -> bool:
    """Tell whether a mask is wanted by window, and its integers are the labels as they stand."""
    return (
        (is_large(mask) if lazy is None else lazy)
        and mask.by_window
        and not (mask.has_bands or mask.transparent or mask.is_inverted)
        and mask.is_lossy is False
        and mask.scaling is None
        and (image is None or len(image.shape) == len(mask.shape))
        and mask.dtype.kind in "iu"
    )


def _interpreted(
    mask: Raster, image: Raster | None, palette: Palette | None, by_colour: bool
) -> Raster:
    """Return the record of a mask's labels, in memory."""
    mask = mask.holding(mask.read(whole(mask.shape)))
    check_lossless(mask)
    if image is not None:
        mask = with_class_axis(mask, image.shape)
    labels = mask_labels(mask, by_colour or palette is not None)
    if mask.scaling is not None and mask.scaling.tolist() == SIGNED:
        labels = (labels.astype(np.int32) + SIGNED[1][0]).astype(np.int16)
    if labels.dtype.kind == "f":
        labels = whole_numbers(labels)
    if palette is not None:
        labels = palette.labels(labels, mask.path)
    elif labels.dtype.kind in "iu" and not mask.names:
        check_not_smoothed(labels, mask.path)
    return mask.holding(labels[..., None], axes=plain_axes(labels.ndim), bands=None, spacing=None)


def _shown(mask: Raster) -> dict[int, Colour]:
    """Return the colour in which a viewer shows each number of a mask of up to 8 bits."""
    table = mask.table
    if table is None:
        greys = {"bool": [0, 255], "uint8": range(256)}.get(mask.dtype.name, [])
        return {label: (grey,) * 3 for label, grey in enumerate(greys)}
    return dict(enumerate(map(tuple, np.broadcast_to(table, (len(table), 3)).tolist())))


def _as_text(mask: Raster) -> Labels:
    """Return the names of a mask's numbers or, if it has none, the colours that they pack."""
    found, places = indexed(mask.values())
    if mask.names:
        texts = [mask.names.get(number, str(number)) for number in found]
        colours = [mask.colors.get(number) for number in found]
    else:
        texts = [f"#{number:06x}" for number in found]
        colours = [tuple(number.to_bytes(3)) for number in found]
    values = masked(np.array([*texts, ""], object)[places], places < 0)
    return Labels(mask.path, values, {t: c for t, c in zip(texts, colours, strict=True) if c})


def _with_background(labels: Labels, label: Any) -> Labels:
    """Return the labels with the masked pixels filled in."""
    is_text = labels.values.dtype == object
    if isinstance(label, str) and not is_text:
        raise ValueError(f"The labels of {labels.path} are numbers, so --background must be one.")
    dtype = np.result_type(labels.values.dtype, object if is_text else np.min_scalar_type(label))
    ma = require("dask.array").ma if is_dask(labels.values) else np.ma
    values = ma.filled(labels.values.astype(dtype), str(label) if is_text else label)
    return replace(labels, values=values)


class Legend:
    """What each number stands for in the masks that have been checked so far.

    The masks of one set must store each class as the same number.
    """

    def __init__(self) -> None:
        self._numbers: dict[Any, tuple[Any, Path]] = {}
        self._colours: dict[Any, tuple[Any, Path]] = {}
        self._names: dict[Any, tuple[str, Path]] = {}
        self._foregrounds: dict[frozenset[Any], Path] = {}

    def check(self, mask: Labels) -> None:
        """Refuse a mask whose names or palette disagree with those of an earlier one."""
        path, found = mask.path, sorted(mask.found)
        if foreground := mask.found - {0}:
            self._foregrounds.setdefault(foreground, path)
        for label in filter(mask.names.__contains__, found):
            name, other = self._names.setdefault(label, (mask.names[label], path))
            if name != mask.names[label]:
                raise NumbersAreNoClassesError(
                    f"The label {label} is {name!r} in {other}, but {mask.names[label]!r} in "
                    f"{path}. Save all masks with the same classes."
                )
        for label in filter(mask.shown.__contains__, found):
            colour = mask.shown[label]
            number, other = self._numbers.setdefault(colour, (label, path))
            if mask.shown.get(number) != colour:
                raise NumbersAreNoClassesError(
                    f"The masks differ in their palettes or bit depths: {other} stores the colour "
                    f"{colour} as {number}, but {path} as {label}. If the colours are the classes, "
                    "pass palette={(red, green, blue): label, ...}."
                )
        for label in filter(mask.colors.__contains__, found if mask.shown else ()):
            colour, other = self._colours.setdefault(label, (mask.colors[label], path))
            if colour != mask.colors[label]:
                advice = remedy(
                    python="pass palette={(red, green, blue): label, ...}",
                    command="save them as RGB, and if the numbers are, as grey",
                )
                raise ValueError(
                    f"The masks differ in their palettes: {other} shows the label {label} as "
                    f"{colour}, but {path} as {mask.colors[label]}. If the colours are the "
                    f"classes, {advice}."
                )

    @property
    def has_two_whites(self) -> bool:
        """Whether some masks hold 0 and 1, others 0 and 255, and none holds more."""
        return len(self._foregrounds) > 1 and all(labels in WHITES for labels in self._foregrounds)

    def check_whites(self) -> None:
        """Refuse two whites. Call it after all masks, since one that holds both settles it."""
        if self.has_two_whites:
            (low, first), (high, second), *_ = sorted(
                (int(*labels), path) for labels, path in self._foregrounds.items()
            )
            advice = remedy(
                python=f"pass palette={{(0, 0, 0): 0, (1, 1, 1): 1, (255, 255, 255): {high}}}, "
                "with 1 in place of the last if they are one class",
                command=f"give --ignore-label {high}, or --ignore-label none if it is a class",
            )
            raise ValueError(
                f"{first} holds the label {low}, and {second} holds {high}; no mask holds both. If "
                f"they are one class, save all masks alike. If {high} marks unlabelled pixels, "
                f"{advice}."
            )
