"""An extractor's feature maps, which stay as coarse as they come and are read by interpolation."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from .._images.image import Crop, Shape
from .._persistence.state import require
from .channels import fill_no_data
from .principal import deviation_of, principal_axes

Extractor = Callable[[NDArray[Any]], Any]

N_COMPONENTS = 16
EXTRACTOR_MARGIN = 512
"""In pixels. A network's features depend on all that it sees, so it is shown a wide window."""


def extract(
    extractor: Extractor, crop: Crop, ndim: int, step: NDArray[np.int32]
) -> NDArray[np.float32]:
    """Return the ``(d, h, w, depth)`` map of a crop, no finer than the lattice."""
    pixels = fill_no_data(crop.pixels, crop.valid)[(0,) * (3 - ndim)]
    image = np.array(pixels[..., 0] if pixels.shape[-1] == 1 else pixels)
    features = np.asarray(extractor(image), np.float32)
    if features.ndim not in (ndim, ndim + 1) or not features.size:
        raise ValueError(
            f"The extractor gave the shape {features.shape} for an image of shape {image.shape}; "
            f"expected {ndim} spatial axes, perhaps coarser, and then an axis of features."
        )
    if any(np.greater(features.shape[:ndim], np.multiply(image.shape[:ndim], 2) + 32)):
        raise ValueError(
            f"The extractor gave the shape {features.shape}, larger than the image's "
            f"{image.shape}. Put the axis of features last: np.moveaxis(features, 0, -1)."
        )
    if not np.isfinite(features).all():
        raise ValueError("The extractor gave NaN or infinity; replace them, as np.nan_to_num does.")
    features = features.reshape(*(1,) * (3 - ndim), *features.shape[:ndim], -1)
    extent = crop.pixels.shape[:3]
    needed = -(-np.array(extent) // step)
    if np.prod(features.shape[:3]) > np.prod(needed):
        features = on_cells(features, extent, extent / needed)
    return features


def _neighbours(
    cells: NDArray[np.integer], step: float, n_pixels: int, size: int
) -> tuple[NDArray[np.intp], NDArray[np.intp], NDArray[np.float32]]:
    """Return the entries of a map on either side of the cells' centres, and the second's share."""
    at = ((cells + 0.5) * step * size / n_pixels - 0.5).clip(0, size - 1)
    low = at.astype(np.intp)
    return low, np.minimum(low + 1, size - 1), (at - low).astype(np.float32)


def on_cells(coarse: NDArray[np.float32], extent: Shape, step: NDArray[Any]) -> NDArray[np.float32]:
    """Interpolate a map that covers ``extent`` pixels at every cell of the lattice."""
    for axis in (2, 1, 0):
        cells = np.arange(np.ceil(extent[axis] / step[axis] - 1e-9), dtype=np.intp)
        if len(cells) > 1 or coarse.shape[axis] > 1:
            low, high, share = _neighbours(cells, step[axis], extent[axis], coarse.shape[axis])
            below = coarse.take(low, axis)
            coarse = below + share.reshape(-1, *(1,) * (3 - axis)) * (
                coarse.take(high, axis) - below
            )
    return coarse


def at_cells(
    coarse: NDArray[np.float32],
    extent: Shape,
    step: NDArray[Any],
    cells: Sequence[NDArray[np.int32]],
) -> NDArray[np.float32]:
    """Interpolate the map at some cells, given as one array of indices for each axis."""
    sides = [_neighbours(*axis) for axis in zip(cells, step, extent, coarse.shape, strict=False)]
    values = np.zeros((len(cells[0]), coarse.shape[3]), np.float32)
    for corner in np.ndindex(*np.minimum(coarse.shape[:3], 2)):
        weight = np.prod([s[2] if c else 1 - s[2] for s, c in zip(sides, corner, strict=True)], 0)
        index = tuple(s[1] if c else s[0] for s, c in zip(sides, corner, strict=True))
        values += weight[:, None] * coarse[index]
    return values


@dataclass(frozen=True)
class Projection:
    """An affine map of the features. It commutes with interpolation, so it is applied first."""

    weights: NDArray[np.float32]
    bias: NDArray[np.float32]

    @classmethod
    def principal(cls, features: NDArray[np.float32], n_components: int) -> Self:
        """Return the leading principal components of the standardised rows, with a spread of 1."""
        mean, deviation = features.mean(0, dtype=np.float64), deviation_of(features)
        variances, axes = principal_axes((features - mean) / deviation, n_components)
        weights = axes.T / np.sqrt(variances.clip(1e-6)) / deviation[:, None]
        return cls(
            np.ascontiguousarray(weights, np.float32), np.asarray(-mean @ weights, np.float32)
        )

    def __call__(
        self, coarse: NDArray[np.float32], extent: Shape, step: NDArray[np.int32]
    ) -> NDArray[np.float32]:
        if coarse.shape[3] != len(self.weights):
            raise ValueError(
                f"The extractor gave {coarse.shape[3]} features, but {len(self.weights)} in fit. "
                "Use the extractor that the model was fitted with."
            )
        return on_cells(coarse @ self.weights + self.bias, extent, step)

    def check(self) -> None:
        require(self.bias.shape == self.weights.shape[1:] != (), "its linear part is malformed")


@dataclass(frozen=True)
class MapHead:
    """A network from the features to energies; without units it is linear."""

    sums: Projection
    """One for each class, and then one for each unit."""
    output: NDArray[np.float32]
    """``(n_units, n_classes)``."""

    def __call__(
        self, coarse: NDArray[np.float32], extent: Shape, step: NDArray[np.int32]
    ) -> NDArray[np.float32]:
        direct, units = np.split(self.sums(coarse, extent, step), [self.output.shape[1]], axis=-1)
        return np.asarray(direct + np.maximum(units, 0) @ self.output, np.float32)

    def check(self) -> None:
        self.sums.check()
        fits = self.output.ndim == 2 and sum(self.output.shape) == len(self.sums.bias)
        require(fits, "the head on its extractor is malformed")
