"""Anyone's marginals, read tile by tile."""

import itertools
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..._images.lazy import is_array, is_elsewhere, is_lazy
from ..._images.sequences import as_batch, length, load
from ..._validation.labels import distinct_labels, read_labels
from .chunks import Key, Place, Tile, cut, extent, regions, spool
from .conversion import Block, read_block

MAX_CLASSES = 4096
SHORTEST_SIDE = 16
"""A shorter axis is not taken for a side of an image."""


@dataclass
class Marginals:
    """One array or a sequence of arrays. Each pass over ``tiles`` reads every item once."""

    X: Any
    kind: str  # the rule's `input`
    class_axis: int
    by_image: bool = False
    classes: NDArray[Any] | None = None
    n_columns: int | None = None  # as in `fit`, or else as in the first item
    calibrate: Callable[[NDArray[Any]], NDArray[Any]] | None = None
    is_array: bool = field(init=False)
    _kept: Sequence[Tile] | None = field(init=False, default=None)
    _first: Any = field(init=False, default=None)

    def __post_init__(self) -> None:
        if isinstance(self.X, Mapping):
            raise ValueError(
                f"X is a {type(self.X).__name__} with the keys {list(self.X)[:20]}, as a model "
                "gives; expected an array or a sequence of arrays. Take the logits out of it."
            )
        self.X, self.is_array = as_batch(self.X, "X")
        if not self.is_array and len(self.X) == 0:
            raise ValueError("X has no pixels: it is an empty sequence.")

    def __len__(self) -> int:
        """Return the number of images: the size of the first axis that is not the class axis."""
        if not self.is_array:
            return len(self.X)
        return int(self.X.shape[1 if self.axis_of(self.X.shape, "X") == 0 else 0])

    def tiles(self) -> Iterator[Tile]:
        if self._kept is not None:
            yield from self._kept
        elif self.is_array:
            yield from self._tiles_of(self.X, None)
        else:
            for item in range(length(self.X)):
                array, self._first = self._first, None
                yield from self._tiles_of(self._item(item) if array is None else array, item)

    def count_classes(self) -> int:
        """Return the size of the class axis. A first item that had to be read awaits the pass."""
        if self.is_array:
            self.check_array(self.X)
        else:
            self._first = self._item(0)
            self.check_array(self._first, "image 0 of X")
        return 2 if self.kind == "foreground" else self.n_columns or 0

    def warn_of_axis(self) -> None:
        """Warn if the first array, which `count_classes` has read, hardly has its classes there."""
        shape = tuple((self.X if self.is_array else self._first).shape)
        name = "X" if self.is_array else "Image 0 of X"
        axis = self.axis_of(shape, name)
        # Probabilities on the wrong axis do not sum to one, but logits give no such sign.
        if self.kind != "logits" or axis is None or shape[axis] < SHORTEST_SIDE:
            return
        remedies = _other_axes(shape, axis, self.is_array)
        if remedies:
            warnings.warn(
                f"{name} has shape {shape}, and class_axis={self.class_axis} makes that "
                f"{shape[axis]} classes. {' '.join(remedies)} If that number is right, name the "
                "columns with classes.",
                UserWarning,
                stacklevel=6,
            )

    def keep(self) -> Sequence[Tile]:
        """Return the tiles for many passes; those that are costly to read go to a file."""
        if self._kept is None:
            items = [self.X] if self.is_array or is_lazy(self.X) else self.X
            costly = is_lazy(self.X) or any(map(is_elsewhere, items))
            self._kept = spool(self.tiles()) if costly else list(self.tiles())
        return self._kept

    def images(self) -> Iterator[list[Tile]]:
        """Yield the tiles of each image."""
        for _, tiles in itertools.groupby(self.tiles(), self.image_of):
            yield list(tiles)

    def has_images(self) -> bool:
        """Tell whether the items are images, and not the rows or the channels of one."""
        if not self.is_array:
            return True
        axis = self.axis_of(tuple(self.X.shape), "X")
        return axis != 0 and len(self.X.shape) - (axis is not None) >= 3

    def image_of(self, tile: Tile | Block) -> int:
        return tile.place.start[0] if tile.place.item is None else tile.place.item

    def read(self, tile: Tile) -> Block:
        block = read_block(tile, self.kind, self.classes)
        return replace(block, proba=self.calibrate(block.proba)) if self.calibrate else block

    def sampled_labels(self) -> NDArray[Any]:
        """Return the labels that occur in samples."""
        found = []
        for tile in self.keep():
            values, labelled = read_labels(tile.values, None, tile.place.name())
            found.append(distinct_labels(values[labelled]))
        return distinct_labels(np.concatenate(found))

    def axis_of(self, shape: tuple[int, ...], name: str) -> int | None:
        """Return the class axis, or the axis of the samples, of an array of this shape."""
        ndim, axis = len(shape), self.class_axis
        if self.kind == "foreground":
            return None
        if ndim < 1 + self.is_array:
            raise ValueError(
                f"{name} has shape {shape}; expected an axis of pixels and one of classes. Reshape "
                "your data to (1, n_classes) for one pixel, or pass input='foreground' for the "
                "probability of one class."
            )
        if self.kind == "samples" and axis == -1:
            if self.is_array and ndim == 3:
                raise ValueError(
                    f"X has shape {shape}, but an array of samples has shape (n_images, n_samples, "
                    "height, width). Pass the samples of one image as [s], and chains as list(s)."
                )
            return int(self.is_array)
        if not -ndim <= axis < ndim:
            raise ValueError(f"class_axis={axis} is not an axis of {name}, of shape {shape}.")
        return axis % ndim

    def check_array(self, array: Any, name: str = "X") -> int | None:
        """Refuse an array that does not fit, and return its class axis."""
        if "complex" in str(array.dtype):
            raise ValueError(f"Complex data not supported: {name} has the type {array.dtype}.")
        shape = tuple(array.shape)
        axis = self.axis_of(shape, name)
        if self.by_image and not self.has_images():
            raise ValueError(
                f"scope='image' decides each item of the first axis, but X has shape {shape}. Put "
                "the marginals of a single image in a list: [p]. For chains, pass list(p)."
            )
        if axis is None:
            if self.n_columns not in (None, 2):
                raise ValueError(
                    f"input='foreground' means two classes, but the rule has {self.n_columns}."
                )
            return None
        if shape[axis] == 0:
            raise ValueError(
                f"{name} has 0 feature(s) (shape={shape}) while a minimum of 1 is required."
            )
        if self.kind == "samples":
            return axis
        # One channel of logits is that of the second class, against zero.
        n_columns = 2 if self.kind == "logits" and shape[axis] == 1 else shape[axis]
        if self.n_columns not in (None, n_columns):
            raise ValueError(
                f"{name} has {shape[axis]} features, but IoUDecisionRule is expecting "
                f"{self.n_columns} features as input: one for each class, on class_axis="
                f"{self.class_axis} of the shape {shape}."
            )
        if shape[axis] > MAX_CLASSES:
            raise ValueError(
                f"{name} has {shape[axis]} classes on class_axis={self.class_axis} of its shape "
                f"{shape}, but the limit is {MAX_CLASSES}. Is that the class axis?"
            )
        self.n_columns = n_columns
        return axis

    def _item(self, index: int) -> Any:
        item = self.X[index]
        is_batch = isinstance(item, list | tuple) and len(item) and np.ndim(item[0]) > 1
        if isinstance(item, Mapping) or (is_batch and is_array(item[0]) and self.kind != "samples"):
            raise ValueError(
                f"Image {index} of X is a {type(item).__name__} of arrays, as a Dataset, a "
                "DataLoader or a model gives; expected one array. Take the logits or "
                "probabilities out of each, and pass the labels as y."
            )
        return item if is_elsewhere(item) else load(item)

    def _tiles_of(self, array: Any, item: int | None) -> Iterator[Tile]:
        elsewhere = is_elsewhere(array)
        array = array if elsewhere else load(array)
        axis = self.check_array(array, "X" if item is None else f"image {item} of X")
        whole = tuple(size for i, size in enumerate(array.shape) if i != axis)
        by_image = self.by_image and self.is_array
        everything = tuple(slice(0, size) for size in whole)
        for region in regions(array, axis, by_image=by_image) if elsewhere else [everything]:
            values = columns_last(load(array[with_axis(region, axis)]), axis)
            n_classes = 0 if self.classes is None else len(self.classes)
            for key in cut(extent(region), max(values.shape[-1], n_classes), by_image=by_image):
                yield Tile(Place(item, whole, axis, region, key, extent(key)), values[key])


def _other_axes(shape: tuple[int, ...], axis: int, is_array: bool) -> list[str]:
    """Return the remedies for logits whose class ``axis`` is more like a side of the images."""
    remedies = []
    # Without its batch axis, if it is long enough to have one.
    sizes = shape[is_array and len(shape) > 3 :]
    is_flat = len(shape) == 2 + is_array and axis >= is_array
    is_flat &= 2 * min(shape[-2:]) >= max(*shape[-2:], 2 * SHORTEST_SIDE)
    if is_flat:
        remedies.append("If these are the logits of one class, add a last axis: X[..., None].")
    if len(sizes) > 2 and (is_flat or len(shape) > 2 + is_array):
        remedies += [
            f"If there are {shape[other]}, pass class_axis={other}, an axis of each array passed."
            for other in (len(shape) - len(sizes), len(shape) - 1)
            if other != axis and 2 * shape[other] <= sorted(sizes)[-2]
        ]
    return remedies


def with_axis(key: Key, axis: int | None) -> Key:
    """Return the key that also takes all of the class axis."""
    return key if axis is None else (*key[:axis], slice(None), *key[axis:])


def columns_last(array: NDArray[Any], axis: int | None) -> NDArray[Any]:
    return array[..., None] if axis is None else np.moveaxis(array, axis, -1)
