"""Labels and weights that go with marginals, and the results, tile by tile."""

import math
from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..._images.filling import void_label, with_fill_value
from ..._images.image import load_masked
from ..._images.label_style import count_contacts, no_contacts
from ..._images.lazy import is_elsewhere
from ..._images.named_columns import are_indices
from ..._images.sequences import as_batch, check_same_length, drop_channel, has_channel
from ..._validation.labels import distinct_labels, encode_labels, read_labels, read_weights
from .chunks import Place, cut
from .conversion import Block
from .marginals import MAX_CLASSES, Marginals, columns_last, with_axis

PIXELS_FOR_STYLE = 1 << 22
"""Enough to tell strokes from label maps."""


class Aligned:
    """``y`` or ``sample_weight``, read at the pixels of one block after another."""

    def __init__(self, maps: Any, marginals: Marginals, name: str) -> None:
        self.name = name
        self.has_channels = name == "y" and marginals.kind == "multilabel"
        self.maps, self.is_array = as_batch(maps, name)
        if not (self.has_channels and marginals.is_array):
            check_same_length(self.maps, len(marginals), name, "X")
        if marginals.is_array and not self.is_array:
            items = [load_masked(item) for item in self.maps]
            if len({item.shape for item in items}) > 1:
                raise ValueError(f"X is one array, but the items of {name} differ in shape.")
            self.maps, self.is_array = np.ma.stack(items), True
        self._held: tuple[Any, NDArray[Any]] | None = None
        self.contacts, self._n_counted = no_contacts(), 0

    def labels(self, block: Block) -> NDArray[Any]:
        """Return the labels, of shape (n_pixels,), or (n_pixels, n_channels) for multilabel."""
        key: Any = (*block.place.key, ...)
        values = self._region(block.place)[key]
        values = values.reshape((-1, len(block.proba)) if self.has_channels else -1)
        return values if block.has_data is None else values[block.has_data]

    def indices(self, block: Block, classes: NDArray[Any], ignore_label: Any) -> NDArray[np.int16]:
        """Return class indices, or for multilabel a row of 0 and 1 per channel; -1 is no label."""
        name = block.place.name(self.name)
        values, labelled = read_labels(self.labels(block).T, ignore_label, name)
        classes = np.arange(2) if self.has_channels else classes
        if labelled.all() and are_indices(classes) and _lie_within(values, len(classes)):
            return values.astype(np.int16)
        return encode_labels(values, labelled, classes, name).astype(np.int16)

    def note_style(self, place: Place, ignore_label: Any) -> None:
        """Add to ``contacts``, if the tile is the first of what was read at once."""
        if any(part.start for part in place.key) or self._n_counted > PIXELS_FOR_STYLE:
            return
        region = self._region(place)
        for image in region if place.item is None and len(place.whole) > 2 else [region]:
            image = image[..., 0] if self.has_channels else image
            image = image.reshape(-1, *image.shape[-2:]) if image.ndim > 3 else image
            for key in cut(image.shape, 1):
                values, labelled = read_labels(image[key], ignore_label, place.name(self.name))
                if labelled.any():
                    self.contacts += count_contacts(values, labelled)
                    self._n_counted += labelled.size
                if self._n_counted > PIXELS_FOR_STYLE:
                    return

    def weights(self, block: Block) -> NDArray[np.float64]:
        values = self.labels(block)
        return np.ascontiguousarray(read_weights(values, values.shape, block.place.name()))

    def distinct(self, ignore_label: Any) -> NDArray[Any]:
        """Return the labels that occur, sorted."""
        if self.is_array:
            parts = ((self.name, self.maps[key]) for key in cut(tuple(self.maps.shape), 1))
        else:
            parts = ((f"image {i} of {self.name}", self.maps[i]) for i in range(len(self.maps)))
        found = []
        for name, part in parts:
            values, labelled = read_labels(load_masked(part), ignore_label, name)
            used = values.ravel() if labelled.all() else values[labelled]
            if _lie_within(used, MAX_CLASSES):  # Counting is faster than sorting.
                used = np.flatnonzero(np.bincount(used.astype(np.intp))).astype(used.dtype)
            found.append(distinct_labels(used))
        return distinct_labels(np.concatenate(found))

    def _region(self, place: Place) -> NDArray[Any]:
        if self._held is None or self._held[0] != (place.item, place.region):
            self._held = (place.item, place.region), self._read(place)
        return self._held[1]

    def _read(self, place: Place) -> NDArray[Any]:
        maps = self.maps if place.item is None else self.maps[place.item]
        maps = maps if is_elsewhere(maps) else load_masked(maps)
        axis = place.axis if self.has_channels else None
        shape = tuple(size for i, size in enumerate(maps.shape) if i != axis)
        if self.name == "sample_weight" and shape == place.whole[: int(place.item is None)]:
            spread = shape + (1,) * (len(place.whole) - len(shape))
            numbers = np.ma.filled(load_masked(maps), 0).reshape(spread)
            return np.broadcast_to(numbers, place.whole)[place.region]
        if axis is None and has_channel(shape, place.whole):
            maps, shape = drop_channel(load_masked(maps), place.whole), place.whole
        elif axis is None and has_channel(place.whole, shape):
            maps, shape = load_masked(maps).reshape(place.whole), place.whole
        if shape != place.whole or (axis is not None and len(maps.shape) != len(shape) + 1):
            expected = "the shape of X" if self.has_channels else f"the shape {place.whole}"
            raise ValueError(
                f"{place.name(self.name)} has shape {tuple(maps.shape)}; expected {expected}, with "
                f"one value per pixel of the marginals. {_remedy(shape, place.whole)}"
            )
        values = load_masked(maps[(*with_axis(place.region, axis), ...)])
        return values if axis is None else columns_last(values, axis)


def _remedy(shape: tuple[int, ...], expected: tuple[int, ...]) -> str:
    remedy = (
        "Check class_axis; if X has none, pass input='foreground' for probabilities, and "
        "X[..., None] for logits. Turn colour or one-hot masks into labels first."
    )
    if len(shape) >= len(expected) >= 2 and np.greater(shape[-2:], expected[-2:]).all():
        return (
            "If X is at a lower resolution, resize it to the labels first, as with "
            f"torch.nn.functional.interpolate(logits, size, mode='bilinear'). {remedy}"
        )
    return remedy


def assemble(
    decided: Iterable[tuple[Block, NDArray[Any]]], marginals: Marginals, ignore_label: Any
) -> NDArray[Any] | list[NDArray[Any]]:
    """Put the decisions together: an array for an array, and otherwise a list.

    Class indices have shape (n_pixels,), and multilabel decisions (n_channels, n_pixels). Masked
    labels fill with a value that is no class.
    """
    results: dict[int | None, NDArray[Any]] = {}
    n_pixels = 0
    for block, labels in decided:
        place, classes = block.place, marginals.classes
        assert classes is not None
        channels = labels.shape[:-1]
        n_pixels += math.prod(place.shape)
        axis = place.axis if channels else None
        if place.item not in results:
            shape = (*place.whole[: axis or 0], *channels, *place.whole[axis or 0 :])
            results[place.item] = np.empty(shape, dtype=bool if channels else classes.dtype)
        if block.has_data is not None:
            if not isinstance(results[place.item], np.ma.MaskedArray):
                results[place.item] = np.ma.MaskedArray(results[place.item], mask=False)
            spread = np.zeros((*channels, len(block.has_data)), dtype=labels.dtype)
            spread[..., block.has_data] = labels
            labels = spread
        values = labels.T if channels else _look_up(classes, labels)
        target = columns_last(results[place.item], axis)
        key = tuple(slice(a, a + n) for a, n in zip(place.start, place.shape, strict=True))
        shape = (*place.shape, target.shape[-1])
        np.ma.getdata(target)[key] = values.reshape(shape)
        if block.has_data is not None:
            np.ma.getmaskarray(target)[key] = ~block.has_data.reshape(*place.shape, 1)
    if n_pixels == 0:
        raise ValueError("X has no pixels; expected at least one.")
    if marginals.kind != "multilabel":
        assert marginals.classes is not None
        void = void_label(marginals.classes, ignore_label)
        for item, result in results.items():
            results[item] = with_fill_value(result, void)
    return results[None] if marginals.is_array else list(results.values())


def _look_up(classes: NDArray[Any], indices: NDArray[np.int16]) -> NDArray[Any]:
    return indices if are_indices(classes) else classes.take(indices)


def _lie_within(values: NDArray[Any], n: int) -> bool:
    """Tell whether ``values`` are integers from 0 to below ``n``."""
    return values.dtype.kind in "iu" and values.size > 0 and 0 <= values.min() <= values.max() < n
