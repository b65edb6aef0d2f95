import numpy as np
from numpy.typing import NDArray

def panel_widths() -> list[int]: ...
def multiply(
    rows: NDArray[np.float32],
    panels: NDArray[np.float32],
    bias: NDArray[np.float32],
    out: NDArray[np.float32],
) -> None: ...
