"""The believed score: equation (9) of Nowozin (CVPR 2014), and its like for Dice.

A labeling enters through its *totals*, of shape (2, n_classes): the probability that each class
has on its own pixels (``hit``), and their number (``area``). With ``mass`` its probability on all
pixels, a class scores ``scale * hit / (mass + area - overlap * hit)``.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .passes import class_mass, decide, tally

Floats = NDArray[np.float64]
Labels = NDArray[np.int16]
Classes = NDArray[np.bool_]

SCALE_AND_OVERLAP = {"iou": (1.0, 1.0), "dice": (2.0, 0.0)}

# Rules are scaled to stay below this, well inside the range of float16.
LARGEST_COEFFICIENT = 2.0**14


class Pixels(NamedTuple):
    """Probabilities of shape (n_classes, n_pixels), and weights unless they are all one."""

    proba: NDArray[Any]
    weights: Floats | None = None

    @property
    def size(self) -> int:
        return self.proba.size

    def mass(self) -> Floats:
        return class_mass(self.proba, self.weights)


class Labelled(NamedTuple):
    """Probabilities of shape (n_classes, n_pixels); each pixel's weight, true class and image."""

    proba: NDArray[np.float32]
    weights: Floats
    labels: Labels
    images: Floats

    def where(self, chosen: NDArray[np.bool_]) -> "Labelled":
        return Labelled(*(array.compress(chosen, axis=-1) for array in self))

    def true_areas(self) -> Floats:
        return np.bincount(self.labels, self.weights, len(self.proba)).astype(float)


class Rule(NamedTuple):
    """The decision ``argmax(coef * p + intercept)``."""

    coef: NDArray[np.float32]
    intercept: NDArray[np.float32]

    def labels(self, parts: Sequence[Pixels]) -> list[Labels]:
        return [decide(pixels.proba, self.coef, self.intercept) for pixels in parts]

    def totals(self, pixels: Pixels) -> Floats:
        return tally(*pixels, decide(pixels.proba, self.coef, self.intercept))

    def keeping(self, kept: Classes) -> "Rule":
        """Return the rule under which only the ``kept`` classes win."""
        return affine_rule(self.coef, np.where(kept, self.intercept, -np.inf))

    def needing_majority(self, doubted: Classes) -> "Rule":
        """Return the rule under which the ``doubted`` classes win only if more likely than not."""
        steep = self.coef[~doubted].max()
        coef = np.where(doubted, 2 * steep, self.coef)
        return affine_rule(coef, np.where(doubted, -steep, self.intercept))


def affine_rule(coef: Any, intercept: Any = 0.0) -> Rule:
    coef = np.asarray(coef, dtype=np.float32)
    return Rule(coef, np.zeros_like(coef) + np.asarray(intercept, dtype=np.float32))


def totals_of(parts: Sequence[Pixels], labels: Sequence[Labels]) -> Floats:
    totals = [tally(*pixels, said) for pixels, said in zip(parts, labels, strict=True)]
    return np.sum(totals, axis=0)


def has_mass(mass: Floats, unit: float = 1.0) -> NDArray[np.bool_]:
    """Tell which classes are believed to occur: on half a pixel, or on 0.1% of a small input."""
    return (mass > min(unit / 2, mass.sum() / 1000)) | (mass == mass.max())


def class_scores(totals: Floats, mass: Floats, metric: str) -> Floats:
    """Return the score of each class; ``totals`` may have further axes in the middle."""
    scale, overlap = SCALE_AND_OVERLAP[metric]
    size = mass + totals[1] - overlap * totals[0]
    return scale * totals[0] / np.maximum(size, np.finfo(np.float64).tiny)


@dataclass(frozen=True)
class Objective:
    """The weighted mean of the scores of the classes that may be predicted."""

    metric: str
    mass: Floats
    class_weight: Floats
    allowed: NDArray[np.bool_]
    unit: float = 1.0  # the weight of one pixel

    @property
    def weights(self) -> Floats:
        """Return the share of each class in the mean."""
        weights = self.class_weight * self.allowed
        return weights / (weights.sum() or 1.0)

    def value(self, totals: Floats) -> Any:
        return class_scores(totals, self.mass, self.metric) @ self.weights

    def on(self, sample: Pixels) -> "Objective":
        """Return the objective on a sample; with the sample's mass, errors in the ratios cancel."""
        return replace(self, mass=sample.mass())

    def argmax(self) -> Rule:
        """Return the rule that takes the most probable of the allowed classes."""
        return affine_rule(np.ones(len(self.mass)), np.where(self.allowed, 0, -2))

    def gradient(self, totals: Floats) -> Rule:
        """Return the rule that maximises the objective's tangent at ``totals``."""
        scale, overlap = SCALE_AND_OVERLAP[self.metric]
        scores = class_scores(totals, self.mass, self.metric)
        # A tangent holds for less than a pixel when a class has less than that.
        size = np.maximum(self.mass + totals[1] - overlap * totals[0], self.unit)
        coef = self.weights * (scale + overlap * scores) / size
        intercept = -self.weights * scores / size
        counts = coef > 0
        if not counts.any():
            return self.argmax()
        factor = min(1 / coef[counts].min(), LARGEST_COEFFICIENT / coef.max())
        coef, intercept = factor * coef, factor * intercept
        # A class without weight takes what no other wants, the most probable first.
        coef = np.where(counts, coef, 1e-4 * coef[counts].min())
        return affine_rule(coef, np.where(self.allowed, intercept, 2 * intercept.min() - 1))
