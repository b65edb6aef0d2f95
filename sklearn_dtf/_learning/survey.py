"""One pass over the label maps: which classes there are, and where and how they are labelled."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from .._data.image import Shape, Window
from .._data.labels import distinct_labels
from .._data.targets import LabelMap, Targets, merge_classes
from .._features._filters import pool
from .._graph.lattice import blocks, in_cells, lattice_shape
from .._runtime.threads import Threads

GRAIN = 8
"""The side, in pixels, of the blocks in which labels are located."""
BLOCK_PIXELS = 2**22
DENSE_SHARE = 0.5


@dataclass(frozen=True)
class Survey:
    classes: NDArray[Any]
    counts: NDArray[np.float64]
    """The weight of each class's labelled pixels."""
    shapes: list[Shape]
    occupied: list[NDArray[np.bool_]]
    """For each image, the blocks of ``grain`` pixels that hold a label with weight."""
    grain: NDArray[np.int32]
    labelled_share: float
    style: str
    """``"dense"``; ``"points"``, scattered; or ``"strokes"``, which keep away from boundaries."""


@dataclass(frozen=True)
class _Tally:
    labels: NDArray[Any]
    counts: NDArray[np.float64]
    occupied: NDArray[np.bool_]
    contacts: NDArray[np.int64]
    """Pixels; labelled ones; those beside the same label; beside another; beside none."""


def survey_labels(targets: Targets, classes: NDArray[Any] | None, threads: Threads) -> Survey:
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
    contacts = np.zeros(5, np.int64)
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
    pixels, labelled, same, other, rim = contacts
    style = "dense"
    if labelled < DENSE_SHARE * pixels and same < 0.9 * labelled and rim > 0.9 * labelled:
        style = "points"
    elif labelled < DENSE_SHARE * pixels and other < 0.1 * rim:
        style = "strokes"
    return Survey(classes, counts, shapes, occupied, grain, labelled / pixels, style)


def _tally(
    label_map: LabelMap, window: Window, grain: NDArray[np.int32], classes: NDArray[Any] | None
) -> _Tally:
    values, labelled = label_map.values(window)
    if classes is not None:
        label_map.indices(window, classes)
    used, weights = values[labelled], label_map.weights(window)
    labels = merge_classes(None, distinct_labels(used), label_map.name)
    counts = np.bincount(np.searchsorted(labels, used), weights[labelled], minlength=len(labels))
    same, other = np.zeros((2, *values.shape), bool)
    for axis in range(3):
        before, after = ((slice(None),) * axis + (part,) for part in np.s_[:-1, 1:])
        both = labelled[before] & labelled[after]
        equal = values[before] == values[after]
        for side in (before, after):
            same[side] |= both & equal
            other[side] |= both & ~equal
    rim = labelled & ndimage.maximum_filter(~labelled, 3) if not labelled.all() else ~labelled
    contacts = [np.count_nonzero(part) for part in (labelled, same, other, rim)]
    occupied = pool(labelled & (weights > 0), grain) > 0
    return _Tally(labels, np.float64(counts), occupied, np.array([values.size, *contacts]))
