import numpy as np
from numpy.typing import NDArray

from .edges import Edges
from .flat import Floats

class SumProduct(Edges):
    def send(
        self, forward: bool, along: Floats, against: Floats, start: int, stop: int
    ) -> float: ...
    def send_back(
        self,
        forward: bool,
        along: Floats,
        against: Floats,
        by_along: Floats,
        by_against: Floats,
        by_unary: Floats,
        by_tables: NDArray[np.float64],
        start: int,
        stop: int,
    ) -> None: ...
