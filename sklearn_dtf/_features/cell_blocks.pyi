import numpy as np
from numpy.typing import NDArray

from .integral_features import IntegralFeatures

class CellBlocks:
    n_blocks: int
    def __init__(
        self, integrals: IntegralFeatures, wanted: NDArray[np.bool_] | None = None
    ) -> None: ...
