"""What a fit tells of its result: held-out marginals, a score, and whether it learned anything."""

import warnings
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from .._graph.lattice import Tile
from .._learning.marginal_factors import ByPatch
from .._model.fitted_field import Field
from .._model.labelling import Labeller
from .._prediction.out_of_fold import HeldOut
from .._prediction.tiling import Compute
from .._runtime.run import Run
from .._training_set.cell_sample import confusion
from .._training_set.label_summary import LabelSummary
from .._training_set.training_set import TrainingSet
from .settings import Settings

MIN_VALIDATED = 40
"""Cells of a typical class."""
SCORED_CELLS = 1_000_000


@dataclass(frozen=True)
class Outcome:
    data: TrainingSet
    field: Field
    settings: Settings
    """With every choice filled in."""
    held_out: ByPatch | None
    """The marginals on a patch's lattice, from learners that have not seen its labels."""
    score: float
    """The held-out mean IoU, or NaN."""


def by_image(
    data: TrainingSet, marginals: ByPatch, labeller: Labeller, n_images: int, run: Run
) -> list[Compute]:
    """Return for each training image what gives its held-out marginals."""
    tiles: list[list[tuple[Tile, NDArray[np.float32]]]] = [[] for _ in range(n_images)]
    results = run.threads.imap(marginals, range(n := len(data.patches)))
    for patch, own in zip(
        data.patches, run.progress.track(results, n, "held-out marginals"), strict=True
    ):
        tiles[patch.image].append((patch.tile, own))
    return [HeldOut(labeller, own) for own in tiles]


def can_validate(data: TrainingSet) -> bool:
    """Tell whether there are labels enough for a held-out score to mean something."""
    return len(data.folds) > 1 and bool(np.median(data.counts[data.counts > 0]) >= MIN_VALIDATED)


def confusion_of(data: TrainingSet, marginals: ByPatch, run: Run) -> NDArray[np.float64]:
    """Return the weights of cells by their class and by their most probable one."""

    def count(index: int) -> NDArray[np.float64]:
        patch = data.patches[index]
        used = patch.weights > 0
        found = marginals(index)[used].argmax(axis=1)
        return confusion(patch.labels[used], found, patch.weights[used], data.n_classes)

    every = -(-sum(patch.labels.size for patch in data.patches) // SCORED_CELLS)
    return np.sum(run.threads.map(count, range(0, len(data.patches), every)), axis=0)


def mean_iou(counts: NDArray[np.float64]) -> float:
    present, right = counts.any(axis=1), np.diag(counts)
    return float(
        np.mean(right[present] / (counts.sum(axis=0) + counts.sum(axis=1) - right)[present])
    )


def warn_of_failure(data: TrainingSet, counts: NDArray[np.float64], summary: LabelSummary) -> None:
    """Warn if a labelled class was never trained on, or if the cells all get one class."""
    if (lost := (summary.counts > 0) & (data.counts == 0)).any():
        warnings.warn(
            f"The classes {summary.classes[lost].tolist()} have no cell to be learned from: their "
            "pixels are masked in the images, or lie between the lattice's points. Label more of "
            "them, or use a smaller stride.",
            stacklevel=2,
        )
    if counts.any(axis=1).sum() > 1 and counts.any(axis=0).sum() == 1:
        warnings.warn(
            "The fit learned nothing that tells the classes apart, and gives every labelled pixel "
            "the same class. Check that the labels belong to these images, or add more labels.",
            stacklevel=2,
        )
