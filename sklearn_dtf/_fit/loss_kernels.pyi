import numpy as np
from numpy.typing import NDArray

def sum_leaves(
    leaves: NDArray[np.int32],
    n_nodes: int,
    probabilities: NDArray[np.float32],
    labels: NDArray[np.int32],
    weights: NDArray[np.float32],
) -> NDArray[np.float32]: ...
def row_loss(
    rows: NDArray[np.float32],
    entries: NDArray[np.int32],
    labels: NDArray[np.int32],
    weights: NDArray[np.float32],
    n_classes: int,
    gradient: NDArray[np.float32],
) -> float: ...
