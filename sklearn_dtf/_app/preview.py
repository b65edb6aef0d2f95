"""Small pictures of an image with the outlines of its classes and objects, for the report."""

import base64
import io
import math
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageColor
from skimage.segmentation import find_boundaries

from .._images.sequences import load
from .segmentation import Corner, Segmentation, observed

LARGE, SMALL = 640, 160
"""The longer side of the two pictures, in pixels."""
MOST_ZOOM = 4
TINT = 0.2
"""How strongly a class's colour covers it, where outlines alone would not tell the classes."""
SAMPLED_SIDE = {2: 2 * LARGE, 3: LARGE // 2}
"""The most pixels along an axis that are kept of an image, and of a volume."""
CONTRAST_PERCENTILES = 0.2, 99.8


class Preview:
    """Keeps a sample of a segmentation's labels as they are computed, and then draws them."""

    def __init__(self, found: Segmentation) -> None:
        self._found, shape = found, found.layout.shape
        self._step = math.ceil(max(shape) / SAMPLED_SIDE[len(shape)])
        self._classes = np.zeros([math.ceil(side / self._step) for side in shape], np.uint16)
        """Each sampled pixel's place among the classes, from 1. It is 0 where there is no data."""
        found.labels = observed(found.labels, self._sample)

    def _sample(self, labels: NDArray[Any], corner: Corner) -> None:
        sample = labels[tuple(slice(-start % self._step, None, self._step) for start in corner)]
        rest = self._classes[tuple(slice(math.ceil(start / self._step), None) for start in corner)]
        for place, label in enumerate(self._found.model.classes, start=1):
            rest[np.ma.nonzero(sample == label)] = place

    def pictures(self) -> dict[int, str]:
        """Return a JPEG in base 64 for each size."""
        found, index = self._found, self._slice()
        sampled = (slice(None, None, self._step),) * found.layout.ndim
        regions = classes = self._classes[index]
        colors = map(ImageColor.getrgb, ("black", *found.model.outline_colors))
        colored = Image.fromarray(np.array(list(colors), np.uint8)[classes])
        photograph = Image.fromarray(_in_colour(load(found.channels_last()[sampled][index])))
        if found.objects is not None:
            regions = np.ma.filled(found.objects[sampled][index], 0)
        if len(found.model.classes) > 2:
            photograph = Image.blend(photograph, colored, TINT)
        return {side: _draw(photograph, regions, colored, side) for side in (LARGE, SMALL)}

    def _slice(self) -> tuple[Any, ...]:
        """Return the index of what is shown of the sample: in a volume, the most varied slice."""
        shape, spacing = self._found.layout.shape, self._found.layout.spacing or (1, 1, 1)
        if len(shape) == 2:
            return ()
        # Slices are thicker than their pixels are wide, or else fewer.
        axis = min(range(3), key=lambda axis: (-spacing[axis], shape[axis]))
        changes = np.diff(np.moveaxis(self._classes, axis, 0))
        return (slice(None),) * axis + (int(np.count_nonzero(changes, axis=(1, 2)).argmax()),)


def _draw(photograph: Image.Image, regions: NDArray[Any], colored: Image.Image, side: int) -> str:
    """Resize first, so that outlines are one pixel wide. They take ``colored``'s pixels."""
    zoom = min(side / max(photograph.size), MOST_ZOOM)
    size = [max(round(n * zoom), 1) for n in photograph.size]
    resized = Image.fromarray(regions.astype(np.int32)).resize(size, Image.Resampling.NEAREST)
    outlines = Image.fromarray(find_boundaries(np.asarray(resized), mode="inner"))
    picture = photograph.resize(size, Image.Resampling.BILINEAR)
    picture.paste(colored.resize(size, Image.Resampling.NEAREST), mask=outlines)
    picture.save(jpeg := io.BytesIO(), "JPEG", quality=60, subsampling=0)
    return base64.b64encode(jpeg.getvalue()).decode()


def _in_colour(image: NDArray[Any]) -> NDArray[np.uint8]:
    """Return the first three channels as bytes; two show as magenta and green, and one as grey.

    Each channel's contrast is stretched, unless the image is a colour picture already.
    """
    image = np.ma.atleast_3d(image)
    if image.dtype == np.uint8 and image.shape[-1] in (3, 4):
        return np.ma.filled(image[..., :3], 0)
    channels = [_stretched(channel) for channel in np.moveaxis(image[..., :3], -1, 0)]
    return np.dstack((3 * channels)[:3]).astype(np.uint8)


def _stretched(channel: NDArray[Any]) -> NDArray[np.float64]:
    values = np.ma.masked_invalid(channel.astype(np.float32))
    limits = np.percentile(values.compressed() if values.count() else 0, CONTRAST_PERCENTILES)
    return np.interp(values.filled(-np.inf), limits, (0, 255))
