"""What a fit is given, and one pass over its labels that tells where and how they were made."""

from collections import defaultdict
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._features.filters import pool
from .._features.image_features import ImageFeatures
from .._images.image import Shape, Window, three_axes
from .._images.images import Images
from .._images.label_maps import LabelMap, Targets, merge_classes
from .._images.label_style import count_contacts, no_contacts, style_of
from .._model.lattice import blocks, in_cells, lattice_shape
from .._utils.labels import distinct_labels
from .._utils.threads import Threads

BLOCK_SIDE = 8
"""Labels are located in blocks of so many pixels a side, so that the summary stays small."""
PIXELS_AT_ONCE = 2**22
"""A label map is read in windows of this size, so that it need not fit in memory."""


@dataclass(frozen=True)
class LabelSummary:
    """Which classes there are, and where and how they are labelled."""

    classes: NDArray[Any]
    counts: NDArray[np.float64]
    """The weight of each class's labelled pixels."""
    shapes: list[Shape]
    block_shape: NDArray[np.int32]
    labelled_blocks: list[NDArray[np.bool_]]
    """For each image, the blocks that hold a label with weight."""
    examples: NDArray[np.intp]
    """Rows of a class, an image and a pixel's three indices: one for each window with the class."""
    n_labelled: int
    style: str
    """``"dense"``; ``"points"``, scattered; or ``"strokes"``, which keep away from outlines."""

    @property
    def n_blocks(self) -> int:
        return int(sum(map(np.count_nonzero, self.labelled_blocks)))

    @property
    def labelled_images(self) -> list[int]:
        return [index for index, found in enumerate(self.labelled_blocks) if found.any()]


@dataclass(frozen=True)
class Inputs:
    """The images and labels of a fit, which are read by window when they are needed."""

    images: Images
    targets: Targets
    summary: LabelSummary
    features: ImageFeatures
    ndim: int
    """The number of spatial axes; 0 for a table."""
    class_factors: NDArray[np.float64]
    """How much more each class counts, by ``class_weight`` and ``class_prior``."""

    @property
    def n_classes(self) -> int:
        return len(self.summary.classes)

    @property
    def style(self) -> str:
        """The style of the labels, or ``"rows"`` for a table."""
        return self.summary.style if self.ndim else "rows"

    @property
    def is_sparse(self) -> bool:
        return self.style in ("points", "strokes")


@dataclass(frozen=True)
class _Tally:
    """The labels in one window of a label map."""

    window: Window
    labels: NDArray[Any]
    counts: NDArray[np.float64]
    labelled_blocks: NDArray[np.bool_]
    examples: NDArray[np.intp]
    contacts: NDArray[np.float64]


def summarize_labels(
    targets: Targets, classes: NDArray[Any] | None, label_style: str, threads: Threads
) -> LabelSummary:
    """Read every label map once, and return what was found.

    ``classes`` and ``label_style`` are the user's. ``None`` and ``"auto"`` mean those found.
    """
    block_shape = np.array(three_axes([BLOCK_SIDE] * targets[0].ndim), np.int32)

    def read(index: int) -> tuple[LabelMap, list[_Tally]]:
        label_map = targets[index]
        windows = blocks(label_map.shape, block_shape, PIXELS_AT_ONCE // block_shape.prod())
        return label_map, [_tally(label_map, window, block_shape, classes) for window in windows]

    found, contacts = None, no_contacts()
    shapes, labelled_blocks, examples = [], [], []
    weights: dict[Any, float] = defaultdict(float)
    for image, (label_map, tallies) in enumerate(threads.imap(read, range(len(targets)))):
        shapes.append(label_map.shape)
        labelled_blocks.append(np.zeros(lattice_shape(label_map.shape, block_shape), bool))
        for tally in tallies:
            found = merge_classes(found, tally.labels, label_map.name)
            labelled_blocks[image][in_cells(tally.window, block_shape)] = tally.labelled_blocks
            contacts += tally.contacts
            by_label = zip(tally.labels.tolist(), tally.counts, tally.examples, strict=True)
            for label, count, pixel in by_label:
                if count:
                    weights[label] += count
                    examples.append((label, image, *pixel))
    if found is None or not len(found):
        raise ValueError("y has no labelled pixel: all are masked or equal to ignore_label.")
    if not weights:
        raise ValueError("sample_weight is zero on every labelled pixel; some must be above zero.")

    classes = found if classes is None else classes
    index_of = {label: index for index, label in enumerate(classes.tolist())}
    return LabelSummary(
        classes=classes,
        counts=np.array([weights[label] for label in index_of]),
        shapes=shapes,
        block_shape=block_shape,
        labelled_blocks=labelled_blocks,
        examples=np.array([(index_of[label], *place) for label, *place in examples], np.intp),
        n_labelled=int(contacts[1]),
        style=style_of(contacts, label_style),
    )


def _tally(
    label_map: LabelMap,
    window: Window,
    block_shape: NDArray[np.int32],
    classes: NDArray[Any] | None,
) -> _Tally:
    values, labelled = label_map.values(window)
    if classes is not None:
        label_map.indices(window, classes)  # This refuses a label that is not among the classes.
    weights = label_map.weights(window)
    has_weight = labelled & (weights > 0)
    used = values[labelled]
    labels = merge_classes(None, distinct_labels(used), label_map.name)
    indices = np.searchsorted(labels, used)
    last_places = np.zeros(len(labels), np.intp)
    last_places[indices[has_weight[labelled]]] = np.flatnonzero(has_weight)
    pixels = np.stack(np.unravel_index(last_places, values.shape), axis=1)
    return _Tally(
        window=window,
        labels=labels,
        counts=np.bincount(indices, weights[labelled], len(labels)).astype(np.float64),
        labelled_blocks=pool(has_weight, block_shape) > 0,
        examples=pixels + [part.start for part in window],
        contacts=count_contacts(values, labelled),
    )
