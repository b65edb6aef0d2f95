"""From the pixels of a crop to feature maps on the lattice: its channels', then each family's."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from .._images.image import Crop, pixel_rows
from .._persistence.state import require
from .._utils.threads import SERIAL, Threads
from .family import Components, FeatureMap, FeatureMaps, MapName, Material, Position
from .filters import pool
from .integrals import N_KNOTS
from .invariants import Invariants
from .principal import deviation_of, principal_axes, robust_moments, without_outliers
from .regions import Regions
from .textures import Textures

AnyFamily = Components | Textures | Invariants | Regions | Position
"""The families that a saved model may name."""

Compute = Callable[["Channels", Crop, Callable[[FeatureMap], object]], Material]
"""`Channels.compute`, or what stands in for it."""

MAX_COMPONENTS = 3
MEASURED_PIXELS = 40_000
LARGEST = 1e9
"""In deviations. Channels are cut off here, so that they fit in float32."""
MIDDLE_SCALES = (1.4, 2.8)


@dataclass(frozen=True)
class Channels:
    """The fitted description of the feature maps, which is saved with a model."""

    ndim: int
    """The number of spatial axes; 0 for a table, whose feature maps are its columns."""
    step: NDArray[np.int32]
    """Pixels to a cell, on each of three axes."""
    spacing: NDArray[np.float64]
    """A pixel's size on each axis; the least is 1."""
    normalize: bool
    families: tuple[AnyFamily, ...]
    center: NDArray[np.float64]
    scale: NDArray[np.float64]
    mixing: NDArray[np.float32]
    """``(n_components, n_channels)`` principal axes of the standardised channels."""
    knots: NDArray[np.float32]
    """``(n_maps, N_KNOTS)`` bin edges, spread evenly over the integers that hold a feature map."""
    outlier_share: float = 0.005
    """The share of an image's pixels, at each end, that ``normalize`` may take for outliers."""
    linear_range: float = 8.0
    """In deviations. Beyond it a channel grows as its logarithm: values keep their order, but a
    hot pixel cannot swamp the filters around it, nor any statistic of their feature maps."""

    @classmethod
    def measure(
        cls,
        crops: Sequence[Crop],
        ndim: int,
        spacing: NDArray[np.float64],
        normalize: bool,
    ) -> Self:
        """Learn the channels' scales and principal axes. There are no feature maps yet."""
        samples = []
        for crop in crops:
            rows = pixel_rows(crop.pixels, crop.valid)
            rows = np.asarray(
                rows[:: len(rows) * len(crops) // MEASURED_PIXELS + 1 | 1], np.float64
            )
            if normalize and crop.overview is not None and len(crop.overview):
                mean, deviation = robust_moments(crop.overview, cls.outlier_share)
                rows = (rows - mean) / deviation
            samples.append(rows)
        pixels = np.concatenate(samples)
        low, center, high = np.percentile(pixels, [1, 50, 99], axis=0)
        clipped = pixels.clip(low, high)
        if (sparse := high == low).any():
            clipped[:, sparse] = without_outliers(pixels[:, sparse], 0.01)
        scale = deviation_of(clipped)
        mixing = _mixing((clipped - center) / scale) if ndim else np.zeros((0, len(scale)))
        step, knots = np.ones(3, np.int32), np.zeros((0, N_KNOTS), np.float32)
        axes = np.asarray(mixing, np.float32)
        return cls(ndim, step, spacing, normalize, (), center, scale, axes, knots)

    def with_knots(
        self, crops: Sequence[Crop], threads: Threads = SERIAL, compute: Compute | None = None
    ) -> Self:
        """Return the description with knots that suit its feature maps on ``crops``."""

        def sample(crop: Crop) -> list[NDArray[np.float32]]:
            valid, rows = self.cells_with_data(crop), []

            def take(feature_map: FeatureMap) -> None:
                values = feature_map.ravel() if valid is None else feature_map[valid]
                every = max(len(values) * len(crops) // 5000, 1) | 1
                rows.append(np.r_[values[::every], feature_map.min(), feature_map.max()])

            # A window is taken to start on a cell; for mere statistics, any cell will do.
            moved = zip(crop.window, self.step.tolist(), strict=True)
            window = tuple(slice(w.start // s * s, w.stop - w.start % s) for w, s in moved)
            (compute or Channels.compute)(self, replace(crop, window=window), take)
            return rows

        samples = threads.map(sample, crops)
        knots = np.asarray([_knots(row) for row in np.concatenate(samples, axis=1)], np.float32)
        knots[self.maps_of("position")] = np.linspace(-1, 1, N_KNOTS)
        return replace(self, knots=knots)

    @property
    def cell_size(self) -> NDArray[np.float64]:
        """A cell's size on each axis; the least is 1, and an axis that is not there is infinite."""
        size = np.where(np.arange(3) < 3 - self.ndim, np.inf, self.spacing * self.step)
        return size / size.min() if self.ndim else size

    @cached_property
    def names(self) -> list[MapName]:
        names = [MapName("channel", channel, 0) for channel in range(len(self.center))]
        for family in self.families:
            names += family.names(self.ndim, len(self.mixing))
        return names

    def maps_of(self, *kinds: str) -> list[int]:
        return [index for index, name in enumerate(self.names) if name.kind in kinds]

    @property
    def colour_maps(self) -> list[int]:
        """The feature maps that are the channels, their components, or local means of those."""
        means = [name.kind in ("tone", "region") and not name.number for name in self.names]
        return [*self.maps_of("channel", "component"), *np.flatnonzero(means).tolist()]

    def cells_with_data(self, crop: Crop) -> NDArray[np.bool_] | None:
        return None if crop.valid is None else pool(crop.valid, self.step) > 0

    def components(self, crop: Crop, take: Callable[[FeatureMap], object] = id) -> FeatureMaps:
        """Return the principal components at full resolution; ``take`` sees each channel.

        Channels are standardised one by one, so that a scene of many bands is never held in floats.
        """
        center, scale = self.center, self.scale
        if self.normalize and crop.overview is not None and len(crop.overview):
            mean, deviation = robust_moments(crop.overview, self.outlier_share)
            center, scale = mean + center * deviation, scale * deviation
        pixels = fill_no_data(crop.pixels, crop.valid)
        # Wide types are centred before they are rounded to float32.
        exact = np.float32 if np.can_cast(pixels.dtype, np.float32) else np.float64
        components = np.zeros((len(self.mixing), *pixels.shape[:3]), np.float32)
        for index, shares in enumerate(self.mixing.T):
            centered = np.subtract(pixels[..., index], center[index], dtype=exact)
            if exact is np.float64 and 1e-20 < scale[index] < 1e20:
                # The same values then round alike in every type.
                limit = 1e12 * scale[index]
                centered = centered.clip(-limit, limit, out=centered).astype(np.float32)
            centered *= centered.dtype.type(1 / scale[index])
            channel = _compress_tails(centered, self.linear_range).astype(np.float32, copy=False)
            for component, share in zip(components, shares, strict=True):
                component += share * channel
            take(channel)
        return components

    def compute(self, crop: Crop, take: Callable[[FeatureMap], object]) -> Material:
        """Give each feature map to ``take``, and return what the families made them from."""
        components = self.components(crop, lambda channel: take(pool(channel, self.step)))
        guide = np.empty((*-(-np.array(components.shape[1:]) // self.step), len(components)), "f4")
        for index, component in enumerate(components):
            guide[..., index] = pool(component, self.step)
        earlier: dict[MapName, FeatureMap] = {}
        lattice = (self.ndim, self.step, self.spacing, self.cell_size, crop.window, crop.extent)
        material = Material(*lattice, components, guide, self.cells_with_data(crop), earlier)
        for family in self.families:
            names = family.names(self.ndim, len(components))
            for name, feature_map in zip(names, family.feature_maps(material), strict=True):
                earlier[name] = feature_map
                take(feature_map)
        earlier.clear()
        return material

    def check(self) -> None:
        n = len(self.center)
        require(0 <= self.ndim <= 3, "its number of axes is impossible")
        require(self.step.shape == self.spacing.shape == (3,), "its lattice lacks three axes")
        require((self.step >= 1).all() and (self.spacing >= 1).all(), "its stride is not positive")
        require(np.isfinite(self.spacing).all(), "its spacing is not finite")
        require(self.center.shape == self.scale.shape == (n,), "its channels' scales do not match")
        require(self.mixing.ndim == 2 and self.mixing.shape[1] == n, "its components do not match")
        require(0 <= self.outlier_share < 0.5, "its share of outliers is impossible")
        require(0 < self.linear_range <= LARGEST, "its linear range is impossible")
        require(len(self.mixing) or not self.ndim, "it has no components")
        require(all(family.is_sound() for family in self.families), "its features are impossible")
        require(self.knots.shape == (len(self.names), N_KNOTS), "its feature maps do not match")
        require(np.isfinite(self.knots).all(), "its knots are not finite")
        require((np.diff(self.knots) >= 0).all(), "its knots are out of order")


class ComputedOnce:
    """Computes a crop's feature maps when first asked, and hands them over the second time."""

    def __init__(self) -> None:
        self._kept: dict[str, tuple[list[FeatureMap], Material]] = {}

    def __call__(
        self, channels: Channels, crop: Crop, take: Callable[[FeatureMap], object]
    ) -> Material:
        if (found := self._kept.pop(key := f"{crop.name} {crop.window}", None)) is None:
            maps: list[FeatureMap] = []
            found = self._kept[key] = maps, channels.compute(crop, maps.append)
        for feature_map in found[0]:
            take(feature_map)
        return found[1]


def filter_bank(channels: Channels, stride: int, position: bool) -> tuple[AnyFamily, ...]:
    """Return the families of feature maps that a new model gets. A table has only its columns.

    A fine lattice needs the shapes at a cell, and a coarse one the textures within it.
    """
    if not channels.ndim:
        return ()
    families: list[AnyFamily] = [Components()] if len(channels.center) > 1 else []
    if stride <= 2:
        families += [Invariants(colour_scales=MIDDLE_SCALES), Textures(blurs=(1.0,), other_level=0)]
    else:
        families += [Invariants(scales=MIDDLE_SCALES, n_pooled=0), Textures()]
    families.append(Regions())
    if position:
        families.append(Position())
    return tuple(families)


def step_for(stride: int, spacing: NDArray[np.float64], ndim: int) -> NDArray[np.int32]:
    """Return the pixels to a cell on each of three axes. An axis with large pixels takes fewer."""
    step = np.maximum(np.round(stride / spacing), 1).astype(np.int32)
    step[: 3 - ndim] = 1
    return step


def fill_no_data(
    pixels: NDArray[np.generic], valid: NDArray[np.bool_] | None
) -> NDArray[np.generic]:
    """Give pixels without data their nearest neighbour's value, so that filters see no edge."""
    if valid is None or not valid.any():
        return pixels
    nearest = ndimage.distance_transform_edt(~valid, return_distances=False, return_indices=True)
    return pixels[tuple(nearest)]


def _compress_tails(values: NDArray[np.floating], limit: float) -> NDArray[np.floating]:
    """Make the values beyond plus or minus ``limit`` grow logarithmically, in place."""
    if values.min() < -limit or values.max() > limit:
        far = np.abs(values) > limit
        excess = np.minimum(np.abs(values[far]), LARGEST) - limit
        values[far] = np.copysign(limit + np.log1p(excess), values[far])
    return values


def _mixing(standardized: NDArray[np.float64]) -> NDArray[np.float64]:
    """Return the leading axes; the weak ones are raised part of the way to a spread of 1."""
    variances, axes = principal_axes(standardized - standardized.mean(axis=0), MAX_COMPONENTS)
    variances = np.maximum(variances, 1e-4 * max(variances[0], 1.0))
    return axes / (variances * variances[0])[:, None] ** 0.25


def _knots(values: NDArray[np.float32]) -> NDArray[np.float64]:
    """Mix quantiles, which resolve the bulk, with even steps, which resolve the tails."""
    shares = np.linspace(0, 1, N_KNOTS * 2 // 3)
    even = np.linspace(float(values.min()), float(values.max()), N_KNOTS // 3 + 2)
    marks = np.unique(np.r_[np.quantile(np.unique(values), shares), even])
    return np.interp(np.linspace(0, len(marks) - 1, N_KNOTS), np.arange(len(marks)), marks)
