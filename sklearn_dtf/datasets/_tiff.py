"""TIFF files of every kind: their values and axes through tifffile, their place through GDAL."""

import json
import math
import re
import zlib
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._images.image import Window, whole
from . import _gdal
from ._pixel_size import stated_size
from ._record import (
    MICRONS,
    UPRIGHT,
    Raster,
    colour_table,
    read_legend,
    require,
    unit_name,
    write_legend,
)

JPEG = ("OJPEG", "JPEG", "ALT_JPEG", "JPEG_LOSSY")
PERHAPS_LOSSY = ("WEBP", "JPEG", "APERIO", "LERC")
"""How the names of the codecs begin that can be either."""
PILLOW_MODES = {"SEPARATED": ("CMYK", 4), "CIELAB": ("LAB", 3), "YCBCR": ("YCbCr", 3)}
UNREADABLE_COLOURS = ("ICCLAB", "ITULAB")
RAMP_STEP = 16
"""From one entry of a lookup table to the next, the colour mostly changes by less."""
NO_POSITION = re.compile(r"\b(label|macro|overview|preview|thumbnail)( image)?$", re.IGNORECASE)
"""The names of the small pictures that come with a slide."""
SECONDS = {"ms": 1e-3, "msec": 1e-3, "min": 60, "h": 3600, "hr": 3600}
STRIP_BYTES = 2**18
APERIO_MICRONS = re.compile(r"^Aperio.*\|\s*MPP = ([\d.]+)", re.DOTALL)


def open_tiff(path: Path) -> Raster:
    with _open(path) as file:
        parts = _parts(file)
        series = file.series[parts[0]]
        page, space = series.keyframe, series.keyframe.photometric.name
        axes, shape = series.axes, tuple(series.shape)
        if len(parts) > 1:
            axes, shape = "I" + axes, (len(parts), *shape)
        spatial = {place: name for place, name in enumerate(axes) if name not in "CS"}
        n_bands = math.prod(shape) // math.prod(shape[place] for place in spatial)
        is_grey = space.startswith("MINIS") and not any(page.extrasamples)
        bands: Any = "bands" if is_grey or "C" in axes else "colours"
        mode = _colour_mode(page, n_bands)
        raster = Raster(
            path,
            _Series(path, parts, axes, shape, mode),
            tuple(shape[place] for place in spatial),
            "".join(spatial.values()),
            3 if mode else n_bands,
            bands if len(spatial) < len(axes) else None,
            by_window=True,
            orientation=page.tags.valueof("Orientation", UPRIGHT),
            is_lossy=_is_lossy(page),
            **_display(file, page, n_bands),
        )
        raster = _with_ome(raster, file, parts[0]) if series.kind == "ome" else _told(raster, file)
        is_geotiff = file.is_geotiff
    with _gdal.if_known(path) as dataset:
        if dataset is None and is_geotiff:
            raise ValueError(
                "GDAL cannot open it to find its place on the earth; it is compressed as "
                f"{_codec(page)}. Save it again with DEFLATE."
            )
        return raster if dataset is None else _gdal.described(raster, dataset)


def _open(path: Path) -> Any:
    # Micro-Manager's files are OME-TIFFs too, and only as such do they keep positions apart.
    return require("tifffile").TiffFile(path, is_mmstack=False)


def _codec(page: Any) -> str:
    return require("tifffile").COMPRESSION(page.compression).name


def _parts(file: Any) -> list[int]:
    """Return the series of the file's image: one, or slices that were appended one by one."""
    first = file.series[0]
    if first.kind != "ome":
        return [
            n
            for n, series in enumerate(file.series)
            if (series.shape, series.dtype) == (first.shape, first.dtype)
            and not series.keyframe.is_mask
        ]
    here = [n for n, pages in enumerate(file.series) if any(p and p.parent is file for p in pages)]
    found = [n for n in here if not NO_POSITION.search(file.series[n].name)] or here
    if len(found) > 1:
        raise ValueError(
            f"it holds {len(found)} images (series, or positions): "
            f"{[file.series[n].name for n in found[:5]]}. Give each a file of its own, as "
            f"Bio-Formats does with: bfconvert {file.filename} position_%s.ome.tif"
        )
    if any(page is None for page in file.series[found[0]]):
        raise ValueError(
            "some planes of its image are missing. If they are in other files, keep those beside "
            "it, under the names that they were saved with."
        )
    return found


@dataclass(frozen=True)
class _Series:
    """Opens the file for each window, so that threads and processes can share it."""

    path: Path
    parts: list[int]
    axes: str
    shape: tuple[int, ...]
    mode: str | None

    def __call__(self, window: Window) -> NDArray[Any]:
        bands, cuts = [a for a, name in enumerate(self.axes) if name in "CS"], iter(window)
        key = tuple(part if a in bands else next(cuts) for a, part in enumerate(whole(self.shape)))
        with _open(self.path) as file:
            if len(self.parts) == 1:
                values = self._cut(file.series[self.parts[0]], key)
            else:
                values = np.stack([self._cut(file.series[n], key[1:]) for n in self.parts[key[0]]])
        values = np.moveaxis(values, bands, range(-len(bands), 0))
        values = values.reshape(*values.shape[: len(window)], -1)
        if self.mode is None:
            return values
        size = (values.shape[-2], math.prod(values.shape[:-2]))
        image = require("PIL.Image").frombytes(self.mode, size, values.tobytes())
        return np.array(image.convert("RGB")).reshape(*values.shape[:-1], 3)

    @staticmethod
    def _cut(series: Any, key: Window) -> NDArray[Any]:
        if key == whole(series.shape):
            return series.asarray()
        if series.dataoffset is not None:  # In one piece, all of which a Zarr store would read.
            return series.asarray(out="memmap")[key].astype(series.dtype, subok=False)
        with series.aszarr(level=0) as store:
            return require("zarr").open(store, mode="r")[key]


def _colour_mode(page: Any, n_bands: int) -> str | None:
    """Return Pillow's name for a colour space that must be turned into RGB."""
    space = page.photometric.name
    is_decoded = space == "YCBCR" and _codec(page).startswith(("APERIO", *JPEG))
    if space not in (*PILLOW_MODES, *UNREADABLE_COLOURS) or is_decoded:
        return None
    mode, n_channels = PILLOW_MODES.get(space, (space, 0))
    if page.dtype.itemsize != 1 or n_bands != n_channels:
        raise ValueError(
            f"its colour space is {mode}, in {n_bands} channels of {page.dtype}, which cannot be "
            "converted. Save it as RGB."
        )
    return mode


def _display(file: Any, page: Any, n_bands: int) -> dict[str, Any]:
    # Microscopy programs store intensities, and a table or an inversion only for display.
    measures = file.is_imagej or file.is_ome or file.is_lsm
    if page.photometric.name == "PALETTE" and n_bands == 1:
        table = (page.colormap.T >> (8 if page.colormap.max() > 255 else 0)).astype(np.uint8)
        if np.array_equal(table, colour_table({}, len(table))):
            return {}  # Labels as they are written here, whose colours only tell them apart.
        steps = np.abs(np.diff(table.astype(int), axis=0)).max(axis=1)
        return {"table": table, "is_false_colour": measures and np.median(steps) < RAMP_STEP}
    if page.photometric.name != "MINISWHITE" or measures:
        return {}
    if page.dtype.kind not in "bu" or page.bitspersample > 16:
        raise ValueError(
            f"its {page.dtype} values are inverted (WhiteIsZero), with no value for black. Save it "
            "again as BlackIsZero."
        )
    greys = np.arange(2**page.bitspersample)[::-1, None].astype(page.dtype)
    return {"is_inverted": True, "table": greys}


def _is_lossy(page: Any) -> bool | None:
    codec = _codec(page)
    if codec in JPEG or not codec.startswith(PERHAPS_LOSSY):
        return codec in JPEG
    tile = f"{page.dataoffsets[0]}_{page.databytecounts[0]},{page.parent.filehandle.path}"
    return _gdal.is_lossy(f"/vsisubfile/{tile}")


def _with_ome(raster: Raster, file: Any, index: int) -> Raster:
    """Add what the OME metadata say of a series."""
    images = _listed(require("tifffile").xml2dict(file.ome_metadata)["OME"]["Image"])
    named = [image for image in images if str(image.get("Name")) == file.series[index].name]
    image = named[0] if len(named) == 1 else images[index]
    pixels = image["Pixels"]
    units = {axis: unit_name(pixels.get(f"PhysicalSize{axis}Unit", "um")) for axis in "XYZ"}
    is_length = units["X"] in MICRONS  # It may be "pixel" or "reference frame".
    steps = {
        axis: float(pixels.get(f"PhysicalSize{axis}", 0))
        * (MICRONS.get(unit, 0) if is_length else 1)
        for axis, unit in units.items()
    }
    interval = float(pixels.get("TimeIncrement", 0))
    steps["T"] = interval * SECONDS.get(pixels.get("TimeIncrementUnit"), 1)
    names = [str(channel.get("Name", "")) for channel in _listed(pixels.get("Channel", []))]
    return replace(
        _measured(raster, steps, "um" if is_length else "", names),
        companions=frozenset(Path(page.parent.filehandle.path) for page in file.series[index]),
        **read_legend(image.get("Description")),
    )


def _told(raster: Raster, file: Any) -> Raster:
    """Add what an instrument's tags, the resolution and ImageJ's metadata say."""
    imagej = file.imagej_metadata or {}
    steps, unit = _instrument_steps(file) or _resolution_steps(file.pages.first, imagej)
    steps["T"] = float(imagej.get("finterval", 0)) * SECONDS.get(imagej.get("tunit", ""), 1)
    raster = _measured(raster, steps, unit, _listed(imagej.get("Labels", [])))
    if imagej.get("cf") == 0:  # ImageJ's number for a straight line.
        line = np.array([[imagej.get("c1", 1)], [imagej.get("c0", 0)]], np.float32)
        raster = replace(raster, scaling=line.repeat(raster.n_bands, axis=1))
    notes = imagej or (file.shaped_metadata or [{}])[0]
    return replace(raster, **read_legend(notes.get("Info")))


def _instrument_steps(file: Any) -> tuple[dict[str, float], str] | None:
    """Return the step along each axis and its unit, from the tags of a microscope or a scanner."""
    with suppress(KeyError, TypeError, ValueError):  # No maker documents its tags.
        if file.is_lsm:  # Zeiss confocal, in metres.
            return {axis: 1e6 * file.lsm_metadata[f"VoxelSize{axis}"] for axis in "XYZ"}, "um"
        if file.is_fei:  # Thermo Fisher's electron microscopes, in metres.
            scan = file.fei_metadata["Scan"]
            return {"X": 1e6 * scan["PixelWidth"], "Y": 1e6 * scan["PixelHeight"]}, "um"
        if file.is_sem:  # Zeiss electron microscopes.
            _, step, unit = file.sem_metadata["ap_image_pixel_size"]
            return dict.fromkeys("XY", float(step)), unit_name(unit)
        plane = (file.metaseries_metadata or {}).get("PlaneInfo", {})
        if plane.get("spatial-calibration-state"):  # MetaMorph.
            steps = {axis: float(plane[f"spatial-calibration-{axis.lower()}"]) for axis in "XY"}
            return steps, unit_name(plane["spatial-calibration-units"])
        if match := APERIO_MICRONS.search(file.pages.first.description):
            return dict.fromkeys("XY", float(match[1])), "um"
    return None


def _resolution_steps(page: Any, imagej: dict[str, Any]) -> tuple[dict[str, float], str]:
    """Return the step along each axis and its unit, as ImageJ reads them."""
    tag_unit = {2: "inch", 3: "cm"}.get(page.resolutionunit, "")
    unit = _imagej_unit(imagej.get("unit", tag_unit))
    is_told = unit or "spacing" in imagej or page.resolution != (1, 1)
    if not (is_told and "XResolution" in page.tags and min(page.resolution) > 0):
        return {}, ""
    # This is the one pair of units in which ImageJ converts the resolution.
    factor = MICRONS["cm"] if (tag_unit, imagej.get("unit")) == ("cm", "um") else 1
    steps = {"X": factor / page.resolution[0], "Y": factor / page.resolution[1]}
    # ImageJ leaves out a spacing of 1. Bio-Formats, which names no unit here, leaves out any.
    if imagej.keys() & {"unit", "spacing"}:
        steps["Z"] = abs(float(imagej.get("spacing", 1))) or 1.0
    for axis in steps:
        axis_unit = _imagej_unit(imagej.get(f"{axis.lower()}unit", unit))
        if axis_unit in MICRONS and unit in MICRONS:
            steps[axis] *= MICRONS[axis_unit] / MICRONS[unit]
    return steps, unit


def _measured(raster: Raster, steps: dict[str, float], unit: str, names: list[str]) -> Raster:
    spacing = tuple(steps[axis] if steps.get(axis, 0) > 0 else None for axis in raster.axes)
    if raster.has_bands and len(names) == raster.n_bands and all(names):
        raster = replace(raster, band_names=tuple(names))
    return replace(raster, spacing=spacing, unit=unit or None) if any(spacing) else raster


def _imagej_unit(text: Any) -> str:
    """ImageJ escapes all characters but ASCII, as Java does."""
    return unit_name(re.sub(r"\\u([0-9a-fA-F]{4})", lambda code: chr(int(code[1], 16)), str(text)))


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def write_tiff(raster: Raster) -> None:
    """Write a TIFF for ImageJ, or an OME-TIFF if its name, its type or its size asks for one."""
    *planes, height, width = raster.shape
    dtype = raster.dtype
    axes = raster.axes if raster.axes in ("TYX", "TZYX", "ZTYX") else "TZYX"[-len(raster.shape) :]
    steps = {axis: step for axis, step in zip(axes, raster.spacing or (), strict=False) if step}
    is_big = math.prod(raster.shape) * raster.n_bands * dtype.itemsize > 2**32 - 2**25
    needs_ome = is_big or axes == "ZTYX" or ".ome." in raster.path.name.lower()
    imagej = dtype.char in "BHf" and not needs_ome
    ome = not imagej and dtype not in (np.int64, np.uint64)
    metadata: dict[str, Any] = {"axes": axes.replace("Y", "CY") if raster.has_bands else axes}
    options: dict[str, Any] = {"photometric": "minisblack", "bigtiff": is_big, "extratags": []}
    if legend := write_legend(raster):
        metadata["Description" if ome else "Info"] = json.dumps(legend)
    if dtype == np.uint8 or (dtype == np.uint16 and imagej):
        options["colormap"] = colour_table(raster.colors).T * np.uint16(257)
        options["photometric"] = "palette" if dtype == np.uint8 else "minisblack"
    if dtype == np.uint16 and imagej:  # ImageJ spreads its 256 colours over this range.
        metadata |= {"min": 0, "max": max(raster.highest_label, 255)}
    if raster.no_data is not None:
        options["extratags"].append(("GDAL_NODATA", "s", 0, str(raster.no_data), True))
    if raster.orientation != UPRIGHT:
        options["extratags"].append(("Orientation", "H", 1, raster.orientation, True))
    if "T" in steps:
        metadata["TimeIncrement" if ome else "finterval"] = steps.pop("T")
    if {"X", "Y"} <= steps.keys():
        options["resolution"] = (1 / steps["X"], 1 / steps["Y"])
        options["resolutionunit"] = {"inch": "INCH", "cm": "CENTIMETER"}.get(raster.unit or "", 1)
        metadata |= _ome_sizes(raster, steps) if ome else _imagej_sizes(raster, steps)
    n_rows = min(max(STRIP_BYTES // (width * dtype.itemsize), 1), height)

    def strips() -> Iterator[bytes]:
        for *plane, band in np.ndindex(*planes, raster.n_bands):
            for top in range(0, height, n_rows):
                rows = slice(top, min(top + n_rows, height))
                values = raster.read((*(slice(n, n + 1) for n in plane), rows, slice(0, width)))
                yield zlib.compress(values[..., band].tobytes())

    shape = (*planes, raster.n_bands, height, width) if raster.has_bands else raster.shape
    require("tifffile").imwrite(
        raster.path, strips(), shape=shape, dtype=dtype, rowsperstrip=n_rows, compression="zlib",
        imagej=imagej, ome=ome, metadata=metadata, **options,
    )  # fmt: skip


def _ome_sizes(raster: Raster, steps: dict[str, float]) -> dict[str, Any]:
    """Return the steps in microns, or only their proportions if they are no true lengths."""
    size = stated_size(raster)
    factor, unit = (MICRONS[raster.unit or size.unit], "µm") if size else (1 / steps["X"], "pixel")
    sizes = {f"PhysicalSize{axis}": step * factor for axis, step in steps.items()}
    return sizes | {f"{key}Unit": unit for key in sizes}


def _imagej_sizes(raster: Raster, steps: dict[str, float]) -> dict[str, Any]:
    sizes = {"spacing": steps["Z"]} if "Z" in steps else {}
    # Beside a unit, no spacing means a spacing of 1. The resolution's own tag can say these two.
    if raster.unit in ("inch", "cm") and "Z" in raster.axes and not sizes:
        return {}
    return sizes | {"unit": json.dumps(raster.unit or "pixel").strip('"')}
