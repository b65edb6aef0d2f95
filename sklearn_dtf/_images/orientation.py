"""Reorienting an image so that its axes point where those of the training images did."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import linear_sum_assignment

MOST_STRETCH = 2
"""The factor by which exchanging two axes may change the proportions of a voxel."""


@dataclass(frozen=True)
class Reorientation:
    """Axis ``n`` of the result is the stored ``axes[n]``, read in ``signs[n]`` direction."""

    axes: tuple[int, ...]
    signs: tuple[int, ...]

    def apply(self, array: Any, channel_axis: int | None = None) -> Any:
        """Return a reoriented view; channels keep their axis, and any further axes stay last."""
        if channel_axis is not None:
            return np.moveaxis(self.apply(np.moveaxis(array, channel_axis, -1)), -1, channel_axis)
        array = array.transpose(*self.axes, *range(len(self.axes), array.ndim))
        return array[tuple(slice(None, None, sign) for sign in self.signs)]

    @property
    def back(self) -> "Reorientation":
        order = np.argsort(self.axes).tolist()
        return Reorientation(tuple(order), tuple(self.signs[axis] for axis in order))

    def shape(self, stored: tuple[int, ...]) -> tuple[int, ...]:
        return tuple(stored[axis] for axis in self.axes) + stored[len(self.axes) :]

    def window(self, window: tuple[slice, ...], stored: tuple[int, ...]) -> tuple[slice, ...]:
        """Return where a window of an array of the shape ``stored`` lies in the reoriented one."""
        return tuple(
            window[a]
            if sign > 0
            else slice(stored[a] - window[a].stop, stored[a] - window[a].start)
            for a, sign in zip(self.axes, self.signs, strict=True)
        )


def reorientation_between(steps: NDArray[Any], wanted: NDArray[Any]) -> Reorientation | None:
    """Return what brings ``(ndim, 3)`` steps in the world nearest to ``wanted``, if anything.

    The axis across thick slices stays that axis, in whichever plane they were taken.
    """
    sizes, wanted_sizes = np.linalg.norm([steps, wanted], axis=2)
    cosines = (wanted / wanted_sizes[:, None]) @ (steps / sizes[:, None]).T
    stretch = np.abs(
        np.log(np.divide.outer(wanted_sizes / wanted_sizes.min(), sizes / sizes.min()))
    )
    # Of two ways that are equally good, the one that exchanges no axes is taken.
    gain = np.abs(cosines) + 1e-3 * np.eye(len(steps)) - 10 * (stretch > np.log(MOST_STRETCH))
    rows, axes = linear_sum_assignment(gain, maximize=True)
    signs = np.where(cosines[rows, axes] < -1e-3, -1, 1)
    if (rows == axes).all() and (signs > 0).all():
        return None
    return Reorientation(tuple(axes.tolist()), tuple(signs.tolist()))
