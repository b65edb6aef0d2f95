"""The labels of a mask or an annotation file, on the pixels of its image."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from .._images.image import whole
from .._validation.labels import distinct_labels
from ._annotation_files import open_annotations
from ._formats import TEXT, absolute, extension, is_annotation, open_raster
from ._grids import on_image
from ._mask_checks import Legend, check_lossless, warn_if_smoothed
from ._masks import Palette, mask_labels, whole_numbers, with_class_axis
from ._reading import Sources, as_array, is_large, open_image
from ._record import Colour, Raster, plain_axes

SIGNED = [[1], [-32768]]
"""The scaling with which ImageJ stores signed integers."""


@dataclass(frozen=True)
class Labels:
    values: Any
    names: dict[int, str]
    """What the numbers in a mask stand for, if it says."""
    colors: dict[Any, Colour]
    """By label, as far as the file says."""


def read_labels(
    path: Path,
    image_files: Sources | None = None,
    lazy: bool | None = None,
    palette: Palette | None = None,
    legend: Legend | None = None,
) -> Labels:
    """Read a mask or an annotation file; with ``lazy=None``, as a Dask array if it is large."""
    path, image = absolute(path), None if image_files is None else open_image(image_files)
    if is_annotation(path):
        if image is None:
            raise ValueError(f"{path} holds annotations, which need their image to become labels.")
        (raster, colors), names = open_annotations(path, image), {}
    else:
        raster = _open_mask(path, image, lazy, palette, legend or Legend())
        names, colors = raster.names, raster.colors
    return Labels(as_array(raster, is_large(raster) if lazy is None else lazy), names, colors)


def _open_mask(
    path: Path, image: Raster | None, lazy: bool | None, palette: Palette | None, legend: Legend
) -> Raster:
    mask = open_raster(path)
    is_plain = palette is None and not (mask.has_bands or mask.transparent or mask.is_inverted)
    is_plain &= mask.by_window and mask.is_lossy is False and mask.scaling is None
    is_plain &= image is None or len(image.shape) == len(mask.shape)
    # Integers are the labels as they stand. Anything else is known only from the whole mask.
    if not (is_plain and (is_large(mask) if lazy is None else lazy) and mask.dtype.kind in "iu"):
        mask = _interpreted(mask, image, palette, legend)
    return on_image(mask, image)


def _interpreted(
    mask: Raster, image: Raster | None, palette: Palette | None, legend: Legend
) -> Raster:
    """Return the record of a mask's labels, in memory."""
    mask = mask.holding(mask.read(whole(mask.shape)))
    check_lossless(mask)
    if image is not None:
        mask = with_class_axis(mask, image.shape)
    labels = mask_labels(mask, palette)
    if mask.scaling is not None and mask.scaling.tolist() == SIGNED:
        labels = (labels.astype(np.int32) + SIGNED[1][0]).astype(np.int16)
    if labels.dtype.kind == "f" and (mask.nifti is not None or extension(mask.path) in TEXT):
        labels = whole_numbers(labels)
    colors = mask.colors if palette is None else palette.colors
    if palette is None and labels.dtype.kind in "biu":
        legend.check(labels, mask.table, mask.path)
        warn_if_smoothed(labels, mask.path)
        if not colors and mask.table is not None and mask.table.shape[1] == 3:
            used = distinct_labels(np.ma.compressed(labels)).astype(int).tolist()
            colors = {label: tuple(mask.table[label].tolist()) for label in used}
    changes = {"axes": plain_axes(labels.ndim), "bands": None, "spacing": None}
    return replace(mask.holding(labels[..., None], **changes), colors=colors)
