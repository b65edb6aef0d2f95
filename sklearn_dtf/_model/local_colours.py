"""Placing outlines by the classes' colours around each cell."""

from dataclasses import dataclass
from functools import reduce

import numpy as np
from numpy.typing import NDArray

from .._features.integral_features import IntegralFeatures
from .._inference.energies import softmin
from .._persistence.state import require

MAX_RADIUS, MAX_ROUNDS = 64, 16


@dataclass(frozen=True)
class LocalColours:
    """The model says which classes are there, and the image says where each ends.

    In the window around a cell, each class has a mean colour, and all share one variance. A cell
    then favours the class whose mean is nearest. The means and the cells' classes are estimated in
    turn, as by expectation maximisation.
    """

    radius: int
    """Of the window, in cells."""
    n_rounds: int = 3
    keep: float = 0.5
    """The weight of the model's own energies in the result."""
    trust: float = 0.6
    """The weight of the colours."""
    sharpness: float = 3.0
    """The inverse temperature at which cells are given to classes, to estimate their colours."""
    least_share: float = 0.05
    """A class with a smaller share of the window has no reliable colour there, and is held back."""
    max_gain: float = 3.0
    """The most energy by which colours make a class less likely than the model found it. They place
    outlines, but know nothing of an object that the model has missed."""
    least_count: float = 0.005
    """Added to each class's cells in a window, which limits how far an absent one is held back."""
    least_variance: float = 1e-3
    """In the units of the guide, so that rounding in a flat region decides nothing."""

    @property
    def reach(self) -> int:
        """The cells over which one cell's energies act on another's."""
        return self.radius * self.n_rounds

    def __call__(
        self, energies: NDArray[np.float32], integrals: IntegralFeatures
    ) -> NDArray[np.float32]:
        """Return ``(d, h, w, n_classes)`` unary energies in which the local colours have a say."""
        radii = np.floor(self.radius / integrals.cell_size).astype(int)
        colours = np.ascontiguousarray(np.moveaxis(integrals.guide, -1, 0))
        has_data = np.ones(integrals.shape, np.float32)
        if integrals.valid is not None:
            has_data[~integrals.valid] = 0
        tiny = np.float32(self.least_count)
        sizes = _window_sums(has_data, radii).clip(tiny)
        squares = _window_sums(has_data * _squared_lengths(colours), radii)
        refined = energies
        for _ in range(self.n_rounds):
            members = softmin(np.float32(self.sharpness) * refined)
            counts, distances = np.empty((2, members.shape[-1], *integrals.shape), np.float32)
            unexplained = squares.copy()
            for label in range(len(counts)):
                member = members[..., label] * has_data
                counts[label] = _window_sums(member, radii) + tiny
                mean = _window_sums(member * colours, radii) / counts[label]
                unexplained -= counts[label] * _squared_lengths(mean)
                distances[label] = _squared_lengths(colours - mean)
            variance = unexplained.clip(0) / sizes + np.float32(self.least_variance)
            by_colour = np.float32(self.trust / 2) * distances / variance
            by_colour += np.log(1 + np.float32(self.least_share) * sizes / counts)
            refined = np.float32(self.keep) * energies + np.moveaxis(by_colour, 0, -1)
        return np.minimum(_above_least(refined), _above_least(energies) + np.float32(self.max_gain))

    def check(self) -> None:
        sound = self.radius <= MAX_RADIUS and self.n_rounds <= MAX_ROUNDS
        sound &= min(self.keep, self.sharpness, self.least_share) > 0
        sound &= min(self.least_count, self.least_variance, self.max_gain, self.trust) > 0
        require(sound, "its way to use local colours is impossible")


def _above_least(energies: NDArray[np.float32]) -> NDArray[np.float32]:
    least = reduce(np.minimum, np.moveaxis(energies, -1, 0))
    return np.subtract(energies, least[..., None], order="C")


def _window_sums(values: NDArray[np.float32], radii: NDArray[np.integer]) -> NDArray[np.float32]:
    """Return the sums over a window on the last three axes.

    For such small windows, this is several times as fast as ``scipy.ndimage.uniform_filter``.
    """
    for axis, radius in enumerate(radii, start=-len(radii)):
        if radius:
            lines = np.moveaxis(values, axis, 0)
            sums = lines.copy(order="K")
            for shift in range(1, radius + 1):
                sums[:-shift] += lines[shift:]
                sums[shift:] += lines[:-shift]
            values = np.moveaxis(sums, 0, axis)
    return values


def _squared_lengths(colours: NDArray[np.float32]) -> NDArray[np.float32]:
    return np.einsum("c...,c...->...", colours, colours)
