"""What a fit is given, and what a first look at it settles: channels, stride and reach."""

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from .._features.channels import Channels
from .._features.extracted import Extractor
from .._features.image_features import ImageFeatures, cached_extractor, relative_spacing
from .._graph.lattice import Tile
from .._images.image import Crop
from .._images.images import Images
from .._images.label_maps import Targets
from .._learning.settings import Settings
from .._runtime.progress import Progress
from .._runtime.threads import Threads
from .._tuning.stride import losses_by_stride, sparse_stride, typical_side
from .label_summary import LabelSummary
from .patches import plan_patches

N_GLIMPSES = 12
GLIMPSE_PIXELS = 2**19
MIN_IMAGES_FOR_POSITION = 8
REACH, VOLUME_REACH = 32, 12


@dataclass
class Source:
    """All that a fit is given."""

    images: Images
    targets: Targets
    summary: LabelSummary
    features: ImageFeatures
    ndim: int
    """0 for a table."""
    class_factors: NDArray[np.float64]
    """How much more each class counts than its labels' own weights say."""
    rng: np.random.Generator
    threads: Threads
    progress: Progress

    def __post_init__(self) -> None:
        self.pilot_seed = int(self.rng.integers(2**63))
        self.n_classes = len(self.summary.classes)
        self.style = self.summary.style if self.ndim else "rows"
        self.extractor: Extractor | None = cached_extractor(self.features) if self.ndim else None
        # Kept, so that an image is shown to the extractor once even if the stride changes.
        self.extracted: dict[tuple[int, str], NDArray[np.float32]] = {}

    def _some_tiles(self, count: int) -> list[tuple[int, Tile]]:
        one = np.ones(3, np.int32)
        margin = one * (0 if self.style == "dense" else 16)
        tiles = plan_patches(self.summary, one, margin, GLIMPSE_PIXELS, 2**62, self.rng)
        return [tiles[i] for i in np.unique(np.linspace(0, len(tiles) - 1, count).astype(int))]

    @cached_property
    def glimpses(self) -> list[Crop]:
        """A few crops from all over the data, on which the channels are measured."""
        normalize = self.features.normalize is not None
        crops = []
        for index, tile in self._some_tiles(N_GLIMPSES):
            image = self.images[index]
            self.targets[index].check_fits(image)
            crops.append(image.read(tile.window, normalize))
        crops = [crop for crop in crops if crop.valid is None or crop.valid.any()]
        if not crops:
            raise ValueError("No labelled pixel has data: X is masked wherever y has labels.")
        return crops

    @cached_property
    def unit_channels(self) -> Channels:
        """The channels, before a stride is chosen."""
        normalize = self.features.normalize is not None and self.ndim > 0
        spacing = relative_spacing(self.features, self.ndim)
        return Channels.measure(self.glimpses, self.ndim, spacing, normalize)

    @cached_property
    def stride_losses(self) -> dict[int, float]:
        if self.style == "rows":
            return {1: 0.0}
        if self.style != "dense":
            return {
                sparse_stride(self.summary, self.unit_channels, self.extractor is not None): 0.0
            }
        tiles = self._some_tiles(2 * N_GLIMPSES)
        return losses_by_stride(self.targets, self.summary, self.unit_channels, tiles, self.threads)

    def settle_features(self, settings: Settings) -> Settings:
        """Fill in the stride, the reach and the use of position."""
        if settings.stride is None:
            settings = settings.fill(stride=max(self.stride_losses))
        if not self.ndim:
            return replace(settings, stride=1, reach=0, position=False)
        assert settings.stride is not None
        side = typical_side(self.summary, self.unit_channels) / settings.stride
        reach = REACH if self.ndim < 3 else VOLUME_REACH
        n_labelled = sum(occupied.any() for occupied in self.summary.occupied)
        position = self.style == "dense" and n_labelled >= MIN_IMAGES_FOR_POSITION
        return settings.fill(reach=math.ceil(min(reach, side / 2)), position=bool(position))
