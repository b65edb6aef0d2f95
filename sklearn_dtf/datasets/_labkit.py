"""Labkit's labels: JSON that lists each class's pixels, or a TIFF of indices of sets of classes."""

import warnings
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._images.image import Window
from ._annotations import class_name
from ._formats import open_raster
from ._polygons import decoded, label_table
from ._record import Raster, plain_axes

NONE = np.empty(0, np.intp)


def from_labkit(content: dict[str, Any], path: Path, background: Any) -> Raster:
    """Return the labels of a ``.labeling`` file, or of a TIFF whose ``.labels`` is the content."""
    painted: dict[str, NDArray[np.intp]] = {}  # Each class's pixels, as flat indices.
    if "labelSets" in content:
        indices = open_raster(path).values().astype(np.intp, copy=False)
        shape = indices.shape
        for index, names in enumerate(content["labelSets"]):
            for name in names:
                painted[name] = np.append(painted.get(name, NONE), np.flatnonzero(indices == index))
    else:
        shape = tuple(int(last) + 1 for last in content["interval"]["max"][::-1])
        painted = {
            name: np.ravel_multi_index(tuple(np.array(pixels).T[::-1]), shape)
            for name, pixels in content["labels"].items()
            if pixels
        }
    drawn = {class_name(name) for name, pixels in painted.items() if len(pixels)}
    classes, code_of = label_table(drawn, background, path)
    codes = np.full(shape, code_of[background], np.min_scalar_type(len(classes)))
    for name, pixels in painted.items():
        codes.flat[pixels] = code_of.get(class_name(name), 0)
    pixels, counts = np.unique(np.concatenate([NONE, *painted.values()]), return_counts=True)
    if len(shared := pixels[counts > 1]):
        codes.flat[shared] = 0
        warnings.warn(
            f"In {path} different classes overlap in {len(shared)} pixel(s), which are left "
            "unlabelled. To keep them, paint without overlapping labels.",
            stacklevel=2,
        )
    return Raster(
        path, partial(_read, codes, classes), shape, plain_axes(len(shape)), by_window=True
    )


def _read(codes: NDArray[Any], classes: NDArray[Any], window: Window) -> NDArray[Any]:
    return decoded(codes[window], classes)
