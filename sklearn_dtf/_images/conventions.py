"""What a model keeps of its training images, and the order of their axes and bands."""

import warnings
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from .._persistence.state import require
from .description import Description
from .orientation import Turn, turn_between
from .unlike_fit import ValueRange


@dataclass(frozen=True)
class Conventions:
    steps: NDArray[np.float64] | None = None
    """As in a `Description`, for the spatial axes."""
    band_names: tuple[str, ...] = ()
    values: ValueRange | None = None
    pixel_sizes: NDArray[np.float64] | None = None
    """``(n_sizes, ndim)``, in microns; 0 where a file states none."""
    is_normalized: bool = False
    profile: NDArray[np.float64] | None = None
    """What a model that normalises expects of an image: see ``empty_frames.py``."""

    def check(self, ndim: int) -> None:
        if self.steps is not None:
            require(self.steps.shape == (ndim, 3), "its orientation does not match its axes")
            sizes = np.linalg.norm(self.steps, axis=1)
            require((np.isfinite(sizes) & (sizes > 0)).all(), "its orientation is impossible")
        has_axes = self.pixel_sizes is None or self.pixel_sizes.shape[1:] == (ndim,)
        require(has_axes, "its pixel sizes do not match its axes")
        if self.values is not None:
            self.values.check()

    def turn(self, description: Description | None, channel_axis: int) -> Turn | None:
        if self.steps is None or description is None:
            return None
        steps = description.spatial_steps(len(self.steps), channel_axis)
        return None if steps is None else turn_between(steps, self.steps)

    def band_order(self, names: tuple[str, ...], name: str) -> list[int] | None:
        """Return the places of the model's bands in an image, unless they are as they should be."""
        wanted = [band.strip().casefold() for band in self.band_names]
        found = [band.strip().casefold() for band in names]
        shared = {band for band in wanted if wanted.count(band) == found.count(band) == 1}
        if wanted == found or not shared:
            return None
        if len(shared) == len(wanted):
            return [found.index(band) for band in wanted]
        told = f"{name} has the bands {list(names)}, but those in fit had {list(self.band_names)}."
        if any(wanted.index(band) != found.index(band) for band in shared):
            raise ValueError(f"{told} Give it the same bands; their order is then put right.")
        warnings.warn(f"{told} They are taken to be the same, in that order.", stacklevel=2)
        return None
