"""Believed and actual scores of a stream of decisions."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._images.label_pairs import NO_PAIRS, count_pair
from .._validation.labels import encode_labels, read_labels
from .input.aligned import Aligned
from .objective import Floats, class_scores, has_mass
from .passes import class_mass, tally
from .scopes import Decided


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


def measure(
    decided: Iterable[Decided],
    classes: NDArray[Any],
    y: Aligned | None,
    weight: Aligned | None,
    ignore_label: Any,
) -> tuple[Areas, Areas | None, float]:
    """Return the believed areas, the actual ones, and the believed accuracy.

    With ``y``, only labelled pixels count, and labels of ``y`` that are no class follow the
    classes in the actual areas.
    """
    believed, n_decisions = np.zeros((3, len(classes))), 0.0
    channels, pairs, multilabel = np.zeros((3, len(classes))), NO_PAIRS, False
    for block, labels in decided:
        weights = np.ones(labels.shape[-1]) if weight is None else weight.weights(block)
        multilabel = labels.ndim == 2
        if multilabel:
            weights = np.broadcast_to(weights, labels.shape)
        if y is not None:
            truth, name = y.labels(block).T, block.place.name("y")
            values, labelled = read_labels(truth, ignore_label, name)
            weights = weights * labelled
            if multilabel:
                is_true = encode_labels(values, labelled, np.arange(2), name) == 1
                channels += _channel_areas(is_true, labels, weights)
            else:
                said = classes[labels]
                pairs += count_pair(truth, said, weights, ignore_label, block.place.name())[0]
        n_decisions += weights.sum()
        if multilabel:
            believed += _channel_areas(block.proba, labels, weights)
        else:
            believed[::2] += tally(block.proba, weights, labels)
            believed[1] += class_mass(block.proba, weights)
    if n_decisions == 0:
        raise ValueError(
            "There are no pixels to score: X is empty, or every pixel is masked, has ignore_label "
            "or has zero weight."
        )
    both, true, predicted = believed
    wrong = (true + predicted - 2 * both).sum() if multilabel else n_decisions - both.sum()
    true = true * (has_mass(true, 1.0 if weight is None else 0.0) | (predicted > 0))
    pairs.check_coding(ignore_label, classes.tolist())
    counts = dict(zip(classes.tolist(), channels.T, strict=True)) | pairs.counts(ignore_label)
    actual = None if y is None else Areas(*np.array(list(counts.values())).T)
    return Areas(both, true, predicted), actual, float(1 - wrong / n_decisions)


def _channel_areas(truth: NDArray[Any], said: NDArray[np.bool_], weights: Floats) -> Floats:
    return np.stack([(area * weights).sum(axis=1) for area in (truth * said, truth, said)])
