"""Where the feature map of a crop comes from: the interface, and a user's function behind it."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from .._images.image import Crop, Window
from .._utils.threads import Threads
from .channels import Channels, fill_no_data
from .extracted import CoarseMap, Reduction

Extractor = Callable[[NDArray[Any]], Any]

MARGIN = 512
"""In pixels. A network's features depend on all that it sees, so it is shown a wide window."""


class MapSource(Protocol):
    @property
    def n_blocks(self) -> int:
        """The number of equally wide blocks that the features come in."""

    @property
    def is_cached(self) -> bool:
        """Whether asking for a map again costs little."""

    def margin(self, channels: Channels) -> NDArray[np.int64]:
        """Return the cells, on each axis, that a crop needs around the pixels that are wanted."""

    def __call__(
        self,
        crop: Crop,
        wanted: Window,
        channels: Channels,
        reduction: Reduction | None,
        threads: Threads,
    ) -> CoarseMap:
        """Return the reduced features on the lattice of ``wanted``, a part of the crop."""


@dataclass(frozen=True)
class FunctionSource:
    """Calls an extractor on the whole crop."""

    extractor: Extractor
    n_blocks = 1
    is_cached = False

    def margin(self, channels: Channels) -> NDArray[np.int64]:
        pixels_to_a_cell = channels.cell_size * (channels.step * channels.spacing)[-1]
        return np.ceil(MARGIN / pixels_to_a_cell).astype(np.int64)

    def __call__(
        self,
        crop: Crop,
        wanted: Window,
        channels: Channels,
        reduction: Reduction | None,
        threads: Threads,
    ) -> CoarseMap:
        features, extent = self._checked(crop, channels.ndim), np.array(crop.pixels.shape[:3])
        n_cells = -(-extent // channels.step)
        if np.prod(features.shape[:3]) > n_cells.prod():
            fine = CoarseMap(features, features.shape[:3] / n_cells, np.zeros(3))
            features = fine.on_cells(tuple(n_cells))
        density = features.shape[:3] / extent
        starts = [part.start - held.start for part, held in zip(wanted, crop.window, strict=True)]
        features = reduction(features) if reduction else features
        return CoarseMap(features, density * channels.step, density * starts)

    def _checked(self, crop: Crop, ndim: int) -> NDArray[np.float32]:
        pixels = fill_no_data(crop.pixels, crop.valid)[(0,) * (3 - ndim)]
        image = np.array(pixels[..., 0] if pixels.shape[-1] == 1 else pixels)
        features = np.asarray(self.extractor(image), np.float32)
        if features.ndim not in (ndim, ndim + 1) or not features.size:
            raise ValueError(
                f"The extractor gave the shape {features.shape} for an image of shape "
                f"{image.shape}; expected {ndim} spatial axes, perhaps coarser, and then an axis "
                "of features."
            )
        if any(np.greater(features.shape[:ndim], np.multiply(image.shape[:ndim], 2) + 32)):
            raise ValueError(
                f"The extractor gave the shape {features.shape}, larger than the image's "
                f"{image.shape}. Put the axis of features last: np.moveaxis(features, 0, -1)."
            )
        if not np.isfinite(features).all():
            raise ValueError(
                "The extractor gave NaN or infinity; replace them, as np.nan_to_num does."
            )
        return features.reshape(*(1,) * (3 - ndim), *features.shape[:ndim], -1)
