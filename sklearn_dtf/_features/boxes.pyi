import numpy as np
from numpy.typing import NDArray

def respond(
    sums: NDArray[np.uint32],
    counts: NDArray[np.uint32] | None,
    tests: NDArray[np.int32],
    cells: NDArray[np.int32],
) -> NDArray[np.float32]: ...
