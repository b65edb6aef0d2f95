"""The check of an image against those in ``fit``. It refuses or warns, and changes nothing."""

import re
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from .._persistence.state import require
from .._utils.wording import remedy
from .image import has_opaque_alpha, is_grey_as_colour

OUTLIER_SHARE = 0.002
"""So many pixels at each end of a range may be hot or dead."""
MARGIN = 0.05
"""A value is outside a range if it lies beyond it by this share of the range."""
MOST_OUTSIDE = 0.1
"""The share of an image's pixels that may be outside the range in fit, without a warning."""
MOST_BRIGHTENING = 2
"""By this factor, the median of an image of counts may exceed the brightest value in fit."""
UNIT_FLOATS = 2
"""Floats that stay below this are on the scale of 0 to 1, which filters may overshoot."""
MOST_ZOOM = 1.25


@dataclass(frozen=True)
class ValueRange:
    """The type and the values of some images."""

    kind: str
    ends: NDArray[np.float64]
    """``(2, n_channels)``: the least and the greatest values, without outliers."""
    brightest: float
    is_grey_as_colour: bool
    has_opaque_alpha: bool

    @classmethod
    def of(cls, rows: NDArray[Any]) -> Self:
        """Return the range of ``(n, n_channels)`` pixels."""
        shares = OUTLIER_SHARE, 1 - OUTLIER_SHARE
        ends = np.quantile(rows.astype(np.float64), shares, axis=0, method="nearest")
        storage = is_grey_as_colour(rows), has_opaque_alpha(rows)
        kind = "float" if rows.dtype.kind == "f" else rows.dtype.name
        return cls(kind, ends, float(rows.max()), *storage)

    @classmethod
    def joined(cls, parts: Sequence["ValueRange"]) -> Self:
        ends = np.concatenate([part.ends for part in parts])
        return cls(
            parts[0].kind,
            np.array([ends.min(axis=0), ends.max(axis=0)]),
            max(part.brightest for part in parts),
            all(part.is_grey_as_colour for part in parts),
            all(part.has_opaque_alpha for part in parts),
        )

    def check(self) -> None:
        require(re.fullmatch(r"float|bool|u?int(8|16|32|64)", self.kind), "its type is unknown")
        require(self.ends.ndim == 2 and len(self.ends) == 2, "its range lacks an end")
        low, high = self.ends
        is_ordered = (low <= high) & (high <= self.brightest)
        require(is_ordered.all(), "its range is out of order")

    def type_holds(self, other: "ValueRange") -> bool:
        """Tell whether the type of these images can hold the values of the others."""
        if self.kind == "float":
            limit = UNIT_FLOATS if 0 < np.abs(self.ends).max() < UNIT_FLOATS else np.inf
            return bool(np.abs(other.ends).max() < limit)
        limits = None if self.kind == "bool" else np.iinfo(self.kind)
        low, high = _widened(limits.min, limits.max) if limits else (0, 1)
        return bool(low <= other.ends.min() and other.ends.max() <= high)

    def __str__(self) -> str:
        return f"{self.kind} with values from {self.ends.min():.5g} to {self.ends.max():.5g}"


def check_type(new: ValueRange, name: str, seen: ValueRange, reference: str) -> None:
    """Refuse an image of another type, unless each type can hold the values of the other."""
    if new.kind != seen.kind and not (seen.type_holds(new) and new.type_holds(seen)):
        raise ValueError(f"{name} is {new}, but {reference} {seen}. {_one_scale()}")


def check_values(seen: ValueRange, rows: NDArray[Any], name: str) -> None:
    """Compare ``(n, n_channels)`` pixels from all over an image with the training images."""
    if not len(rows):
        return
    require(seen.ends.shape[1] in (1, rows.shape[1]), "its range does not match its channels")
    new = ValueRange.of(rows)
    check_type(new, name, seen, "the training images were")
    if rows.dtype.kind == "u" and np.median(rows) > MOST_BRIGHTENING * seen.brightest:
        raise ValueError(
            f"{name} is on another scale than the training images: its median is "
            f"{np.median(rows):.5g}, and their brightest value {seen.brightest:.5g}. {_one_scale()}"
        )
    # A dark frame, or a valley in a map of heights, is outside the range and must be labelled.
    low, high = _widened(*seen.ends)
    outside = ((rows < low) | (rows > high)).any(axis=1).mean()
    if outside > MOST_OUTSIDE or not new.type_holds(seen):
        warnings.warn(
            f"{name} has another range than the training images, so its labels may be wrong: it is "
            f"{new}, and they were {seen}. If it is on another scale, convert it; otherwise train "
            "on such an image too.",
            stacklevel=2,
        )


def check_pixel_size(seen: NDArray[np.float64], size: NDArray[np.float64], name: str) -> None:
    """Refuse a pixel size that, along some axis, is far from each of those in fit.

    ``seen`` has a row for each size in fit. Sizes are in microns, and 0 where no file states one.
    """
    for axis in np.flatnonzero(size):
        sides = seen[:, axis][seen[:, axis] > 0]
        zooms = np.maximum(sides / size[axis], size[axis] / sides)
        if len(zooms) and zooms.min() > MOST_ZOOM:
            # The size may be the file's, or one that the option has already put in its place.
            overrule = remedy(
                python="If its file is wrong, pass image + 0, which states no size.",
                command="If one of the two sizes is wrong, set --pixel-size to the right one: in "
                "predict for this image, or in train for those.",
            )
            raise ValueError(
                f"{name} has a pixel size of {_length(size[axis])} along axis {axis}, but the "
                f"nearest in the training images was {_length(sides[zooms.argmin()])}. Resample "
                f"it, or train on such images too. {overrule}"
            )


def _widened(low: Any, high: Any) -> tuple[Any, Any]:
    return low - MARGIN * (high - low), high + MARGIN * (high - low)


def _length(microns: float) -> str:
    unit, factor = ("m", 1e6) if microns >= 1e4 else ("mm", 1e3) if microns >= 100 else ("um", 1)
    return f"{microns / factor:.3g} {unit}"


def _one_scale() -> str:
    return remedy(
        python="Bring all images to one scale, or fit with ImageFeatures(normalize='image').",
        command="Save all images with one bit depth, on one scale.",
    )
