from typing import Any

import numpy as np
from numpy.typing import NDArray

N_TEXTURES: int

def pool(plane: NDArray[Any], step: NDArray[np.integer]) -> NDArray[np.float32]: ...
def pool_texture(plane: NDArray[np.float32], step: NDArray[np.integer]) -> NDArray[np.float32]: ...
def spread(values: NDArray[np.float32], links: NDArray[np.float32]) -> None: ...
