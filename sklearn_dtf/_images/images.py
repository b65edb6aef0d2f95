"""A batch of images, however the user holds it."""

import copy
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from .._utils.wording import image_name, remedy
from .conventions import Conventions
from .description import Description, description_of
from .empty_frames import overview_to_normalize_by, typical_profile
from .image import Crop, Image, pixel_rows, whole
from .label_maps import count_items, item_at
from .orientation import Turn
from .sequences import is_array, is_dask, is_lazy
from .stored_channels import fit_channels
from .unlike_fit import ValueRange, check_pixel_size, check_type, check_values

N_PROFILES = 9
"""At most so many training images tell what a typical one holds."""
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
        self._log: TrainingLog | None = None

    def following(self, conventions: Conventions) -> Self:
        """Return the batch, set to check each image against a model's training images."""
        other = copy.copy(self)
        other._conventions, other._turns = conventions, {}
        return other

    def for_training(self, first: Image, normalizes: bool = False) -> Self:
        """Return the batch, set to follow its first image, and to take note of those it reads."""
        conventions = Conventions()
        if description := description_of(first.source):
            steps = description.spatial_steps(self.ndim, self._channel_axis)
            conventions = Conventions(steps, description.band_names)
        other = self.following(conventions)
        other._log = TrainingLog(normalizes)
        other._log.note(0, first, None)
        return other

    def conventions(self, is_normalized: bool) -> Conventions:
        """Return what a model keeps of the images that it was trained on."""
        if self._log is None or not self._log.ranges:
            return self._conventions
        ranges, sizes = self._log.ranges, self._log.pixel_sizes
        indices = sorted({index for index, _ in ranges})
        some = map(self.__getitem__, indices[:: len(indices) // N_PROFILES + 1])
        return replace(
            self._conventions,
            values=ValueRange.joined([ranges[key] for key in sorted(ranges)]),
            pixel_sizes=np.array(sorted(sizes)) if sizes else None,
            is_normalized=is_normalized,
            profile=typical_profile(some) if is_normalized else None,
        )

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
        """Return the batch, set to give images this number of channels, or to refuse them."""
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
            other._n_beliefs, other._log = beliefs, self._log and TrainingLog(self._log.normalizes)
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
            self._fit_channels(image)
        if self._beliefs is not None:
            image.beliefs = self._beliefs(index)
            if image.turn is not None:
                stored = whole(image.turn.back.shape(image.user_shape))
                image.beliefs = image.turn.apply(image.beliefs[stored])
        size: Any = description and description.spatial_pixel_size(self.ndim, self._channel_axis)
        if size is not None and image.turn is not None:
            size = size[list(image.turn.axes)]
        if self._log is None:
            self._check(image, description, size)
        else:
            self._log.note(index, image, size)
        return image

    def _check(self, image: Image, description: Description | None, size: Any) -> None:
        """Compare an image with the training images."""
        seen = self._conventions
        if size is not None and seen.pixel_sizes is not None:
            check_pixel_size(seen.pixel_sizes, size, image.name)
        if seen.profile is not None:
            image.overview = overview_to_normalize_by(image, seen.profile)
        if seen.values is None or seen.is_normalized:
            return
        # A Dask array of the user's may be costly, but one of a file reads only what is indexed.
        if is_dask(image.source) and description is None:
            image.on_read = partial(_check_middle_tile, seen.values)
        else:
            check_values(seen.values, image.sample(), image.name)

    def _fit_channels(self, image: Image) -> None:
        """Set an image to be read with the expected channels, or refuse it."""
        seen = self._conventions.values if self._log is None else self._log.first
        n_channels = self._n_channels or 0
        refusal = (
            f"{image.name} has shape {tuple(image.source.shape)}, which is {image.n_channels} "
            f"channel(s), but {self._reference} had {n_channels}. Convert all images to the same "
            + remedy(
                python=f"channels, and check channel_axis. {SINGLE_IMAGE}", command="channels."
            )
        )
        if self._n_beliefs or self.ndim == 1 or not {image.n_channels, n_channels} <= {1, 2, 3, 4}:
            raise ValueError(refusal)
        storage = (seen.is_grey_as_colour, seen.has_opaque_alpha) if seen else (False, False)
        image.convert = partial(_with_channels, n_channels, storage, refusal)
        image.n_channels = n_channels

    def _in_order(self, item: Any, index: int, description: Description | None) -> Image:
        """Return an image with its axes and bands in the order of the training images'."""
        name, turn = image_name(index), self._turn(index, description)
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


class TrainingLog:
    """The values and pixel sizes of the images that a fit reads."""

    def __init__(self, normalizes: bool) -> None:
        self.normalizes = normalizes
        self.first: ValueRange | None = None
        self.ranges: dict[tuple[int, str], ValueRange] = {}
        """By image and, of a large stored one, by each crop that is read."""
        self.pixel_sizes: set[tuple[float, ...]] = set()

    def note(self, index: int, image: Image, pixel_size: Any) -> None:
        if pixel_size is not None:
            self.pixel_sizes.add(tuple(pixel_size.tolist()))
        if is_dask(image.source) or not image.is_quick_to_read:
            image.on_read = partial(self._note_crop, index)
        elif (index, "") not in self.ranges:
            self._add((index, ""), image.sample(), image.name)

    def _note_crop(self, index: int, crop: Crop) -> None:
        self._add((index, repr(crop.window)), crop.sample(), crop.name)

    def _add(self, key: tuple[int, str], rows: NDArray[Any], name: str) -> None:
        if not len(rows):
            return
        self.ranges[key] = ValueRange.of(rows)
        self.first = self.first or self.ranges[key]
        if not self.normalizes:
            check_type(self.ranges[key], name, self.first, "the first training image is")


def _check_middle_tile(seen: ValueRange, crop: Crop) -> None:
    if crop.holds_middle:  # Other tiles may be blank.
        check_values(seen, crop.sample(), crop.name)


def _with_channels(
    n_channels: int, storage: tuple[bool, bool], refusal: str, pixels: Any, valid: Any
) -> NDArray[Any]:
    fitted = fit_channels(pixels, pixel_rows(pixels, valid), n_channels, *storage)
    if fitted is None:
        raise ValueError(refusal)
    return fitted


def _looks_like_one_colour_image(shape: tuple[int, ...]) -> bool:
    return len(shape) == 3 and shape[2] in (3, 4) and min(shape[:2]) > 16
