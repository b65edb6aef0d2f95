import numpy as np
from numpy.typing import NDArray

from .candidates import Bins

N_BINS: int
N_STATISTICS: int

def bin_responses(
    responses: NDArray[np.float32],
    edges: NDArray[np.float32],
    columns: NDArray[np.intp],
    bins: Bins,
    run: slice,
) -> None: ...

class Criterion: ...

class NewtonGain(Criterion):
    def __init__(
        self,
        bins: Bins,
        rows: NDArray[np.int32],
        min_leaf: int,
        statistics: NDArray[np.float32],
        ridge: float,
        min_weight: float,
    ) -> None: ...

class InformationGain(Criterion):
    def __init__(
        self,
        bins: Bins,
        rows: NDArray[np.int32],
        min_leaf: int,
        targets: NDArray[np.int32],
        weights: NDArray[np.float32],
    ) -> None: ...

def grow(
    criterion: Criterion, max_depth: int, n_columns: int, min_gain: float, seed: int
) -> tuple[NDArray[np.int32], NDArray[np.int32], NDArray[np.int32], NDArray[np.float32], int]: ...
