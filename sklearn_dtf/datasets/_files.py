"""Decode one image file, with all its bits, bands and no-data pixels."""

from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np
from numpy.typing import NDArray

TIFF_EXTENSIONS = (".tif", ".tiff")
EXTENSIONS = (".png", ".jpg", ".jpeg", ".bmp", ".gif", ".webp", *TIFF_EXTENSIONS)

ORIENTATION_TAG = 274
GDAL_NODATA_TAG = 42113
UPRIGHT = 1
PNG_BIT_DEPTH_OFFSET = 24


@dataclass(frozen=True)
class Picture:
    """The pixels of a file as they are stored, and what is needed to interpret them."""

    pixels: NDArray[Any]
    has_channels: bool
    orientation: int
    colour_table: NDArray[np.uint8] | None = None
    is_jpeg: bool = False

    def colours(self) -> NDArray[Any]:
        """Return the pixels, with the indices of a palette file replaced by their colours."""
        if self.colour_table is None:
            return self.pixels
        colours = self.colour_table[np.asarray(self.pixels, dtype=np.intp)]
        if np.ma.isMaskedArray(self.pixels):
            missing = np.ma.getmaskarray(self.pixels)[..., None].repeat(3, axis=-1)
            return np.ma.masked_array(colours, missing)
        return colours


def read_picture(path: Path) -> Picture:
    """Decode a file, or raise an error that names it."""
    try:
        return _read_tiff(path) if path.suffix.lower() in TIFF_EXTENSIONS else _read_other(path)
    except (ImportError, MemoryError, FileNotFoundError, PermissionError):
        raise
    except Exception as error:  # Decoders report damage with many types of exception.
        raise ValueError(f"Could not read {path} as an image: {error}") from error


def read_orientation(path: Path) -> tuple[int, tuple[int, int]]:
    """Return the EXIF orientation of a file, and its height and width as they are stored."""
    if path.suffix.lower() in TIFF_EXTENSIONS:
        with _require("tifffile").TiffFile(path) as file:
            page = file.pages.first
            return page.tags.valueof(ORIENTATION_TAG, UPRIGHT), (page.imagelength, page.imagewidth)
    with _require("PIL.Image").open(path) as image:
        return _exif_orientation(image), (image.height, image.width)


def swaps_axes(orientation: int) -> bool:
    """Tell whether an EXIF orientation exchanges height and width."""
    return orientation in (5, 6, 7, 8)


def turn_upright(pixels: NDArray[Any], orientation: int, has_channels: bool) -> NDArray[Any]:
    """Apply an EXIF orientation to the last two axes before any channels."""
    rows, columns = (-3, -2) if has_channels else (-2, -1)
    if swaps_axes(orientation):
        pixels = pixels.swapaxes(rows, columns)
    if orientation in (2, 3, 6, 7):
        pixels = np.flip(pixels, columns)
    if orientation in (3, 4, 7, 8):
        pixels = np.flip(pixels, rows)
    return pixels if pixels.flags.c_contiguous else pixels.copy(order="C")


def _require(module: str) -> ModuleType:
    try:
        return import_module(module)
    except ImportError as error:
        raise ImportError(
            "Reading image files needs Pillow, tifffile and imagecodecs. Install sklearn-dtf with "
            'the extra "image": pip install ".[image]" in its source folder.'
        ) from error


def _read_other(path: Path) -> Picture:
    with _require("PIL.Image").open(path) as image:
        table, orientation = None, _exif_orientation(image)
        if image.format == "PNG" and image.mode in ("RGB", "RGBA") and _is_16_bit_png(path):
            # Pillow would drop the low byte.
            pixels = _require("imagecodecs").png_decode(path.read_bytes())
        else:
            pixels = np.array(image.convert("RGB") if image.mode == "CMYK" else image)
        if image.mode == "1":
            pixels = pixels.view(np.uint8) != 0  # Pillow stores True as the byte 255.
        if image.mode == "P":
            table = np.zeros((256, 3), dtype=np.uint8)
            entries = image.getpalette()
            table.flat[: len(entries)] = entries
        return Picture(pixels, pixels.ndim == 3, orientation, table, image.format == "JPEG")


def _exif_orientation(image: Any) -> int:
    # The method of the base class reads the header alone; that of PNG files decodes the pixels.
    return _require("PIL.Image").Image.getexif(image).get(ORIENTATION_TAG, UPRIGHT)


def _is_16_bit_png(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(PNG_BIT_DEPTH_OFFSET + 1)[-1] == 16


def _read_tiff(path: Path) -> Picture:
    with _require("tifffile").TiffFile(path) as file:
        first, page = file.series[0], file.pages.first
        # Slices that were appended one by one are series of their own; thumbnails are smaller.
        parts = [series.asarray() for series in file.series if series.shape == first.shape]
        pixels = parts[0] if len(parts) == 1 else np.stack(parts)
        bands = [axis - len(first.axes) for axis, name in enumerate(first.axes) if name in "CS"]
        if bands:
            pixels = np.moveaxis(pixels, bands, range(-len(bands), 0))
            pixels = pixels.reshape(*pixels.shape[: -len(bands)], -1)
        if GDAL_NODATA_TAG in page.tags:
            pixels = _mask_no_data(pixels, float(page.tags[GDAL_NODATA_TAG].value))
        table = None
        if page.photometric.name == "PALETTE" and not bands:
            table = (page.colormap.T >> (8 if page.colormap.max() > 255 else 0)).astype(np.uint8)
        return Picture(pixels, bool(bands), page.tags.valueof(ORIENTATION_TAG, UPRIGHT), table)


def _mask_no_data(pixels: NDArray[Any], value: float) -> np.ma.MaskedArray:
    if pixels.dtype.kind != "f":
        return np.ma.masked_array(pixels, pixels == value)
    # The tag is text, and writers round the usual choice, the lowest float, to six digits.
    tolerance = 1e-5 if abs(value) > 1e38 else 1e-7
    missing = np.isclose(pixels, np.float64(value), rtol=tolerance, atol=0, equal_nan=True)
    return np.ma.masked_array(pixels, missing)
