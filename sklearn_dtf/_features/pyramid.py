"""Gaussian blurs of any width at the cost of narrow ones: a wide blur is taken on a coarser grid.

Grids are laid from the corner of the whole image, so a tile gives what the image gives.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from .._images.image import Window
from .family import FeatureMap
from .scale_kernels import blur_axis, interpolate_axis


@dataclass(frozen=True)
class Gridded:
    """A feature map whose samples each stand for a block of pixels."""

    values: FeatureMap
    step: tuple[int, ...]
    """The block's pixels on each axis."""
    window: Window
    """The pixels that the samples cover."""
    spacing: tuple[float, ...]
    """A pixel's size on each axis; infinite where there is no axis."""

    @property
    def sizes(self) -> list[float]:
        return [step * size for step, size in zip(self.step, self.spacing, strict=True)]

    def holding(self, values: FeatureMap) -> Self:
        return replace(self, values=values)

    def on(self, step: tuple[int, ...]) -> Self:
        """Interpolate on another grid. On one twice as coarse, that takes the means of pairs."""
        values = self.values
        # The last axis is the slow one to interpolate, so it comes when the map is smallest.
        for axis in (0, 1, 2) if step[2] > self.step[2] else (2, 1, 0):
            if step[axis] != self.step[axis]:
                part = self.window[axis]
                between = _neighbours(part.start, part.stop, self.step[axis], step[axis])
                values = _along(axis, interpolate_axis, values, *between)
        return replace(self, values=values, step=step)

    def blurred(self, sigma: float, least: float) -> Self:
        """Blur by ``sigma``, on the coarsest grid on which that is still ``least`` samples."""
        coarse = self
        while any(halved := [sigma >= 2 * least * size for size in coarse.sizes]):
            coarse = coarse.on(
                tuple(s << shift for s, shift in zip(coarse.step, halved, strict=True))
            )
        values = coarse.values
        for axis, (size, fine) in enumerate(zip(coarse.sizes, self.sizes, strict=True)):
            if sigma > size / 4:
                # Taking the means of pairs has already added some of the variance.
                variance = sigma**2 - (size**2 - fine**2) / 12
                values = _along(axis, blur_axis, values, _taps(math.sqrt(variance) / size))
        return coarse.holding(values)


def _along(
    axis: int, kernel: Callable[..., FeatureMap], values: FeatureMap, *arguments: Any
) -> FeatureMap:
    before, after = values.shape[:axis], values.shape[axis + 1 :]
    viewed = np.ascontiguousarray(values).reshape(math.prod(before), -1, math.prod(after))
    return kernel(viewed, *arguments).reshape(*before, -1, *after)


@lru_cache(maxsize=256)
def _taps(sigma: float) -> NDArray[np.float32]:
    taps = np.exp(-0.5 * (np.arange(int(3 * sigma + 0.5) + 1) / sigma) ** 2)
    return np.asarray(taps / (2 * taps.sum() - 1), np.float32)


@lru_cache(maxsize=64)
def _neighbours(start: int, stop: int, old: int, new: int) -> tuple[NDArray[Any], ...]:
    """Return the old samples on either side of each new one, and the share of the second."""
    first, last = start // old, (stop - 1) // old
    centers = (np.arange(start // new, (stop - 1) // new + 1) + 0.5) * new / old - 0.5
    at = centers.clip(first, last) - first
    low = at.astype(np.int32)
    return low, np.minimum(low + 1, last - first, dtype=np.int32), (at - low).astype(np.float32)
