"""The intensities of the training images, and what is done with an image on another scale.

A brighter or darker scene moves one end of the histogram. Another gain or offset moves both, and
only that counts as another scale.
"""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from .._persistence.state import require
from .._validation.value_range import kind_of

SHARES = np.array([0.002, 0.01, 0.05, 0.1, 0.2, 0.35, 0.5, 0.65, 0.8, 0.9, 0.95, 0.99, 0.998])
"""The quantiles that are kept. The outer ones pass over a few hot or dead pixels."""
LOW = 3
"""The quantile that stands for the dark end where the darkest values are just above 0."""
LEAST_DARK = 0.01
LEAST_PIXELS = 200
MOST_IMAGES = 64
ODD_GAIN, CLEAR_GAIN = 3, 8
"""By how many times an image exceeds all those in fit, to be noticed and to be refused."""
ODD_OFFSET, CLEAR_OFFSET = 0.25, 0.5
"""The same for a shift, as a share of the widest range of intensities in fit."""
MOST_MISFIT = 0.06
"""How far, as a share of their range, quantiles may differ between histograms of one shape."""
EIGHT_BITS = ("uint8", "bool")
"""Types whose whole range any exposure may use, so that no offset is unusual in them."""


@dataclass(frozen=True)
class Line:
    factor: float
    offset: float
    gives_floats: bool
    """Otherwise integers keep their type, by whose range an extractor may scale them."""

    def __call__(self, pixels: NDArray[Any], n_channels: int) -> NDArray[Any]:
        """Return a copy of the pixels, with the line applied to their first channels."""
        dtype = np.promote_types(pixels.dtype, np.float32) if self.gives_floats else pixels.dtype
        result = pixels.astype(dtype)
        for channel in np.moveaxis(result, -1, 0)[:n_channels]:
            moved = channel.astype(np.float64) * self.factor + self.offset
            if dtype.kind in "iu":
                moved = np.round(moved).clip(np.iinfo(dtype).min, np.iinfo(dtype).max)
            channel[...] = moved
        return result

    def __str__(self) -> str:
        return f"{self.factor:.4g} * image {'-+'[self.offset >= 0]} {abs(self.offset):.4g}"


@dataclass(frozen=True)
class Levels:
    quantiles: NDArray[np.float64]
    """``(n_images, len(SHARES), n_channels)``, without the pixels that are 0 in all channels."""
    kind: str
    has_zeros: bool

    @classmethod
    def of(cls, pixels: NDArray[Any]) -> Self:
        """Return the levels of ``(n, n_channels)`` pixels of one image."""
        rows = np.sort(pixels[pixels.any(axis=1)].astype(np.float64), axis=0)
        if len(rows) < LEAST_PIXELS:
            quantiles = np.empty((0, len(SHARES), pixels.shape[1]))
        else:
            quantiles = rows[None, np.round(SHARES * (len(rows) - 1)).astype(int)]
        return cls(quantiles, kind_of(pixels.dtype), len(rows) < len(pixels))

    @classmethod
    def joined(cls, parts: Sequence["Levels"]) -> Self:
        quantiles = np.concatenate([part.quantiles for part in parts])
        order = np.argsort(np.abs(quantiles).max(axis=(1, 2)), kind="stable")
        kept = order[np.linspace(0, len(order) - 1, min(len(order), MOST_IMAGES)).astype(int)]
        return cls(quantiles[kept], parts[0].kind, any(part.has_zeros for part in parts))

    def check(self) -> None:
        require(self.quantiles.ndim == 3, "its intensities lack an axis")
        require(self.quantiles.shape[1] == len(SHARES), "its intensities are incomplete")
        require(np.isfinite(self.quantiles).all(), "its intensities are not finite")

    @property
    def ends(self) -> NDArray[np.float64]:
        """``(2, n_images)``: how dark and how bright each image gets, over its channels."""
        return self.quantiles[:, [0, -1]].mean(axis=2).T

    def rules_out_zero(self) -> bool:
        """Tell whether a pixel that is 0 in all channels can be no measurement."""
        if self.has_zeros or self.kind in EIGHT_BITS or not len(self.quantiles):
            return False
        dark, bright = self.ends
        return bool((dark > (bright - dark) / 2 * (self.quantiles.shape[2] == 1)).all())

    def line_for(self, new: "Levels", name: str, can_apply: bool) -> Line | None:
        """Return what brings an image to this scale, if it is on another and its histogram tells.

        If it does not, a clear change of scale is an error, and a lesser one a warning.
        """
        is_narrow = self.kind in EIGHT_BITS or new.kind in EIGHT_BITS
        if not (len(self.quantiles) and len(new.quantiles)):
            return None
        # Floats beyond 0 to 1 have no scale of their own, and can hold any other type's values.
        fits_type = self.kind == new.kind or (self.kind == "float" and self.ends.max() > 1)
        if is_narrow and not fits_type:  # The types tell the scales, and `ValueRange` decides.
            return None
        require(self.quantiles.shape[2] == new.quantiles.shape[2], "its intensities do not match")
        gain, offset = self._gain(new, LOW), 0 if is_narrow else self._offset(new)
        if max(gain, new._gain(self, LOW)) < ODD_GAIN and offset < ODD_OFFSET:
            return None
        found = (
            f"{name} is on another scale, or has another offset, than the images in fit: its "
            f"values run from {new.ends.min():.4g} to {new.ends.max():.4g}, and theirs from "
            f"{self.ends.min():.4g} to {self.ends.max():.4g}."
        )
        remedy = "Bring all images to one scale, or fit with ImageFeatures(normalize='image')."
        line = self._matching_line(new) if can_apply and fits_type else None
        # A blank frame is darker too, but keeps the darkest values, if those are well above 0.
        dark, bright = np.abs(self.ends)
        loss = new._gain(self, 0) if (dark > LEAST_DARK * bright).all() else 1
        is_clear = max(gain, loss) >= CLEAR_GAIN or offset >= CLEAR_OFFSET
        if line is not None:
            found += f" Its histogram has their shape, so it is read as {line}."
        elif not is_narrow and is_clear:
            raise ValueError(f"{found} {remedy}")
        warnings.warn(f"{found} {remedy}", stacklevel=2)
        return line

    def _gain(self, brighter: "Levels", dark: int) -> float:
        """Return by what factor other images exceed all these, if their quantile ``dark`` does."""
        size = np.abs(self.ends).max()
        gain = float(np.abs(brighter.ends).max(axis=0).min() / size) if size else 1.0
        low, high = (np.abs(own.quantiles[:, dark].mean(axis=1)) for own in (self, brighter))
        return gain if high.min() >= np.sqrt(gain) * low.max() else 1.0

    def _offset(self, new: "Levels") -> float:
        """Return how far both ends lie beyond those of all images, as a share of the range."""
        ends, own = self.ends, new.ends[:, 0]
        shift = max((own - ends.max(axis=1)).min(), (ends.min(axis=1) - own).min())
        spread = max(np.ptp(x.quantiles[:, 1:-1], axis=1).mean(axis=1).max() for x in (self, new))
        return float(shift / spread) if spread else 0.0

    def _matching_line(self, new: "Levels") -> Line | None:
        inner = self.quantiles[:, 1:-1]
        spreads = np.ptp(inner, axis=1).mean(axis=1)
        own, wanted = new.quantiles[0, 1:-1].ravel(), inner.reshape(len(inner), -1)[spreads > 0]
        if not len(wanted) or not np.ptp(own):
            return None
        centred = own - own.mean()
        factors = wanted @ centred / (centred @ centred)
        misses = wanted - wanted.mean(axis=1, keepdims=True) - np.outer(factors, centred)
        misfits = np.sqrt(np.mean(misses**2, axis=1)) / spreads[spreads > 0]
        best = misfits.argmin()
        if misfits[best] > MOST_MISFIT or factors[best] <= 0:
            return None
        offset = wanted[best].mean() - factors[best] * own.mean()
        return Line(float(factors[best]), float(offset), self.kind == "float")
