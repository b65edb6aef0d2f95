from typing import Any

import numpy as np
from numpy.typing import NDArray

def sweep(
    proba: NDArray[Any],
    weights: NDArray[np.float64] | None,
    labels: NDArray[np.int16],
    totals: NDArray[np.float64],
    mass: NDArray[np.float64],
    class_weight: NDArray[np.float64],
    allowed: NDArray[np.intp],
    scale: float,
    overlap: float,
) -> None: ...
def sweep_joint(
    draws: NDArray[np.int16],
    labels: NDArray[np.int16],
    hit: NDArray[np.float64],
    area: NDArray[np.float64],
    mass: NDArray[np.float64],
    weight: NDArray[np.float64],
    allowed: NDArray[np.intp],
    scale: float,
    overlap: float,
) -> None: ...
