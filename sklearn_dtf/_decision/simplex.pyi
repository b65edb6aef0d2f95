import numpy as np
from numpy.typing import NDArray

def para_simplex(
    constant: NDArray[np.float64], columns: NDArray[np.float64]
) -> tuple[NDArray[np.float64], int]: ...
def improve_pair(
    current: NDArray[np.float64], columns: NDArray[np.float64], first: NDArray[np.uint8], size: int
) -> None: ...
