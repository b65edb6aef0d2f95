"""What the file of an image says about it, kept beside the array that was read.

Only that very array has the description. What is cut or computed from it has none, since its axes
and bands may be others.
"""

import weakref
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True)
class Description:
    shape: tuple[int, ...]
    """Without the bands, which come last."""
    steps: NDArray[np.float64] | None
    """``(len(shape), 3)``: a pixel's step along each axis, to the right, front and top of the body,
    or to the east and north."""
    band_names: tuple[str, ...]
    pixel_size: tuple[float | None, ...] | None = None
    """In microns, along each axis of ``shape``; ``None`` where the file states none."""

    def spatial_steps(self, ndim: int, channel_axis: int) -> NDArray[np.float64] | None:
        return self._spatial(self.steps, ndim, channel_axis)

    def spatial_pixel_size(self, ndim: int, channel_axis: int) -> NDArray[np.float64] | None:
        sides = self.pixel_size and np.array([side or 0.0 for side in self.pixel_size], np.float64)
        return self._spatial(sides, ndim, channel_axis)

    def _spatial(self, by_axis: Any, ndim: int, channel_axis: int) -> NDArray[np.float64] | None:
        """Return the entries for ``ndim`` axes, if the file has those, or one more for channels."""
        if by_axis is not None and len(self.shape) == ndim + 1:
            return np.delete(by_axis, channel_axis, axis=0)
        return by_axis if len(self.shape) == ndim else None


_DESCRIPTIONS: dict[int, Description] = {}
"""By the arrays' identities, for as long as they live: a NumPy array takes no attributes."""


def describe(array: Any, description: Description) -> Any:
    """Return the same array, for which `description_of` then gives the description."""
    _DESCRIPTIONS[id(array)] = description
    weakref.finalize(array, _DESCRIPTIONS.pop, id(array), None)
    return array


def description_of(array: Any) -> Description | None:
    return _DESCRIPTIONS.get(id(array))
