"""What the file of an image says about it, carried by the array that was read.

Copies, casts and pickles of a NumPy array keep the description. What is cut or computed from it has
none, since its axes and bands may be others.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .sequences import is_dask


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


class _Described:
    """Is mixed into NumPy's arrays, which take no attributes themselves."""

    description: Description | None = None
    _plain: Any
    """The same array without the description."""

    def copy(self, *arguments: Any, **options: Any) -> Any:
        return describe(self._plain.copy(*arguments, **options), self.description)

    def astype(self, *arguments: Any, **options: Any) -> Any:
        return describe(self._plain.astype(*arguments, **options), self.description)

    def __copy__(self, memo: Any = None) -> Any:
        return self.copy()

    __deepcopy__ = __copy__

    def __reduce_ex__(self, protocol: Any) -> Any:
        return describe, (self._plain, self.description)

    def __repr__(self) -> str:
        return repr(self._plain)


class ImageArray(_Described, np.ndarray):
    _plain = property(np.asarray)

    def __array_wrap__(self, array: Any, context: Any = None, return_scalar: bool = False) -> Any:
        """Give the results of arithmetic as plain arrays and numbers."""
        return np.asarray(array) if array.ndim else array[()]


class MaskedImageArray(_Described, np.ma.MaskedArray):
    _plain = property(lambda self: self.view(np.ma.MaskedArray))


def describe(array: Any, description: Description | None) -> Any:
    """Return a view, or the same Dask array, for which `description_of` gives the description."""
    if description is None:
        return array
    if not is_dask(array):
        array = array.view(MaskedImageArray if np.ma.isMaskedArray(array) else ImageArray)
    array.description = description
    return array


def description_of(array: Any) -> Description | None:
    # A plain masked array takes over the attributes of its data, and passes them on to its slices.
    found = getattr(array, "description", None)
    is_ours = isinstance(array, _Described) or (is_dask(array) and isinstance(found, Description))
    return found if is_ours else None
