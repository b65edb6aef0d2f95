"""What a fit can tell about its own result: a held-out score, and whether it learned anything."""

import warnings
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._learning.members import Members
from .._training_set.patches import class_counts
from .bench import Bench, ByPatch

SCORED_CELLS = 1_000_000
PROBE_CELLS = 20_000


def confusion_of_marginals(bench: Bench, held_out: ByPatch) -> NDArray[np.float64]:
    """Return the weights of cells by their class and by the class that held-out marginals give."""
    data = bench.data

    def count(index: int) -> NDArray[np.float64]:
        patch = data.patches[index]
        used = patch.weights > 0
        found = held_out(index)[used].argmax(axis=1)
        return confusion(patch.labels[used], found, patch.weights[used], data.n_classes)

    every = -(-sum(patch.labels.size for patch in data.patches) // SCORED_CELLS)
    return np.sum(bench.run.threads.map(count, range(0, len(data.patches), every)), axis=0)


def confusion_of_unary(bench: Bench, members: Members) -> NDArray[np.float64]:
    """Return the same without the factors, from a sample: it is quick where labels are few."""
    sample = bench.data.draw(PROBE_CELLS, np.random.default_rng(bench.seed))
    found = members.on_sample(sample).argmin(axis=1)
    return confusion(sample.labels, found, sample.weights, bench.data.n_classes)


def confusion(
    labels: NDArray[np.integer], found: NDArray[np.integer], weights: NDArray[np.floating], n: int
) -> NDArray[np.float64]:
    return np.bincount(labels * n + found, weights, n * n).reshape(n, n).astype(np.float64)


def class_ious(counts: NDArray[np.float64]) -> NDArray[np.float64]:
    """Return the IoU of each class that is labelled."""
    present, right = counts.any(axis=1), np.diag(counts)
    return right[present] / (counts.sum(axis=0) + counts.sum(axis=1) - right)[present]


def warn_of_failure(
    bench: Bench, counts: NDArray[np.float64], labelled: NDArray[np.bool_], classes: NDArray[Any]
) -> None:
    """Warn if a ``labelled`` class was never trained on, or if the cells all get one class."""
    lost = labelled & ~class_counts(bench.data.patches, len(classes)).any(axis=0)
    if lost.any():
        warnings.warn(
            f"The classes {classes[lost].tolist()} have no cell to be learned from: their pixels "
            "are masked in the images, or lie between the lattice's points. Label more of them, "
            "or use a smaller stride.",
            stacklevel=2,
        )
    if counts.any(axis=1).sum() > 1 and counts.any(axis=0).sum() == 1:
        warnings.warn(
            "The fit learned nothing that tells the classes apart, and gives every labelled pixel "
            "the same class. Check that the labels belong to these images, or add more labels.",
            stacklevel=2,
        )
