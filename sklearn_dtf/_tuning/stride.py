"""Choosing the stride: as coarse as the labels' thin structures allow."""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from .._features.channels import Channels
from .._graph.energies import ABSENT
from .._graph.lattice import Tile, at_lattice_points
from .._images.label_maps import Targets
from .._runtime.threads import Threads
from .._training_set.label_summary import LabelSummary

STRIDES = (1, 2, 4, 8, 16)
MIN_SIDE = 48
"""A typical image keeps at least this many cells along a side."""
MAX_MEAN_LOSS = 0.08
MAX_CLASS_LOSS = 0.25
STRAY_PIXELS = 8
SPARSE_SIDE = 96


def typical_side(summary: LabelSummary, channels: Channels) -> float:
    """Return the side of a typical image, in its finest pixels; a thin volume counts as slices."""
    lengths = np.median(summary.shapes, axis=0) * channels.spacing
    longest = np.sort(lengths[3 - channels.ndim :])[-2:]
    return float(math.prod(longest) ** (1 / len(longest)))


def losses_by_stride(
    targets: Targets,
    summary: LabelSummary,
    channels: Channels,
    tiles: Sequence[tuple[int, Tile]],
    threads: Threads,
) -> dict[int, float]:
    """Return the strides worth trying, with the mean share of a class that each one mislabels."""
    strides = [s for s in STRIDES if s == 1 or typical_side(summary, channels) >= s * MIN_SIDE]
    n_classes = len(summary.classes)

    def count(task: tuple[int, Tile]) -> list[NDArray[np.intp]]:
        """Count each class's labelled pixels, and those that each stride mislabels."""
        labels = targets[task[0]].indices(task[1].core, summary.classes)
        labelled = labels != ABSENT
        missed = [
            labelled & (_round_trip(labels, channels.step_for(s)) != labels) for s in strides[1:]
        ]
        return [np.bincount(labels[own], minlength=n_classes) for own in (labelled, *missed)]

    counts = np.sum(threads.map(count, tiles), axis=0)
    total, wrong = counts[0], np.vstack([np.zeros(n_classes), counts[1:]])
    # A few stray pixels say little about a class's thickness.
    shares = (wrong / np.maximum(total, 1))[:, total >= min(STRAY_PIXELS, total.max())]
    return {
        stride: float(share.mean())
        for stride, share in zip(strides, shares, strict=True)
        if share.mean() <= MAX_MEAN_LOSS and share.max() <= MAX_CLASS_LOSS
    }


def _round_trip(labels: NDArray[np.int32], step: NDArray[np.int32]) -> NDArray[np.int32]:
    coarse = at_lattice_points(labels, step)
    for axis, s in enumerate(step):
        coarse = coarse.take(np.arange(labels.shape[axis]) // s, axis)
    return coarse


def sparse_stride(summary: LabelSummary, channels: Channels, coarse_features: bool) -> int:
    """Return a stride from the images' size, since sparse labels show no boundaries."""
    side = typical_side(summary, channels)
    if coarse_features and side >= 4 * MIN_SIDE:
        return 4
    return 2 if side >= 2 * SPARSE_SIDE else 1
