import numpy as np
from numpy.typing import NDArray

def walk(
    sums: NDArray[np.uint32],
    counts: NDArray[np.uint32] | None,
    tests: NDArray[np.int32],
    nodes: NDArray[np.int32],
    roots: NDArray[np.int32],
    depths: NDArray[np.int32],
    tables: NDArray[np.float32] | None,
    totals: NDArray[np.float32] | None,
    leaves: NDArray[np.int32] | None,
    start: int,
    stop: int,
) -> None: ...
