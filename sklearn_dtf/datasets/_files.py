"""All that the command and the widget use of this package, beside its public functions.

Here an image is read as a model takes it: it is known which of its axes are spatial, and how long a
step along each is.
"""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from .._images.description import describe
from ._encoding import indexed
from ._formats import extension, is_annotation
from ._label_files import Labels, Legend, read_labels
from ._listing import (
    PREDICTED,
    Files,
    band_endings,
    find_images,
    join_bands,
    listed,
    natural_order,
    stem_of,
)
from ._masks import NumbersAreNoClassesError, is_photograph
from ._pairing import pair_files
from ._pixel_size import PixelSize, stated_size
from ._reading import as_array, description, is_large, measured, open_image
from ._record import MICRONS, to_hex
from ._saving import SIDECARS, hidden_folder, move_into_place, save_objects, written_whole

__all__ = [
    "PREDICTED",
    "SIDECARS",
    "Files",
    "ImageReader",
    "Labels",
    "Layout",
    "Legend",
    "NumbersAreNoClassesError",
    "Spacing",
    "band_endings",
    "extension",
    "find_images",
    "hidden_folder",
    "indexed",
    "is_annotation",
    "is_photograph",
    "join_bands",
    "kind_of",
    "listed",
    "move_into_place",
    "natural_order",
    "open_image",
    "pair_files",
    "read_labels",
    "save_objects",
    "stem_of",
    "to_hex",
    "written_whole",
]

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


class ImageReader:
    """The files of one image, opened but not yet read.

    ``channel_axis`` is 0 or -1 if that axis holds channels in a file that does not say. With
    ``stored``, a TIFF keeps its values, whatever palette, inversion or scale it has. ``pixel_size``
    is a pixel's sides and their unit, and overrules the file.
    """

    def __init__(
        self,
        files: Files,
        channel_axis: int | None = None,
        stored: bool = False,
        pixel_size: tuple[Spacing, str] | None = None,
    ) -> None:
        self.files = files
        self.raster = raster = open_image(files, stored)
        is_told = raster.has_bands or set(raster.axes) <= set("TZYX")
        self.has_open_axis = not is_told and sum(n > 1 for n in raster.shape) > 2
        self._channel_axis = channel_axis if self.has_open_axis else None
        self._axes = self._spatial_axes()
        self.pixel_size = stated_size(raster)
        if pixel_size is not None:
            self.pixel_size = self._overruled(*pixel_size)

    def _spatial_axes(self) -> list[int]:
        """Return the axes that are neither channels nor, in a volume, one slice thick."""
        axes = list(range(len(self.raster.shape)))
        if self._channel_axis is not None:
            del axes[self._channel_axis]
        while len(axes) > 2 and (lone := [axis for axis in axes if self.raster.shape[axis] == 1]):
            axes.remove(lone[0])
        return axes

    def _overruled(self, sides: Spacing, unit: str) -> PixelSize:
        """Return the size that the user gives. One side leaves the depth that a stack states."""
        letters = self.raster.axes
        axes = [axis for axis in self._axes if letters[axis] != "T"]
        if len(sides) not in (1, len(axes)):
            raise ValueError(
                f"--pixel-size has {len(sides)} sides, but {self.files[0]} has {len(axes)} axes."
            )
        steps = dict(zip(axes, sides * len(axes), strict=False))
        if len(sides) == 1 and self.pixel_size and letters.find("Z") in steps:
            depth = self.pixel_size.microns[letters.index("Z")]
            steps[letters.index("Z")] = depth / MICRONS[unit] if depth else sides[0]
        return PixelSize(tuple(map(steps.get, range(len(letters)))), unit)

    @property
    def layout(self) -> Layout:
        return self._layout(self._axes)

    @property
    def is_time_lapse(self) -> bool:
        return self.raster.axes[self._axes[0]] == "T"

    def read(self) -> Any:
        """Return the image as ``layout`` describes it; a Dask array if it is large."""
        layout, lazy = self.layout, is_large(self.raster)
        image = as_array(measured(self.raster, lazy), lazy)
        if self._channel_axis == 0:
            image = np.moveaxis(image, 0, -1)
        if image.shape[: layout.ndim] != layout.shape or image.ndim > layout.ndim + 1:
            image = image.reshape(*layout.shape, layout.n_channels)
        return describe(image, description(self.raster, self._axes, self.pixel_size))

    def frames(self) -> tuple[list[Any], Layout]:
        """Return the frames of a time lapse, and the layout of each."""
        described = description(self.raster, self._axes[1:], self.pixel_size)
        return [describe(frame, described) for frame in self.read()], self._layout(self._axes[1:])

    def _layout(self, axes: list[int]) -> Layout:
        raster, size = self.raster, self.pixel_size
        shape = tuple(raster.shape[axis] for axis in axes)
        others = [n for axis, n in enumerate(raster.shape) if axis not in self._axes]
        n_channels = raster.n_bands * math.prod(others)
        # Steps without a unit still tell a voxel's proportions.
        steps = size.steps if size else raster.spacing or [None] * len(raster.shape)
        lengths = tuple(step for axis in axes if raster.axes[axis] != "T" and (step := steps[axis]))
        if len(lengths) < len(shape):
            return Layout(shape, n_channels)
        return Layout(shape, n_channels, -1, lengths, size.unit if size else None)
