"""Folds of the training data: whole images where there are enough, else regions or strokes."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from .._graph.lattice import blocks
from .patches import N_FOLDS, Patch, class_counts

N_GROUPS = 3 * N_FOLDS
"""The runs of images, or the blocks of one image, that are dealt."""


def assign_folds(
    patches: Sequence[Patch], n_classes: int, style: str, rng: np.random.Generator
) -> list[NDArray[np.int8]]:
    """Return each patch's folds: by images, or where those will not do by blocks or strokes."""
    if style == "rows":
        return [deal_rows(p.labels.ravel(), rng).reshape(p.labels.shape) for p in patches]
    counts = class_counts(patches, n_classes)
    _, image = np.unique([patch.image for patch in patches], return_inverse=True)
    for units in (image, np.arange(len(patches))):
        # Neighbours in a sequence are often near copies, so runs of them stay together.
        runs = units * min(N_GROUPS, units.max() + 1) // (units.max() + 1)
        by_run = np.zeros((runs.max() + 1, n_classes))
        np.add.at(by_run, runs, counts)
        spread = np.count_nonzero(by_run, axis=0)
        alone = counts.sum(axis=0)[spread == 1].sum() / counts.sum()
        if len(by_run) >= 3 and alone <= (0.01 if len(by_run) >= 2 * N_FOLDS else 0):
            dealt = zip(patches, _deal(by_run, rng)[runs], strict=True)
            return [np.broadcast_to(fold, patch.labels.shape) for patch, fold in dealt]
    return _assign_regions(patches, counts.sum(axis=0), style == "strokes", rng)


def deal_rows(labels: NDArray[np.int32], rng: np.random.Generator) -> NDArray[np.int8]:
    """Deal the rows of a table, class by class."""
    order = np.lexsort((rng.random(len(labels)), labels))
    return (np.argsort(order) % N_FOLDS).astype(np.int8)


def _assign_regions(
    patches: Sequence[Patch], totals: NDArray[np.float64], strokes: bool, rng: np.random.Generator
) -> list[NDArray[np.int8]]:
    groups = []
    counts: list[NDArray[np.float64]] = []
    for patch in patches:
        group = _strokes(patch, totals) if strokes else _regions(patch.labels.shape)
        used = patch.weights > 0
        count = np.zeros((group.max() + 1, len(totals)))
        np.add.at(count, (group[used], patch.labels[used]), 1)
        groups.append(group + sum(len(earlier) for earlier in counts))
        counts.append(count)
    dealt = _deal(np.concatenate(counts), rng)
    folds = [dealt[group] for group in groups]
    _share_out_lone_classes(patches, folds, len(totals))
    return folds


def _regions(shape: tuple[int, ...]) -> NDArray[np.intp]:
    group = np.empty(shape, np.intp)
    for index, block in enumerate(blocks(shape, np.ones(3, np.int32), -(-group.size // N_GROUPS))):
        group[block] = index
    return group


def _strokes(patch: Patch, totals: NDArray[np.float64]) -> NDArray[np.intp]:
    """Number the connected strokes; every other cell goes with the stroke nearest to it."""
    group = np.zeros(patch.labels.shape, np.intp)
    for label in np.flatnonzero(totals):
        own = (patch.labels == label) & (patch.weights > 0)
        group[own] = ndimage.label(own, np.ones((3, 3, 3)))[0][own] + group.max()
    nearest = ndimage.distance_transform_edt(
        group == 0, return_distances=False, return_indices=True
    )
    return group[tuple(nearest)] - 1


def _share_out_lone_classes(
    patches: Sequence[Patch], folds: Sequence[NDArray[np.int8]], n_classes: int
) -> None:
    """Cut a class that lies in one fold into pieces, or the trees tested on it never see it."""
    counts = np.zeros((n_classes, N_FOLDS))
    for patch, fold in zip(patches, folds, strict=True):
        used = patch.weights > 0
        np.add.at(counts, (patch.labels[used], fold[used]), 1)
    for label in np.flatnonzero(counts.max(axis=1) > 0.9 * counts.sum(axis=1)):
        for patch, fold in zip(patches, folds, strict=True):
            own = (patch.labels == label) & (patch.weights > 0)
            fold[own] = np.arange(own.sum()) * N_FOLDS // max(own.sum(), 1)


def _deal(counts: NDArray[np.float64], rng: np.random.Generator) -> NDArray[np.int8]:
    """Give each group to the fold that has least of its classes so far, large groups first."""
    shares = counts / np.maximum(counts.sum(axis=0), 1)
    held = np.zeros((min(N_FOLDS, len(counts)), counts.shape[1]))
    folds = np.zeros(len(counts), np.int8)
    for group in np.argsort(-shares.max(axis=1) * rng.uniform(0.7, 1, len(counts))):
        folds[group] = np.argmin(held @ shares[group] + 1e-6 * held.sum(axis=1))
        held[folds[group]] += shares[group]
    return folds
