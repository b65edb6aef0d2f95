import numpy as np
from numpy.typing import NDArray

def blur_axis(source: NDArray[np.float32], taps: NDArray[np.float32]) -> NDArray[np.float32]: ...
def interpolate_axis(
    source: NDArray[np.float32],
    low: NDArray[np.int32],
    high: NDArray[np.int32],
    shares: NDArray[np.float32],
) -> NDArray[np.float32]: ...
def differentiate(
    plane: NDArray[np.float32], scales: NDArray[np.float32]
) -> tuple[NDArray[np.float32], NDArray[np.float32]]: ...
def eigenvalues(entries: NDArray[np.float32]) -> NDArray[np.float32]: ...
