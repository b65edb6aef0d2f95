"""A crop as the trees see it: integral images of its feature maps."""

from dataclasses import dataclass, replace
from itertools import count
from typing import Self

import numpy as np
from numpy.typing import NDArray

from .._images.image import Crop, Window
from .._utils.padding import padded_zeros
from .boxes import respond
from .channels import Channels, Compute
from .extracted import CoarseMap
from .family import FeatureMap, FeatureMaps
from .integrals import integrate


@dataclass(frozen=True)
class IntegralFeatures:
    sums: NDArray[np.uint32]
    """``(n_maps, d, h + 1, w + 1)``: the channels' feature maps, then room for context."""
    counts: NDArray[np.uint32] | None
    """The integral image of ``valid``."""
    valid: NDArray[np.bool_] | None
    guide: NDArray[np.float32]
    """``(d, h, w, n_components)``."""
    cell_size: NDArray[np.float64]
    origin: tuple[int, ...] = (0, 0, 0)
    """The place of the first cell on the lattice of the whole image."""
    extracted: CoarseMap | None = None
    """An extractor's features."""

    @classmethod
    def blank(
        cls,
        n_maps: int,
        valid: NDArray[np.bool_] | None,
        guide: NDArray[np.float32],
        cell_size: NDArray[np.float64],
    ) -> Self:
        """Return feature maps of zeros, with the padding around the arrays that kernels rely on."""
        d, h, w, _ = guide.shape
        counts = None
        if valid is not None:
            counts = padded_zeros(1, d, h + 1, w + 1).view(np.uint32)
            counts[0, :, 1:, 1:] = valid.cumsum(0).cumsum(1).cumsum(2)
        sums = padded_zeros(n_maps, d, h + 1, w + 1).view(np.uint32)
        return cls(sums, counts, valid, guide, cell_size)

    @classmethod
    def build(
        cls, channels: Channels, crop: Crop, n_spare: int = 0, compute: Compute = Channels.compute
    ) -> tuple[Self, FeatureMaps]:
        """Return the features, with room for more maps, and the components on the pixels."""
        shape = -(-np.array(crop.pixels.shape[:3]) // channels.step)
        n_maps, valid = len(channels.knots) + n_spare, channels.cells_with_data(crop)
        integrals = cls.blank(n_maps, valid, np.empty((*shape, 0), "f4"), channels.cell_size)
        places = zip(count(), channels.knots)

        def write(feature_map: FeatureMap) -> None:
            index, knots = next(places)
            integrals.write(index, feature_map, knots)

        material = compute(channels, crop, write)
        origin = tuple(([part.start for part in crop.window] // channels.step).tolist())
        return replace(integrals, guide=material.guide, origin=origin), material.components

    @property
    def shape(self) -> tuple[int, ...]:
        return self.guide.shape[:3]

    @property
    def cells(self) -> Window:
        """The window of the whole image's lattice that is covered."""
        return tuple(slice(at, at + n) for at, n in zip(self.origin, self.shape, strict=True))

    def write(self, index: int, feature_map: FeatureMap, knots: NDArray[np.float32]) -> None:
        mask = None if self.valid is None else self.valid.view(np.uint8)
        integrate(feature_map, knots, mask, self.sums[index])

    def respond(self, tests: NDArray[np.int32], cells: NDArray[np.int32]) -> NDArray[np.float32]:
        """Return the ``(n_tests, n_cells)`` responses at ``(n_cells, 3)`` cells."""
        return respond(self.sums, self.counts, tests, cells)
