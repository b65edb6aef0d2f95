"""Believed and actual scores of a stream of decisions."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._images.label_pairs import NO_PAIRS, count_pair
from .._utils.labels import UNLABELLED, read_labels
from .input.chunks import item_name
from .input.labels import pixel_weights, true_indices
from .objective import Floats, class_scores, has_mass
from .passes import class_mass, tally
from .scopes import Decider


@dataclass(frozen=True)
class Areas:
    """The area of each class in both truth and prediction, in the truth, and in the prediction."""

    both: Floats
    true: Floats
    predicted: Floats

    def scores(self, metric: str) -> Floats:
        """Return each class's score; NaN if it is in neither the truth nor the prediction."""
        scores = class_scores(np.stack([self.both, self.predicted]), self.true, metric)
        return np.where((self.true > 0) | (self.predicted > 0), scores, np.nan)

    def mean_score(self, metric: str) -> float:
        scores = self.scores(metric)
        return np.nan if np.isnan(scores).all() else float(np.nanmean(scores))


def measure(decider: Decider, ignore_label: Any, n_jobs: int | None) -> tuple[Areas, Areas, float]:
    """Return the believed areas, the actual ones, and the believed accuracy.

    With ``y``, only labelled pixels count, and labels of ``y`` that are no class follow the
    classes in the actual areas. Without, the actual areas are zero.
    """
    marginals = decider.marginals
    classes, multilabel = marginals.classes, marginals.kind == "multilabel"
    believed, channels = np.zeros((2, 3, len(classes)))
    pairs, n_decisions = NO_PAIRS, 0.0
    for chunk, labels in decider.decisions(n_jobs):
        proba, given = decider.read(chunk).proba, pixel_weights(chunk)
        weights = np.full(labels.shape, 1.0 if given is None else given)
        if chunk.y is not None and multilabel:
            truth = true_indices(chunk, marginals, ignore_label)
            weights[truth == UNLABELLED] = 0
            channels += _channel_areas(truth == 1, labels, weights)
        elif chunk.y is not None:
            truth, name = chunk.pixels(chunk.y)[0], item_name(chunk.item)
            weights[~read_labels(truth, ignore_label, item_name(chunk.item, "y"))[1]] = 0
            pairs += count_pair(truth, classes[labels], weights, ignore_label, name)[0]
        n_decisions += weights.sum()
        if multilabel:
            believed += _channel_areas(proba, labels, weights)
        else:
            believed[::2] += tally(proba, weights, labels)
            believed[1] += class_mass(proba, weights)
    if n_decisions == 0:
        raise ValueError(
            "There are no pixels to score: X is empty, or every pixel is masked, has ignore_label "
            "or has zero weight."
        )
    both, true, predicted = believed
    wrong = (true + predicted - 2 * both).sum() if multilabel else n_decisions - both.sum()
    unit = 1.0 if marginals.sample_weight is None else 0.0
    true = np.where(has_mass(true, unit) | (predicted > 0), true, 0)
    pairs.check_coding(ignore_label, classes.tolist())
    counts = dict(zip(classes.tolist(), channels.T, strict=True)) | pairs.counts(ignore_label)
    actual = Areas(*np.array(list(counts.values())).T)
    return Areas(both, true, predicted), actual, float(1 - wrong / n_decisions)


def _channel_areas(truth: NDArray[Any], said: NDArray[np.bool_], weights: Floats) -> Floats:
    return np.stack([(area * weights).sum(axis=1) for area in (truth * said, truth, said)])
