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

from . import _nifti, _npy, _pillow, _rasters, _tiff
from ._picture import Header, Picture

PathLike = str | os.PathLike[str]

PICTURES: dict[str, ModuleType] = {
    **dict.fromkeys([".png", ".jpg", ".jpeg", ".bmp", ".gif", ".webp"], _pillow),
    **dict.fromkeys([".tif", ".tiff"], _tiff),
}
FORMATS = PICTURES | {".nii": _nifti, ".nii.gz": _nifti, ".npy": _npy, ".jp2": _rasters}
WORLD_FILES = (".tfw", ".pgw", ".jgw", ".wld")
SIDECARS = (".aux.xml", ".msk", ".ovr")
"""What GDAL keeps beside a file, under the file's whole name."""


def absolute(path: PathLike) -> Path:
    # Files are read later, perhaps by a process with another working directory.
    return Path(path).expanduser().absolute()


def extension(path: Path) -> str:
    return ".nii.gz" if path.name.lower().endswith(".nii.gz") else path.suffix.lower()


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


def _reader(path: Path) -> ModuleType:
    reader = FORMATS.get(extension(path), _rasters)
    return _rasters if reader is _tiff and _tiff.is_for_gdal(path, _has_sidecar(path)) else reader


def _has_sidecar(path: Path) -> bool:
    beside = [*map(path.with_suffix, WORLD_FILES), *(f"{path}{end}" for end in SIDECARS)]
    return any(map(os.path.exists, beside))


@contextmanager
def _blaming(path: Path) -> Iterator[None]:
    if not path.exists():
        raise FileNotFoundError(f"Expected an image file, but there is none at {path}.")
    try:
        yield
    except (ImportError, MemoryError, PermissionError, Warning):
        raise
    except Exception as error:  # Decoders report damage with many types of exception.
        raise ValueError(f"Could not read {path} as an image: {error}") from error
