"""Arrays that kernels read a whole vector at a time."""

import math

import numpy as np
from numpy.typing import NDArray

LANES = 8
"""The floats of a vector."""
CACHE_LINE = 16
"""In floats."""


def padded_zeros(*shape: int) -> NDArray[np.float32]:
    """Return zeros beyond either end of which a kernel may read a vector.

    They start where a cache line does, since a vector that straddles two loads more slowly.
    """
    size = math.prod(shape)
    memory = np.zeros(size + 2 * CACHE_LINE + LANES, np.float32)
    start = CACHE_LINE + -(memory.ctypes.data // memory.itemsize) % CACHE_LINE
    return memory[start : start + size].reshape(shape)


def padded_copy(array: NDArray[np.floating]) -> NDArray[np.float32]:
    """Return a copy in `padded_zeros`."""
    copy = padded_zeros(*array.shape)
    copy[...] = array
    return copy


def whole_vectors(n_floats: int) -> int:
    """Round up to a multiple of ``LANES``, and to at least one vector."""
    return max(-(-n_floats // LANES), 1) * LANES


def padded_rows(rows: NDArray[np.floating]) -> NDArray[np.float32]:
    """Return a copy whose rows are filled up with zeros to whole vectors."""
    padded = padded_zeros(len(rows), whole_vectors(rows.shape[1]))
    padded[:, : rows.shape[1]] = rows
    return padded


def against_last(energies: NDArray[np.floating]) -> NDArray[np.float32]:
    """Return each row's energies less that of its last class, which is then left out.

    A constant added to a row changes no probability, and this way nine classes fit one vector.
    """
    n_rows, n_classes = energies.shape
    rows = padded_zeros(n_rows, whole_vectors(n_classes - 1))
    np.subtract(energies[:, :-1], energies[:, -1:], out=rows[:, : n_classes - 1])
    return rows
