"""Feature maps of earlier marginals: those of ``init``, of an extractor's head, or of a stage."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from .._persistence.state import require
from .family import FeatureMap
from .integral_features import IntegralFeatures
from .integrals import N_KNOTS
from .invariants import are_sound, local_shape
from .pyramid import Gridded
from .regions import WithinEdges

PROBABILITY_KNOTS = np.linspace(0, 1, N_KNOTS, dtype=np.float32)
SIGNED_KNOTS = np.sinh(np.linspace(-3, 3, N_KNOTS, dtype=np.float32)) / np.float32(np.sinh(3))
SCALES = (1.0, 2.5, 6.0)
MAX_SHAPED_CLASSES = 5
"""With more, the shapes of each class's marginals cost more than they add."""


@dataclass(frozen=True)
class Context:
    """The marginals, their means over regions, and their shapes; by view, and then by class."""

    n_classes: int
    ndim: int
    scales: tuple[float, ...] = ()
    """In cells. At each: the blurred marginals, their slope, and their curvatures."""
    least: float = 1.2
    """The samples that a blur must span on its grid."""
    distances: tuple[float, ...] = (8.0, 30.0)
    contrasts: tuple[float, ...] = (0.3, 1.0)
    """How far in cells, and across what contrast, each of the regions reaches."""

    @classmethod
    def for_classes(cls, n_classes: int, ndim: int) -> Self:
        """Return the context of a new model. A volume has no room for the widest scale."""
        if not ndim or n_classes > MAX_SHAPED_CLASSES:
            return cls(n_classes, ndim)
        return cls(n_classes, ndim, SCALES[:-1] if ndim == 3 else SCALES)

    @property
    def n_shown(self) -> int:
        """The classes that are shown. Of two, one says all."""
        return self.n_classes if self.n_classes > 2 else 1

    @property
    def n_maps(self) -> int:
        return (1 + len(self.distances) + len(self.scales) * (2 + self.ndim)) * self.n_shown

    def show(self, marginals: NDArray[np.float32], integrals: IntegralFeatures, first: int) -> None:
        """Write the feature maps of ``(d, h, w, n_classes)`` marginals, from ``first`` on."""
        shown = marginals[..., : self.n_shown]
        views = [shown] + [
            WithinEdges(integrals.guide, integrals.cell_size, *reach).means(shown, integrals.valid)
            for reach in zip(self.distances, self.contrasts, strict=True)
        ]
        for label in range(self.n_shown):
            maps = [(view[..., label], PROBABILITY_KNOTS) for view in views]
            maps += self._shapes(np.ascontiguousarray(shown[..., label]), integrals)
            for view, (feature_map, knots) in enumerate(maps):
                integrals.write(first + view * self.n_shown + label, feature_map, knots)

    def check(self) -> None:
        sound = len(self.distances) == len(self.contrasts) and are_sound(self.scales, self.least)
        require(sound and min((1, *self.distances, *self.contrasts)) > 0, "a region is impossible")

    def _shapes(
        self, marginal: FeatureMap, integrals: IntegralFeatures
    ) -> Iterator[tuple[FeatureMap, NDArray[np.float32]]]:
        """Yield feature maps with their knots, which span what a sharp edge or line would give."""
        base = Gridded(marginal, (1, 1, 1), integrals.cells, tuple(integrals.cell_size.tolist()))
        for sigma in self.scales:
            smooth = base.blurred(sigma, self.least)
            _, slope, curvatures = local_shape(smooth)
            knots = [PROBABILITY_KNOTS, PROBABILITY_KNOTS * np.float32(0.4 / sigma)]
            knots += [SIGNED_KNOTS * np.float32(0.5 / sigma**2)] * self.ndim
            for values, edges in zip([smooth.values, slope, *curvatures], knots, strict=True):
                yield smooth.holding(values).on(base.step).values, edges
