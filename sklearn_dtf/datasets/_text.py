"""Matrices of numbers as text, one row of pixels to a line."""

from pathlib import Path

import numpy as np

from ._picture import Header, Picture


def read_header(path: Path) -> Header:
    return Header(read(path).pixels.shape)


def read(path: Path) -> Picture:
    delimiter = "," if ".csv" in path.name.lower() else None
    try:
        pixels = np.loadtxt(path, delimiter=delimiter, ndmin=2, encoding="utf-8-sig")
    except ValueError as error:
        raise ValueError(
            "expected UTF-8 text without headings, with equally many numbers in each line, parted "
            f"by {'commas' if delimiter else 'spaces or tabs'}. NumPy found: {error}"
        ) from error
    return Picture(pixels)
