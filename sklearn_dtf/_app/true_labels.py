"""What the options of ``train`` and ``score`` say about the true labels, or leave in doubt."""

import warnings
from argparse import Namespace
from collections import ChainMap
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from skimage.measure import label as connected_pieces

from .._images.sequences import is_dask, load
from .._utils.wording import about_file
from ..datasets._files import (
    Files,
    Labels,
    Legend,
    NumbersAreNoClassesError,
    indexed,
    is_annotation,
    is_photograph,
    read_labels,
    to_hex,
)
from .class_styles import ClassStyle, Styles

UNSAID: Any = ...
"""For ``--ignore-label``, to which ``None`` is an answer."""
VOIDS = {255: 254, -1: -2}
"""Labels that by custom mark unlabelled pixels, unless the number next to them is a label too."""
WHITES = {1, 255, 65535}
GROUND = {0, "#000000"}
MAX_COLOURS = 64
FEW_OBJECTS, SEVERAL_OBJECTS, MANY_OBJECTS = 3, 5, 20
"""Labels in one piece each are taken for objects: a few if each mask counts them from 1 and the
count varies, several if they lie on a ground, and many in any case."""
LEAST_WHOLE = 0.8
"""The share of a mask's objects that are in one piece. The rest are partly hidden."""


@dataclass(frozen=True)
class Summary:
    """What is kept of a file of labels, so that only one at a time is in memory."""

    path: Path
    shape: tuple[int, ...]
    styles: Styles
    """Of the labels that it holds."""
    looks_numbered: bool


class TrueLabels:
    """Files of labels that are read alike.

    The labels are the files' numbers. If those are no classes, since the masks are in colour or
    number a class differently, they are the names or the colours, as ``"#rrggbb"``. A file that
    cannot be read is an error, unless ``goes_on``: then ``failures`` says why.
    """

    def __init__(
        self, paths: dict[Files, Path], arguments: Namespace, goes_on: bool = False
    ) -> None:
        self._paths, self._arguments, self._as_shown = paths, arguments, False
        try:
            self.summaries, self.failures = self._survey(goes_on)
        except NumbersAreNoClassesError:
            self._as_shown = True
            self.summaries, self.failures = self._survey(goes_on)
        self.styles: Styles = dict(ChainMap(*(file.styles for file in self.summaries.values())))
        self._check_one_kind()
        self.ignored = self._label_to_ignore()
        if not arguments.objects:
            self._check_classes()
        elif (least := min(self.styles.keys() - {self.ignored}, default=0)) < 0:
            raise ValueError(
                f"Objects have positive numbers, but {self.holding(least)} has {least}. If that "
                f"marks unlabelled pixels, give --ignore-label {least}."
            )

    def holding(self, label: Any) -> Path:
        """Return the first file that has a label."""
        return next(s.path for s in self.summaries.values() if label in s.styles)

    def read(self, image: Files) -> Labels:
        """Return an image's labels; with ``--objects``, numbers that are masked where ignored."""
        labels = self._read(image)
        if not self._arguments.objects:
            return labels
        values = load(labels.values)
        values = np.ma.masked_where(np.ma.getdata(values) == self.ignored, values)
        foreground = self.styles.keys() - {0, self.ignored}
        is_binary = len(foreground) == 1 or foreground <= WHITES
        return replace(labels, values=numbered_pieces(values) if is_binary else values)

    def warn_of_void(self) -> None:
        if self._arguments.ignore_label is UNSAID and self.ignored is not None:
            warnings.warn(
                f"The label {self.ignored} is taken to mark unlabelled pixels. If it is a class, "
                "give --ignore-label none.",
                stacklevel=2,
            )

    def _read(self, image: Files) -> Labels:
        return read_labels(
            self._paths[image],
            image,
            as_shown=self._as_shown,
            background=self._arguments.background,
            objects=self._arguments.objects,
            column=self._arguments.column,
            layer=self._arguments.layer,
        )

    def _survey(self, goes_on: bool) -> tuple[dict[Files, Summary], list[str]]:
        legend, summaries, failures = Legend(), {}, []
        for image, path in self._paths.items():
            try:
                labels = self._read(image)
                summaries[image] = _summary(labels)
            except (ValueError, OSError) as error:
                if isinstance(error, NumbersAreNoClassesError) or not goes_on:
                    raise
                failures.append(about_file(path.name, error))
                continue
            if not self._arguments.objects:
                legend.check(labels)
        if self._arguments.ignore_label not in (None, *WHITES):
            legend.check_whites()
        return summaries, failures

    def _check_one_kind(self) -> None:
        by_kind = {isinstance(label, str): label for label in self.styles}
        if len(by_kind) > 1:
            raise ValueError(
                f"The classes of {self.holding(by_kind[True])} are names, but those of "
                f"{self.holding(by_kind[False])} are numbers. Give labels of one kind."
            )
        if self._as_shown and "#010101" in self.styles:
            raise ValueError(
                f"{self.holding('#010101')} numbers its classes, but other masks show them by "
                "colours. Save all masks alike."
            )

    def _label_to_ignore(self) -> Any:
        """Return ``--ignore-label`` in the labels' type, or if it is unsaid the customary one."""
        given, found = self._arguments.ignore_label, self.styles.keys()
        if given is UNSAID:
            return None if self._arguments.objects else _customary_void(set(found))
        if given is None or not any(isinstance(label, str) for label in found):
            if isinstance(given, str):
                raise ValueError(f"The labels are numbers, but --ignore-label is {given!r}.")
            return given
        # In masks of colours, a number stands for that grey.
        colour = to_hex((given,) * 3) if given in range(256) else str(given).lower()
        return colour if colour in found else str(given)

    def _check_classes(self) -> None:
        """Refuse labels that are more likely objects, or shades of a colour, than classes."""
        summaries = [s for s in self.summaries.values() if len(s.styles) > FEW_OBJECTS]
        if not summaries:
            return
        fullest = max(summaries, key=lambda summary: len(summary.styles))
        n_labels = len(fullest.styles.keys() - GROUND)
        counts = {len(summary.styles) for summary in self.summaries.values()}
        are_counted = len(counts) > 1 and all(
            summary.styles.keys() == set(range(len(summary.styles)))
            for summary in self.summaries.values()
        )
        are_numbered = np.mean([summary.looks_numbered for summary in summaries]) >= 0.5
        is_said = self._arguments.objects is not None or self.ignored in GROUND
        if are_numbered and not is_said and (n_labels >= SEVERAL_OBJECTS or are_counted):
            raise ValueError(
                f"{fullest.path} has {n_labels} labels, nearly all in one piece. If each object "
                "has its own number, give --objects. If they are classes, give --no-objects."
            )
        if self._as_shown and len(self.styles) > MAX_COLOURS:
            raise ValueError(
                f"{fullest.path} and the other masks have {len(self.styles)} colours, and each "
                f"would be a class; the limit is {MAX_COLOURS}. Export them without smoothing."
            )


def numbered_pieces(mask: Any) -> Any:
    """Return a number for each connected piece of a mask that has one class besides 0."""
    pieces = connected_pieces(np.ma.filled(mask, 0) != 0, connectivity=1)
    return np.ma.masked_array(pieces, np.ma.getmaskarray(mask))


def check_are_labels(labels: Labels) -> None:
    """Refuse a file of probabilities, or a picture."""
    path, values = labels.path, labels.values
    if values.dtype.kind == "f":
        raise ValueError(
            f"{path} holds fractions, but labels are whole numbers. Was it resized with "
            "interpolation, or does it hold probabilities? Save the labels themselves."
        )
    if not is_dask(values) and is_photograph(values):
        raise ValueError(
            f"{path} has {len(labels.found)} values that change from pixel to pixel, as a picture "
            "has. Are the images and the labels exchanged?"
        )


def _summary(labels: Labels) -> Summary:
    check_are_labels(labels)
    colors = {
        label: to_hex(colour) for label, colour in labels.colors.items() if label in labels.found
    }
    styles = {n: ClassStyle(labels.names.get(n), colors.get(n)) for n in labels.found}
    return Summary(labels.path, labels.values.shape, styles, _looks_numbered(labels))


def _looks_numbered(labels: Labels) -> bool:
    """Tell whether nearly each label of a mask is one piece, as an object is."""
    n_labels = len(labels.found - GROUND)
    if n_labels < FEW_OBJECTS or labels.names or is_annotation(labels.path):
        return False
    if is_dask(labels.values):
        return n_labels >= MANY_OBJECTS
    found, indices = indexed(labels.values)
    pieces = connected_pieces(indices, background=-1)
    index_of_piece = np.zeros(pieces.max() + 1, np.intp)
    index_of_piece[pieces] = indices
    n_whole = np.count_nonzero(np.bincount(index_of_piece[1:]) == 1)
    has_ground = found[np.bincount(indices[indices >= 0]).argmax()] in GROUND
    return bool(n_whole >= LEAST_WHOLE * n_labels) and (has_ground or n_labels >= MANY_OBJECTS)


def _customary_void(found: set[Any]) -> int | None:
    for void, neighbour in VOIDS.items():
        others = found - {void}
        # Greys that stand for classes, such as 0, 128 and 255, are never consecutive.
        if void in found and neighbour not in found and any(n + 1 in others for n in others):
            return void
    return None
