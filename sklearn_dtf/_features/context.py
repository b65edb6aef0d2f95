"""Planes that show earlier marginals: those of ``init``, of the linear part, or of a stage."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from .._validation.state import require
from .integral_features import IntegralFeatures
from .integrals import N_KNOTS
from .regions import smooth_within_edges

PROBABILITY_KNOTS = np.linspace(0, 1, N_KNOTS, dtype=np.float32)


@dataclass(frozen=True)
class Context:
    """The marginals themselves, then their means over regions; by view, and then by class."""

    n_classes: int
    distances: tuple[float, ...] = (8.0, 30.0)
    contrasts: tuple[float, ...] = (0.3, 1.0)
    """How far in cells, and across what contrast, each of the regions reaches."""

    @property
    def n_shown(self) -> int:
        """The classes that are shown. Of two, one says all."""
        return self.n_classes if self.n_classes > 2 else 1

    @property
    def n_planes(self) -> int:
        return (1 + len(self.distances)) * self.n_shown

    def show(self, marginals: NDArray[np.float32], integrals: IntegralFeatures) -> None:
        """Write the planes of ``(d, h, w, n_classes)`` marginals to the last of ``integrals``."""
        shown = marginals[..., : self.n_shown]
        views = [shown] + [
            smooth_within_edges(shown, integrals.guide, integrals.valid, integrals.cell_size, *own)
            for own in zip(self.distances, self.contrasts, strict=True)
        ]
        planes = [plane for view in views for plane in np.moveaxis(view, -1, 0)]
        for index, plane in enumerate(planes, start=-len(planes)):
            integrals.write(index, plane, PROBABILITY_KNOTS)

    def check(self) -> None:
        sound = len(self.distances) == len(self.contrasts)
        require(sound and min((1, *self.distances, *self.contrasts)) > 0, "a region is impossible")
