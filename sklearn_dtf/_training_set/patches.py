"""The windows of the training images that are held in memory while a model is fitted."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import islice

import numpy as np
from numpy.typing import NDArray

from .._features.integral_features import IntegralFeatures
from .._graph.lattice import (
    Step,
    Tile,
    blocks,
    in_cells,
    lattice_shape,
    overlap,
    window_shape,
)
from .._images.image import Window, whole
from .label_summary import LabelSummary

N_FOLDS = 4
WHOLE_CELLS = 2**19
"""A larger image is read in tiles of an eighth of this."""
SMALL_SIDE = 48
NO_DATA = "No labelled pixel has data: the images are masked wherever y has labels."


@dataclass(frozen=True)
class Patch:
    image: int
    tile: Tile
    integrals: IntegralFeatures
    labels: NDArray[np.int32]
    weights: NDArray[np.float32]
    """Zero on the cells that are not trained on: unlabelled, or outside the core."""
    folds: NDArray[np.int8]
    prior: NDArray[np.float32] | None = None
    """The unary energies so far."""

    def by_fold(self, predict: Callable[[int], NDArray[np.float32]]) -> NDArray[np.float32]:
        """Return at each cell what ``predict`` gives there for the cell's own fold."""
        first, *others = np.flatnonzero(np.bincount(self.folds.ravel())).tolist()
        values = predict(first)
        for fold in others:
            values = np.where((self.folds == fold)[..., None], predict(fold), values)
        return values


Plan = list[tuple[int, Tile]]
"""Tiles, each with its image, in the order of the images."""


def plan_patches(
    summary: LabelSummary, step: Step, margin: NDArray[np.integer], max_cells: int
) -> Plan:
    """Return tiles around all labels: one for an image, unless it is large.

    While the images with labels are few and small, each is one whole tile. What is measured on
    them then does not change with a new stroke, and the unpainted pixels can be learned from.
    """
    labelled = [index for index, own in enumerate(summary.occupied) if own.any()]
    sizes = [math.prod(lattice_shape(summary.shapes[index], step)) for index in labelled]
    whole_cells = min(WHOLE_CELLS, max_cells // 3)
    if (
        summary.style != "dense"
        and max(sizes) <= WHOLE_CELLS // 2
        and sum(sizes) <= 3 * whole_cells
    ):
        return [(i, Tile(whole(summary.shapes[i]), whole(summary.shapes[i]))) for i in labelled]
    tiles = []
    for index, n_cells in zip(labelled, sizes, strict=True):
        size = n_cells if n_cells <= whole_cells else whole_cells // 8
        for block in blocks(shape := summary.shapes[index], step, size):
            core = _around_labels(block, summary.occupied[index], summary.grain, step)
            if core is not None:
                tiles.append((index, Tile.around(core, margin * step, shape)))
    return tiles


def planned_cells(plan: Plan, step: Step) -> list[int]:
    return [math.prod(lattice_shape(window_shape(tile.window), step)) for _, tile in plan]


def choose_patches(
    plan: Plan,
    chosen: NDArray[np.intp],
    summary: LabelSummary,
    step: Step,
    margin: NDArray[np.integer],
) -> Plan:
    """Return the chosen tiles, and small parts of the others where a fold would miss a class."""
    tiles = [plan[index] for index in np.sort(chosen)]

    def covering(among: Plan, image: int, pixel: list[int]) -> list[Window]:
        cores = [tile.core for index, tile in among if index == image]
        return [core for core in cores if overlap(core, tuple(slice(p, p + 1) for p in pixel))]

    for label in np.unique(summary.examples[:, 0]) if len(tiles) < len(plan) else ():
        examples = summary.examples[summary.examples[:, 0] == label, 1:]
        images = np.unique([index for index, _ in tiles])
        inside = (own for own in examples[np.isin(examples[:, 0], images)].tolist())
        found = (own for own in inside if covering(tiles, own[0], own[1:]))
        n_missing = N_FOLDS - len(list(islice(found, N_FOLDS)))
        for image, *pixel in examples[np.linspace(0, len(examples) - 1, n_missing, dtype=int)]:
            if not covering(tiles, image, pixel):
                core, sides = covering(plan, image, pixel)[0], step * SMALL_SIDE
                starts = (pixel // step * step - sides // 2).tolist()
                part = overlap(core, tuple(map(slice, starts, (starts + sides).tolist())))
                assert part is not None
                tiles.append((int(image), Tile.around(part, margin * step, summary.shapes[image])))
    return sorted(tiles, key=lambda entry: entry[0])


def _around_labels(
    block: Window, occupied: NDArray[np.bool_], grain: Step, step: Step
) -> Window | None:
    grains = in_cells(block, grain)
    found = np.argwhere(occupied[grains]) + [part.start for part in grains]
    if not len(found):
        return None
    starts = found.min(axis=0) * grain // step * step
    stops = -(-(found.max(axis=0) + 1) * grain // step) * step
    return overlap(block, tuple(map(slice, starts.tolist(), stops.tolist())))


def count_cells(patches: Sequence[Patch]) -> int:
    return sum(int(np.count_nonzero(patch.weights)) for patch in patches)


def class_counts(patches: Sequence[Patch], n_classes: int) -> NDArray[np.float64]:
    """Return the ``(n_patches, n_classes)`` numbers of cells to train on."""
    counts = [
        np.bincount(patch.labels[patch.weights > 0], minlength=n_classes) for patch in patches
    ]
    return np.array(counts, np.float64)
