"""Hand each file to the library that owns its format."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np
from numpy.typing import NDArray

from . import _nifti, _npy, _pillow, _rasters, _text, _tiff
from ._picture import Header, Picture

PathLike = str | os.PathLike[str]

PICTURES: dict[str, ModuleType] = {
    **dict.fromkeys([".png", ".jpg", ".jpeg", ".bmp", ".gif", ".webp"], _pillow),
    **dict.fromkeys([".tif", ".tiff"], _tiff),
}
FORMATS = PICTURES | {".nii": _nifti, ".nii.gz": _nifti, ".npy": _npy}
FORMATS |= dict.fromkeys([".jp2", ".pgm", ".ppm"], _rasters)
"""What is taken from a folder. Any other file must be asked for by its extension."""
TEXT = [end + packed for end in _text.DELIMITERS for packed in ("", ".gz")]
WORLD_FILES = (".tfw", ".pgw", ".jgw", ".wld")
SIDECARS = (".aux.xml", ".msk", ".ovr")
"""What GDAL keeps beside a file, under the file's whole name."""


def absolute(path: PathLike) -> Path:
    # Files are read later, perhaps by a process with another working directory.
    return Path(path).expanduser().absolute()


def extension(path: Path) -> str:
    return "".join(path.suffixes[-2 if path.suffix.lower() == ".gz" else -1 :]).lower()


def read_header(path: Path) -> Header:
    with _blaming(path):
        reader = _reader(path)
        if reader is _pillow and _has_sidecar(path):
            reader = _rasters  # Only for the place: Pillow still reads the pixels.
        return reader.read_header(path)


def read_picture(path: Path) -> Picture:
    with _blaming(path):
        picture = _reader(path).read(path)
    pixels = picture.pixels
    if pixels.dtype.kind == "f" and np.isnan(np.ma.getdata(pixels)).any():
        return replace(picture, pixels=np.ma.masked_array(pixels, np.isnan(np.ma.getdata(pixels))))
    return picture


def read_image(path: Path) -> NDArray[Any]:
    return read_picture(path).image()


def read_mask(path: Path) -> Picture:
    picture = read_picture(path)
    if picture.is_lossy is None:
        with _blaming(path):
            return replace(picture, is_lossy=_rasters.is_lossy(path))
    return picture


def windowed_rasters(path: Path) -> list[_rasters.Raster] | None:
    """Return a file's rasters, to be read by window; ``None`` if GDAL would show it otherwise."""
    with _blaming(path):
        reader = _reader(path)
        if reader is _rasters:
            return [_rasters.Raster.of(path)]
        if reader is _tiff and (n_pages := _tiff.count_plain_pages(path)):
            return [_rasters.Raster.of(f"GTIFF_DIR:{n + 1}:{path}") for n in range(n_pages)]
    return None


def _reader(path: Path) -> ModuleType:
    reader = _text if extension(path) in TEXT else FORMATS.get(extension(path), _rasters)
    return _rasters if reader is _tiff and _tiff.is_for_gdal(path, _has_sidecar(path)) else reader


def _has_sidecar(path: Path) -> bool:
    beside = [*map(path.with_suffix, WORLD_FILES), *(Path(f"{path}{end}") for end in SIDECARS)]
    return any(map(Path.exists, beside))


@contextmanager
def _blaming(path: Path) -> Iterator[None]:
    if not path.exists():
        raise FileNotFoundError(f"Expected an image file, but there is none at {path}.")
    try:
        yield
    except (ImportError, MemoryError, PermissionError, Warning):
        raise
    except Exception as error:  # Decoders report damage with many types of exception.
        cause = (
            f"it is a folder. Give a pattern such as {path / '*.tif'}" if path.is_dir() else error
        )
        raise ValueError(f"Could not read {path} as an image: {cause}") from error
