"""Means over the region around each cell, which stop at the image's edges."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from .family import Family, Material, PlaneName, Planes
from .filters import N_TEXTURES, spread
from .textures import mirrored_texture


@dataclass(frozen=True)
class Regions(Family):
    """The components' means, then those of the finest textures."""

    textured: bool = True
    distance: float = 12.0
    contrast: float = 0.35
    """How far in cells, and across what contrast, a cell's region reaches."""
    kind: str = "region"

    def names(self, ndim: int, n_components: int) -> list[PlaneName]:
        names = [PlaneName(self.kind, component, 0) for component in range(n_components)]
        return names + [PlaneName(self.kind, 0, 1 + k) for k in range(N_TEXTURES * self.textured)]

    def planes(self, material: Material) -> Planes:
        guide, finest = material.guide, range(N_TEXTURES * self.textured)
        fine = [material.earlier[PlaneName("texture", 0, k)][..., None] for k in finest]
        values, reach = np.concatenate([guide, *fine], axis=-1), (self.distance, self.contrast)
        means = smooth_within_edges(values, guide, material.valid, material.cell_size, *reach)
        return np.moveaxis(means, -1, 0)

    def mirrored(self, name: PlaneName, bit: int) -> tuple[int, int]:
        return mirrored_texture(name.number - 1, bit), 1

    def is_sound(self) -> bool:
        return self.distance > 0 and self.contrast > 0


def smooth_within_edges(
    values: NDArray[np.float32],
    guide: NDArray[np.float32],
    valid: NDArray[np.bool_] | None,
    cell_size: NDArray[np.float64],
    distance: float,
    contrast: float,
) -> NDArray[np.float32]:
    """Average ``(d, h, w, n)`` values with weights that decay along paths through the guide.

    A weight falls by the factor e over ``distance`` cells, or over a change of ``contrast`` in the
    ``(d, h, w, m)`` guide. Paths run along the axes, in one order and then in the other.
    """
    shape = values.shape[:3]
    # The last channel carries the weights; the rest is padding for vector loops.
    work = np.zeros((*shape, -(-(values.shape[3] + 1) // 4) * 4), np.float32)
    work[..., : values.shape[3]] = values
    work[..., -1] = 1
    if valid is not None:
        work *= valid[..., None]
    links = {}
    for axis in range(3):
        if shape[axis] > 1:
            change = np.einsum("...m->...", np.abs(np.diff(guide, axis=axis)))
            cost = change * np.float32(1 / contrast) + np.float32(cell_size[axis] / distance)
            links[axis] = np.exp(-np.minimum(cost, 20))
    for axis in [*links, *reversed(links)]:
        outer, inner = math.prod(shape[:axis]), math.prod(shape[axis + 1 :])
        spread(work.reshape(outer, shape[axis], inner, -1), links[axis].reshape(outer, -1, inner))
    return np.divide(work[..., : values.shape[3]], work[..., -1:].clip(1e-20))
