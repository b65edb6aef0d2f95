import numpy as np
from numpy.typing import NDArray

from .._features.cell_blocks import CellBlocks
from .forest import Route

BLOCK_CELLS: int

def find_leaves(
    ranks: NDArray[np.int8], nodes: NDArray[np.int32], depth: int
) -> NDArray[np.int32]: ...

class Walk:
    def __init__(self, route: Route, blocks: CellBlocks) -> None: ...
    def add_tables(
        self, tables: NDArray[np.float32], out: NDArray[np.float32], start: int, stop: int
    ) -> None: ...
    def write_leaves(self, out: NDArray[np.int32], start: int, stop: int) -> None: ...
