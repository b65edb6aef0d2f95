"""Labkit's ``.labeling``: JSON that lists the pixels of each class."""

import warnings
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._images.image import Window
from ._annotations import class_name
from ._polygons import decoded, label_table
from ._record import Colour, Raster, plain_axes, to_colour


def from_labkit(content: dict[str, Any], path: Path) -> tuple[Raster, dict[Any, Colour]]:
    """Return the labels, with x as the last axis, and their colours."""
    shape = tuple(int(last) + 1 for last in content["interval"]["max"][::-1])
    painted = {
        class_name(name): np.ravel_multi_index(tuple(np.array(pixels).T[::-1]), shape)
        for name, pixels in content["labels"].items()
        if pixels
    }
    classes = label_table(painted)
    places = [np.unique(painted[name]) for name in classes]
    codes = np.repeat(np.arange(1, len(classes) + 1), [len(own) for own in places])
    found, first, counts = np.unique(
        np.concatenate([np.empty(0, np.intp), *places]), return_index=True, return_counts=True
    )
    if n_shared := np.count_nonzero(counts > 1):
        warnings.warn(
            f"In {path} different classes overlap in {n_shared} pixel(s), which are left "
            "unlabelled. To keep them, paint without overlapping labels.",
            stacklevel=2,
        )
    pixels = np.column_stack(np.unravel_index(found, shape))[counts == 1]
    read = partial(_read, pixels, codes[first][counts == 1], classes)
    colors = {class_name(name): to_colour(own) for name, own in content.get("colors", {}).items()}
    return Raster(path, read, shape, plain_axes(len(shape)), by_window=True), colors


def _read(
    pixels: NDArray[np.intp], codes: NDArray[Any], classes: NDArray[Any], window: Window
) -> NDArray[Any]:
    starts, stops = np.array([(part.start, part.stop) for part in window]).T
    inside = ((pixels >= starts) & (pixels < stops)).all(axis=1)
    painted = np.zeros(stops - starts, np.min_scalar_type(len(classes)))
    painted[tuple((pixels[inside] - starts).T)] = codes[inside]
    return decoded(painted, classes)
