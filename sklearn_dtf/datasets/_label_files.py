"""The labels of a mask or an annotation file, on the pixels of its image."""

from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._images.image import whole
from .._images.lazy import is_dask
from .._images.sequences import load
from .._validation.labels import distinct_labels
from ._annotation_files import open_annotations
from ._formats import absolute, is_annotation, open_raster
from ._grids import on_image
from ._mask_checks import check_lossless, check_not_smoothed
from ._masks import AS_SHOWN, AnyPalette, mask_labels, whole_numbers, with_class_axis
from ._reading import Sources, as_array, is_large, open_image
from ._record import Colour, Raster, masked, plain_axes

SIGNED = [[1], [-32768]]
"""The scaling with which ImageJ stores signed integers."""


@dataclass(frozen=True)
class Labels:
    path: Path
    values: Any
    colors: dict[Any, Colour]
    """By label, as far as the file says."""
    names: dict[int, str] = field(default_factory=dict)
    """What the numbers in a mask stand for, if it says."""
    shown: dict[int, Colour] = field(default_factory=dict)
    """The colour or grey in which a viewer shows each number of a mask of up to 8 bits."""

    @cached_property
    def found(self) -> frozenset[Any]:
        """The labels that occur. A large map is read a chunk at a time."""
        parts = map(load, self.values.blocks.ravel()) if is_dask(self.values) else [self.values]
        distinct = (distinct_labels(np.ma.compressed(part)) for part in parts)
        return frozenset(label for labels in distinct for label in labels.tolist())


def read_labels(
    path: Path,
    image_files: Sources | None = None,
    lazy: bool | None = None,
    palette: AnyPalette = None,
    *,
    background: Any = None,
    objects: bool = False,
    **choice: Any,
) -> Labels:
    """Read a mask or an annotation file; with ``lazy=None``, as a Dask array if it is large.

    With the palette ``AS_SHOWN``, a mask's labels are its names, or else its colours: as
    ``"#rrggbb"``, or for ``objects`` as one number each. ``background`` is the label of what is
    undrawn or transparent. ``choice`` names the column and the layer of a vector file.
    """
    path, image = absolute(path), None if image_files is None else open_image(image_files)
    if is_annotation(path):
        if image is None:
            raise ValueError(f"{path} holds annotations, which need their image to become labels.")
        drawn, colors = open_annotations(
            path, image, background=background, objects=objects, **choice
        )
        return Labels(path, as_array(drawn, is_large(drawn) if lazy is None else lazy), colors)
    mask = open_raster(path)
    by_name = palette is AS_SHOWN and bool(mask.names)
    mask = _interpreted(mask, image, lazy, None if by_name else palette)
    mask = on_image(mask, image)
    values = as_array(mask, palette is None and (is_large(mask) if lazy is None else lazy))
    if palette is None:
        shown = _shown(mask, values.dtype)
        has_palette = mask.table is not None and mask.table.shape[1] == 3
        colors = mask.colors or (shown if has_palette else {})
        labels = Labels(path, values, colors, mask.names, shown)
    elif palette is AS_SHOWN and not objects:
        labels = _as_text(mask, values)
    else:
        labels = Labels(path, values, {})
    return labels if background is None else _with_background(labels, background)


def indexed(labels: NDArray[Any]) -> tuple[list[Any], NDArray[np.intp]]:
    """Return the sorted labels of a map, and each pixel's place among them; -1 if it is masked."""
    used = np.ma.compressed(labels)
    found, places = distinct_labels(used), np.full(labels.shape, -1)
    places[~np.ma.getmaskarray(labels)] = np.searchsorted(found, used)
    return found.tolist(), places


def _interpreted(
    mask: Raster, image: Raster | None, lazy: bool | None, palette: AnyPalette
) -> Raster:
    """Return the record of a mask's labels, which are in memory unless they are plain and many."""
    is_plain = palette is None and not (mask.has_bands or mask.transparent or mask.is_inverted)
    is_plain &= mask.by_window and mask.is_lossy is False and mask.scaling is None
    is_plain &= image is None or len(image.shape) == len(mask.shape)
    # Integers are the labels as they stand. Anything else is known only from the whole mask.
    if is_plain and (is_large(mask) if lazy is None else lazy) and mask.dtype.kind in "iu":
        return mask
    mask = mask.holding(mask.read(whole(mask.shape)))
    check_lossless(mask)
    if image is not None:
        mask = with_class_axis(mask, image.shape)
    labels = mask_labels(mask, palette)
    if mask.scaling is not None and mask.scaling.tolist() == SIGNED:
        labels = (labels.astype(np.int32) + SIGNED[1][0]).astype(np.int16)
    if labels.dtype.kind == "f":
        labels = whole_numbers(labels)
    if palette in (None, AS_SHOWN) and labels.dtype.kind in "iu" and not mask.names:
        check_not_smoothed(labels, mask.path)
    return mask.holding(labels[..., None], axes=plain_axes(labels.ndim), bands=None, spacing=None)


def _shown(mask: Raster, dtype: np.dtype[Any]) -> dict[int, Colour]:
    table = mask.table
    if table is None:
        greys = {"bool": [0, 255], "uint8": range(256)}.get(dtype.name, [])
        return {label: (grey,) * 3 for label, grey in enumerate(greys)}
    return dict(enumerate(map(tuple, np.broadcast_to(table, (len(table), 3)).tolist())))


def _as_text(mask: Raster, numbers: NDArray[Any]) -> Labels:
    """Return the names of a mask's numbers or, if it has none, the colours that they pack."""
    found, places = indexed(numbers)
    if mask.names:
        texts = [mask.names.get(number, str(number)) for number in found]
        colours = [mask.colors.get(number) for number in found]
    else:
        texts = [f"#{number:06x}" for number in found]
        colours = [tuple(number.to_bytes(3)) for number in found]
    values = masked(np.array([*texts, ""], object)[places], places < 0)
    return Labels(mask.path, values, {t: c for t, c in zip(texts, colours, strict=True) if c})


def _with_background(labels: Labels, label: Any) -> Labels:
    values = labels.values
    is_text = values.dtype == object
    if isinstance(label, str) and not is_text:
        raise ValueError(f"The labels of {labels.path} are numbers, so --background must be one.")
    dtype = np.result_type(values.dtype, object if is_text else np.min_scalar_type(label))
    fill = partial(_filled, label=str(label) if is_text else label, dtype=dtype)
    values = values.map_blocks(fill, meta=fill(values._meta)) if is_dask(values) else fill(values)
    return replace(labels, values=values)


def _filled(values: Any, label: Any, dtype: np.dtype[Any]) -> Any:
    return np.ma.filled(values.astype(dtype), label)
