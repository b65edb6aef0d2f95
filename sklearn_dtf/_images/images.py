"""A batch of images, however the user holds it."""

import copy
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any, Self

from .conventions import Conventions, LevelLog
from .description import Description, description_of
from .image import Image, whole
from .label_maps import count_items, item_at
from .lazy import is_array, is_lazy
from .orientation import Turn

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
        self._conventions = Conventions()
        self._turns: dict[int, Turn | None] = {}
        self._log: LevelLog | None = None

    def following(self, conventions: Conventions) -> Self:
        """Return the batch, set to bring each image into line with a model's training images."""
        other = copy.copy(self)
        other._conventions, other._turns = conventions, {}
        return other

    def for_training(self, first: Image) -> Self:
        """Return the batch, set to follow its first image, and to note the levels of those read."""
        if self.ndim == 1:
            return self
        conventions = Conventions()
        if description := description_of(first.source):
            steps = description.spatial_steps(self.ndim, self._channel_axis)
            conventions = Conventions(steps, description.band_names)
        other = self.following(conventions)
        other._log = LevelLog()
        return other

    def conventions(self, is_normalized: bool) -> Conventions:
        """Return what a model keeps of the images that it was trained on."""
        levels = self._log.levels() if self._log else None
        return replace(self._conventions, levels=levels, is_normalized=is_normalized)

    def turn(self, index: int) -> Turn | None:
        """Return how an image, and the maps that go with it, are turned as they are read."""
        if self._conventions.steps is not None and index not in self._turns:
            if hasattr(self.source, "description_at"):  # Files tell without being read.
                self._turn(index, self.source.description_at(index))
            else:
                self._turn(index, description_of(item_at(self.source, index)))
        return self._turns.get(index)

    def _turn(self, index: int, description: Description | None) -> Turn | None:
        return self._turns.setdefault(
            index, self._conventions.turn(description, self._channel_axis)
        )

    def expecting(self, n_channels: int, reference: str) -> Self:
        """Return the batch, set to refuse images with another number of channels."""
        other = copy.copy(self)
        other._n_channels, other._reference = n_channels, reference
        return other

    @property
    def has_beliefs(self) -> bool:
        return bool(self._n_beliefs) or self._beliefs is not None

    def with_beliefs(self, beliefs: int | Callable[[int], Any] | None) -> Self:
        """Return the batch with probabilities: in its last channels, or given by image."""
        other = copy.copy(self)
        if isinstance(beliefs, int):
            other._n_beliefs, other._log = beliefs, LevelLog() if self._log else None
        else:
            other._beliefs = beliefs
        return other

    def __len__(self) -> int:
        return self._length

    def __getitem__(self, index: int) -> Image:
        item = item_at(self.source, index)
        description = description_of(item)
        image = self._in_order(item, index, description)
        if self._n_channels not in (None, image.n_channels):
            raise ValueError(
                f"Image {index} has shape {tuple(image.source.shape)}, which is {image.n_channels} "
                f"channel(s), but {self._reference} had {self._n_channels}. Convert all images to "
                f"the same channels, and check channel_axis. {SINGLE_IMAGE}"
            )
        if self._beliefs is not None:
            image.beliefs = self._beliefs(index)
            if image.turn is not None:
                stored = whole(image.turn.back.shape(image.user_shape))
                image.beliefs = image.turn.apply(image.beliefs[stored])
        if self._log is not None:
            self._log.note(index, image)
        # A Dask array of the user's may be costly, but one of a file reads only what is indexed.
        self._conventions.adjust(image, may_compute=description is not None)
        return image

    def _in_order(self, item: Any, index: int, description: Description | None) -> Image:
        """Return an image with its axes and bands in the order of the training images'."""
        name, turn = f"image {index}", self._turn(index, description)
        image = Image(item, name, self.ndim, self._channel_axis, self._n_beliefs)
        if description is None:
            return image
        axis, names = image.channel_axis, description.band_names
        is_named = axis is not None and len(names) == image.n_channels
        if is_named and (order := self._conventions.band_order(names, name)):
            item = item[(slice(None),) * (axis or 0) + (order,)]
        if turn is not None:
            item = turn.apply(item, axis)
        image = Image(item, name, self.ndim, self._channel_axis, self._n_beliefs)
        image.turn = turn
        return image

    def __iter__(self) -> Iterator[Image]:
        return map(self.__getitem__, range(len(self)))


def _looks_like_one_colour_image(shape: tuple[int, ...]) -> bool:
    return len(shape) == 3 and shape[2] in (3, 4) and min(shape[:2]) > 16
