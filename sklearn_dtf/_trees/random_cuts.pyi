from typing import Any

import numpy as np
from numpy.typing import NDArray

def grow_at_random(
    bins: NDArray[np.uint8],
    labels: NDArray[np.int32],
    weights: NDArray[np.float32],
    n_classes: int,
    max_depth: int,
    min_leaf: int,
    n_tried: int,
    seed: int,
) -> tuple[Any, ...]: ...
