"""PNG, JPEG, GIF, WebP and other pictures, through Pillow."""

import json
import warnings
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._images.image import COLOUR_SPACES, Window
from .._utils.wording import remedy
from . import _gdal
from ._record import MICRONS, UPRIGHT, Raster, colour_table, read_legend, require, write_legend

ORIENTATION = 274
JPEG = ("JPEG", "MPO")
PACKED_GREY = {"L;2": 85, "L;4": 17}
"""The factor by which Pillow stretches grey values of two and four bits."""
DEEP_COLOUR = {"RGB;16B": 3, "RGBA;16B": 4, "LA;16B": 2}
"""The number of channels of the layouts whose low byte Pillow would drop. GDAL reads both kinds."""


def open_picture(path: Path) -> Raster:
    with _open(path) as image:
        layout, info = image.tile[0][3] if image.format == "PNG" else None, image.info
        n_bands = 3 if image.mode in COLOUR_SPACES else len(image.getbands())
        n_bands = DEEP_COLOUR.get(layout or "", n_bands)
        table: Any = None
        if layout in PACKED_GREY:
            table = np.arange(0, 256, PACKED_GREY[layout]).astype(np.uint8)[:, None]
        elif image.mode == "P":
            # PNG keeps its palette as RGB, and getpalette would decode the pixels.
            entries = list(image.palette.getdata()[1]) if layout else image.getpalette()
            table = np.zeros((256, 3), np.uint8)
            table.flat[: len(entries)] = entries
        clear = info.get("transparency")
        if isinstance(clear, bytes):  # The alpha of each entry of the palette.
            transparent = tuple(index for index, alpha in enumerate(clear) if not alpha)
        else:
            transparent = () if clear is None else (bool(clear) if image.mode == "1" else clear,)
        dpi = info.get("dpi", (0, 0))
        legend = ", ".join(f'"{key}": {info.get(key, "null")}' for key in ("classes", "colors"))
        raster = Raster(
            path,
            partial(_gdal.read_window if layout in PACKED_GREY | DEEP_COLOUR else _read, path),
            image.size[::-1],
            "YX",
            n_bands,
            "colours" if n_bands > 1 else None,
            spacing=(1 / float(dpi[1]), 1 / float(dpi[0])) if min(dpi) > 0 else None,
            unit="inch" if min(dpi) > 0 else None,
            # The method of the base class reads the header alone; that of PNG decodes the pixels.
            orientation=require("PIL.Image").Image.getexif(image).get(ORIENTATION, UPRIGHT),
            table=table,
            is_lossy=_gdal.is_lossy(path)
            if image.format in ("WEBP", "AVIF")
            else image.format in JPEG,
            transparent=transparent,
            **read_legend(f"{{{legend}}}"),
        )
    with _gdal.if_known(path) as dataset:  # A world file may lie beside the picture.
        is_map = dataset is not None and _gdal.place_of(dataset)
        return _gdal.described(raster, dataset) if is_map else raster


def _read(path: Path, window: Window) -> NDArray[Any]:
    with _open(path) as image:
        if getattr(image, "is_animated", False) and image.format not in JPEG:
            warnings.warn(
                f"{path} has several frames, of which only the first is read. For a volume, save "
                "them as the pages of a TIFF.",
                stacklevel=2,
            )
        values = np.array(image.convert("RGB") if image.mode in COLOUR_SPACES else image)
    if values.dtype == bool:
        values = values.view(np.uint8) != 0  # Pillow stores True as the byte 255.
    return np.atleast_3d(values)[window]


def write_png(raster: Raster) -> None:
    """Write a PNG whose palette indices, or 16-bit grey values, are the labels."""
    dtype = raster.dtype
    if len(raster.shape) != 2 or raster.has_bands or dtype not in (np.uint8, np.uint16):
        raise ValueError(
            f"A PNG holds one image of whole labels from 0 to 65535, but these need {dtype} and "
            f"have {raster.shape} pixels. Save them as .tif or .nii.gz."
        )
    image = require("PIL.Image").fromarray(raster.values())
    if dtype == np.uint8:
        image.putpalette(colour_table(raster.colors).tobytes())
    options = {"pnginfo": require("PIL.PngImagePlugin").PngInfo()}
    for key, content in write_legend(raster).items():
        options["pnginfo"].add_itxt(key, json.dumps(content))
    if raster.no_data is not None:
        options["transparency"] = raster.no_data
    if raster.spacing and all(raster.spacing) and raster.unit in MICRONS and not raster.place:
        dpi = MICRONS["inch"] / MICRONS[raster.unit] / np.array(raster.spacing[::-1])
        if dpi.max() < 1e8:  # The format counts pixels to the metre, in 32 bits.
            options["dpi"] = dpi.tolist()
    if raster.orientation != UPRIGHT:
        options["exif"] = require("PIL.Image").Exif()
        options["exif"][ORIENTATION] = raster.orientation
    image.save(raster.path, **options)


def _open(path: Path) -> Any:
    pillow = require("PIL.Image")
    try:
        return pillow.open(path)
    except pillow.DecompressionBombError:
        raise ValueError(
            f"it is too large for Pillow, whose limit is {2 * pillow.MAX_IMAGE_PIXELS:,} pixels. "
            + remedy(
                python="Save it as a tiled TIFF, which load_scene reads by window; or, if you "
                "trust it and it fits in memory, set PIL.Image.MAX_IMAGE_PIXELS = None.",
                command="Save it as a tiled TIFF.",
            )
        ) from None
