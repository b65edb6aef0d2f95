"""The marginals of training images, from trees that have not seen them."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from .._images.image import Crop, relative
from .._images.images import Images
from .._utils.threads import Threads
from .fitted_field import Known
from .labelling import Labeller, hold
from .lattice import Tile, in_cells, overlap, window_shape
from .tiling import Compute

HeldOutImages = tuple[Images, list[Compute]]
"""The training images, and for each what gives its held-out marginals."""


@dataclass(frozen=True)
class HeldOut:
    """One image's held-out marginals on the lattice of the tiles that were trained on."""

    labeller: Labeller
    tiles: Sequence[tuple[Tile, NDArray[np.float32]]]

    def __call__(self, crop: Crop, known: Known, threads: Threads) -> NDArray[np.float32]:
        if len(self.tiles) == 1 and overlap(self.tiles[0][0].window, crop.window) == crop.window:
            return hold(self._on_pixels(crop, *self.tiles[0]), known)
        cores = [overlap(tile.core, crop.window) for tile, _ in self.tiles]
        shape = window_shape(crop.window)
        if sum(math.prod(window_shape(core)) for core in cores if core) == math.prod(shape):
            result = np.empty((*shape, self.tiles[0][1].shape[3]), np.float32)
        else:
            # No tree has seen the rest of the image, so there the model itself is held out.
            result = self.labeller.marginals(crop, known, threads)
        for (tile, marginals), core in zip(self.tiles, cores, strict=True):
            window = overlap(tile.window, crop.window)
            if core is not None and window is not None:
                part = self._on_pixels(crop.part(window), tile, marginals)
                result[relative(core, crop.window)] = part[relative(core, window)]
        return hold(result, known)

    def _on_pixels(
        self, crop: Crop, tile: Tile, marginals: NDArray[np.float32]
    ) -> NDArray[np.float32]:
        channels = self.labeller.featurizer.channels
        cells = marginals[in_cells(relative(crop.window, tile.window), channels.step)]
        guide = self.labeller.upsampler.guide(channels.components(crop), crop.beliefs)
        valid = channels.cells_with_data(crop)
        return self.labeller.upsampler(cells.copy(), guide, valid, channels.step)
