"""From the lattice back to the pixels, along the image's edges."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from .._features.family import FeatureMaps
from .._features.filters import pool
from .._persistence.state import require
from .lattice import Step
from .upsampling_kernel import upsample

NO_DATA_COST = 1e4


@dataclass(frozen=True)
class Upsampler:
    """A pixel takes the mean of the cells around it, by distance and by likeness to it."""

    width: float = 0.55
    """Of the Gaussian over distance, in cells."""
    sharpness: float = 2.5
    """The fall of the log weight for each unit of difference in the guide."""
    belief_contrast: float = 2.0
    """The weight in the guide of given probabilities, beside the image's components."""

    def guide(self, components: FeatureMaps, beliefs: FeatureMaps | None) -> FeatureMaps:
        """Return what tells a pixel which cells it is like."""
        if beliefs is None:
            return components
        guide = np.concatenate([components, beliefs if len(beliefs) > 2 else beliefs[:1]])
        guide[len(components) :] *= self.belief_contrast
        return guide

    def __call__(
        self,
        marginals: NDArray[np.float32],
        guide: FeatureMaps,
        valid: NDArray[np.bool_] | None,
        step: Step,
    ) -> NDArray[np.float32]:
        if step.max() == 1:
            return marginals
        n_classes = marginals.shape[3]
        values = np.zeros((*marginals.shape[:3], n_classes + len(guide) + 1), np.float32)
        values[..., :n_classes] = marginals
        for index, feature_map in enumerate(guide, start=n_classes):
            values[..., index] = pool(feature_map, step)
        if valid is not None:
            values[~valid, -1] = NO_DATA_COST
        taps = [self._taps(n, s) for n, s in zip(guide.shape[1:], step, strict=True)]
        return upsample(values, np.ascontiguousarray(guide), taps, int(step[2]), self.sharpness)

    def check(self) -> None:
        require(self.width > 0 and self.sharpness >= 0, "it cannot be upsampled")

    def _taps(self, length: int, step: int) -> tuple[NDArray[np.int32], NDArray[np.float32]]:
        pixels = np.arange(length)
        near = pixels // step + np.array([[-1], [0], [1]] if step > 1 else [[0]])
        costs = 0.5 * (((pixels + 0.5) / step - 0.5 - near) / self.width) ** 2
        return near.clip(0, (length - 1) // step).astype(np.int32), costs.astype(np.float32)
