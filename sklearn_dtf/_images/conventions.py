"""What a model knows of its training images, and new images brought into line with them."""

import warnings
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._persistence.state import require
from .description import Description
from .image import Crop, Image
from .lazy import is_dask
from .levels import Levels
from .orientation import Turn, turn_between

CROP_PIXELS = 1000
LEAST_BORDER = 0.01
"""The share of an image that zeros must take, from a corner, to be a border."""


@dataclass(frozen=True)
class Conventions:
    steps: NDArray[np.float64] | None = None
    """As in a `Description`, for the spatial axes."""
    band_names: tuple[str, ...] = ()
    levels: Levels | None = None
    is_normalized: bool = False

    def check(self, ndim: int) -> None:
        if self.steps is not None:
            require(self.steps.shape == (ndim, 3), "its orientation does not match its axes")
            sizes = np.linalg.norm(self.steps, axis=1)
            require((np.isfinite(sizes) & (sizes > 0)).all(), "its orientation is impossible")
        if self.levels is not None:
            self.levels.check()

    def turn(self, description: Description | None, channel_axis: int) -> Turn | None:
        if self.steps is None or description is None:
            return None
        steps = description.spatial_steps(len(self.steps), channel_axis)
        return None if steps is None else turn_between(steps, self.steps)

    def band_order(self, names: tuple[str, ...], name: str) -> list[int] | None:
        """Return the places of the model's bands in an image, unless they are as they should be."""
        wanted, found = ([own.strip().casefold() for own in x] for x in (self.band_names, names))
        shared = {own for own in wanted if wanted.count(own) == found.count(own) == 1}
        if wanted == found or not shared:
            return None
        if len(shared) == len(wanted):
            return [found.index(own) for own in wanted]
        told = f"{name} has the bands {list(names)}, but those in fit had {list(self.band_names)}."
        if any(wanted.index(own) != found.index(own) for own in shared):
            raise ValueError(f"{told} Give it the same bands; their order is then put right.")
        warnings.warn(f"{told} They are taken to be the same, in that order.", stacklevel=2)
        return None

    def adjust(self, image: Image, may_compute: bool) -> None:
        """Set an image to be read on the scale of the training images, without a zero border."""
        if self.levels is None:
            return
        if is_dask(image.source) and not may_compute:
            if not self.is_normalized:
                image.on_read = partial(_check_scale, self.levels)
            return
        pixels = image.sample()
        has_zeros = np.count_nonzero(~pixels.any(axis=1)) > LEAST_BORDER * len(pixels)
        if has_zeros and not self.levels.has_zeros and image.has_zero_corner():
            image.has_border = True
            if self.levels.rules_out_zero():
                image.masks_zeros = True
                warnings.warn(
                    f"{image.name} has a border of zeros, and those in fit had none. Pixels that "
                    "are 0 in all channels are taken as no data, and are masked in the result.",
                    stacklevel=2,
                )
        if not self.is_normalized:
            image.line = self.levels.line_for(Levels.of(pixels), image.name, can_apply=True)


def _check_scale(levels: Levels, crop: Crop) -> None:
    if crop.holds_middle:  # Other tiles may be blank.
        levels.line_for(Levels.of(crop.sample()), crop.name, can_apply=False)


class LevelLog:
    """The levels of the images that a fit reads; of one not in memory, those of its crops."""

    def __init__(self) -> None:
        self._levels: dict[int, Levels] = {}
        self._samples: dict[int, dict[str, NDArray[Any]]] = {}

    def note(self, index: int, image: Image) -> None:
        if not isinstance(image.source, np.ndarray):
            image.on_read = partial(_keep_sample, self._samples.setdefault(index, {}))
        elif index not in self._levels:
            self._levels[index] = Levels.of(image.sample())

    def levels(self) -> Levels | None:
        found = self._levels | {
            index: Levels.of(np.concatenate(list(samples.values())))
            for index, samples in self._samples.items()
            if samples
        }
        return Levels.joined([found[index] for index in sorted(found)]) if found else None


def _keep_sample(samples: dict[str, NDArray[Any]], crop: Crop) -> None:
    samples[repr(crop.window)] = crop.sample(CROP_PIXELS)
