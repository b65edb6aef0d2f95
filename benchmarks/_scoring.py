"""Fitting a model and scoring it image by image, with argmax and with the IoU rule."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sklearn_dtf import IoUDecisionRule

CHUNK = 8


@dataclass(frozen=True)
class Scores:
    """Confusion matrices of the argmax and of the rule, and the argmax's believed right pixels."""

    confusions: NDArray[np.int64]
    believed: float

    def __add__(self, other: "Scores") -> "Scores":
        return Scores(self.confusions + other.confusions, self.believed + other.believed)

    def figures(self) -> list[float]:
        """Return, in percent, accuracy and mean IoU of each decision, then believed accuracy."""
        figures = []
        for confusion in self.confusions:
            right = np.diag(confusion)
            union = confusion.sum(axis=0) + confusion.sum(axis=1) - right
            figures += [right.sum() / confusion.sum(), np.mean(right[union > 0] / union[union > 0])]
        return [100 * value for value in (*figures, self.believed / self.confusions[0].sum())]

    def __str__(self) -> str:
        return describe(self.figures())


def describe(figures: Any) -> str:
    return "argmax {:5.2f} / {:5.2f}   rule {:5.2f} / {:5.2f}   believed {:5.2f}".format(*figures)


def total(scores: Iterable[Scores]) -> Scores:
    first, *others = scores
    return sum(others, first)


def score_marginals(
    marginals: Sequence[Any], y: Sequence[Any], classes: NDArray[Any], rule: Any = None
) -> list[Scores]:
    """Score each image. Without a ``rule``, one is fitted on these marginals, without labels."""
    rule = rule or IoUDecisionRule(classes=classes).fit(marginals)
    scores, n = [], len(classes)
    for own, decided, labels in zip(marginals, rule.predict(marginals), y, strict=True):
        scored = np.isin(labels, classes)
        truth = np.searchsorted(classes, labels[scored])
        best = own.argmax(axis=-1)
        guesses = (best[scored], np.searchsorted(classes, decided[scored]))
        confusions = [np.bincount(truth * n + g, minlength=n * n).reshape(n, n) for g in guesses]
        believed = np.take_along_axis(own, best[..., None], -1)[scored].sum(dtype=np.float64)
        scores.append(Scores(np.array(confusions), believed))
    return scores


def score_model(predict_proba: Any, rule: Any, X: Sequence[Any], y: Sequence[Any]) -> list[Scores]:
    """Score each image, holding the marginals of only a few at a time."""
    scores = []
    for start in range(0, len(X), CHUNK):
        marginals = predict_proba(list(X[start : start + CHUNK]))
        scores += score_marginals(marginals, list(y[start : start + CHUNK]), rule.classes_, rule)
    return scores


def score_pipeline(pipeline: Any, X: Sequence[Any], y: Sequence[Any]) -> list[Scores]:
    return score_model(pipeline[0].predict_proba, pipeline[-1], X, y)
