"""Catching images on another scale than the training ones, such as 0 to 1 after 0 to 255."""

import warnings
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

RATIO = 16
SAMPLE_VALUES = 2**16
OUTLIER_SHARE = 0.002


def kind_of(dtype: np.dtype[Any]) -> str:
    return "float" if dtype.kind == "f" else dtype.name


@dataclass(frozen=True)
class ValueRange:
    """The least and the greatest of the images' peaks, and the type of their values."""

    low: float
    high: float
    kind: str

    @classmethod
    def of(cls, pixels: NDArray[Any]) -> Self:
        """Take as the peak a magnitude that a few hot pixels do not move."""
        values = pixels.reshape(-1, pixels.shape[-1])[:: pixels.size // SAMPLE_VALUES | 1]
        sizes = np.abs(values[values != 0].astype(np.float64))
        rank = len(sizes) - 1 - int(OUTLIER_SHARE * len(sizes))
        peak = float(np.partition(sizes, rank)[rank]) if len(sizes) else 0.0
        return cls(peak, peak, kind_of(pixels.dtype))

    def joined(self, other: "ValueRange") -> "ValueRange":
        if not self.high or not other.high:
            return self if self.high else other
        return ValueRange(min(self.low, other.low), max(self.high, other.high), self.kind)

    def check(self, other: "ValueRange", name: str, reference: str) -> None:
        """Refuse a plain change of scale, and warn of one that may be only a dark image."""
        if not self.high or not other.high:
            return
        small, large = sorted((self, other), key=lambda own: own.high)
        unit = small.kind == "float" and 0.1 < small.high <= 1
        if self.kind == other.kind:
            far = unit and large.low > RATIO * small.high
        else:
            # One dark image among the integer ones must not make 0 to 1 look like their scale.
            far = large.high > (1 if unit else RATIO * small.high)
        if not far:
            return
        message = (
            f"{name} is {other.kind} with values up to {other.high:.4g}, but {reference} "
            f"{self.kind} with values up to {self.high:.4g}. Bring all images to one scale, "
            "or use features=ImageFeatures(normalize='image')."
        )
        may_be_dark = other is small and not unit and other._could_reach(self.high)
        if self.kind != other.kind and not may_be_dark:
            raise ValueError(message)
        warnings.warn(f"{message} If the darker one is just dark, ignore this.", stacklevel=2)

    def _could_reach(self, peak: float) -> bool:
        return self.kind == "float" or (self.kind != "bool" and np.iinfo(self.kind).max >= peak)


def common_range(crops: Mapping[tuple[int, str], ValueRange]) -> ValueRange:
    """Join the ranges of crops, keyed by image and window; refuse images on different scales."""
    by_image = {index: own for (index, _), own in sorted(crops.items(), key=_by_image_and_peak)}
    common = by_image[min(by_image)]
    for index, own in by_image.items():
        if own.kind != common.kind:
            common.check(own, f"image {index}", "those before it are")
        common = common.joined(own)
    return common


def _by_image_and_peak(entry: tuple[tuple[int, str], ValueRange]) -> tuple[int, float]:
    return entry[0][0], entry[1].high
