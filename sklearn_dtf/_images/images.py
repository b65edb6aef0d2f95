"""A batch of images, however the user holds it."""

import copy
from collections.abc import Callable, Iterator
from typing import Any, Self

from .image import Image
from .label_maps import count_items, item_at
from .lazy import is_array, is_lazy

SINGLE_IMAGE = (
    "X is a sequence of images: pass a single one as [image], and its labels as [labels]."
)


class Images:
    """A list, stack or lazy sequence of images, each checked as it is read."""

    def __init__(self, X: Any, ndim: int, channel_axis: int) -> None:
        if isinstance(X, str | bytes | dict) or not hasattr(X, "__getitem__"):
            raise ValueError(f"X is a {type(X).__name__}. {SINGLE_IMAGE}")
        self.is_stack, self.is_lazy = is_array(X), is_lazy(X)
        self._length = count_items(X, "X")
        if not self._length:
            raise ValueError("X holds no images; expected at least one.")
        if self.is_stack and ndim == 2 and _looks_like_one_colour_image(tuple(X.shape)):
            raise ValueError(
                f"X has shape {tuple(X.shape)}, like one colour image. {SINGLE_IMAGE} If these are "
                "narrow grey images, pass list(X)."
            )
        self.source, self.ndim, self._channel_axis = X, ndim, channel_axis
        self._n_channels: int | None = None
        self._reference = ""
        self._n_beliefs = 0
        self._beliefs: Callable[[int], Any] | None = None

    def expecting(self, n_channels: int, reference: str) -> Self:
        """Return the batch, set to refuse images with another number of channels."""
        other = copy.copy(self)
        other._n_channels, other._reference = n_channels, reference
        return other

    def with_beliefs(self, beliefs: int | Callable[[int], Any] | None) -> Self:
        """Return the batch with probabilities: in its last channels, or given by image."""
        other = copy.copy(self)
        if isinstance(beliefs, int):
            other._n_beliefs = beliefs
        else:
            other._beliefs = beliefs
        return other

    def __len__(self) -> int:
        return self._length

    def __getitem__(self, index: int) -> Image:
        item = item_at(self.source, index)
        image = Image(item, f"image {index}", self.ndim, self._channel_axis, self._n_beliefs)
        if self._n_channels not in (None, image.n_channels):
            raise ValueError(
                f"Image {index} has shape {tuple(image.source.shape)}, which is {image.n_channels} "
                f"channel(s), but {self._reference} had {self._n_channels}. Convert all images to "
                f"the same channels, and check channel_axis. {SINGLE_IMAGE}"
            )
        if self._beliefs is not None:
            image.beliefs = self._beliefs(index)
        return image

    def __iter__(self) -> Iterator[Image]:
        return map(self.__getitem__, range(len(self)))


def _looks_like_one_colour_image(shape: tuple[int, ...]) -> bool:
    return len(shape) == 3 and shape[2] in (3, 4) and min(shape[:2]) > 16
