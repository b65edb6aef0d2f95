"""Matrices of numbers as text, one row of pixels to a line."""

from pathlib import Path

import numpy as np

from ._picture import Header, Picture

DELIMITERS = {".txt": (None, "spaces or tabs"), ".csv": (",", "commas"), ".tsv": ("\t", "tabs")}


def read_header(path: Path) -> Header:
    return Header(read(path).pixels.shape)


def read(path: Path) -> Picture:
    delimiter, name = DELIMITERS[Path(path.name.lower().removesuffix(".gz")).suffix]
    try:
        # A spreadsheet's #N/A is no comment.
        pixels = np.loadtxt(
            path, comments=None, delimiter=delimiter, quotechar='"', ndmin=2, encoding="utf-8-sig"
        )
    except ValueError as error:
        raise ValueError(
            "expected UTF-8 text without headings, with equally many numbers in each line, parted "
            f"by {name}. NumPy found: {error}"
        ) from error
    if not pixels.size:
        raise ValueError("it is empty.")
    return Picture(pixels)
