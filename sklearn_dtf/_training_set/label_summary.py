"""One pass over the label maps: which classes there are, and where and how they are labelled."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._features.filters import pool
from .._graph.lattice import blocks, in_cells, lattice_shape
from .._images.image import Shape, Window
from .._images.label_maps import LabelMap, Targets, merge_classes
from .._images.label_style import count_contacts, no_contacts, style_of
from .._runtime.threads import Threads
from .._validation.labels import distinct_labels

GRAIN = 8
"""The side, in pixels, of the blocks in which labels are located."""
BLOCK_PIXELS = 2**22


@dataclass(frozen=True)
class LabelSummary:
    classes: NDArray[Any]
    counts: NDArray[np.float64]
    """The weight of each class's labelled pixels."""
    shapes: list[Shape]
    occupied: list[NDArray[np.bool_]]
    """For each image, the blocks of ``grain`` pixels that hold a label with weight."""
    grain: NDArray[np.int32]
    examples: NDArray[np.intp]
    """Rows of a class, an image and a pixel's three indices: one for each part with the class."""
    n_labelled: int
    style: str
    """``"dense"``; ``"points"``, scattered; or ``"strokes"``, which keep away from boundaries."""


@dataclass(frozen=True)
class _Tally:
    labels: NDArray[Any]
    counts: NDArray[np.float64]
    occupied: NDArray[np.bool_]
    examples: NDArray[np.intp]
    contacts: NDArray[np.float64]


def summarize_labels(
    targets: Targets, classes: NDArray[Any] | None, threads: Threads
) -> LabelSummary:
    grain = np.array([1, 1, 1], np.int32)
    grain[3 - targets[0].ndim :] = GRAIN

    def read(index: int) -> tuple[LabelMap, list[tuple[Window, _Tally]]]:
        label_map = targets[index]
        windows = blocks(label_map.shape, grain, BLOCK_PIXELS // grain.prod())
        return label_map, [
            (window, _tally(label_map, window, grain, classes)) for window in windows
        ]

    found, shapes, occupied = None, [], []
    weights: dict[Any, float] = {}
    contacts, examples = no_contacts(), []
    for label_map, tallies in threads.imap(read, range(len(targets))):
        shapes.append(label_map.shape)
        occupied.append(np.zeros(lattice_shape(label_map.shape, grain), bool))
        for window, tally in tallies:
            found = merge_classes(found, tally.labels, label_map.name)
            occupied[-1][in_cells(window, grain)] = tally.occupied
            contacts += tally.contacts
            found_here = zip(tally.labels.tolist(), tally.counts, tally.examples, strict=True)
            for label, count, pixel in found_here:
                weights[label] = weights.get(label, 0.0) + count
                examples += [(label, len(shapes) - 1, *pixel)] if count else []
    if found is None or not len(found):
        raise ValueError("y has no labelled pixel: all are masked or equal to ignore_label.")
    if not any(weights.values()):
        raise ValueError("sample_weight is zero on every labelled pixel; some must be above zero.")
    classes = found if classes is None else classes
    counts = np.array([weights.get(label, 0.0) for label in classes.tolist()])
    index = {label: k for k, label in enumerate(classes.tolist())}
    rows = np.array([(index[label], *place) for label, *place in examples], np.intp)
    n_labelled, style = int(contacts[1]), style_of(contacts)
    return LabelSummary(classes, counts, shapes, occupied, grain, rows, n_labelled, style)


def _tally(
    label_map: LabelMap, window: Window, grain: NDArray[np.int32], classes: NDArray[Any] | None
) -> _Tally:
    values, labelled = label_map.values(window)
    if classes is not None:
        label_map.indices(window, classes)
    used, weights = values[labelled], label_map.weights(window)
    labels = merge_classes(None, distinct_labels(used), label_map.name)
    indices, weighty = np.searchsorted(labels, used), labelled & (weights > 0)
    counts = np.bincount(indices, weights[labelled], minlength=len(labels)).astype(np.float64)
    places = np.zeros(len(labels), np.intp)
    places[indices[weighty[labelled]]] = np.flatnonzero(weighty)
    examples = np.stack(np.unravel_index(places, values.shape), 1) + [w.start for w in window]
    occupied = pool(weighty, grain) > 0
    return _Tally(labels, counts, occupied, examples, count_contacts(values, labelled))
