"""The label maps and weights that go with a batch of images."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._utils.labels import distinct_labels, encode_labels, read_labels, read_weights
from .._utils.wording import image_name, remedy
from .image import Image, Window, as_source, load_masked, three_axes
from .orientation import Reorientation
from .sequences import count_items, is_dask_array, item_at, load

MAX_CLASSES = 256


class LabelMap:
    """The labels and weights of one image, read a window at a time."""

    def __init__(
        self, labels: Any, name: str, ndim: int, ignore_label: Any, weights: Any = None
    ) -> None:
        self.source, self.name, self.ndim = as_source(labels, name), name, ndim
        self.ignore_label = ignore_label
        shape = tuple(self.source.shape)
        if len(shape) == ndim + 1 and shape[-1] in (3, 4):
            raise ValueError(
                f"{name} has shape {shape}, like a colour mask; expected one label for each pixel. "
                "Turn the colours into labels first, as load_folder(..., palette=...) does. For "
                "volumes, set spatial_ndim=3."
            )
        if len(shape) != ndim and shape[ndim:] != (1,):
            raise ValueError(
                f"{name} has shape {shape}; expected {ndim} axes. X and y are sequences: pass a "
                "single image as fit([image], [labels]). For chains or volumes, set spatial_ndim "
                "to 1 or 3."
            )
        self.user_shape = shape[:ndim]
        self.shape = three_axes(self.user_shape)
        self._weights = as_source(1.0 if weights is None else weights, f"sample_weight for {name}")
        if tuple(self._weights.shape) not in (self.user_shape, (*self.user_shape, 1)):
            self._weights = read_weights(load(self._weights), self.user_shape, name)

    def reoriented(self, reorientation: Reorientation) -> "LabelMap":
        labels, weights = (
            reorientation.apply(array if is_dask_array(array) else load_masked(array))
            for array in (self.source, self._weights)
        )
        return LabelMap(labels, self.name, self.ndim, self.ignore_label, weights)

    def check_fits(self, image: Image) -> None:
        if image.user_shape != self.user_shape:
            raise ValueError(
                f"{self.name} has shape {self.user_shape}, but {image.name} has "
                f"{image.user_shape} pixels and {image.n_channels} channels; expected one label "
                "for each pixel. If the channels are not last, set channel_axis."
            )

    def values(self, window: Window) -> tuple[NDArray[Any], NDArray[np.bool_]]:
        """Return the user's labels, on three axes, and where there is one."""
        part = load_masked(self.source[window[3 - self.ndim :]])
        values, labelled = read_labels(part, self.ignore_label, self.name)
        shape = three_axes(values.shape[: self.ndim])
        return values.reshape(shape), labelled.reshape(shape)

    def indices(self, window: Window, classes: NDArray[Any]) -> NDArray[np.int32]:
        return encode_labels(*self.values(window), classes, self.name)

    def weights(self, window: Window) -> NDArray[np.float64]:
        part = load(self._weights[window[3 - self.ndim :]])
        part = part.reshape(three_axes(part.shape[: self.ndim]))
        return read_weights(part, part.shape, self.name)


class Targets:
    """One ``LabelMap`` for each image."""

    def __init__(
        self,
        y: Any,
        n_images: int,
        ndim: int,
        ignore_label: Any,
        sample_weight: Any,
        name: str,
        reorientation_of: Callable[[int], Reorientation | None] | None = None,
    ) -> None:
        for what, given in ((name, y), ("sample_weight", sample_weight)):
            if given is not None and (count := count_items(given, what)) != n_images:
                raise ValueError(
                    f"X has {n_images} images, but {what} has {count} items; expected one for each "
                    f"image. Pass a single image as [image], and what goes with it in a list too."
                )
        self._y, self._weights, self._length = y, sample_weight, n_images
        self._ndim, self._ignore_label, self._name = ndim, ignore_label, name
        self._reorientation_of = reorientation_of

    def __len__(self) -> int:
        return self._length

    def __getitem__(self, index: int) -> LabelMap:
        weights = None if self._weights is None else item_at(self._weights, index)
        name = remedy(
            python=f"label map {index} of {self._name}",
            command=f"the label map of {image_name(index)}",
        )
        label_map = LabelMap(item_at(self._y, index), name, self._ndim, self._ignore_label, weights)
        reorientation = self._reorientation_of(index) if self._reorientation_of else None
        return label_map if reorientation is None else label_map.reoriented(reorientation)

    def lacks(self, index: int) -> bool:
        """Tell whether a list has ``None`` in place of this image's label map."""
        return isinstance(self._y, list | tuple) and self._y[index] is None

    def __iter__(self) -> Iterator[LabelMap]:
        return map(self.__getitem__, range(len(self)))


def merge_classes(found: NDArray[Any] | None, values: NDArray[Any], name: str) -> NDArray[Any]:
    """Return the sorted labels seen so far; refuse as soon as they are too many."""
    if found is not None and len(found) and not len(values):
        return found
    if found is not None and len(found):
        if (found.dtype.kind in "US") != (values.dtype.kind in "US") and "O" not in (
            found.dtype.kind + values.dtype.kind
        ):
            raise ValueError(
                f"{name} holds {values.dtype}, but earlier ones hold {found.dtype}. Use only "
                "numbers or only strings."
            )
        values = np.concatenate([found, values])
    classes = distinct_labels(values)
    if len(classes) > MAX_CLASSES:
        raise ValueError(
            f"With {name} there are {len(classes)} different labels, and the limit is "
            f"{MAX_CLASSES} classes. Was a photograph passed as the labels? If they number "
            f"instances, {remedy(python='use objects.ObjectSegmenter', command='give --objects')}."
        )
    return classes
