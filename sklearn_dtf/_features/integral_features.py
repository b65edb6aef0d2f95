"""A crop as the trees see it: integral images of its planes."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from .._images.image import Crop
from .._runtime.padding import padded_zeros
from .boxes import respond
from .channels import Channels, Planes
from .filters import pool
from .integrals import N_KNOTS, integrate
from .regions import smooth_within_edges

CONTEXT_REGIONS = ((8.0, 0.3), (30.0, 1.0))
"""The reach and contrast of the regions over which earlier marginals are averaged."""
PROBABILITY_KNOTS = np.linspace(0, 1, N_KNOTS, dtype=np.float32)


def n_context_planes(n_classes: int) -> int:
    """Count the planes that show earlier marginals. Of two classes, one says all."""
    return (1 + len(CONTEXT_REGIONS)) * (n_classes if n_classes > 2 else 1)


@dataclass(frozen=True)
class IntegralFeatures:
    sums: NDArray[np.uint32]
    """``(n_planes, d, h + 1, w + 1)``: the channels' planes, then room for context."""
    counts: NDArray[np.uint32] | None
    """The integral image of ``valid``."""
    valid: NDArray[np.bool_] | None
    guide: NDArray[np.float32]
    """``(d, h, w, n_components)``."""
    cell_size: NDArray[np.float64]

    @classmethod
    def blank(
        cls,
        n_planes: int,
        valid: NDArray[np.bool_] | None,
        guide: NDArray[np.float32],
        cell_size: NDArray[np.float64],
    ) -> Self:
        """Return a scene of zeros, with the padding around its arrays that kernels rely on."""
        d, h, w, _ = guide.shape
        counts = None
        if valid is not None:
            counts = padded_zeros(1, d, h + 1, w + 1).view(np.uint32)
            counts[0, :, 1:, 1:] = valid.cumsum(0).cumsum(1).cumsum(2)
        sums = padded_zeros(n_planes, d, h + 1, w + 1).view(np.uint32)
        return cls(sums, counts, valid, guide, cell_size)

    @classmethod
    def build(cls, channels: Channels, crop: Crop, n_spare: int = 0) -> tuple[Self, Planes]:
        """Return the scene, and the components at full resolution."""
        planes, components, valid = channels.planes(crop)
        d, h, w = planes[0].shape
        guide = np.empty((d, h, w, len(components)), np.float32)
        for index, component in enumerate(components):
            guide[..., index] = pool(component, channels.step)
        integrals = cls.blank(len(planes) + n_spare, valid, guide, channels.cell_size)
        integrals.write(0, planes, channels.knots)
        return integrals, components

    @property
    def shape(self) -> tuple[int, ...]:
        return self.guide.shape[:3]

    def write(
        self,
        first: int,
        planes: Iterable[NDArray[np.float32]],
        knots: Iterable[NDArray[np.float32]],
    ) -> None:
        mask = None if self.valid is None else self.valid.view(np.uint8)
        for index, (plane, own) in enumerate(zip(planes, knots, strict=True), start=first):
            integrate(plane, own, mask, self.sums[index])

    def show(self, marginals: NDArray[np.float32]) -> None:
        """Put ``(d, h, w, n_classes)`` marginals, and their means by region, in the last planes."""
        shown = marginals if marginals.shape[3] > 2 else marginals[..., :1]
        views = [shown] + [
            smooth_within_edges(shown, self.guide, self.valid, self.cell_size, *region)
            for region in CONTEXT_REGIONS
        ]
        planes = [plane for view in views for plane in np.moveaxis(view, -1, 0)]
        self.write(len(self.sums) - len(planes), planes, [PROBABILITY_KNOTS] * len(planes))

    def respond(self, tests: NDArray[np.int32], cells: NDArray[np.int32]) -> NDArray[np.float32]:
        """Return the ``(n_tests, n_cells)`` responses at ``(n_cells, 3)`` cells."""
        return respond(self.sums, self.counts, tests, cells)
