"""Choosing the stride: as coarse as the labels' thin structures, and the model's errors, allow."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from .._features.channels import Channels
from .._graph.energies import ABSENT
from .._graph.lattice import Tile, at_lattice_points
from .._runtime.threads import Threads
from .._training_set.inputs import Inputs
from .._training_set.label_summary import GRAIN, LabelSummary
from .._training_set.loading import N_CROPS

MIN_SIDE = 48
"""A typical image keeps at least this many cells along a side; twice that with sparse labels."""
MAX_MEAN_LOSS, MAX_CLASS_LOSS = 0.08, 0.25
STRIDE_SHARE = 0.6
"""The stride's own mistakes may be at most this share of the model's."""


def typical_side(summary: LabelSummary, channels: Channels) -> float:
    """Return the side of a typical image, in its finest pixels; a thin volume counts as slices."""
    lengths = np.median(summary.shapes, axis=0) * channels.spacing
    longest = np.sort(lengths[3 - (channels.ndim or 1) :])[-2:]
    return float(math.prod(longest) ** (1 / len(longest)))


def sparse_stride(side: float) -> int:
    """Return a stride from the images' size, since sparse labels show no boundaries."""
    return 2 if side >= 4 * MIN_SIDE else 1


@dataclass(frozen=True)
class StrideLosses:
    shares: dict[int, NDArray[np.float64]]
    """By stride, the share of each class that it mislabels; NaN for a few stray pixels."""

    @classmethod
    def measure(cls, inputs: Inputs, channels: Channels, threads: Threads) -> Self:
        side, classes = typical_side(inputs.summary, channels), inputs.summary.classes
        strides = [stride for stride in (2, 4, 8, 16) if side >= stride * MIN_SIDE]

        def count(task: tuple[int, Tile]) -> list[NDArray[np.intp]]:
            """Count each class's labelled pixels, and those that each stride mislabels."""
            labels = inputs.targets[task[0]].indices(task[1].core, classes)
            labelled = labels != ABSENT
            lost = [
                labelled & (_round_trip(labels, channels.step_for(s)) != labels) for s in strides
            ]
            return [np.bincount(labels[own], minlength=len(classes)) for own in (labelled, *lost)]

        total, *wrong = np.sum(threads.map(count, inputs.some_tiles(2 * N_CROPS, 0)), axis=0)
        total = np.where(total >= min(GRAIN, total.max()), total, np.nan)
        return cls({s: own / total for s, own in zip([1, *strides], [0, *wrong], strict=True)})

    def harmless(self) -> int:
        """Return the coarsest stride that loses little of any class."""
        return max(
            stride
            for stride, lost in self.shares.items()
            if np.nanmean(lost) <= MAX_MEAN_LOSS and np.nanmax(lost) <= MAX_CLASS_LOSS
        )

    def beside(self, errors: NDArray[np.float64], tried: int) -> int:
        """Return the coarsest stride whose mistakes are few beside a model's at the one ``tried``.

        Detail that the model misses anyway, such as far poles or noise in the labels, is not worth
        a fine lattice. Beyond a stride of 4, there is little more time or context to gain.
        """
        if np.isnan(errors).all():
            return tried
        allowed = np.fmax(STRIDE_SHARE * errors, MAX_CLASS_LOSS)
        return max(
            stride
            for stride, lost in self.shares.items()
            if stride <= max(tried, min(2 * tried, 4))
            and np.nanmean(lost) <= STRIDE_SHARE * np.nanmean(errors) / (1 + (stride > tried))
            and not (lost > allowed).any()
        )


def _round_trip(labels: NDArray[np.int32], step: NDArray[np.int32]) -> NDArray[np.int32]:
    coarse = at_lattice_points(labels, step)
    for axis, s in enumerate(step):
        coarse = coarse.take(np.arange(labels.shape[axis]) // s, axis)
    return coarse
