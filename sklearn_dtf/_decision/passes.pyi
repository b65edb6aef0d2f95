from typing import Any

import numpy as np
from numpy.typing import NDArray

def softmax_in_place(values: NDArray[np.float32]) -> None: ...
def decide(
    proba: NDArray[Any], coef: NDArray[np.float32], intercept: NDArray[np.float32]
) -> NDArray[np.int16]: ...
def tally(
    proba: NDArray[Any], weights: NDArray[np.float64] | None, labels: NDArray[np.int16]
) -> NDArray[np.float64]: ...
def class_mass(proba: NDArray[Any], weights: NDArray[np.float64] | None) -> NDArray[np.float64]: ...
def histograms(
    proba: NDArray[Any], weights: NDArray[np.float64] | None, n_steps: int
) -> NDArray[np.float64]: ...
def draw(
    proba: NDArray[Any],
    weights: NDArray[np.float64] | None,
    rarity: NDArray[np.float32],
    rate: float,
    seed: int,
) -> tuple[NDArray[np.intp], NDArray[np.float64]]: ...
