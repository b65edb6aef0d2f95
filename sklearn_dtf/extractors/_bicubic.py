"""Resample a grid of vectors by cubic convolution, in the two ways that PyTorch does."""

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array


def resample(
    values: NDArray[np.float32], shape: tuple[int, int], *, antialias: bool
) -> NDArray[np.float32]:
    """Return ``(h, w, d)`` values at ``shape``, as ``interpolate(mode="bicubic")`` does."""
    for size in shape:
        length, across, depth = values.shape
        if size != length:
            values = axis_weights(length, size, antialias, range(size)) @ values.reshape(length, -1)
        values = values.reshape(size, across, depth).swapaxes(0, 1)
    return np.ascontiguousarray(values)


def axis_weights(length: int, size: int, antialias: bool, rows: range) -> csr_array:
    """Return some rows of the (size, length) matrix that resamples one axis.

    With ``antialias`` the kernel widens as the axis shrinks, and ends at the border. Without,
    it is a little sharper, and the border's values repeat.
    """
    step = np.float32(length) / np.float32(size)
    centres = step * (np.array(rows, np.float32)[:, None] + np.float32(0.5))
    width, slope = (max(float(step), 1), -0.5) if antialias else (1, -0.75)
    reach = int(np.ceil(2 * width))
    taps = centres.astype(np.intp) + np.arange(-reach, reach + 1)
    distance = np.abs(taps + 0.5 - centres) / width
    near = ((slope + 2) * distance - (slope + 3)) * distance**2 + 1
    far = slope * (((distance - 5) * distance + 8) * distance - 4)
    weights = np.select([distance < 1, distance < 2], [near, far])
    if antialias:
        weights *= (taps >= 0) & (taps < length)
        weights /= weights.sum(axis=1, keepdims=True)
    places = np.arange(len(rows)).repeat(taps.shape[1]), taps.clip(0, length - 1).ravel()
    return csr_array((weights.astype(np.float32).ravel(), places), shape=(len(rows), length))
