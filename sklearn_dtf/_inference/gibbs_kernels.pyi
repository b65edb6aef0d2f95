import numpy as np
from numpy.typing import NDArray

from .blocks import Blocks
from .flat import Floats, Links

N_CHAINS: int

class Sampler(Blocks):
    def __init__(
        self,
        links: Links,
        unary: Floats,
        odds: tuple[Floats, Floats] | None,
        labels: NDArray[np.uint8],
        free: NDArray[np.bool_],
        rng: np.random.Generator,
    ) -> None: ...
    def move_cells(self, cells: NDArray[np.intp], beta: float, sums: Floats | None) -> None: ...
    def move_blocks(self, cells: NDArray[np.intp], beta: float, sums: Floats | None) -> None: ...
