"""The masks or annotation files that ``train`` learns from and ``score`` compares with."""

import warnings
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from .._images.lazy import is_dask
from .._images.sequences import load
from .._validation.labels import distinct_labels
from ..datasets._formats import ANNOTATIONS, extension, open_raster
from ..datasets._label_files import Labels, read_labels
from ..datasets._mask_checks import Legend
from ..datasets._masks import Palette, is_one_hot
from ..datasets._reading import open_image
from ..datasets._record import Colour, to_hex
from .layouts import Files

UNSAID: Any = ...
"""For ``--ignore-label``, to which ``None`` is an answer."""
VOIDS = {255: 254, -1: -2}
"""Labels that by custom mark unlabelled pixels, unless the number next to them is a label too."""
MAX_COLOURS = 64


class LabelReader:
    """Reads a set of files alike. If any is a colour mask, the labels of all are ``"#rrggbb"``."""

    def __init__(self, paths: Sequence[Path], background: Any = None) -> None:
        self._background, self._legend = background, Legend()
        self._palette = _palette([own for own in paths if extension(own) not in ANNOTATIONS])

    def read(self, path: Path, image: Files) -> Labels:
        labels = read_labels(path, image, palette=self._palette, legend=self._legend)
        if self._background is None:
            return labels
        values = labels.values
        is_text = values.dtype.kind in "OU"
        if isinstance(self._background, str) and not is_text:
            raise ValueError(f"The labels of {path} are numbers, so --background must be one.")
        label = str(self._background) if is_text else self._background
        dtype = np.result_type(values.dtype, object if is_text else np.min_scalar_type(label))
        fill = partial(_filled, label=label, dtype=dtype)
        values = (
            values.map_blocks(fill, meta=fill(values._meta)) if is_dask(values) else fill(values)
        )
        return replace(labels, values=values)


def labels_in(values: Any) -> set[Any]:
    """Return the labels of a map, which is read a chunk at a time if it is large."""
    parts = map(load, values.blocks.ravel()) if is_dask(values) else [values]
    return {own for part in parts for own in distinct_labels(np.ma.compressed(part)).tolist()}


def label_to_ignore(given: Any, found: set[Any], predicted: set[Any] | None = None) -> Any:
    """Return ``--ignore-label`` in the labels' type, or if it is unsaid the customary one."""
    if any(isinstance(label, str) for label in found):
        return None if given in (None, UNSAID) else str(given)
    if isinstance(given, str):
        raise ValueError(f"The labels are numbers, so --ignore-label must be one; got {given!r}.")
    if given is not UNSAID:
        return given
    for void, neighbour in VOIDS.items():
        others = found - {void}
        # Greys that stand for classes, such as 0, 128 and 255, are never consecutive.
        are_counted = any(label + 1 in others for label in others) and neighbour not in found
        if void in found - (predicted or set()) and are_counted:
            warnings.warn(
                f"The label {void} is taken to mark unlabelled pixels. If it is a class, give "
                "--ignore-label none.",
                stacklevel=2,
            )
            return void
    return None


def _filled(values: Any, label: Any, dtype: np.dtype[Any]) -> Any:
    return np.ma.filled(values.astype(dtype), label)


def _palette(masks: Sequence[Path]) -> Palette | None:
    if not any(map(_is_in_colour, masks)):
        return None
    colours: set[Colour] = set()
    for path in masks:
        with suppress(ValueError, OSError):  # A damaged file is named when its labels are read.
            colours |= _colours(open_image(path).values())
        if len(colours) > MAX_COLOURS:
            raise ValueError(
                f"With {path} the masks have {len(colours)} colours, and each would be a class; "
                f"the limit is {MAX_COLOURS}. Are IMAGES and LABELS exchanged? If not, export the "
                "masks as PNG, without smoothing."
            )
    return Palette({colour: to_hex(colour) for colour in colours})


def _is_in_colour(path: Path) -> bool:
    with suppress(ValueError, OSError):
        if (raster := open_raster(path)).bands == "colours":
            values = raster.values()
            is_grey = all(len(set(colour)) == 1 for colour in _colours(values))
            return not is_grey and not is_one_hot(np.ma.getdata(values), True)
    return False


def _colours(values: Any) -> set[Colour]:
    """Return the colours of the pixels that are not transparent."""
    pixels = np.ma.getdata(values).reshape(*values.shape[:2], -1)
    pixels = pixels.reshape(-1, pixels.shape[-1])
    if pixels.dtype != np.uint8:
        pixels = 255 * pixels.astype(np.uint8) if pixels.dtype == bool else pixels[:0]
    if pixels.shape[-1] in (2, 4):
        pixels = pixels[pixels[:, -1] > 0, :-1]
    codes = np.broadcast_to(pixels[:, :3], (len(pixels), 3)) @ np.array([2**16, 2**8, 1])
    return {tuple(code.to_bytes(3)) for code in distinct_labels(codes).tolist()}
