"""Folds of the training data: whole images where there are enough, else blocks or strokes."""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage
from skimage.measure import label as connected_regions

from .._model.lattice import UNIT_STEP, blocks
from .._utils.folds import balanced_folds
from .crops import N_FOLDS, TrainingCrop

N_GROUPS = 12
"""The runs of images, or the blocks of one image, that are assigned to the folds."""
LONE_SHARE = 0.01
"""Images make folds only if at most this share of the labels is of classes that one fold holds."""
NEARLY_ALL = 0.9


def assign_folds(
    crops: Sequence[TrainingCrop], n_classes: int, style: str, rng: np.random.Generator
) -> list[NDArray[np.int8]]:
    """Return the fold of each cell of each crop.

    Cells that lie near each other are near copies, so the largest units that will do are held out:
    images, then tiles, and then blocks or strokes.
    """
    if style == "rows":
        return [
            folds_of_rows(crop.labels.ravel(), rng).reshape(crop.labels.shape) for crop in crops
        ]
    counts = np.array([_class_counts(crop, 0, n_classes)[0] for crop in crops])
    _, images = np.unique([crop.image for crop in crops], return_inverse=True)
    for units in (images, np.arange(len(crops))):
        # Neighbours in a sequence are often near copies too, so runs of them stay together.
        n_units = units.max() + 1
        runs = units * min(N_GROUPS, n_units) // n_units
        by_run = np.zeros((runs.max() + 1, n_classes))
        np.add.at(by_run, runs, counts)
        is_lone = np.count_nonzero(by_run, axis=0) == 1
        tolerated = LONE_SHARE if len(by_run) > 2 * N_FOLDS else 0
        if len(by_run) >= N_FOLDS and by_run[:, is_lone].sum() <= tolerated * by_run.sum():
            folds = balanced_folds(by_run, N_FOLDS, rng)[runs].astype(np.int8)
            return list(map(np.broadcast_to, folds, (crop.labels.shape for crop in crops)))
    return _folds_of_regions(crops, n_classes, style, rng)


def folds_of_rows(labels: NDArray[np.int32], rng: np.random.Generator) -> NDArray[np.int8]:
    """Return stratified folds for the rows of a table."""
    order = np.lexsort((rng.random(len(labels)), labels))
    return (np.argsort(order) % N_FOLDS).astype(np.int8)


def _folds_of_regions(
    crops: Sequence[TrainingCrop], n_classes: int, style: str, rng: np.random.Generator
) -> list[NDArray[np.int8]]:
    regions = [_strokes(crop) if style == "strokes" else _blocks(crop) for crop in crops]
    counts = [
        _class_counts(crop, numbers, n_classes)
        for crop, numbers in zip(crops, regions, strict=True)
    ]
    by_region = balanced_folds(np.concatenate(counts), N_FOLDS, rng).astype(np.int8)
    by_crop = np.split(by_region, np.cumsum([len(table) for table in counts])[:-1])
    folds = [table[numbers] for table, numbers in zip(by_crop, regions, strict=True)]

    # A class that lies in one fold is cut into parts, or the fits tested on it would never see it.
    by_fold = np.zeros((N_FOLDS, n_classes))
    np.add.at(by_fold, by_region, np.concatenate(counts))
    for label in np.flatnonzero(by_fold.max(axis=0) > NEARLY_ALL * by_fold.sum(axis=0)):
        for crop, fold in zip(crops, folds, strict=True):
            cells = np.flatnonzero((crop.labels == label) & (crop.weights > 0))
            fold.flat[cells] = np.arange(len(cells)) * N_FOLDS // max(len(cells), 1)
    return folds


def _class_counts(
    crop: TrainingCrop, regions: NDArray[np.intp] | int, n_classes: int
) -> NDArray[np.intp]:
    """Return the ``(n_regions, n_classes)`` numbers of cells to train on."""
    pairs = (regions * n_classes + crop.labels)[crop.weights > 0]
    return np.bincount(pairs, minlength=(np.max(regions) + 1) * n_classes).reshape(-1, n_classes)


def _blocks(crop: TrainingCrop) -> NDArray[np.intp]:
    """Cut a crop into even blocks, and return each cell's."""
    numbers = np.empty(crop.labels.shape, np.intp)
    block_cells = math.ceil(numbers.size / N_GROUPS)
    for number, block in enumerate(blocks(numbers.shape, UNIT_STEP, block_cells)):
        numbers[block] = number
    return numbers


def _strokes(crop: TrainingCrop) -> NDArray[np.intp]:
    """Number the connected strokes. Every other cell goes with the stroke nearest to it."""
    numbers = connected_regions(np.where(crop.weights > 0, crop.labels + 1, 0))
    nearest = ndimage.distance_transform_edt(
        numbers == 0, return_distances=False, return_indices=True
    )
    return numbers[tuple(nearest)].astype(np.intp) - 1
