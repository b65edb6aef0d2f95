"""Which axes of an image's file are spatial, and how long a step along each is."""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from ..datasets._reading import open_image, read_image
from ..datasets._record import Raster

NO_LENGTHS = (None, "inch", "degree")
"""Inches come from a picture's dots per inch, and say nothing about what it shows."""

Files = tuple[Path, ...]
"""An image's file, or one for each of its channels."""
Spacing = tuple[float, ...]


@dataclass(frozen=True)
class Layout:
    shape: tuple[int, ...]
    """Without the channels."""
    n_channels: int = 1
    channel_axis: int = -1
    spacing: Spacing | None = None
    unit: str | None = None
    """That of the spacing, if it is a length."""

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def kind(self) -> str:
        return kind_of(self.ndim, self.n_channels)


def kind_of(ndim: int, n_channels: int) -> str:
    """Return what the images of one model must have in common, in words."""
    kind = {2: "an image", 3: "a volume"}.get(ndim, f"an array of {ndim} axes")
    return kind if n_channels == 1 else f"{kind} with {n_channels} channels"


def has_open_axis(raster: Raster) -> bool:
    """Tell whether a file leaves open if its first or last axis holds channels."""
    is_told = raster.has_bands or set(raster.axes) <= set("TZYX")
    return not is_told and sum(n > 1 for n in raster.shape) > 2


def layout_of(raster: Raster, open_axis: int | None = None) -> Layout:
    """Return the layout of a file, whose ``open_axis`` holds channels if it has such an axis.

    A volume of one slice is an image.
    """
    axes = list(range(len(raster.shape)))
    if open_axis is not None and has_open_axis(raster):
        del axes[open_axis]
    while len(axes) > 2 and (lone := [axis for axis in axes if raster.shape[axis] == 1]):
        axes.remove(lone[0])
    shape = tuple(raster.shape[axis] for axis in axes)
    n_channels = raster.n_bands * math.prod(raster.shape) // max(math.prod(shape), 1)
    steps = [raster.spacing[axis] for axis in axes] if raster.spacing else []
    spacing = tuple(step for step in steps if step)
    if len(spacing) < len(axes) or any(raster.axes[axis] == "T" for axis in axes):
        return Layout(shape, n_channels)
    unit = None if raster.unit in NO_LENGTHS else raster.unit
    if raster.nifti is not None and raster.unit is None and set(spacing) != {1}:
        unit = "mm"  # nibabel writes no unit unless told, and its affines are in millimetres.
    return Layout(shape, n_channels, -1, spacing, unit)


def read_laid_out(files: Files, open_axis: int | None = None, stored: bool = False) -> Any:
    """Return an image as :func:`layout_of` describes it; a Dask array if it is large."""
    raster = open_image(files, stored)
    layout, image = layout_of(raster, open_axis), read_image(files, stored=stored)
    if open_axis == 0 and has_open_axis(raster):
        image = np.moveaxis(image, 0, -1)
    # An array that is left as it is keeps its file's orientation and band names.
    if image.shape[: layout.ndim] == layout.shape and image.ndim <= layout.ndim + 1:
        return image
    return image.reshape(*layout.shape, layout.n_channels)
