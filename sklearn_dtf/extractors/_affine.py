"""A matrix and a bias, laid out for many products."""

import math

import numpy as np
from numpy.typing import NDArray

from ._product_kernel import multiply, panel_widths

Matrix = NDArray[np.float32]

PANEL_WIDTH = next(iter(panel_widths()), None)
"""None where there is no kernel for the processor, and NumPy's BLAS takes the products."""
CACHE_LINE = 64


class Affine:
    """The map ``rows @ matrix + bias``."""

    def __init__(self, matrix: Matrix, bias: Matrix | float = 0) -> None:
        depth, self._n_columns = matrix.shape
        width = PANEL_WIDTH or self._n_columns
        self._panels = _aligned(math.ceil(self._n_columns / width), depth, width)
        for start, panel in zip(range(0, self._n_columns, width), self._panels, strict=True):
            panel[:, : self._n_columns - start] = matrix[:, start : start + width]
            panel[:, self._n_columns - start :] = 0
        self._bias = np.zeros(len(self._panels) * width, np.float32)
        self._bias[: self._n_columns] = bias

    def __call__(self, rows: Matrix) -> Matrix:
        """Map a matrix whose rows are each contiguous to another such matrix."""
        out = _aligned(len(rows), len(self._bias))
        if PANEL_WIDTH:
            multiply(rows, self._panels, self._bias, out)
        else:
            np.matmul(rows, self._panels[0], out=out)
            out += self._bias
        return out[:, : self._n_columns]


def _aligned(*shape: int) -> Matrix:
    """Return an empty array that starts on a cache line, so that no vector straddles two."""
    size = math.prod(shape)
    memory = np.empty(size + CACHE_LINE // 4, np.float32)
    return memory[-memory.ctypes.data % CACHE_LINE // 4 :][:size].reshape(shape)
