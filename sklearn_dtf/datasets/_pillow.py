"""PNG, JPEG and the other formats of pictures, through Pillow."""

import colorsys
import json
import math
import warnings
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._images.image import COLOUR_SPACES
from ._encoding import Encoded
from ._picture import UPRIGHT, Header, Picture, require

ORIENTATION = 274
PACKED_GREY = {"L;2": 85, "L;4": 17}
"""The factor by which Pillow stretches grey values of two and four bits."""
DEEP_COLOUR = ("RGB;16B", "RGBA;16B", "LA;16B")
MICRONS = {"nm": 1e-3, "um": 1, "micron": 1, "mm": 1e3, "cm": 1e4, "inch": 25400}


def read_header(path: Path) -> Header:
    with _open(path) as image:
        dpi = image.info.get("dpi", (0, 0))
        spacing = (1 / float(dpi[1]), 1 / float(dpi[0])) if min(dpi) > 0 else None
        return Header(image.size[::-1], len(image.getbands()), _orientation(image), spacing, "inch")


def read(path: Path) -> Picture:
    with _open(path) as image:
        orientation, is_jpeg = _orientation(image), image.format in ("JPEG", "MPO")
        is_lossy = None if image.format == "WEBP" else is_jpeg
        layout = image.tile[0][3] if image.format == "PNG" else None
        if getattr(image, "is_animated", False) and not is_jpeg:
            warnings.warn(
                f"{path} has several frames, of which only the first is read. For a volume, save "
                "them as the pages of a TIFF.",
                stacklevel=2,
            )
        if layout in DEEP_COLOUR:  # Pillow would drop the low byte.
            pixels = require("imagecodecs").png_decode(path.read_bytes())
        else:
            pixels = np.array(image.convert("RGB") if image.mode in COLOUR_SPACES else image)
        table: Any = None
        if image.mode == "1":
            pixels = pixels.view(np.uint8) != 0  # Pillow stores True as the byte 255.
        elif layout in PACKED_GREY:
            pixels //= PACKED_GREY[layout]
            table = np.arange(0, 256, PACKED_GREY[layout]).astype(np.uint8)
        elif image.mode == "P":
            table, entries = np.zeros((256, 3), dtype=np.uint8), image.getpalette()
            table.flat[: len(entries)] = entries
        transparent = None
        if "transparency" in image.info and image.mode in ("P", "1", "RGB"):
            transparent = np.array(image.convert("RGBA"))[..., 3] == 0
        elif "transparency" in image.info and pixels.ndim == 2:
            transparent = pixels == image.info["transparency"]
    channels: Any = "colours" if pixels.ndim == 3 else None
    return Picture(pixels, channels, orientation, table, is_lossy=is_lossy, transparent=transparent)


def write(path: Path, labels: Encoded, like: Header | None) -> None:
    """Write a PNG whose palette indices, or 16-bit grey values, are the labels."""
    if len(labels.shape) != 2 or labels.dtype not in (np.uint8, np.uint16):
        raise ValueError(
            f"A PNG holds one image of whole labels from 0 to 65535, but these need {labels.dtype} "
            f"and have the shape {labels.shape}. Save them as .tif or .nii.gz."
        )
    image = require("PIL.Image").fromarray(labels.whole())
    if labels.dtype == np.uint8:
        image.putpalette(_label_colours().tobytes())
    options = {"pnginfo": require("PIL.PngImagePlugin").PngInfo()}
    if labels.names:
        options["pnginfo"].add_itxt("classes", json.dumps(labels.names))
    if labels.no_data is not None:
        options["transparency"] = labels.no_data
    if like is not None and like.spacing and like.unit in MICRONS:
        dpi = [MICRONS["inch"] / MICRONS[like.unit] / size for size in like.spacing[::-1]]
        if max(dpi) < 1e8:  # The format counts pixels to the metre, in 32 bits.
            options["dpi"] = dpi
    image.save(path, **options)


def _label_colours() -> NDArray[np.uint8]:
    """Return 256 distinct colours: black, then hues that are far from those just before."""
    golden = (math.sqrt(5) - 1) / 2
    colours = [colorsys.hsv_to_rgb(n * golden % 1, 0.75, 1 - n % 3 / 6) for n in range(255)]
    return np.round(255 * np.array([(0, 0, 0), *colours])).astype(np.uint8)


def _open(path: Path) -> Any:
    pillow = require("PIL.Image")
    try:
        return pillow.open(path)
    except pillow.DecompressionBombError:
        raise ValueError(
            f"it is too large for Pillow, whose limit is {2 * pillow.MAX_IMAGE_PIXELS:,} pixels. "
            "Save it as a tiled TIFF, which load_scene reads by window; or, if you trust it and it "
            "fits in memory, set PIL.Image.MAX_IMAGE_PIXELS = None."
        ) from None


def _orientation(image: Any) -> int:
    # The method of the base class reads the header alone; that of PNG files decodes the pixels.
    return require("PIL.Image").Image.getexif(image).get(ORIENTATION, UPRIGHT)
