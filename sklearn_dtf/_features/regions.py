"""Means over the region around each cell, which stop at the image's edges."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from .family import Family, FeatureMaps, MapName, Material
from .filters import N_TEXTURES, spread

Weights = NDArray[np.bool_] | NDArray[np.float32] | None


@dataclass(frozen=True)
class Regions(Family):
    """The components' means, then those of the finest textures."""

    textured: bool = True
    distance: float = 12.0
    contrast: float = 0.35
    """How far in cells, and across what contrast, a cell's region reaches."""
    kind: str = "region"

    def names(self, ndim: int, n_components: int) -> list[MapName]:
        names = [MapName(self.kind, component, 0) for component in range(n_components)]
        return names + [MapName(self.kind, 0, 1 + k) for k in range(N_TEXTURES * self.textured)]

    def feature_maps(self, material: Material) -> FeatureMaps:
        guide, finest = material.guide, range(N_TEXTURES * self.textured)
        fine = [material.earlier[MapName("texture", 0, k)][..., None] for k in finest]
        regions = WithinEdges(guide, material.cell_size, self.distance, self.contrast)
        means = regions.means(np.concatenate([guide, *fine], axis=-1), material.valid)
        return np.moveaxis(means, -1, 0)

    def is_sound(self) -> bool:
        return self.distance > 0 and self.contrast > 0


class WithinEdges:
    """Averages with weights that decay along paths through a ``(d, h, w, m)`` guide.

    A weight falls by the factor e over ``distance`` cells, or over a change of ``contrast`` in the
    guide. Paths run along the axes, in one order and then in the other.
    """

    def __init__(
        self,
        guide: NDArray[np.float32],
        cell_size: NDArray[np.float64],
        distance: float,
        contrast: float,
    ) -> None:
        self._shape, self._links = guide.shape[:3], {}
        for axis in np.flatnonzero(np.array(self._shape) > 1).tolist():
            change = np.einsum("...m->...", np.abs(np.diff(guide, axis=axis)))
            cost = change * np.float32(1 / contrast) + np.float32(cell_size[axis] / distance)
            self._links[axis] = np.exp(-np.minimum(cost, 20))

    def means(self, values: NDArray[np.float32], weights: Weights) -> NDArray[np.float32]:
        """Average ``(d, h, w, n)`` values, of cells that count by their ``weights``."""
        sums = self._sums(values, weights)
        return np.divide(sums[..., : values.shape[3]], sums[..., -1:].clip(1e-20))

    def sizes(self, weights: Weights) -> NDArray[np.float32]:
        """Return the weight of all that each cell averages over."""
        return self._sums(np.empty((*self._shape, 0), np.float32), weights)[..., -1]

    def _sums(self, values: NDArray[np.float32], weights: Weights) -> NDArray[np.float32]:
        # The last channel carries the weights; the rest is padding for vector loops.
        shape, links = self._shape, self._links
        work = np.zeros((*shape, -(-(values.shape[3] + 1) // 4) * 4), np.float32)
        work[..., : values.shape[3]] = values
        work[..., -1] = 1
        if weights is not None:
            work *= weights[..., None]
        for axis in [*links, *reversed(links)]:
            outer, inner = math.prod(shape[:axis]), math.prod(shape[axis + 1 :])
            lines = work.reshape(outer, shape[axis], inner, -1)
            spread(lines, links[axis].reshape(outer, -1, inner))
        return work
