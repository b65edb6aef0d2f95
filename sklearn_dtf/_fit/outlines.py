"""Moving the outlines that a model gives a painted image onto that image's edges.

Strokes in the middle of objects teach "the middle of an object". No stroke says where a class ends,
so the image must.
"""

import math
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage
from skimage.segmentation import watershed

from .._features.integral_features import IntegralFeatures
from .._inference.energies import ABSENT
from .._model.lattice import in_cells
from .._utils.progress import Run
from .training_set import RawPredictions, TrainingSet

RADIUS = 6
"""An outline may move by about so many pixels: people keep their brush that far from it."""
RIDGE = 0.8
"""Of a structure thinner than that, what lies deeper than this share of its depth is kept."""
SMOOTHING = 0.5
"""In cells, of the image before its gradient is taken."""
FEW_CELLS = 1200
"""Beyond so many painted cells the prior fades, since corrections then show what is no object."""
LEAST_AREA = 0.02
"""Added to each class's share of the area, so that a small one is not ruled out."""
OUTLINE_CELLS = 600
"""So many cells beside the outlines of each crop are learned from."""
OUTLINE_SHARE = 0.3
"""Their share of the weight. They are guesses, so the strokes keep most of it."""


def radius_in_cells(data: TrainingSet) -> int:
    """Return how far an outline may move on the lattice."""
    return max(math.ceil(RADIUS / data.layout.stride), 2)


def add_outlines(
    data: TrainingSet, energies: RawPredictions, area_weight: float, run: Run
) -> TrainingSet:
    """Return the painted set with labels on both sides of the outlines that ``energies`` give.

    People paint as much of a small class as of the ground, so a model of the first strokes finds
    that class wherever it is uncertain. Such regions must not be learned. So the classes' shares of
    the area count as a prior here, with ``area_weight``, and the cells it changes are labelled.
    """
    radius = radius_in_cells(data)
    likeliest = [of_crop.argmin(axis=-1) for of_crop in energies]
    areas = np.bincount(np.concatenate(likeliest, axis=None), minlength=data.n_classes)
    area_weight *= min(FEW_CELLS / data.n_cells, 1) ** 2
    prior = np.float32(-area_weight * np.log(areas / areas.sum() + LEAST_AREA))

    def snap(index: int) -> tuple[NDArray[np.int32], NDArray[np.bool_]]:
        crop = data.crops[index]
        found = (energies[index] + prior).argmin(axis=-1)
        labels, is_free = snap_to_edges(found, crop.labels, crop.integrals, radius)
        is_free |= (labels != likeliest[index]) & (labels != ABSENT) & (crop.labels == ABSENT)
        in_core = np.zeros_like(is_free)
        in_core[in_cells(crop.tile.inner, data.featurizer.channels.step)] = True
        is_free &= in_core
        # A cell's draw does not depend on the strokes, so one more of them changes few cells.
        draws = run.restarted(index).rng.random(labels.shape)
        return labels, is_free & (draws < OUTLINE_CELLS / max(is_free.sum(), 1))

    snapped = run.threads.map(snap, range(len(data.crops)))
    n_chosen = sum(np.count_nonzero(chosen) for _, chosen in snapped)
    of_strokes = sum(np.sum(crop.weights * data.class_weights[crop.labels]) for crop in data.crops)
    weight = of_strokes * OUTLINE_SHARE / (1 - OUTLINE_SHARE) / max(n_chosen, 1)
    # These cells are a fair sample of the outlines, so the class weights are not meant for them.
    weights = np.asarray(weight / data.class_weights, np.float32)
    crops = tuple(
        replace(
            crop,
            labels=np.where(chosen, labels, crop.labels),
            weights=np.where(chosen, weights[labels], crop.weights),
        )
        for crop, (labels, chosen) in zip(data.crops, snapped, strict=True)
    )
    return replace(data, crops=crops)


def snap_to_edges(
    found: NDArray[np.integer],
    painted: NDArray[np.int32],
    integrals: IntegralFeatures,
    radius: int,
) -> tuple[NDArray[np.int32], NDArray[np.bool_]]:
    """Return the labels after a watershed, and the cells that it was free to label.

    The watershed starts from the ``painted`` cells and from the insides of the regions of
    ``found``. It floods the image's gradient, and so its basins meet on the image's edges.
    """
    has_data = np.ones(found.shape, bool) if integrals.valid is None else integrals.valid
    is_seed = (_insides(found, integrals.cell_size, radius) & has_data) | (painted != ABSENT)
    markers = np.where(is_seed, np.where(painted == ABSENT, found, painted) + 1, 0)
    is_free = ~is_seed & has_data
    flooded = ndimage.binary_dilation(is_free) & has_data
    basins = watershed(_gradient(integrals), np.where(flooded, markers, 0), mask=flooded)
    labels = np.where(is_free, basins, markers).astype(np.int32) - 1
    return labels, is_free & (labels != ABSENT)


def _insides(
    labels: NDArray[np.integer], cell_size: NDArray[np.float64], radius: int
) -> NDArray[np.bool_]:
    """Return the cells that lie ``radius`` deep in their region, or in the middle of a thin one.

    Along an axis whose cells are thicker than an outline may move, nothing is compared.
    """
    neighbours = np.where(cell_size <= radius - 1, 3, 1)
    depth = np.ones(labels.shape, np.int8)
    highest = lowest = labels.astype(np.int16)
    for _ in range(radius):
        highest = ndimage.maximum_filter(highest, neighbours)
        lowest = ndimage.minimum_filter(lowest, neighbours)
        depth[highest == lowest] += 1
    inside = depth >= radius
    window = (neighbours - 1) * radius + 1
    for label in np.unique(labels):
        is_label = labels == label
        deepest = ndimage.maximum_filter(np.where(is_label, depth, 0), window)
        inside |= is_label & (depth >= RIDGE * deepest)
    return inside


def _gradient(integrals: IntegralFeatures) -> NDArray[np.float32]:
    """Return the squared length of the gradient of the image's principal components."""
    smooth = ndimage.gaussian_filter(integrals.guide, [*(SMOOTHING / integrals.cell_size), 0])
    squares = np.zeros(integrals.shape, np.float32)
    for axis in np.flatnonzero(np.greater(integrals.shape, 1)):
        slopes = np.gradient(smooth, integrals.cell_size[axis], axis=axis)
        squares += np.square(slopes).sum(axis=-1)
    return squares
