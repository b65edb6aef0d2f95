"""The one reader of each format, by the file's extension."""

import os
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._images.image import Window
from ._arrays import DELIMITERS, open_npy, open_text
from ._gdal import open_with_gdal
from ._nifti import open_nifti
from ._pillow import open_picture
from ._record import Raster, Read, masked
from ._tiff import open_tiff

PathLike = str | os.PathLike[str]

TIFF = (".tif", ".tiff", ".btf", ".tf8", ".svs", ".qptiff", ".lsm", ".stk")
PICTURES = {
    **dict.fromkeys([".jpg", ".jpeg", ".jpe", ".jfif"], open_picture),
    **dict.fromkeys([".png", ".gif", ".webp", ".avif", ".tga", ".pbm"], open_picture),
    **dict.fromkeys(TIFF, open_tiff),
    ".bmp": open_with_gdal,  # Pillow unpacks a BMP of 8 bits as one of 1, if it has two colours.
}
FORMATS = PICTURES | {".nii": open_nifti, ".nii.gz": open_nifti, ".npy": open_npy}
FORMATS |= dict.fromkeys([".jp2", ".j2k", ".pgm", ".ppm", ".pnm"], open_with_gdal)
"""What is taken from a folder. Any other file must be asked for by its extension."""
TEXT = {end + packed: open_text for end in DELIMITERS for packed in ("", ".gz")}
ARRAYS = (".npy", *TEXT)
ANNOTATIONS = (
    *(".json", ".geojson", ".geojson.gz", ".geojsonl", ".zip"),
    *(".labeling", ".gpkg", ".shp", ".fgb"),
)
CONVERSIONS = {
    ".nrrd .nhdr .mha .mhd .mgz .hdr": "NRRD, MetaImage and other volumes are not read: convert "
    "them to NIfTI (.nii.gz), as 3D Slicer and ITK-SNAP do",
    ".dcm .ima": "DICOM is not read: convert it to NIfTI (.nii.gz) with dcm2niix",
    ".czi .lif .nd2 .oib .oif .oir .ims .vsi .ndpi .mrxs .scn .dm3 .dm4 .mrc .zarr": "This "
    "microscope format is not read: convert it to OME-TIFF with Bio-Formats' bfconvert",
    ".roi .zip": "A ZIP is read if it holds QuPath's GeoJSON or a shapefile. ImageJ's ROIs are "
    "not: fill them into a mask, and save it as TIFF",
    ".ilp .h5 .hdf5": "HDF5 and ilastik's projects are not read: export the labels as TIFF",
    ".qpdata .qpproj": "QuPath's own files are not read: export the objects as GeoJSON",
    ".json .xml": "Of annotations as JSON or XML, only labelme's, Labkit's and GeoJSON are read: "
    "export those of COCO, CVAT, VIA, ASAP or Label Studio as PNG masks",
    ".heic .heif .psd .xcf": "This format of pictures is not read: export it as PNG",
}


def absolute(path: PathLike) -> Path:
    # Files are read later, perhaps by a process with another working directory.
    return Path(path).expanduser().absolute()


def extension(path: Path) -> str:
    return "".join(path.suffixes[-2 if path.suffix.lower() == ".gz" else -1 :]).lower()


def is_annotation(path: Path) -> bool:
    """Tell a drawing from a mask. Labkit's TIFF is one, by the file of classes beside it."""
    return extension(path) in ANNOTATIONS or Path(f"{path}.labels").is_file()


def conversions(paths: Iterable[Path]) -> str:
    """Return sentences, each after a space, on how to convert the formats that are not read."""
    found = {extension(path): path.name for path in paths}
    return "".join(
        f" {advice} ({found[min(known)]})."
        for ends, advice in CONVERSIONS.items()
        if (known := found.keys() & ends.split())
    )


def open_raster(path: Path) -> Raster:
    """Return a file's record, as it is stored."""
    with _blaming(path):
        raster = (FORMATS | TEXT).get(extension(path), open_with_gdal)(path)
    return replace(raster, read=partial(_read, path, raster.read))


def _read(path: Path, read: Read, window: Window) -> NDArray[Any]:
    with _blaming(path):
        values = read(window)
    return masked(values, np.isnan(np.ma.getdata(values))) if values.dtype.kind == "f" else values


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
        raise unreadable(path, "an image", cause) from error


def unreadable(path: Path, kind: str, cause: object) -> ValueError:
    """Return an error that names the file once, though a library's message has it too."""
    told = re.sub(rf"""['"]?{re.escape(str(path))}(?![/\\])['"]?""", "(this file)", str(cause))
    advice = [f" {text}." for ends, text in CONVERSIONS.items() if extension(path) in ends.split()]
    return ValueError(f"Could not read {path} as {kind}: {told.rstrip('.')}.{''.join(advice)}")
