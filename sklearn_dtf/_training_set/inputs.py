"""What a fit is given."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from .._features.image_features import ImageFeatures
from .._graph.lattice import Tile
from .._images.image import Crop
from .._images.images import Images
from .._images.label_maps import Targets
from .label_summary import LabelSummary
from .patches import NO_DATA, plan_patches

SPREAD_PIXELS = 2**19


@dataclass(frozen=True)
class Inputs:
    images: Images
    targets: Targets
    summary: LabelSummary
    features: ImageFeatures
    ndim: int
    """0 for a table."""
    class_factors: NDArray[np.float64]
    """How much more each class counts than its labels' own weights say."""

    @property
    def n_classes(self) -> int:
        return len(self.summary.classes)

    def some_tiles(
        self, count: int, margin: int, rng: np.random.Generator
    ) -> list[tuple[int, Tile]]:
        """Return a few tiles around labels, from all over the data, each with its image."""
        one = np.ones(3, np.int32)
        tiles = plan_patches(self.summary, one, one * margin, SPREAD_PIXELS, 2**62, rng)
        return [tiles[i] for i in np.unique(np.linspace(0, len(tiles) - 1, count).astype(int))]

    def read(self, tiles: Sequence[tuple[int, Tile]], with_overview: bool) -> list[Crop]:
        """Return the crops of those tiles that have data."""
        crops = []
        for index, tile in tiles:
            image = self.images[index]
            self.targets[index].check_fits(image)
            crops.append(image.read(tile.window, with_overview))
        crops = [crop for crop in crops if crop.valid is None or crop.valid.any()]
        if not crops:
            raise ValueError(NO_DATA)
        return crops
