"""Anyone's marginals, with their labels and weights, as one stream of chunks."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import issparse

from ..._images.image import load_masked
from ..._images.sequences import (
    as_batch,
    check_same_length,
    has_channel,
    is_elsewhere,
    is_lazy,
    load,
)
from ..._utils.progress import QUIET, Progress
from .chunks import Chunk, Window, cut, item_name, regions, spool, without_axis
from .conversion import probabilities

MAX_CLASSES = 4096
TAKE_OUT = (
    "A model, a Dataset or a DataLoader gives such a thing, but the rule needs arrays. Take the "
    "logits out of it, or the probabilities, and pass the labels as y."
)


class Marginals:
    """One array or a sequence of arrays. Each pass over `chunks` reads every item once.

    ``kind`` is the rule's ``input``. With ``by_image``, no chunk spans two images.
    """

    def __init__(
        self, X: Any, kind: str, class_axis: int, y: Any = None, sample_weight: Any = None
    ) -> None:
        if isinstance(X, Mapping) and not issparse(X):
            raise ValueError(f"X is a {type(X).__name__}. {TAKE_OUT}")
        self.X, self.is_array = as_batch(X, "X")
        if not self.is_array and len(self.X) == 0:
            raise ValueError("X has no pixels: it is an empty sequence.")
        self.kind, self.class_axis = kind, class_axis
        self.y = self._as_batch(y, "y")
        self.sample_weight = self._as_batch(sample_weight, "sample_weight")
        self.by_image = False
        self.classes: NDArray[Any] = np.empty(0)  # Empty until they are named.
        self._first: Any = None
        self._kept: Sequence[Chunk] | None = None

    def __len__(self) -> int:
        """Return the number of images: the size of the first axis that is not the class axis."""
        return self._pixel_shape()[0] if self.is_array else len(self.X)

    def has_images(self) -> bool:
        """Tell whether the items are images, and not the rows or the channels of one."""
        return not self.is_array or (len(self._pixel_shape()) > 2 and self.axis_of(self.X) != 0)

    def first_array(self) -> Any:
        """Return X, or its first item. An item that had to be read is kept for the next pass."""
        if self.is_array:
            return self.X
        if self._first is None:
            self._first = self._item(0)
        return self._first

    def chunks(self, progress: Progress = QUIET, task: str = "") -> Iterator[Chunk]:
        """Yield every pixel once, in order, and report on each image as part of ``task``."""
        images = progress.track(range(len(self)), len(self), task)
        reached = -1
        for chunk in self._kept or self._read_chunks():
            while progress.verbose and reached < chunk.first_image:
                reached = next(images)
            yield chunk
        if progress.verbose:
            list(images)

    def keep(self) -> Sequence[Chunk]:
        """Return the chunks for many passes; those that are costly to read go to a file."""
        if self._kept is None:
            arrays = [self.X] if self.is_array else self.X
            is_costly = is_lazy(self.X) or any(map(is_elsewhere, arrays))
            self._kept = spool(self.chunks()) if is_costly else list(self.chunks())
        return self._kept

    def read(self, chunk: Chunk) -> NDArray[Any]:
        """Return the checked probabilities of a chunk, of shape (n_classes, n_pixels)."""
        return probabilities(chunk, self.kind, self.classes)

    def axis_of(self, array: Any, name: str = "X") -> int | None:
        """Return an array's class axis, or the axis of its samples; None if it has neither."""
        if self.kind == "foreground":
            return None
        shape = tuple(array.shape)
        if len(shape) < (2 if self.is_array else 1):
            raise ValueError(
                f"{name} has shape {shape}; expected an axis of pixels and one of classes. Reshape "
                "your data to (1, n_classes) for one pixel, or pass input='foreground' for the "
                "probability of one class."
            )
        if self.kind == "samples" and self.class_axis == -1:
            if self.is_array and len(shape) == 3:
                raise ValueError(
                    f"X has shape {shape}, but an array of samples has shape (n_images, n_samples, "
                    "height, width). Pass the samples of one image as [s], and chains as list(s)."
                )
            return 1 if self.is_array else 0
        if not -len(shape) <= self.class_axis < len(shape):
            raise ValueError(
                f"class_axis={self.class_axis} is not an axis of {name}, of shape {shape}."
            )
        return self.class_axis % len(shape)

    def count_classes(self, array: Any, name: str = "X") -> int:
        """Return the number of an array's classes or samples, and refuse one that does not fit."""
        if "complex" in str(array.dtype):
            raise ValueError(f"Complex data not supported: {name} has the type {array.dtype}.")
        shape, axis = tuple(array.shape), self.axis_of(array, name)
        n_columns = 2 if axis is None else shape[axis]
        if n_columns == 0:
            raise ValueError(
                f"{name} has 0 feature(s) (shape={shape}) while a minimum of 1 is required."
            )
        # One channel of logits is that of the second class, against zero.
        n_classes = 2 if self.kind == "logits" and n_columns == 1 else n_columns
        if self.kind != "samples" and len(self.classes) not in (0, n_classes):
            raise ValueError(
                f"{name} has {n_columns} features, but IoUDecisionRule is expecting "
                f"{len(self.classes)} features as input: one for each class, with input="
                f"{self.kind!r} and class_axis={self.class_axis} of the shape {shape}."
            )
        return n_classes

    def _read_chunks(self) -> Iterator[Chunk]:
        by_image = self.by_image and self.is_array
        for item in [None] if self.is_array else range(len(self)):
            array = self._item(item) if item else self.first_array()
            self._first = None
            n_columns = max(self.count_classes(array, item_name(item)), len(self.classes))
            axis = self.axis_of(array)
            shape = without_axis(array.shape, axis)
            y_axis = axis if self.kind == "multilabel" else None
            y = _aligned(self.y, "y", item, shape if y_axis is None else tuple(array.shape))
            sample_weight = _aligned(self.sample_weight, "sample_weight", item, shape)
            for region in regions(array, axis, by_image=by_image):
                loaded = [
                    _columns_first(array, region, axis, load),
                    _columns_first(y, region, y_axis, load_masked),
                    _columns_first(sample_weight, region, None, load_masked),
                ]
                for part in cut(loaded[0].shape[1:], n_columns, by_image=by_image):
                    window = tuple(
                        slice(outer.start + inner.start, outer.start + inner.stop)
                        for outer, inner in zip(region, part, strict=True)
                    )
                    views: Any = [None if whole is None else whole[:, *part] for whole in loaded]
                    yield Chunk(item, shape, axis, window, *views)

    def _pixel_shape(self) -> tuple[int, ...]:
        return without_axis(self.X.shape, self.axis_of(self.X))

    def _item(self, index: int) -> Any:
        item = self.X[index]
        # Only the samples of an image may come as a list of maps.
        holds_maps = isinstance(item, list | tuple) and any(getattr(a, "ndim", 0) > 1 for a in item)
        if isinstance(item, Mapping) or (holds_maps and self.kind != "samples"):
            raise ValueError(f"Image {index} of X is a {type(item).__name__} of arrays. {TAKE_OUT}")
        return item if is_elsewhere(item) else load(item)

    def _as_batch(self, maps: Any, name: str) -> Any:
        """Return ``y`` or ``sample_weight`` as an array if X is one, and else to be indexed."""
        if maps is None:
            return None
        maps, is_array = as_batch(maps, name)
        # Multilabel labels have the shape of X, whose first axis may be that of the channels.
        if not (self.is_array and self.kind == "multilabel"):
            check_same_length(maps, len(self), name, "X")
        if is_array or not self.is_array:
            return maps
        items = [load_masked(item) for item in maps]
        if len({item.shape for item in items}) > 1:
            raise ValueError(f"X is one array, but the items of {name} differ in shape.")
        return np.ma.stack(items)


def _aligned(maps: Any, argument: str, item: int | None, shape: tuple[int, ...]) -> Any:
    """Return an item of ``y`` or ``sample_weight`` with the given shape, unread if it can be."""
    if maps is None:
        return None
    array = maps if item is None else maps[item]
    array = array if is_elsewhere(array) else load_masked(array)
    found = tuple(array.shape)
    if found == shape:
        return array
    if argument == "sample_weight" and found == (shape[:1] if item is None else ()):
        one_per_image = np.ma.filled(load_masked(array), 0)
        return np.broadcast_to(one_per_image.reshape(-1, *[1] * (len(shape) - 1)), shape)
    if has_channel(found, shape) or has_channel(shape, found):
        return load_masked(array).reshape(shape)
    raise ValueError(
        f"{item_name(item, argument)} has shape {found}; expected {shape}, to match the pixels of "
        "X. If X is at a lower resolution, resize it to the labels first, as with "
        "torch.nn.functional.interpolate(logits, size, mode='bilinear'). Check class_axis; if X "
        "has none, pass input='foreground' for probabilities, and X[..., None] for logits. Turn "
        "colour or one-hot masks into labels first."
    )


def _columns_first(array: Any, region: Window, axis: int | None, read: Callable[[Any], Any]) -> Any:
    """Read a region of an array. Without a class ``axis``, it gets a single column."""
    if array is None:
        return None
    if axis is None:
        return read(array[(*region, ...)])[np.newaxis]
    return np.moveaxis(read(array[(*region[:axis], slice(None), *region[axis:])]), axis, 0)
