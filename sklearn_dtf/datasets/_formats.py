"""The one reader of each format, by the file's extension; and those that NumPy is enough for."""

import gzip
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
from ._gdal import open_with_gdal
from ._nifti import open_nifti
from ._pillow import open_picture
from ._record import Raster, Read, masked, plain_axes
from ._tiff import open_tiff

PathLike = str | os.PathLike[str]

TIFF = (".tif", ".tiff", ".btf", ".tf8", ".svs", ".qptiff", ".lsm", ".stk")
NIFTI = (".nii", ".nii.gz")
PICTURES = (".png", ".jpg", ".jpeg", ".jpe", ".jfif", ".gif", ".webp", ".avif", ".tga", ".pbm")
"""Not BMP: Pillow unpacks one of 8 bits as one of 1, if it has two colours."""
FORMATS = (*TIFF, *NIFTI, *PICTURES, ".npy", ".bmp", ".jp2", ".j2k", ".pgm", ".ppm", ".pnm")
"""What is taken from a folder. Any other file must be asked for by its extension."""
DELIMITERS = {".txt": (None, "spaces or tabs"), ".csv": (",", "commas"), ".tsv": ("\t", "tabs")}
TEXT = (*DELIMITERS, *(f"{end}.gz" for end in DELIMITERS))
ARRAYS = (".npy", *TEXT)
MOST_COLOURS = 4
"""A ``.npy`` file does not name its axes: a last one that is no longer is taken for channels."""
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
    ".npy": "An array of Python objects, such as Cellpose's _seg.npy, is not read, since it could "
    "run code: save the masks as PNG or TIFF",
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
    found = set(map(extension, paths))
    return "".join(
        f" {advice} ({min(known)})."
        for ends, advice in CONVERSIONS.items()
        if (known := found & set(ends.split()))
    )


def open_raster(path: Path) -> Raster:
    """Return a file's record, as it is stored."""
    readers = {
        TIFF: open_tiff,
        NIFTI: open_nifti,
        PICTURES: open_picture,
        TEXT: _open_text,
        (".npy",): _open_npy,
    }
    reader = next((readers[ends] for ends in readers if extension(path) in ends), open_with_gdal)
    with blaming(path, "an image"):
        raster = reader(path)
    return replace(raster, read=partial(_read, path, raster.read))


def _read(path: Path, read: Read, window: Window) -> NDArray[Any]:
    with blaming(path, "an image"):
        values = read(window)
    return masked(values, np.isnan(np.ma.getdata(values))) if values.dtype.kind == "f" else values


@contextmanager
def blaming(path: Path, kind: str) -> Iterator[None]:
    """Turn a reader's failure into a ``ValueError`` that names the file, once, and a remedy."""
    if not path.exists():
        raise FileNotFoundError(f"Expected {kind}, but there is no file {path}.")
    try:
        yield
    except (ImportError, MemoryError, PermissionError, Warning):
        raise
    except Exception as error:  # Decoders report damage with many types of exception.
        # rasterio says only that reading failed, and leaves the reason to the exception before.
        told = str(error.__cause__ if "See previous exception" in str(error) else error)
        cause = re.sub(rf"""['"]?{re.escape(str(path))}(?![/\\])['"]?""", "(this file)", told)
        cause = cause.removeprefix(f"{path.name}, ")
        if path.is_dir():
            cause = f"it is a folder. Give a pattern such as {path / '*.tif'}"
        elif isinstance(error, KeyError):
            cause = f"it lacks {cause}"
        elif isinstance(error, UnicodeError):
            cause = (
                "its encoding is not UTF-8. Save it as UTF-8; for a shapefile, name the encoding, "
                "such as 1252, in a .cpg file beside it"
            )
        raise ValueError(
            f"Could not read {path} as {kind}: {cause.rstrip('.')}.{conversions([path])}"
        ) from error


def _open_npy(path: Path) -> Raster:
    shape, read = np.load(path, mmap_mode="r").shape, partial(_read_npy, path)
    if len(shape) > 2 and shape[-1] <= MOST_COLOURS:
        axes = plain_axes(len(shape) - 1)
        return Raster(path, read, shape[:-1], axes, shape[-1], "bands", by_window=True)
    return Raster(path, read, shape, plain_axes(len(shape)), by_window=True)


def _read_npy(path: Path, window: Window) -> NDArray[Any]:
    values = np.array(np.load(path, mmap_mode="r")[window])
    return values if values.ndim > len(window) else values[..., None]


def _open_text(path: Path) -> Raster:
    """Read a matrix of numbers, with one row of pixels to a line."""
    delimiter, name = DELIMITERS[extension(path).removesuffix(".gz")]
    try:
        opener: Any = gzip.open if path.suffix.lower() == ".gz" else open
        with opener(path, "rt", encoding="utf-8-sig") as file:
            text = file.read()
        if delimiter == "," and ";" in text:  # CSV where the comma is the decimal mark.
            text = text.translate(str.maketrans(",;", ".,"))
        # A spreadsheet saves empty cells as far as any was ever used, and its #N/A is no comment.
        lines = [line.rstrip(", \t") for line in text.split("\n")]
        if not any(lines):
            raise ValueError("it is empty.")
        values = np.loadtxt(lines, comments=None, delimiter=delimiter, quotechar='"', ndmin=2)
    except ValueError as error:
        raise ValueError(
            "expected UTF-8 text without headings, with equally many numbers in each line, parted "
            f"by {name}, but: {error}"
        ) from error
    return Raster(path, values[..., None].__getitem__, values.shape, "YX", by_window=True)
