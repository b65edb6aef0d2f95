import numpy as np
from numpy.typing import NDArray

from .._features.cell_blocks import CellBlocks

def add_outputs(
    blocks: CellBlocks,
    tests: NDArray[np.int32],
    hidden: NDArray[np.float32],
    output: NDArray[np.float32],
    energies: NDArray[np.float32],
    start: int,
    stop: int,
) -> None: ...
