"""The marginals of training images, from trees that have not seen them."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from .._data.image import Crop, relative
from .._features._filters import pool
from .._graph.lattice import Tile, in_cells, overlap
from .._runtime.threads import Threads
from .field import Known
from .labelling import Labeller
from .upsampling import guide_of


@dataclass(frozen=True)
class HeldOut:
    """One image's held-out marginals on the lattice of the tiles that were trained on."""

    labeller: Labeller
    tiles: Sequence[tuple[Tile, NDArray[np.float32]]]

    def __call__(self, crop: Crop, known: Known, threads: Threads) -> NDArray[np.float32]:
        for tile, marginals in self.tiles:
            if overlap(tile.window, crop.window) == crop.window and len(self.tiles) == 1:
                return self._on_pixels(crop, tile, marginals)
        # No tree has seen the rest of the image, so there the model itself is held out.
        result = self.labeller.marginals(crop, known, threads)
        for tile, marginals in self.tiles:
            core, window = overlap(tile.core, crop.window), overlap(tile.window, crop.window)
            if core is not None and window is not None:
                part = self._on_pixels(crop.part(window), tile, marginals)
                result[relative(core, crop.window)] = part[relative(core, window)]
        return result

    def _on_pixels(
        self, crop: Crop, tile: Tile, marginals: NDArray[np.float32]
    ) -> NDArray[np.float32]:
        channels = self.labeller.reader.channels
        cells = marginals[in_cells(relative(crop.window, tile.window), channels.step)]
        guide = guide_of(channels.components(channels.standardize(crop)), crop.beliefs)
        valid = None if crop.valid is None else pool(crop.valid, channels.step) > 0
        return self.labeller.upsampler(cells.copy(), guide, valid, channels.step)
