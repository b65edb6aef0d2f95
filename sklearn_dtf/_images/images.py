"""A batch of images, however the user holds it, and what a model keeps of its training images."""

import copy
import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from .._persistence.state import require
from .._utils.wording import image_name, remedy
from .description import Description, description_of
from .empty_frames import overview_to_normalize_by, typical_profile
from .image import Crop, Image, fit_channels, whole
from .orientation import Reorientation, reorientation_between
from .sequences import count_items, is_array, is_dask, is_lazy, item_at
from .unlike_fit import ValueRange, check_pixel_size, check_type, check_values

N_PROFILES = 9
"""At most so many training images tell what a typical one holds."""
SINGLE_IMAGE = (
    "X is a sequence of images: pass a single one as [image], and its labels as [labels]."
)


@dataclass(frozen=True)
class Conventions:
    """The values and pixel sizes of the training images, and the order of their axes and bands."""

    steps: NDArray[np.float64] | None = None
    """As in a `Description`, for the spatial axes."""
    band_names: tuple[str, ...] = ()
    values: ValueRange | None = None
    pixel_sizes: NDArray[np.float64] | None = None
    """``(n_sizes, ndim)``, in microns; 0 where a file states none."""
    is_normalized: bool = False
    profile: NDArray[np.float64] | None = None
    """What a model that normalises expects of an image: see ``empty_frames.py``."""

    def check(self, ndim: int) -> None:
        if self.steps is not None:
            require(self.steps.shape == (ndim, 3), "its orientation does not match its axes")
            sizes = np.linalg.norm(self.steps, axis=1)
            require((np.isfinite(sizes) & (sizes > 0)).all(), "its orientation is impossible")
        has_axes = self.pixel_sizes is None or self.pixel_sizes.shape[1:] == (ndim,)
        require(has_axes, "its pixel sizes do not match its axes")
        if self.values is not None:
            self.values.check()

    def reorientation(
        self, description: Description | None, channel_axis: int
    ) -> Reorientation | None:
        if self.steps is None or description is None:
            return None
        steps = description.spatial_steps(len(self.steps), channel_axis)
        return None if steps is None else reorientation_between(steps, self.steps)

    def band_order(self, names: tuple[str, ...], name: str) -> list[int] | None:
        """Return the places of the model's bands in an image, unless they are as they should be."""
        wanted = [band.strip().casefold() for band in self.band_names]
        found = [band.strip().casefold() for band in names]
        shared = {band for band in wanted if wanted.count(band) == found.count(band) == 1}
        if wanted == found or not shared:
            return None
        if len(shared) == len(wanted):
            return [found.index(band) for band in wanted]
        told = f"{name} has the bands {list(names)}, but those in fit had {list(self.band_names)}."
        if any(wanted.index(band) != found.index(band) for band in shared):
            raise ValueError(f"{told} Give it the same bands; their order is then put right.")
        warnings.warn(f"{told} They are taken to be the same, in that order.", stacklevel=2)
        return None


class Images:
    """A list, stack or lazy sequence of images, each checked as it is read.

    With a model's ``conventions``, each is also compared with that model's training images.
    """

    def __init__(
        self, X: Any, ndim: int, channel_axis: int, conventions: Conventions | None = None
    ) -> None:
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
        self._conventions = conventions or Conventions()
        self._reorientations: dict[int, Reorientation | None] = {}
        self._log: TrainingLog | None = None

    def start_training(self, first: Image, normalizes: bool) -> None:
        """Follow the first image from now on, and take note of the images that are read."""
        if description := description_of(first.source):
            steps = description.spatial_steps(self.ndim, self._channel_axis)
            self._conventions = Conventions(steps, description.band_names)
        self._log = TrainingLog(normalizes)
        self._log.note(0, first, None)

    def expect(self, n_channels: int, reference: str) -> None:
        """Give images this number of channels from now on, or refuse them."""
        self._n_channels, self._reference = n_channels, reference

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

    def reorientation(self, index: int) -> Reorientation | None:
        """Return how an image, and the maps that go with it, are reoriented as they are read."""
        if self._conventions.steps is not None and index not in self._reorientations:
            if hasattr(self.source, "description_at"):  # Files tell without being read.
                self._note_reorientation(index, self.source.description_at(index))
            else:
                self._note_reorientation(index, description_of(item_at(self.source, index)))
        return self._reorientations.get(index)

    def _note_reorientation(
        self, index: int, description: Description | None
    ) -> Reorientation | None:
        return self._reorientations.setdefault(
            index, self._conventions.reorientation(description, self._channel_axis)
        )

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
        image.convert = partial(fit_channels, n_channels, *storage, refusal)
        image.n_channels = n_channels

    def _in_order(self, item: Any, index: int, description: Description | None) -> Image:
        """Return an image with its axes and bands in the order of the training images'."""
        name, reorientation = image_name(index), self._note_reorientation(index, description)
        image = Image(item, name, self.ndim, self._channel_axis, self._n_beliefs)
        if description is None:
            return image
        axis, names = image.channel_axis, description.band_names
        is_named = axis is not None and len(names) == image.n_channels
        if is_named and (order := self._conventions.band_order(names, name)):
            item = item[(slice(None),) * (axis or 0) + (order,)]
        if reorientation is not None:
            item = reorientation.apply(item, axis)
        image = Image(item, name, self.ndim, self._channel_axis, self._n_beliefs)
        image.turn = reorientation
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


def _looks_like_one_colour_image(shape: tuple[int, ...]) -> bool:
    return len(shape) == 3 and shape[2] in (3, 4) and min(shape[:2]) > 16
