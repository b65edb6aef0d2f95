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
    style: str
    """``"dense"``; ``"points"``, scattered; or ``"strokes"``, which keep away from boundaries."""


@dataclass(frozen=True)
class _Tally:
    labels: NDArray[Any]
    counts: NDArray[np.float64]
    occupied: NDArray[np.bool_]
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
    contacts = no_contacts()
    for label_map, tallies in threads.imap(read, range(len(targets))):
        shapes.append(label_map.shape)
        occupied.append(np.zeros(lattice_shape(label_map.shape, grain), bool))
        for window, tally in tallies:
            found = merge_classes(found, tally.labels, label_map.name)
            occupied[-1][in_cells(window, grain)] = tally.occupied
            contacts += tally.contacts
            for label, count in zip(tally.labels.tolist(), tally.counts, strict=True):
                weights[label] = weights.get(label, 0.0) + count
    if found is None or not len(found):
        raise ValueError("y has no labelled pixel: all are masked or equal to ignore_label.")
    if not any(weights.values()):
        raise ValueError("sample_weight is zero on every labelled pixel; some must be above zero.")
    classes = found if classes is None else classes
    counts = np.array([weights.get(label, 0.0) for label in classes.tolist()])
    style = style_of(contacts)
    return LabelSummary(classes, counts, shapes, occupied, grain, style)


def _tally(
    label_map: LabelMap, window: Window, grain: NDArray[np.int32], classes: NDArray[Any] | None
) -> _Tally:
    values, labelled = label_map.values(window)
    if classes is not None:
        label_map.indices(window, classes)
    used, weights = values[labelled], label_map.weights(window)
    labels = merge_classes(None, distinct_labels(used), label_map.name)
    counts = np.bincount(np.searchsorted(labels, used), weights[labelled], minlength=len(labels))
    occupied = pool(labelled & (weights > 0), grain) > 0
    return _Tally(labels, counts.astype(np.float64), occupied, count_contacts(values, labelled))
