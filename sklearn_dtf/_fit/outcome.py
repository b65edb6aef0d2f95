"""What a fit gives: the field, its held-out marginals and score, and warnings of failure."""

import math
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._inference.energies import Energies
from .._model.factors import place_factors
from .._model.fitted_field import Field
from .._model.labelling import Labeller
from .._model.lattice import Tile
from .._model.out_of_fold import HeldOut
from .._model.tiling import Compute
from .._utils.progress import Run
from .._utils.wording import remedy
from .training_set import TrainingSet

MIN_VALIDATED = 40
"""A held-out score means something if a typical class has so many cells."""
SCORED_CELLS = 500_000

ByCrop = Callable[[int], NDArray[np.float32]]
"""From the index of a training crop, to values for each class on its lattice."""


@dataclass(frozen=True)
class Outcome:
    field: Field
    pairwise_sigma: float
    held_out: ByCrop
    """The marginals from learners that have not seen the cells' labels. It may be called only if
    ``Settings.holds_out`` asked for them, since those learners are otherwise not always fitted."""
    score: float = math.nan
    """The held-out mean IoU."""


def marginals_from(field: Field, data: TrainingSet, unary: ByCrop) -> ByCrop:
    """Return what gives the field's marginals on a crop, with other unary energies than its own."""

    def marginals(index: int) -> NDArray[np.float32]:
        integrals = data.crops[index].integrals
        factors = place_factors(field.factor_types, integrals)
        return field.inference(Energies(field.refined(unary(index), integrals), factors))

    return marginals


def by_image(
    data: TrainingSet, marginals: ByCrop, labeller: Labeller, n_images: int, run: Run
) -> list[Compute]:
    """Return for each training image what gives its held-out marginals on the pixels."""
    tiles: list[list[tuple[Tile, NDArray[np.float32]]]] = [[] for _ in range(n_images)]
    results = run.threads.imap(marginals, range(len(data.crops)))
    results = run.progress.track(results, len(data.crops), "held-out marginals")
    for crop, of_crop in zip(data.crops, results, strict=True):
        tiles[crop.image].append((crop.tile, of_crop))
    return [HeldOut(labeller, of_image) for of_image in tiles]


def can_validate(data: TrainingSet) -> bool:
    """Tell whether there are labels enough for a held-out score to mean something."""
    return len(data.folds) > 1 and bool(np.median(data.counts[data.counts > 0]) >= MIN_VALIDATED)


def confusion_matrix(data: TrainingSet, probabilities: ByCrop, run: Run) -> NDArray[np.float64]:
    """Return the weights of the labelled cells, by their class and by their most probable one."""

    def count(index: int) -> NDArray[Any]:
        crop = data.crops[index]
        used = crop.weights > 0
        pairs = crop.labels[used] * data.n_classes + probabilities(index)[used].argmax(axis=1)
        return np.bincount(pairs, crop.weights[used], data.n_classes**2)

    every = math.ceil(sum(crop.labels.size for crop in data.crops) / SCORED_CELLS)
    counts = run.threads.map(count, range(0, len(data.crops), every))
    return np.sum(counts, axis=0).reshape(data.n_classes, data.n_classes)


def mean_iou(confusion: NDArray[np.float64]) -> float:
    """Return the mean IoU of the classes that have labels."""
    intersections = np.diag(confusion)
    unions = confusion.sum(axis=0) + confusion.sum(axis=1) - intersections
    present = confusion.any(axis=1)
    return float(np.mean(intersections[present] / unions[present]))


def warn_of_nothing_learned() -> None:
    warnings.warn(
        "The fit learned nothing that tells the classes apart, and gives every labelled pixel "
        "the same class. Check that the labels belong to these images, or add more labels.",
        stacklevel=2,
    )


def warn_of_lost_classes(classes: Sequence[Any]) -> None:
    """Warn of classes that are labelled, but have no cell in the training set."""
    if classes:
        finer = remedy(python=", or use a smaller stride", command="")
        warnings.warn(
            f"The classes {classes} have no cell to be learned from: their pixels have no data in "
            f"the images, or lie between the lattice's points. Label more of them{finer}.",
            stacklevel=2,
        )
