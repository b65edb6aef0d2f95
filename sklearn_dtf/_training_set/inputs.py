"""What a fit is given."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from .._features.image_features import ImageFeatures
from .._features.map_source import MapSource
from .._images.image import Crop
from .._images.images import Images
from .._images.label_maps import Targets
from .label_summary import LabelSummary
from .patches import NO_DATA, WHOLE_CELLS, Plan, choose_patches, plan_patches
from .situation import Situation


@dataclass(frozen=True)
class Inputs:
    images: Images
    targets: Targets
    summary: LabelSummary
    features: ImageFeatures
    source: Callable[[bool], MapSource | None]
    """Gives the extractor's maps, for images that are normalised or not."""
    situation: Situation
    class_factors: NDArray[np.float64]
    """How much more each class counts than its labels' own weights say."""

    @property
    def ndim(self) -> int:
        """0 for a table."""
        return self.situation.ndim

    @property
    def n_classes(self) -> int:
        return len(self.summary.classes)

    def some_tiles(self, count: int, margin: int) -> Plan:
        """Return a few tiles around labels, from all over the data, and with every class."""
        one = np.ones(3, np.int32)
        plan = plan_patches(self.summary, one, one * margin, 3 * WHOLE_CELLS)
        chosen = np.unique(np.linspace(0, len(plan) - 1, count).astype(np.intp))
        return choose_patches(plan, chosen, self.summary, one, one * margin)

    def read(self, tiles: Plan, with_overview: bool) -> list[Crop]:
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
