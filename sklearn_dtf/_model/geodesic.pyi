import numpy as np
from numpy.typing import NDArray

def path_lengths(
    guide: NDArray[np.float32],
    open_cells: NDArray[np.uint8],
    sources: NDArray[np.uint8],
    shifts: NDArray[np.intp],
    step_costs: NDArray[np.float32],
    limit: float,
) -> NDArray[np.float32]: ...
