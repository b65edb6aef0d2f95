"""An extractor's feature maps, which stay as coarse as they come and are read by interpolation."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import NDArray

from .._images.image import Shape
from .._persistence.state import require
from .._utils.array_cache import CACHE, key_of
from .principal import deviation_of, principal_axes, without_outliers

MAX_REDUCED = 384
"""The features that a model keeps of an extractor's, over all blocks."""
N_COMPONENTS = 16
"""The feature maps in which trees and stages see them."""


@dataclass(frozen=True)
class CoarseMap:
    """Features on an even grid, and where that lies on a lattice."""

    values: NDArray[np.float32]
    """``(d, h, w, n_features)``."""
    scale: NDArray[np.float64]
    """Entries to a cell, on each axis."""
    shift: NDArray[np.float64]
    """Where the lattice starts, in entries."""

    @property
    def n_entries(self) -> int:
        return self.values[..., 0].size

    def on_cells(self, shape: Shape) -> NDArray[np.float32]:
        """Interpolate the map at every cell of a lattice."""
        values = self.values
        for axis in (2, 1, 0):
            if shape[axis] > 1 or values.shape[axis] > 1:
                low, high, share = self._neighbours(np.arange(shape[axis]), axis)
                below, values = values.take(low, axis), values.take(high, axis)
                values -= below
                values *= share.reshape(-1, *(1,) * (3 - axis))
                values += below
        return values

    def at_cells(self, cells: NDArray[np.int32]) -> NDArray[np.float32]:
        """Interpolate the map at ``(n, 3)`` cells."""
        sides = [self._neighbours(cells[:, axis], axis) for axis in range(3)]
        values = np.zeros((len(cells), self.values.shape[3]), np.float32)
        for corner in np.ndindex(*np.minimum(self.values.shape[:3], 2)):
            pairs = list(zip(sides, corner, strict=True))
            weight = np.prod([side[2] if far else 1 - side[2] for side, far in pairs], axis=0)
            entries = tuple(side[1] if far else side[0] for side, far in pairs)
            values += weight[:, None] * self.values[entries]
        return values

    def trimmed(self, shape: Shape) -> Self:
        """Return the map without the entries that a lattice does not read."""
        ends = [self._neighbours(np.array([0, n - 1]), axis) for axis, n in enumerate(shape)]
        kept = tuple(slice(low[0], high[1] + 1) for low, high, _ in ends)
        shift = self.shift - [part.start for part in kept]
        return replace(self, values=np.array(self.values[kept]), shift=shift)

    def _neighbours(
        self, cells: NDArray[np.integer], axis: int
    ) -> tuple[NDArray[np.intp], NDArray[np.intp], NDArray[np.float32]]:
        """Return the entries on either side of the cells' centres, and the second's share."""
        last = self.values.shape[axis] - 1
        at = ((cells + 0.5) * self.scale[axis] + self.shift[axis] - 0.5).clip(0, last)
        low = at.astype(np.intp)
        return low, np.minimum(low + 1, last), (at - low).astype(np.float32)


@dataclass(frozen=True)
class Reduction:
    """The principal components of each block of features, such as one depth of a network.

    Every block is scaled to a total variance of 1, so that none counts more for being wider.
    """

    weights: NDArray[np.float32]
    """``(n_blocks, 1 + width, n_kept)``; the first row of a block is its bias."""
    limit: float = 10.0
    """Components are cut off here, so that a hot pixel stays local."""

    @classmethod
    def principal(cls, rows: NDArray[np.float32], n_blocks: int) -> Self:
        def weights_of(block: NDArray[np.float32]) -> NDArray[np.float32]:
            block = np.asarray(without_outliers(block, 0.005), np.float32)
            mean, deviation = block.mean(axis=0, dtype=np.float64), deviation_of(block)
            standardized = np.asarray((block - mean) / deviation, np.float32)
            variances, axes = principal_axes(standardized, max(MAX_REDUCED // n_blocks, 1))
            slopes = axes.T / deviation[:, None] / np.sqrt(max(variances.sum(), 1e-6))
            return np.vstack([-mean @ slopes, slopes], dtype=np.float32)

        def compute() -> NDArray[np.float32]:
            return np.stack([weights_of(block) for block in np.split(rows, n_blocks, axis=1)])

        return cls(CACHE.get(key_of(cls, rows, n_blocks, MAX_REDUCED), compute).copy())

    def __call__(self, features: NDArray[np.float32]) -> NDArray[np.float32]:
        n_blocks, width = len(self.weights), self.weights.shape[1] - 1
        _check_width(features, n_blocks * width)
        blocks = np.split(features.reshape(-1, n_blocks * width), n_blocks, axis=1)
        parts = [block @ w[1:] + w[0] for block, w in zip(blocks, self.weights, strict=True)]
        return np.hstack(parts).clip(-self.limit, self.limit).reshape(*features.shape[:-1], -1)

    def check(self) -> None:
        require(self.weights.ndim == 3 and self.weights.size, "its reduction is malformed")


@dataclass(frozen=True)
class Projection:
    """An affine map of the features. It commutes with interpolation, so it is applied first."""

    weights: NDArray[np.float32]
    bias: NDArray[np.float32]

    @classmethod
    def principal(cls, rows: NDArray[np.float32]) -> Self:
        """Return the leading principal components of the rows, with a spread of 1."""
        mean = rows.mean(axis=0)

        def compute() -> NDArray[np.float32]:
            variances, axes = principal_axes(rows - mean, N_COMPONENTS)
            return np.ascontiguousarray(axes.T / np.sqrt(variances.clip(1e-6)), np.float32)

        weights = CACHE.get(key_of(cls, rows, N_COMPONENTS), compute).copy()
        return cls(weights, -mean @ weights)

    def __call__(self, coarse: CoarseMap) -> CoarseMap:
        _check_width(coarse.values, len(self.weights))
        rows = coarse.values.reshape(-1, len(self.weights)) @ self.weights + self.bias
        return replace(coarse, values=rows.reshape(*coarse.values.shape[:3], -1))

    def check(self) -> None:
        require(self.bias.shape == self.weights.shape[1:] != (), "its linear part is malformed")


@dataclass(frozen=True)
class MapHead:
    """A network from the features to energies; without units it is linear."""

    sums: Projection
    """One for each class, and then one for each unit."""
    output: NDArray[np.float32]
    """``(n_units, n_classes)``."""

    @property
    def n_weights(self) -> int:
        return self.sums.weights.size + self.output.size

    def scaled(self, factor: np.float32) -> Self:
        n_units, n_classes = self.output.shape
        factors = np.repeat(np.array([factor, 1], np.float32), [n_classes, n_units])
        sums = Projection(self.sums.weights * factors, self.sums.bias * factors)
        return type(self)(sums, factor * self.output)

    def of(self, sums: NDArray[np.float32]) -> NDArray[np.float32]:
        """Return the energies where ``self.sums`` has been interpolated."""
        direct, units = np.split(sums, [self.output.shape[1]], axis=-1)
        return direct + units.clip(0) @ self.output if len(self.output) else direct

    def check(self, n_classes: int) -> None:
        self.sums.check()
        fits = self.output.shape == (len(self.sums.bias) - n_classes, n_classes)
        require(fits, "the head on its extractor is malformed")


def _check_width(features: NDArray[np.float32], width: int) -> None:
    if features.shape[-1] != width:
        raise ValueError(
            f"The extractor gave {features.shape[-1]} features, but {width} in fit. "
            "Use the extractor that the model was fitted with."
        )
