import numpy as np
from numpy.typing import NDArray

HALF_RANGE: int
N_KNOTS: int
MAX_BOX_CELLS: int

def integrate(
    plane: NDArray[np.float32],
    knots: NDArray[np.float32],
    valid: NDArray[np.uint8] | None,
    out: NDArray[np.uint32],
) -> None: ...
