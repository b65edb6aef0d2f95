"""Means over the region around each cell, which stop at the image's edges."""

import math

import numpy as np
from numpy.typing import NDArray

from .filters import spread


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
