"""NumPy's own files, and matrices of numbers as text, one row of pixels to a line."""

import gzip
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._images.image import Window
from ._record import Raster, plain_axes

MOST_COLOURS = 4
"""A ``.npy`` file does not name its axes: a last one that is no longer is taken for channels."""
DELIMITERS = {".txt": (None, "spaces or tabs"), ".csv": (",", "commas"), ".tsv": ("\t", "tabs")}


def open_npy(path: Path) -> Raster:
    if path.name.endswith("_seg.npy") and b"'|O'" in np.fromfile(path, np.uint8, 128).tobytes():
        raise ValueError(
            "Cellpose's _seg.npy is a pickle, which could run code. In Cellpose, save the masks as "
            "PNG or TIFF."
        )
    shape, n_bands = np.load(path, mmap_mode="r").shape, 0
    if len(shape) > 2 and shape[-1] <= MOST_COLOURS:
        shape, n_bands = shape[:-1], shape[-1]
    raster = Raster(path, partial(_read_npy, path), shape, plain_axes(len(shape)), by_window=True)
    return replace(raster, n_bands=n_bands, bands="bands") if n_bands else raster


def _read_npy(path: Path, window: Window) -> NDArray[Any]:
    values = np.array(np.load(path, mmap_mode="r")[window])
    return values if values.ndim > len(window) else values[..., None]


def open_text(path: Path) -> Raster:
    delimiter, name = DELIMITERS[Path(path.name.lower().removesuffix(".gz")).suffix]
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
