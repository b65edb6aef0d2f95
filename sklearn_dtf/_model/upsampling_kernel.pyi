from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

def upsample(
    values: NDArray[np.float32],
    guide: NDArray[np.float32],
    taps: Sequence[tuple[NDArray[np.int32], NDArray[np.float32]]],
    step: int,
    sharpness: float,
) -> NDArray[np.float32]: ...
