"""Which parts of the training images are held in memory while a model is fitted."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from itertools import islice

import numpy as np
from numpy.typing import NDArray

from .._features.integral_features import IntegralFeatures
from .._images.image import Crop, Window, whole
from .._inference.energies import ABSENT
from .._model.lattice import (
    UNIT_STEP,
    Step,
    Tile,
    blocks,
    in_cells,
    lattice_shape,
    overlap,
    window_shape,
)
from .inputs import Inputs, LabelSummary

N_FOLDS = 3
"""Every learner is fitted once more without each fold, so more folds take more time."""
MAX_WHOLE_CELLS = 2**19
"""An image with more cells is read in tiles, each around its labels."""
TILES_PER_WHOLE = 8
MIN_WHOLE_IMAGES = 3
"""An image is only read whole if so many like it fit in memory."""
RARE_CLASS_SIDE = 48
"""The side, in cells, of a crop that is read for the sake of a rare class."""
N_PREVIEWS = 12
"""The settings are chosen, and the channels measured, on so many crops."""
STROKE_MARGIN = 16
"""So many pixels around strokes and points are previewed with them."""
NO_DATA = "No labelled pixel has data: the images are masked wherever y has labels."

Plan = list[tuple[int, Tile]]
"""Tiles, each with the index of its image, in the order of the images."""
Preview = list[tuple[Crop, NDArray[np.int32]]]
"""A few crops from all over the data, each with the class indices of its pixels."""


@dataclass(frozen=True)
class TrainingCrop:
    """The features and labels of one tile, on the lattice."""

    image: int
    tile: Tile
    integrals: IntegralFeatures
    labels: NDArray[np.int32]
    weights: NDArray[np.float32]
    """Zero on the cells that are not trained on: unlabelled, or outside the tile's core."""
    folds: NDArray[np.int8]
    raw: NDArray[np.float32] | None = None
    """The raw predictions: the unary energies of ``init``, and of the learners so far."""

    def out_of_fold(self, predict: Callable[[int], NDArray[np.float32]]) -> NDArray[np.float32]:
        """Return at each cell what ``predict(fold)`` gives there for the cell's own fold."""
        first, *others = np.flatnonzero(np.bincount(self.folds.ravel())).tolist()
        values = predict(first)
        for fold in others:
            values = np.where((self.folds == fold)[..., None], predict(fold), values)
        return values


def read_preview(inputs: Inputs) -> Preview:
    """Read a few crops around labels. They come from all over the data, and show every class."""
    summary = inputs.summary
    margin = UNIT_STEP * (STROKE_MARGIN if inputs.is_sparse else 0)
    plan = plan_tiles(summary, UNIT_STEP, margin, MIN_WHOLE_IMAGES * MAX_WHOLE_CELLS)
    spread_out = np.unique(np.linspace(0, len(plan) - 1, N_PREVIEWS).astype(np.intp))
    may_normalize = inputs.ndim > 0 and inputs.features.normalize is not None
    preview = []
    for index, tile in choose_tiles(plan, spread_out, summary, UNIT_STEP, margin):
        crop, labels = read_tiles(inputs, index, [tile], may_normalize)[0]
        if crop.valid is None or crop.valid.any():
            preview.append((crop, labels))
    if not preview:
        raise ValueError(NO_DATA)
    return preview


def read_tiles(inputs: Inputs, index: int, tiles: list[Tile], with_overview: bool) -> Preview:
    """Return the pixels and class indices of an image's tiles. No data counts as no label."""
    image, label_map = inputs.images[index], inputs.targets[index]
    label_map.check_fits(image)
    found = []
    for tile in tiles:
        crop = image.read(tile.window, with_overview)
        labels = label_map.indices(tile.window, inputs.summary.classes)
        if crop.valid is not None:
            labels[~crop.valid] = ABSENT
        found.append((crop, labels))
    return found


def plan_tiles(
    summary: LabelSummary, step: Step, margin: NDArray[np.integer], max_cells: int
) -> Plan:
    """Return tiles around all labels: one for each image, unless it is large.

    While the painted images are few and small, each is one whole tile. What is measured on them
    then does not change with a new stroke, and all their outlines can be learned from.
    """
    images = summary.labelled_images
    sizes = [math.prod(lattice_shape(summary.shapes[index], step)) for index in images]
    whole_cells = min(MAX_WHOLE_CELLS, max_cells // MIN_WHOLE_IMAGES)
    are_small = max(sizes) <= MAX_WHOLE_CELLS // 2
    are_few = sum(sizes) <= MIN_WHOLE_IMAGES * whole_cells
    plan = []
    for index, n_cells in zip(images, sizes, strict=True):
        shape = summary.shapes[index]
        if summary.style != "dense" and are_small and are_few:
            plan.append((index, Tile(whole(shape), whole(shape))))
            continue
        tile_cells = n_cells if n_cells <= whole_cells else whole_cells // TILES_PER_WHOLE
        for block in blocks(shape, step, tile_cells):
            core = _around_labels(block, summary.labelled_blocks[index], summary.block_shape, step)
            if core is not None:
                plan.append((index, Tile.around(core, margin * step, shape)))
    return plan


def planned_cells(plan: Plan, step: Step) -> list[int]:
    """Return the number of cells in each tile's window."""
    return [math.prod(lattice_shape(window_shape(tile.window), step)) for _, tile in plan]


def choose_tiles(
    plan: Plan,
    chosen: NDArray[np.intp],
    summary: LabelSummary,
    step: Step,
    margin: NDArray[np.integer],
) -> Plan:
    """Return the ``chosen`` tiles, and small parts of others where a fold would lack a class."""
    tiles = [plan[index] for index in np.sort(chosen)]
    if len(tiles) == len(plan):
        return tiles
    for label in np.unique(summary.examples[:, 0]):
        examples = summary.examples[summary.examples[:, 0] == label, 1:]
        in_chosen_images = examples[np.isin(examples[:, 0], [index for index, _ in tiles])]
        covered = (example for example in in_chosen_images if _core_at(tiles, *example))
        n_missing = N_FOLDS - len(list(islice(covered, N_FOLDS)))
        for image, *pixel in examples[np.linspace(0, len(examples) - 1, n_missing, dtype=int)]:
            if _core_at(tiles, image, *pixel):
                continue
            sides = step * RARE_CLASS_SIDE
            starts = pixel // step * step - sides // 2
            around = tuple(map(slice, starts.tolist(), (starts + sides).tolist()))
            core = overlap(_core_at(plan, image, *pixel), around)
            assert core is not None
            tiles.append((int(image), Tile.around(core, margin * step, summary.shapes[image])))
    return sorted(tiles, key=lambda entry: entry[0])


def _core_at(plan: Plan, image: int, *pixel: int) -> Window:
    """Return the core of the tile that holds a pixel, or an empty tuple."""
    at_pixel = tuple(slice(place, place + 1) for place in pixel)
    cores = (tile.core for index, tile in plan if index == image)
    return next((core for core in cores if overlap(core, at_pixel)), ())


def _around_labels(
    window: Window, labelled_blocks: NDArray[np.bool_], block_shape: Step, step: Step
) -> Window | None:
    """Return the smallest part of a window, in whole cells, that holds all its labels."""
    in_blocks = in_cells(window, block_shape)
    found = np.argwhere(labelled_blocks[in_blocks]) + [part.start for part in in_blocks]
    if not len(found):
        return None
    starts = found.min(axis=0) * block_shape // step * step
    stops = np.ceil((found.max(axis=0) + 1) * block_shape / step).astype(int) * step
    return overlap(window, tuple(map(slice, starts.tolist(), stops.tolist())))
