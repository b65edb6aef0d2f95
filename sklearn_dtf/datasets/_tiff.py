"""TIFF files of microscopes, scanners and cameras, through tifffile."""

import json
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ._encoding import Encoded
from ._picture import UPRIGHT, Header, Picture, inverting_table, require
from ._pillow import MICRONS
from ._rasters import mask_no_data

GEO_TAGS = ("GeoKeyDirectoryTag", "ModelTiepointTag", "ModelTransformationTag", "RPCCoefficientTag")
JPEG = ("OJPEG", "JPEG", "ALT_JPEG", "JPEG_LOSSY")
PERHAPS_LOSSY = ("WEBP", "WEBP_DEPRECATED")
PILLOW_MODES = {"SEPARATED": "CMYK", "CIELAB": "LAB", "YCBCR": "YCbCr"}
UNREADABLE_COLOURS = ("ICCLAB", "ITULAB")
RAMP_STEP = 16
"""From one entry of a lookup table to the next, the colour mostly changes by less."""


def is_for_gdal(path: Path, has_sidecar: bool) -> bool:
    """Tell whether the file is one page, with georeferencing or a mask band."""
    with require("tifffile").TiffFile(path) as file:
        is_placed = has_sidecar or any(name in file.pages.first.tags for name in GEO_TAGS)
        has_mask = len(file.pages) > 1 and file.pages[1].is_mask
        return has_mask or (is_placed and len(file.series[0]) == 1)


def count_plain_pages(path: Path) -> int:
    """Return the number of pages of the first image, or 0 unless it is shown as it is stored."""
    with require("tifffile").TiffFile(path) as file:
        page = file.pages.first
        is_plain = page.photometric.name in ("MINISBLACK", "RGB") or page.compression.name in JPEG
        is_upright = page.tags.valueof("Orientation", UPRIGHT) == UPRIGHT
        return len(file.series[0]) if is_plain and is_upright else 0


def read_header(path: Path) -> Header:
    with require("tifffile").TiffFile(path) as file:
        parts = _parts(file)
        axes = list(zip(parts[0].axes, parts[0].shape, strict=True))
        axes = [("I", len(parts)), *axes] if len(parts) > 1 else axes
        spatial = [(name, n) for name, n in axes if name not in "CS"]
        sizes, unit = _pixel_sizes(file)
        known = all(name in sizes for name, _ in spatial)
        return Header(
            tuple(n for _, n in spatial),
            int(np.prod([n for name, n in axes if name in "CS"])),
            file.pages.first.tags.valueof("Orientation", UPRIGHT),
            tuple(sizes[name] for name, _ in spatial) if known else None,
            unit,
        )


def read(path: Path) -> Picture:
    with require("tifffile").TiffFile(path) as file:
        parts, page = _parts(file), file.pages.first
        axes, space = parts[0].axes, page.photometric.name
        pixels = parts[0].asarray() if len(parts) == 1 else np.stack([p.asarray() for p in parts])
        bands = [axis - len(axes) for axis, name in enumerate(axes) if name in "CS"]
        channels: Any = None
        if bands:
            pixels = np.moveaxis(pixels, bands, range(-len(bands), 0))
            pixels = pixels.reshape(*pixels.shape[: -len(bands)], -1)
            is_grey = space.startswith("MINIS") and not any(page.extrasamples)
            channels = "bands" if is_grey or "C" in axes else "colours"
        is_jpeg = page.compression.name in JPEG
        # The JPEG decoder has already turned YCbCr into RGB.
        if space in (*PILLOW_MODES, *UNREADABLE_COLOURS) and not (is_jpeg and space == "YCBCR"):
            pixels = _to_rgb(pixels, space)
        if "GDAL_NODATA" in page.tags:
            value = float(page.tags.valueof("GDAL_NODATA").replace(",", "."))
            pixels = mask_no_data(pixels, value, bool(bands), path)
        # Microscopy programs store intensities, and a table or an inversion only for display.
        measures = file.is_imagej or file.is_ome or file.is_lsm
        table, is_false_colour = None, False
        if space == "PALETTE" and not bands:
            table = (page.colormap.T >> (8 if page.colormap.max() > 255 else 0)).astype(np.uint8)
            steps = np.abs(np.diff(table.astype(int), axis=0)).max(axis=1)
            is_false_colour = measures and np.median(steps) < RAMP_STEP
        is_inverted = space == "MINISWHITE" and not measures
        # tifffile itself marks every boolean array as inverted.
        if is_inverted and not (pixels.dtype == bool and file.is_shaped):
            table = inverting_table(pixels.dtype, page.bitspersample)
        orientation = page.tags.valueof("Orientation", UPRIGHT)
        is_lossy = None if page.compression.name in PERHAPS_LOSSY else is_jpeg
    return Picture(pixels, channels, orientation, table, is_false_colour, is_inverted, is_lossy)


def write(path: Path, labels: Encoded, like: Header | None) -> None:
    """Write a TIFF for ImageJ, or an OME-TIFF if its name or its type asks for one."""
    pixels, axes = labels.whole(), "ZYX"[-labels.ndim :]
    if pixels.ndim > labels.ndim:
        pixels, axes = np.moveaxis(pixels, -1, -3), axes.replace("Y", "CY")
    imagej = pixels.dtype.char in "BHf" and ".ome." not in path.name.lower()
    ome = not imagej and pixels.dtype not in (np.int64, np.uint64)
    metadata: dict[str, Any] = {"axes": axes}
    options: dict[str, Any] = {"photometric": "minisblack"}
    if labels.names:
        metadata["Description" if ome else "Info"] = json.dumps({"classes": labels.names})
    if labels.no_data is not None:
        options["extratags"] = [("GDAL_NODATA", "s", 0, str(labels.no_data), True)]
    if like is not None and like.spacing:
        sizes = dict(zip("ZYX"[-labels.ndim :], like.spacing, strict=True))
        options["resolution"] = (1 / sizes["X"], 1 / sizes["Y"])
        options["resolutionunit"] = {"inch": "INCH", "cm": "CENTIMETER"}.get(like.unit or "", 1)
        if ome:
            scale = MICRONS.get(like.unit or "", 1)
            metadata |= {f"PhysicalSize{axis}": size * scale for axis, size in sizes.items()}
        else:
            metadata |= {"unit": like.unit or "pixel"}
            metadata |= {"spacing": sizes["Z"]} if "Z" in sizes else {}
    require("tifffile").imwrite(
        path, pixels, imagej=imagej, ome=ome, metadata=metadata, compression="zlib", **options
    )


def _parts(file: Any) -> list[Any]:
    # Slices that were appended one by one are series of their own; thumbnails are smaller.
    return [series for series in file.series if series.shape == file.series[0].shape]


def _pixel_sizes(file: Any) -> tuple[dict[str, float], str | None]:
    """Return the size of a pixel along those of the axes X, Y and Z that have one, and its unit."""
    if file.is_ome:
        image = require("tifffile").xml2dict(file.ome_metadata)["OME"]["Image"]
        pixels = (image[0] if isinstance(image, list) else image)["Pixels"]
        return {
            axis: float(size) * MICRONS.get(pixels.get(f"PhysicalSize{axis}Unit"), 1)
            for axis in "XYZ"
            if (size := pixels.get(f"PhysicalSize{axis}"))
        }, "um"
    page, imagej = file.pages.first, file.imagej_metadata or {}
    unit = imagej.get("unit", {2: "inch", 3: "cm"}.get(page.resolutionunit))
    is_told = unit or "spacing" in imagej or page.resolution != (1, 1)
    if "XResolution" not in page.tags or min(page.resolution) <= 0 or not is_told:
        return {}, None
    sizes = {"X": 1 / page.resolution[0], "Y": 1 / page.resolution[1]}
    if imagej:  # ImageJ leaves out a spacing of 1.
        sizes["Z"] = abs(float(imagej.get("spacing", 1))) or 1.0
    return sizes, "um" if unit in ("\\u00B5m", "µm") else unit


def _to_rgb(pixels: NDArray[Any], space: str) -> NDArray[np.uint8]:
    mode = PILLOW_MODES.get(space)
    if mode is None or pixels.itemsize != 1 or pixels.shape[-1] != (4 if mode == "CMYK" else 3):
        raise ValueError(
            f"its colour space is {mode or space}, in {pixels.shape[-1]} channels of "
            f"{pixels.dtype}, which cannot be converted. Save it as RGB."
        )
    size = (pixels.shape[-2], int(np.prod(pixels.shape[:-2])))
    image = require("PIL.Image").frombytes(mode, size, pixels.tobytes())
    return np.array(image.convert("RGB")).reshape(*pixels.shape[:-1], 3)
