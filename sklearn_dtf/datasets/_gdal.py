"""What GDAL knows, through rasterio: any file's place and no-data, and its own formats' values."""

import re
import threading
import warnings
from collections.abc import Iterator
from contextlib import nullcontext
from dataclasses import dataclass, replace
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._images.image import Window, is_also_data, matches_fill
from ._record import (
    UPRIGHT,
    Raster,
    Read,
    colour_table,
    masked,
    require,
    to_colour,
    to_hex,
    unit_name,
)

SENTINELS = (-9999, -32768, -99999)
"""Values that by custom stand for no data. A map that has them and does not say so is refused."""
OPAQUE = (255, 32767, 65535)
CACHE_BYTES = 2**27
"""For GDAL's blocks while writing. Its default is a twentieth of the machine's memory."""
BLOCK_SIDE = 1024
FILTERS_LOCK = threading.Lock()
"""Held while warnings are silenced, by us or by rasterio: the filters belong to all threads."""


def open_dataset(name: Any, *arguments: Any, **options: Any) -> Any:
    """Open a raster, for which it is no fault to have no place on the earth."""
    rasterio = require("rasterio")
    with FILTERS_LOCK, warnings.catch_warnings():
        warnings.simplefilter("ignore", rasterio.errors.NotGeoreferencedWarning)
        return rasterio.open(name, *arguments, **options)


def if_known(name: Any) -> Any:
    """Open a file that another library reads. As a context, it is ``None`` if GDAL cannot."""
    try:
        return open_dataset(name)
    except require("rasterio.errors").RasterioIOError:
        return nullcontext()


def open_with_gdal(path: Path) -> Raster:
    with open_dataset(path) as file:
        if not file.count:
            raise ValueError(
                f"it holds the rasters {', '.join(file.subdatasets)}. Export those that you need "
                "as GeoTIFF."
            )
        kinds, table = [kind.name for kind in file.colorinterp], None
        if kinds == ["palette"]:
            table = np.array(list(file.colormap(1).values()), np.uint8)[:, :3]
            if file.driver == "BMP" and (table == table[:, :1]).all():
                table = table[:, :1]  # The format has no other way to be grey.
        bands: Any = None if file.count == 1 else "colours" if kinds[0] == "red" else "bands"
        shown: dict[str, Any] = {"table": table, "is_lossy": _is_lossy(file), "by_window": True}
        raster = Raster(
            path, partial(read_window, path), file.shape, "YX", file.count, bands, **shown
        )
        return described(raster, file)


def read_window(path: Path, window: Window) -> NDArray[Any]:
    with open_dataset(path) as file:
        if len(set(file.dtypes)) == 1:
            return np.moveaxis(file.read(window=_box(window)), 0, -1)
        return np.dstack([file.read(band, window=_box(window)) for band in file.indexes])


def place_of(file: Any) -> dict[str, Any]:
    """Return a file's georeferencing, as arguments of ``rasterio.open``; empty if it has none."""
    place: dict[str, Any] = {"rpcs": file.rpcs} if file.rpcs else {}
    if file.gcps[0]:
        place |= {"gcps": file.gcps[0], "crs": file.gcps[1] or require("rasterio.crs").CRS()}
    elif file.crs or not file.transform.is_identity:
        place |= {"transform": file.transform, "crs": file.crs}
    return place


def described(raster: Raster, file: Any) -> Raster:
    """Add the place, the no-data, the scale and the names that GDAL finds for a file."""
    if place := place_of(file):  # It is that of the pixels as they are stored.
        raster = replace(raster, place=place, orientation=UPRIGHT)
    if "transform" in place:
        unit = unit_name(file.crs.units_factor[0]) if file.crs else None
        spacing = (None,) * (len(raster.shape) - 2) + file.res[::-1]
        raster = replace(raster, spacing=spacing, unit=unit)
    is_same = (file.shape, file.count) == (raster.shape, raster.n_bands)
    scaling = np.array([file.scales, file.offsets], np.float32)
    if (scaling.T != (1, 0)).any() and file.count in (1, raster.n_bands):
        raster = replace(raster, scaling=np.broadcast_to(scaling, (2, raster.n_bands)))
    if is_same and all(file.descriptions):
        raster = replace(raster, band_names=file.descriptions)
    has_alpha = False
    if is_same and raster.place and file.colorinterp[-1].name == "alpha":
        # GDAL calls any fourth band of bytes alpha, also near infrared. Real alpha is opaque.
        sample = file.read(file.count, out_shape=tuple(min(n, 512) for n in file.shape))
        has_alpha = bool(2 * np.isin(sample, OPAQUE).sum() >= np.count_nonzero(sample))
    flags = {flag.name for flag in file.mask_flag_enums[0]}
    has_mask = file.shape == raster.shape and flags - {"nodata"} == {"per_dataset"}
    values = file.nodatavals if is_same else (file.nodata,)
    return replace(
        raster,
        read=_Masking(raster.read, raster.path, values, has_alpha, has_mask, bool(raster.place)),
        no_data=file.nodata,
        names=raster.names or _numbered(file.tags(1), "CLASS", str),
        colors=raster.colors or _numbered(file.tags(1), "COLOR", to_colour, "#[0-9a-f]{6}"),
    )


def _numbered(
    tags: dict[str, str], kind: str, convert: Any, form: str = "(?s).*"
) -> dict[int, Any]:
    """Return the tags such as ``CLASS_3`` that :func:`write_geotiff` wrote, by their numbers."""
    return {
        int(match[1]): convert(text)
        for key, text in tags.items()
        if (match := re.fullmatch(rf"{kind}_(-?\d+)", key)) and re.fullmatch(form, text)
    }


@dataclass(frozen=True)
class _Masking:
    """Reads a window, and masks what has no data."""

    read: Read
    path: Path
    no_data: tuple[float | None, ...]
    """One for all bands, or one for each."""
    has_alpha: bool
    has_mask: bool
    is_map: bool

    def __call__(self, window: Window) -> NDArray[Any]:
        stored = values = self.read(window)
        if any(value is not None for value in self.no_data):
            values = np.ma.masked_array(stored, self._declared(stored))
        elif self.is_map and stored.dtype.kind in "if":
            found = np.isin(stored, SENTINELS) | ((stored < -1e38) & np.isfinite(stored))
            if found.any():
                raise ValueError(
                    f"it holds {stored[found][0]:g} without declaring it as its no-data value. "
                    f"Declare it: rio edit-info --nodata={stored[found][0]:g} {self.path.name}. If "
                    "it is data, give a value that no pixel has."
                )
        if self.is_map and stored.dtype.kind == "f":
            values = masked(values, np.isinf(stored))
        if self.has_alpha:
            values = masked(values, stored[..., -1:] == 0)
        elif self.has_mask:
            with open_dataset(self.path) as file:
                values = masked(values, file.read_masks(1, window=_box(window))[..., None] == 0)
        return values

    def _declared(self, stored: NDArray[Any]) -> NDArray[np.bool_]:
        fills = np.broadcast_to(np.array(self.no_data, float), stored.shape[-1])
        missing = np.stack([matches_fill(stored[..., n], v) for n, v in enumerate(fills)], axis=-1)
        if not (is_also_data(fills[0], stored.dtype) and missing.any()):
            return missing
        everywhere = missing.all(axis=-1, keepdims=True)
        if (missing != everywhere).any():
            warnings.warn(
                f"{self.path} has its no-data value {fills[0]:g} in only some bands of some "
                "pixels, which are taken as data. If they have none, give the file a mask band, "
                "or a no-data value that no measurement can have.",
                stacklevel=2,
            )
        return missing & everywhere


def is_lossy(name: Any) -> bool | None:
    """Tell whether a compression has changed the values; ``None`` if GDAL cannot tell."""
    with if_known(name) as file:
        return None if file is None else _is_lossy(file, None)


def _is_lossy(file: Any, otherwise: bool | None = False) -> bool | None:
    structure = file.tags(ns="IMAGE_STRUCTURE")
    if "JPEG" in structure.get("COMPRESSION", "").split():
        return True
    told = {"LOSSY": True, "LOSSLESS": False, "LOSSLESS (possibly)": None}
    return told.get(structure.get("COMPRESSION_REVERSIBILITY", ""), otherwise)


def write_geotiff(raster: Raster) -> None:
    """Write a tiled, compressed GeoTIFF, a window at a time."""
    (height, width), count, dtype = raster.shape, raster.n_bands, raster.dtype
    options = {"tiled": True, "compress": "deflate", "bigtiff": "if_safer", "interleave": "band"}
    options |= {"dtype": dtype, "nodata": raster.no_data, **(raster.place or {})}
    with require("rasterio").Env(GDAL_CACHEMAX=CACHE_BYTES):
        with open_dataset(raster.path, "w", "GTiff", width, height, count, **options) as file:
            if raster.band_names:
                file.descriptions = raster.band_names
            else:
                file.update_tags(1, **{f"CLASS_{n}": name for n, name in raster.names.items()})
            file.update_tags(1, **{f"COLOR_{n}": to_hex(c) for n, c in raster.colors.items()})
            if dtype in (np.uint8, np.uint16):
                table = colour_table(raster.colors, 256**dtype.itemsize)
                file.write_colormap(1, dict(enumerate(table.tolist())))
            for window in blocks(raster.shape, BLOCK_SIDE):
                file.write(np.moveaxis(raster.read(window), -1, 0), window=_box(window))
        # GDAL writes its last blocks while closing, and then only logs that the disk is full.
        try:
            with open_dataset(raster.path) as file:
                for index, box in file.block_windows(1):
                    file.block_size(count, *index)
                    file.read(window=box)
        except require("rasterio.errors").RasterioError as error:
            raise OSError(f"Could not write {raster.path.name} whole. Is the disk full?") from error


def blocks(shape: tuple[int, ...], side: int) -> Iterator[Window]:
    """Return squares that cover each plane of the last two axes."""
    sides = (1,) * (len(shape) - 2) + (side, side)
    cuts = zip(shape, sides, strict=True)
    return product(*([slice(a, min(a + s, n)) for a in range(0, n, s)] for n, s in cuts))


def _box(window: Window) -> tuple[tuple[int, int], ...]:
    return tuple((part.start, part.stop) for part in window)
