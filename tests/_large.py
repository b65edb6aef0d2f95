"""An image of many tiles, shared by the tests of prediction."""

import numpy as np
from _estimators import (
    scenes,
)

STRIP, STRIP_LABELS = (np.hstack(list(part))[:, :-1] for part in scenes(20, seed=5))


class Watched:
    """An array on disk, which notes the number of pixels in each read."""

    def __init__(self, array):
        self.array, self.shape, self.dtype, self.reads = array, array.shape, array.dtype, []

    def __getitem__(self, window):
        part = self.array[window]
        self.reads.append(part.shape[0] * part.shape[1])
        return part
