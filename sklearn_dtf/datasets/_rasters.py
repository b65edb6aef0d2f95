"""Georeferenced rasters, through rasterio."""

import threading
import warnings
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._images.image import Window, is_also_data, matches_fill
from ._encoding import Encoded
from ._picture import Header, Picture, inverting_table, require

SENTINELS = (-9999, -32768, -99999)
"""Values that stand for no data in a raster, also when it has lost the tag that says so."""
CACHE_BYTES = 2**27
"""For GDAL's blocks while writing. Its default is a twentieth of the machine's memory."""
GRID_TOLERANCE = 0.01
"""In pixels."""
FILTERS_LOCK = threading.Lock()
"""Held while warnings are silenced, by us or by rasterio: the filters belong to all threads."""


def open_raster(name: Any, *arguments: Any, **options: Any) -> Any:
    """Open a raster, for which it is no fault to have no place on the earth."""
    rasterio = require("rasterio")
    with FILTERS_LOCK, warnings.catch_warnings():
        warnings.simplefilter("ignore", rasterio.errors.NotGeoreferencedWarning)
        return rasterio.open(name, *arguments, **options)


def read_header(path: Path) -> Header:
    with open_raster(path) as file:
        if not file.count:
            raise ValueError(
                f"it holds the rasters {', '.join(file.subdatasets)}. Export those that you need "
                "as GeoTIFF."
            )
        place: dict[str, Any] = {"rpcs": file.rpcs} if file.rpcs else {}
        if file.gcps[0]:
            place |= {"gcps": file.gcps[0], "crs": file.gcps[1]}
        elif file.crs or not file.transform.is_identity:
            place |= {"transform": file.transform, "crs": file.crs}
        spacing = file.res[::-1] if "transform" in place else None
        return Header(file.shape, file.count, spacing=spacing, place=place or None)


def read(path: Path) -> Picture:
    return Raster.of(path).read()


@dataclass(frozen=True)
class Raster:
    """A file that is opened for each window, so that threads and processes can share it."""

    name: Path | str
    has_alpha: bool

    @classmethod
    def of(cls, name: Path | str) -> "Raster":
        with open_raster(name) as file:
            if file.colorinterp[-1].name != "alpha":
                return cls(name, False)
            # GDAL calls any fourth band of bytes alpha, also near infrared. Real alpha is opaque.
            sample = file.read(file.count, out_shape=tuple(min(n, 512) for n in file.shape))
        opaque = np.count_nonzero(np.isin(sample, (255, 65535)))
        return cls(name, bool(2 * opaque >= np.count_nonzero(sample)))

    def read(self, window: Window | None = None) -> Picture:
        with open_raster(self.name) as file:
            box = window and _box(window)
            if len(set(file.dtypes)) == 1:
                planes = file.read(window=box)
            else:
                planes = np.stack([file.read(band, window=box) for band in file.indexes])
            pixels = np.moveaxis(planes, 0, -1)
            if file.nodata is not None:
                pixels = mask_no_data(pixels, file.nodatavals, True, self.name)
            missing = _undeclared(pixels, self.name)
            flags = {flag.name for flag in file.mask_flag_enums[0]}
            if self.has_alpha:
                missing = missing | (planes[-1] == 0)[..., None]
            elif not flags & {"all_valid", "nodata", "alpha"}:
                missing = missing | np.moveaxis(file.read_masks(window=box) == 0, 0, -1)
            if missing.any():
                pixels = np.ma.masked_array(pixels, missing)
            return _picture(file, pixels, self.has_alpha)


def _picture(file: Any, pixels: NDArray[Any], has_alpha: bool) -> Picture:
    """Return ``(h, w, n_bands)`` pixels of an open file, with how it says that they are shown."""
    kinds, structure = [kind.name for kind in file.colorinterp], file.tags(ns="IMAGE_STRUCTURE")
    scaling = np.array([file.scales, file.offsets], np.float32)
    shown: dict[str, Any] = {"is_lossy": _is_lossy(structure)}
    if (scaling.T != (1, 0)).any():
        shown["scaling"] = scaling
    if file.count > 1:
        if "SOURCE_COLOR_SPACE" in structure:  # GDAL has made RGB of it, and may have added alpha.
            pixels = pixels[..., :3]
        return Picture(pixels, "colours" if kinds[0] == "red" or has_alpha else "bands", **shown)
    if "MINISWHITE" in structure:
        n_bits = int(file.tags(1, ns="IMAGE_STRUCTURE").get("NBITS", 8 * pixels.itemsize))
        shown |= {"table": inverting_table(pixels.dtype, n_bits), "is_inverted": True}
    elif kinds == ["palette"]:
        shown["table"] = np.array(list(file.colormap(1).values()), np.uint8)[:, :3]
    return Picture(pixels[..., 0], **shown)


def is_lossy(path: Path) -> bool:
    """Tell whether a file says that its compression has changed its values."""
    with open_raster(path) as file:
        return _is_lossy(file.tags(ns="IMAGE_STRUCTURE"))


def _is_lossy(structure: dict[str, str]) -> bool:
    is_jpeg = structure.get("COMPRESSION") in ("JPEG", "YCbCr JPEG")
    return is_jpeg or structure.get("COMPRESSION_REVERSIBILITY") == "LOSSY"


def mask_no_data(pixels: NDArray[Any], value: Any, has_bands: bool, name: Any) -> NDArray[Any]:
    """Mask the no-data value of a file, or of each of its bands."""
    if not has_bands:
        return np.ma.masked_array(pixels, matches_fill(pixels, value))
    values = np.broadcast_to(np.array(value, float), pixels.shape[-1])
    missing = np.stack([matches_fill(pixels[..., n], v) for n, v in enumerate(values)], axis=-1)
    if len(values) > 1 and is_also_data(values[0], pixels.dtype) and missing.any():
        everywhere = missing.all(axis=-1, keepdims=True)
        if (missing != everywhere).any():
            warnings.warn(
                f"{name} has its no-data value {values[0]:g} in only some bands of some pixels, "
                "which are taken as data. If they have none, give the file a mask band, or a "
                "no-data value that no measurement can have.",
                stacklevel=2,
            )
            missing &= everywhere
    return np.ma.masked_array(pixels, missing)


def _undeclared(pixels: NDArray[Any], name: Any) -> NDArray[np.bool_]:
    """Return where a value that no tag names still cannot be a measurement."""
    values = np.ma.getdata(pixels)
    if values.dtype.kind not in "if":
        return np.zeros(values.shape, bool)
    found = (np.isin(values, SENTINELS) | (values < np.float32(-1e38))) & ~np.ma.getmask(pixels)
    if found.any():
        warnings.warn(
            f"{name} holds {values[found][0]:g} without declaring it as its no-data value. Those "
            "pixels are masked; if they are data, read the file with rasterio and pass the array.",
            stacklevel=2,
        )
    return found | ~np.isfinite(values)


def same_grid(first: Header, second: Header) -> bool:
    """Tell whether two files have the same pixels, as far as both say where they lie."""
    one, other = first.place or {}, second.place or {}
    if first.upright_shape != second.upright_shape:
        return False
    if "transform" not in one or "transform" not in other:
        return True
    height, width = first.shape
    corners = np.array([(0, 0), (width, 0), (0, height)])
    points = moved(corners, one["transform"])
    if one["crs"] and other["crs"] and one["crs"] != other["crs"]:
        points = reproject(points, one["crs"], other["crs"])
    return bool(np.abs(moved(points, ~other["transform"]) - corners).max() < GRID_TOLERANCE)


def moved(points: NDArray[Any], transform: Any) -> NDArray[Any]:
    """Return ``(n, 2)`` points after an affine transform."""
    matrix = np.reshape(tuple(transform), (3, 3))
    return points @ matrix[:2, :2].T + matrix[:2, 2]


def describe(header: Header) -> str:
    """Return a file's grid in words."""
    text = "{} by {} pixels".format(*header.upright_shape)
    if header.place is None or "transform" not in header.place:
        return f"{text} without georeferencing"
    corners = moved(np.array([(0, 0), header.shape[::-1]]), header.place["transform"]).tolist()
    return f"{text} from {corners[0]} to {corners[1]} in the CRS {header.place['crs']}"


def reproject(points: NDArray[Any], source: Any, target: Any) -> NDArray[Any]:
    """Return ``(n, 2)`` points in another coordinate system; NaN if they have no place in it."""
    try:
        return np.column_stack(require("rasterio.warp").transform(source, target, *points.T))
    except require("rasterio._err").CPLE_BaseError:
        return np.full(points.shape, np.nan)


def write(path: Path, labels: Encoded, like: Header | None) -> None:
    """Write a tiled, compressed GeoTIFF, a window at a time."""
    height, width, count = (*labels.shape, 1)[:3]
    options = {"tiled": True, "compress": "deflate", "bigtiff": "if_safer", "interleave": "band"}
    options |= (like and like.place) or {}
    with require("rasterio").Env(GDAL_CACHEMAX=CACHE_BYTES):
        with open_raster(
            path, "w", "GTiff", width, height, count,
            dtype=labels.dtype, nodata=labels.no_data, **options,
        ) as file:  # fmt: skip
            if len(labels.shape) == 2:
                file.update_tags(1, **{f"CLASS_{n}": name for n, name in enumerate(labels.names)})
            elif labels.names:
                file.descriptions = labels.names
            for window, values in labels.pieces():
                planes = np.moveaxis(np.atleast_3d(values), -1, 0)
                file.write(planes, window=_box(window))
        # GDAL writes its last blocks while closing, and then only logs that the disk is full.
        try:
            with open_raster(path) as file:
                for index, box in file.block_windows(1):
                    file.block_size(count, *index)
                    file.read(window=box)
        except require("rasterio.errors").RasterioError as error:
            raise OSError(f"Could not write {path.name} whole. Is the disk full?") from error


def _box(window: Window) -> tuple[tuple[int, int], ...]:
    return tuple((part.start, part.stop) for part in window)
