"""The windows of the training images that are held in memory while a model is fitted."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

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
from .._images.image import Window
from .label_summary import LabelSummary

CORES_PER_WHOLE = 8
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
    """Unary energies that come from outside the trees."""
    extracted: NDArray[np.float32] | None = None
    """An extractor's map."""

    def by_fold(self, predict: Callable[[int], NDArray[np.float32]]) -> NDArray[np.float32]:
        """Return at each cell what ``predict`` gives there for the cell's own fold."""
        first, *others = np.flatnonzero(np.bincount(self.folds.ravel())).tolist()
        values = predict(first)
        for fold in others:
            values = np.where((self.folds == fold)[..., None], predict(fold), values)
        return values


def plan_patches(
    summary: LabelSummary,
    step: Step,
    margin: NDArray[np.integer],
    whole_cells: int,
    max_cells: int,
    rng: np.random.Generator,
) -> list[tuple[int, Tile]]:
    """Return tiles around the labels; a random choice of them if all would be too many cells.

    An image of up to ``whole_cells`` is one tile; a larger one is cut into several small ones.
    """
    whole_cells = min(whole_cells, max_cells)
    tiles = []
    for index, (shape, occupied) in enumerate(zip(summary.shapes, summary.occupied, strict=True)):
        n_cells = math.prod(lattice_shape(shape, step))
        size = n_cells if n_cells <= whole_cells else whole_cells // CORES_PER_WHOLE
        for block in blocks(shape, step, size):
            core = _around_labels(block, occupied, summary.grain, step)
            if core is not None:
                tiles.append((index, Tile.around(core, margin * step, shape)))
    order = rng.permutation(len(tiles))
    sizes = [math.prod(lattice_shape(window_shape(tiles[i][1].window), step)) for i in order]
    n_kept = max(int(np.searchsorted(np.cumsum(sizes), max_cells, side="right")), 1)
    return [tiles[i] for i in np.sort(order[:n_kept])]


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
