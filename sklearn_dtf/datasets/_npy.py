"""NumPy's own files."""

from pathlib import Path

import numpy as np

from ._picture import Header, Picture

MOST_COLOURS = 4
"""The file does not name its axes: a last one that is no longer is taken for channels."""


def read_header(path: Path) -> Header:
    shape = np.load(path, mmap_mode="r").shape
    return Header(shape[:-1], shape[-1]) if _has_channels(shape) else Header(shape)


def read(path: Path) -> Picture:
    pixels = np.load(path)
    return Picture(pixels, "bands" if _has_channels(pixels.shape) else None)


def _has_channels(shape: tuple[int, ...]) -> bool:
    return len(shape) > 2 and shape[-1] <= MOST_COLOURS
