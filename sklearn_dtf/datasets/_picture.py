"""What the reader of any format returns."""

from dataclasses import dataclass
from importlib import import_module
from types import ModuleType
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

UPRIGHT = 1
EXTRAS = {"pyogrio": "geo", "shapely": "geo", "dask": "geo"}


def require(module: str) -> ModuleType:
    """Import an optional library, or name the extra that installs it."""
    try:
        return import_module(module)
    except ImportError as error:
        library = module.partition(".")[0]
        extra = EXTRAS.get(library, "image")
        raise ImportError(
            f'This file needs the library {library}. Install sklearn-dtf with the extra "{extra}": '
            f'pip install ".[{extra}]" in its source folder.'
        ) from error


@dataclass(frozen=True)
class Header:
    """What a file tells of its grid without being decoded."""

    shape: tuple[int, ...]
    """As stored, without the channels."""
    n_channels: int = 1
    orientation: int = UPRIGHT
    """As in EXIF."""
    spacing: tuple[float, ...] | None = None
    """The size of a pixel along each axis of ``shape``, in ``unit``."""
    unit: str | None = None
    place: dict[str, Any] | None = None
    """The georeferencing of a raster, as arguments of ``rasterio.open``."""
    nifti: Any = None
    """The header of a NIfTI file."""

    @property
    def upright_shape(self) -> tuple[int, ...]:
        return turn_upright(np.broadcast_to(0, self.shape), self.orientation, False).shape


@dataclass(frozen=True)
class Picture:
    """The values that a file stores, and how they are shown. A mask's labels are the former."""

    pixels: NDArray[Any]
    """Masked where there is no data."""
    channels: Literal["colours", "bands"] | None = None
    """What the last axis holds: colours and perhaps alpha, or measurements of any kind."""
    orientation: int = UPRIGHT
    table: NDArray[Any] | None = None
    """The colour, ``(n, 3)``, or the grey, ``(n,)``, in which each value is shown."""
    is_false_colour: bool = False
    """Whether the table only tints intensities."""
    is_inverted: bool = False
    """Whether 0 is shown as white."""
    is_lossy: bool | None = False
    """``None`` if the compression can be either, and the reader cannot tell which."""
    transparent: NDArray[np.bool_] | None = None
    """The pixels that are transparent without an alpha channel."""
    scaling: NDArray[np.float32] | None = None
    """``(2, n_bands)`` factors and offsets, which turn the values into measurements."""

    def colours(self) -> NDArray[Any]:
        """Return the pixels, with each value replaced by its entry in the table."""
        return self.pixels if self.table is None else look_up(self.table, self.pixels)

    def image(self) -> NDArray[Any]:
        """Return the upright image, with any channels last."""
        pixels = self.pixels if self.is_false_colour else self.colours()
        if self.scaling is not None and self.table is None:
            pixels = pixels * self.scaling[0] + self.scaling[1]
        has_channels = self.channels is not None or pixels.ndim > self.pixels.ndim
        pixels = turn_upright(pixels, self.orientation, has_channels)
        return pixels if pixels.flags.c_contiguous else pixels.copy(order="C")


def look_up(table: NDArray[Any], indices: NDArray[Any]) -> NDArray[Any]:
    """Return the table's entry for each index, masked where the index is."""
    entries = table[np.ma.filled(indices, 0).astype(np.intp)]
    if not np.ma.isMaskedArray(indices):
        return entries
    mask = np.ma.getmaskarray(indices).reshape(indices.shape + (1,) * (table.ndim - 1))
    return np.ma.masked_array(entries, np.broadcast_to(mask, entries.shape).copy())


def inverting_table(dtype: np.dtype[Any], n_bits: int) -> NDArray[Any]:
    """Return the grey in which each value is shown if 0 is white."""
    if dtype.kind not in "bu" or n_bits > 16:
        raise ValueError(
            f"its {dtype} values are inverted (WhiteIsZero), with no value for black. Save it "
            "again as BlackIsZero."
        )
    return np.arange(2**n_bits)[::-1].astype(dtype)


def stack_channels(images: list[NDArray[Any]], ndim: int) -> NDArray[Any]:
    """Put the channels of images with ``ndim`` spatial axes one after another."""
    parts = [image.reshape(*image.shape[:ndim], -1) for image in images]
    join: Any = np.ma.concatenate if any(map(np.ma.isMaskedArray, parts)) else np.concatenate
    return join(parts, axis=-1)


def turn_upright(pixels: NDArray[Any], orientation: int, has_channels: bool) -> NDArray[Any]:
    """Apply an EXIF orientation to the last two axes before any channels."""
    rows, columns = (-3, -2) if has_channels else (-2, -1)
    if orientation in (5, 6, 7, 8):
        pixels = pixels.swapaxes(rows, columns)
    if orientation in (2, 3, 6, 7):
        pixels = np.flip(pixels, columns)
    if orientation in (3, 4, 7, 8):
        pixels = np.flip(pixels, rows)
    return pixels
