"""NumPy's own files, and matrices of numbers as text, one row of pixels to a line."""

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
        # A spreadsheet's #N/A is no comment.
        values = np.loadtxt(
            path, comments=None, delimiter=delimiter, quotechar='"', ndmin=2, encoding="utf-8-sig"
        )
    except ValueError as error:
        raise ValueError(
            "expected UTF-8 text without headings, with equally many numbers in each line, parted "
            f"by {name}. NumPy found: {error}"
        ) from error
    if not values.size:
        raise ValueError("it is empty.")
    return Raster(path, values[..., None].__getitem__, values.shape, "YX", by_window=True)
