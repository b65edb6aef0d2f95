"""Averaging each patch's features over the patches that are most like it."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from .._persistence.state import require
from .._runtime.blas import one_blas_thread


@dataclass(frozen=True)
class Affinity:
    """Takes out what is peculiar to one patch, which a few strokes would otherwise be told by."""

    temperature: float = 0.1
    """The fall in cosine similarity over which a patch's weight falls by the factor e."""
    n_steps: int = 2
    depth_weights: tuple[float, ...] = (0.8, 1.2)
    """The lengths that the first and the last block get. Deep features differ less by image."""

    def __call__(self, features: NDArray[np.float32], n_blocks: int) -> NDArray[np.float32]:
        """Map the centred features of one window, in equally wide blocks."""
        rows = features.reshape(-1, features.shape[-1])
        with one_blas_thread():
            weights = (directions := _unit(rows)) @ directions.T
            weights -= 1
            np.exp(np.divide(weights, np.float32(self.temperature), out=weights), out=weights)
            weights /= weights.sum(axis=1, keepdims=True)
            for _ in range(self.n_steps):
                rows = weights @ rows
        first, last = self.depth_weights
        lengths = np.linspace(first, last, n_blocks, dtype=np.float32)[:, None]
        return (_unit(rows.reshape(len(rows), n_blocks, -1)) * lengths).reshape(features.shape)

    def check(self) -> None:
        is_sound = self.temperature > 0.02 and self.n_steps <= 16 and len(self.depth_weights) == 2
        require(is_sound, "its patches cannot be averaged")


def _unit(rows: NDArray[np.float32]) -> NDArray[np.float32]:
    return rows / np.linalg.norm(rows, axis=-1, keepdims=True).clip(np.float32(1e-6))
