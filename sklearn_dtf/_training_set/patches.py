"""The windows of the training images that are held in memory while a model is fitted."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from itertools import groupby

import numpy as np
from numpy.typing import NDArray

from .._features.channels import Channels
from .._features.integral_features import IntegralFeatures
from .._graph.energies import ABSENT
from .._graph.lattice import (
    Step,
    Tile,
    blocks,
    in_cells,
    lattice_shape,
    overlap,
    pixels_of_cells,
    window_shape,
)
from .._images.image import Crop, Window
from .._images.images import Images
from .._images.label_maps import Targets
from .._runtime.progress import Progress
from .._runtime.threads import Threads
from .label_summary import LabelSummary

CORES_PER_WHOLE = 8


@dataclass
class Patch:
    image: int
    tile: Tile
    integrals: IntegralFeatures
    labels: NDArray[np.int32]
    weights: NDArray[np.float32]
    """Zero on the cells that are not trained on: unlabelled, or outside the core."""
    prior: NDArray[np.float32] | None = None
    """Unary energies that come from outside the field."""
    folds: NDArray[np.int8] = field(init=False)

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


def read_patches(
    images: Images,
    targets: Targets,
    summary: LabelSummary,
    plan: Sequence[tuple[int, Tile]],
    channels: Channels,
    n_spare: int,
    complete: Callable[[Patch, Crop], None],
    threads: Threads,
    progress: Progress,
) -> list[Patch]:
    """Build the planned patches. ``complete`` sees each while its pixels are at hand."""

    # A power of two, which brings weights on any scale into float32 and rounds none.
    unit = 2.0 ** round(math.log2(summary.counts.sum()))

    def read(task: tuple[int, list[Tile]]) -> list[Patch]:
        index, tiles = task
        image, label_map = images[index], targets[index]
        label_map.check_fits(image)
        patches = []
        for tile in tiles:
            crop = image.read(tile.window, channels.normalize)
            labels = label_map.indices(tile.window, summary.classes)
            if crop.valid is not None:
                labels[~crop.valid] = ABSENT
            picks = pixels_of_cells(labels != ABSENT, channels.step)
            labels = labels[picks]
            weights = np.zeros(labels.shape, np.float32)
            core = in_cells(tile.inner, channels.step)
            given = (labels != ABSENT) * label_map.weights(tile.window)[picks]
            weights[core] = given[core] / unit
            if weights.any():
                integrals, _ = IntegralFeatures.build(channels, crop, n_spare)
                patches.append(Patch(index, tile, integrals, labels, weights))
                complete(patches[-1], crop)
        return patches

    tasks = []
    for index, group in groupby(plan, key=lambda entry: entry[0]):
        tiles = [tile for _, tile in group]
        tasks += [(index, tiles[start : start + 4]) for start in range(0, len(tiles), 4)]
    read_all = progress.track(threads.imap(read, tasks), len(tasks), "reading images")
    patches = [patch for group in read_all for patch in group]
    if not patches:
        raise ValueError("No labelled pixel has data: the images are masked wherever y has labels.")
    mean = sum(patch.weights.sum(dtype=float) for patch in patches) / count_cells(patches)
    for patch in patches:
        patch.weights /= mean
    return patches


def count_cells(patches: Sequence[Patch]) -> int:
    return sum(int(np.count_nonzero(patch.weights)) for patch in patches)


def class_counts(patches: Sequence[Patch], n_classes: int) -> NDArray[np.float64]:
    """Return the ``(n_patches, n_classes)`` numbers of cells to train on."""
    counts = [
        np.bincount(patch.labels[patch.weights > 0], minlength=n_classes) for patch in patches
    ]
    return np.array(counts, np.float64)
