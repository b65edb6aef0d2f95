import numpy as np
from numpy.typing import NDArray

def write_marginals(energy: NDArray[np.float32], out: NDArray[np.float32]) -> None: ...
def log_loss(
    energy: NDArray[np.float32],
    marginals: NDArray[np.float32],
    labels: NDArray[np.int32],
    weights: NDArray[np.float32],
    gradient: NDArray[np.float32],
) -> float: ...
