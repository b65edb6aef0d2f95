"""Labels and weights that go with marginals, and the results, tile by tile."""

import math
from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..._images.sequences import as_batch, check_same_length, drop_channel, load
from ..._validation.labels import distinct_labels, read_labels, read_weights
from .chunks import Place, cut
from .conversion import Block
from .marginals import Marginals, columns_last, with_axis


class Aligned:
    """``y`` or ``sample_weight``, read at the pixels of one block after another."""

    def __init__(self, maps: Any, marginals: Marginals, name: str) -> None:
        self.name = name
        self.has_channels = name == "y" and marginals.kind == "multilabel"
        self.maps, self.is_array = as_batch(maps, name)
        if not (self.has_channels and marginals.is_array):
            check_same_length(self.maps, len(marginals), name, "X")
        if marginals.is_array and not self.is_array:
            items = [load(item) for item in self.maps]
            if len({item.shape for item in items}) > 1:
                raise ValueError(f"X is one array, but the items of {name} differ in shape.")
            self.maps, self.is_array = np.ma.stack(items), True
        self._held: tuple[Any, NDArray[Any]] | None = None

    def labels(self, block: Block) -> NDArray[Any]:
        """Return the labels, of shape (n_pixels,), or (n_pixels, n_channels) for multilabel."""
        key: Any = (*block.place.key, ...)
        values = self._region(block.place)[key]
        values = values.reshape((-1, len(block.proba)) if self.has_channels else -1)
        return values if block.has_data is None else values[block.has_data]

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
            values, labelled = read_labels(load(part), ignore_label, name)
            found.append(distinct_labels(values[labelled]))
        return distinct_labels(np.concatenate(found))

    def _region(self, place: Place) -> NDArray[Any]:
        if self._held is None or self._held[0] != (place.item, place.region):
            self._held = (place.item, place.region), self._read(place)
        return self._held[1]

    def _read(self, place: Place) -> NDArray[Any]:
        maps = self.maps if place.item is None else self.maps[place.item]
        maps = maps if hasattr(maps, "chunks") else load(maps)
        axis = place.axis if self.has_channels else None
        shape = tuple(size for i, size in enumerate(maps.shape) if i != axis)
        if self.name == "sample_weight" and shape == place.whole[: int(place.item is None)]:
            spread = shape + (1,) * (len(place.whole) - len(shape))
            numbers = np.ma.filled(load(maps), 0).reshape(spread)
            return np.broadcast_to(numbers, place.whole)[place.region]
        if shape == (*place.whole, 1) and axis is None:
            maps, shape = drop_channel(maps, place.whole), place.whole
        if shape != place.whole or (axis is not None and len(maps.shape) != len(shape) + 1):
            expected = "the shape of X" if self.has_channels else f"the shape {place.whole}"
            raise ValueError(
                f"{place.name(self.name)} has shape {tuple(maps.shape)}; expected {expected}, with "
                "one value per pixel of the marginals. Check class_axis, and turn colour masks "
                "into labels first."
            )
        values = load(maps[(*with_axis(place.region, axis), ...)])
        return values if axis is None else columns_last(values, axis)


def assemble(
    decided: Iterable[tuple[Block, NDArray[Any]]], marginals: Marginals
) -> NDArray[Any] | list[NDArray[Any]]:
    """Put the decisions together: an array for an array, and otherwise a list.

    Class indices have shape (n_pixels,), and multilabel decisions (n_channels, n_pixels).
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
    return results[None] if marginals.is_array else list(results.values())


def _look_up(classes: NDArray[Any], indices: NDArray[np.int16]) -> NDArray[Any]:
    are_indices = classes.dtype.kind in "iu" and (classes == np.arange(len(classes))).all()
    return indices if are_indices else classes.take(indices)
