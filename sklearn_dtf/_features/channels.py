"""From the pixels of a crop to planes of colour, texture and position on the lattice."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from .._images.image import Crop, pixel_rows
from .._runtime.threads import SERIAL, Threads
from .._validation.state import require
from .filters import N_TEXTURES, pool, pool_texture
from .integrals import N_KNOTS
from .regions import smooth_within_edges

Planes = NDArray[np.float32]
"""``(n, d, h, w)``."""

MAX_COMPONENTS = 3
BLURS = (0.0, 1.0, 2.0, 4.0)
"""The Gaussian widths, in pixels, at which the texture of the first component is measured."""
REGION = (12.0, 0.35)
"""How far in cells, and across what contrast, a cell's region reaches."""
N_ORIENTATIONS = 6
MEASURED_PIXELS = 40_000


@dataclass(frozen=True)
class Channels:
    """The fitted recipe for planes. Their order is part of the format of a saved model."""

    ndim: int
    """The number of spatial axes; 0 for a table, whose planes are its columns."""
    step: NDArray[np.int32]
    """Pixels to a cell, on each of three axes."""
    spacing: NDArray[np.float64]
    """A pixel's size on each axis; the least is 1."""
    normalize: bool
    position: bool
    center: NDArray[np.float64]
    scale: NDArray[np.float64]
    mixing: NDArray[np.float32]
    """``(n_components, n_channels)`` principal axes of the standardised channels."""
    knots: NDArray[np.float32]
    """``(n_planes, N_KNOTS)`` values that are spread evenly over the integers that hold a plane."""

    @classmethod
    def measure(
        cls,
        crops: Sequence[Crop],
        ndim: int,
        spacing: NDArray[np.float64],
        normalize: bool,
    ) -> Self:
        """Learn the channels' scales and principal axes. ``on_lattice`` completes the recipe."""
        samples = []
        for crop in crops:
            rows = pixel_rows(crop.pixels, crop.valid)
            rows = np.asarray(
                rows[:: len(rows) * len(crops) // MEASURED_PIXELS + 1 | 1], np.float64
            )
            if normalize and crop.overview is not None:
                rows = (rows - crop.overview.mean(0)) / _deviation(crop.overview)
            samples.append(rows)
        pixels = np.concatenate(samples)
        low, center, high = np.percentile(pixels, [1, 50, 99], axis=0)
        # Outliers must not set the scale, unless they are all that varies.
        clipped = np.where(high > low, pixels.clip(low, high), pixels)
        scale = _deviation(clipped)
        mixing = _principal_axes((clipped - center) / scale) if ndim else np.zeros((0, len(scale)))
        step, knots = np.ones(3, np.int32), np.zeros((0, N_KNOTS), np.float32)
        axes = np.asarray(mixing, np.float32)
        return cls(ndim, step, spacing, normalize, False, center, scale, axes, knots)

    def on_lattice(self, stride: int, crops: Sequence[Crop], threads: Threads = SERIAL) -> Self:
        """Return the recipe for a stride, with knots that suit the planes of ``crops``."""
        channels = replace(self, step=self.step_for(stride))

        def sample(crop: Crop) -> list[NDArray[np.float32]]:
            planes, _, valid = channels.planes(crop)
            cells = np.flatnonzero(valid) if valid is not None else np.arange(planes[0].size)
            cells = cells[:: max(len(cells) * len(crops) // 5000, 1) | 1]
            return [np.r_[row[cells], row.min(), row.max()] for row in map(np.ravel, planes)]

        samples = threads.map(sample, crops)
        knots = np.asarray([_knots(row) for row in np.concatenate(samples, axis=1)], np.float32)
        for plane in self.position_planes():
            knots[plane] = np.linspace(-1, 1, N_KNOTS)
        return replace(channels, knots=knots)

    def step_for(self, stride: int) -> NDArray[np.int32]:
        """Return the pixels to a cell on each axis; axes with large pixels take fewer."""
        step = np.maximum(np.round(stride / self.spacing), 1).astype(np.int32)
        step[: 3 - self.ndim] = 1
        return step

    @property
    def cell_size(self) -> NDArray[np.float64]:
        """A cell's size on each axis; the least is 1, and an axis that is not there is infinite."""
        size = np.where(np.arange(3) < 3 - self.ndim, np.inf, self.spacing * self.step)
        return size / size.min() if self.ndim else size

    def names(self) -> list[tuple[str, int, int]]:
        """Name each plane: its kind, the component or channel that it comes from, an index."""
        names = [("channel", channel, 0) for channel in range(len(self.center))]
        if not self.ndim:
            return names
        components = range(len(self.mixing))
        if len(self.center) > 1:
            names += [("component", component, 0) for component in components]
        for component, level, kept in self._textures():
            names += [("texture", component, level * N_TEXTURES + k) for k in range(kept)]
            names += [("depth", component, level)] * (2 * (self.ndim == 3))
        names += [("region", component, 0) for component in components]
        names += [("region", 0, k) for k in range(1, 1 + N_TEXTURES)]
        axes = range(3 - self.ndim, 3) if self.position else ()
        return names + [("position", 0, axis) for axis in axes]

    def position_planes(self) -> list[int]:
        return [plane for plane, name in enumerate(self.names()) if name[0] == "position"]

    def standardize(self, crop: Crop) -> Planes:
        """Return the channels around 0 with a spread of 1; no data takes the nearest value."""
        center, scale = self.center, self.scale
        if self.normalize and crop.overview is not None and len(crop.overview):
            deviation = _deviation(crop.overview)
            center, scale = crop.overview.mean(0) + center * deviation, scale * deviation
        pixels = np.moveaxis(fill_no_data(crop.pixels, crop.valid), -1, 0)
        # Wide types are centred before they are rounded to float32.
        exact = np.float32 if np.can_cast(pixels.dtype, np.float32) else np.float64
        centered = np.subtract(pixels, center.reshape(-1, 1, 1, 1), dtype=exact, order="C")
        centered *= (1 / scale).astype(exact).reshape(-1, 1, 1, 1)
        return centered.clip(-1e9, 1e9, out=centered).astype(np.float32, copy=False)

    def components(self, standardized: Planes) -> Planes:
        return np.einsum("mc,c...->m...", self.mixing, standardized)

    def planes(
        self, crop: Crop
    ) -> tuple[list[NDArray[np.float32]], Planes, NDArray[np.bool_] | None]:
        """Return the planes, the components at full resolution, and the cells that have data."""
        standardized = self.standardize(crop)
        components = self.components(standardized)
        planes = [pool(plane, self.step) for plane in standardized]
        valid = None if crop.valid is None else pool(crop.valid, self.step) > 0
        if not self.ndim:
            return planes, components, valid
        guide = [pool(plane, self.step) for plane in components]
        planes += guide if len(self.center) > 1 else []
        finest = len(planes)
        for component, level, kept in self._textures():
            planes += self._texture(components[component], BLURS[level], kept)
        fine = planes[finest : finest + N_TEXTURES]
        colours = np.stack(guide, axis=-1)
        regions = smooth_within_edges(
            np.stack(guide + fine, axis=-1), colours, valid, self.cell_size, *REGION
        )
        planes += list(np.moveaxis(regions, -1, 0))
        planes += self._positions(crop, planes[0].shape) if self.position else []
        return planes, components, valid

    def _textures(self) -> Iterator[tuple[int, int, int]]:
        """Yield a component, a level of blur, and how many of its textures are kept."""
        for level in range(len(BLURS)):
            yield 0, level, N_TEXTURES
        for component in range(1, len(self.mixing)):
            yield component, 2, 3

    def _texture(self, plane: NDArray[np.float32], blur: float, kept: int) -> list[Planes]:
        # A wide blur is taken on a coarser grid: one that divides the lattice's.
        coarser = np.gcd(self.step, 2 ** np.log2((blur / self.spacing).clip(1)).astype(int))
        plane, step = pool(plane, coarser), self.step // coarser
        widths = np.where(np.array(plane.shape) > 1, blur / self.spacing / coarser, 0)
        plane = ndimage.gaussian_filter(plane, widths, mode="nearest", truncate=2.0)
        textures = list(pool_texture(plane, step)[:kept])
        if self.ndim == 3:
            padded = np.pad(plane, ((1, 1), (0, 0), (0, 0)), mode="edge")
            slope, bend = np.abs(padded[2:] - padded[:-2]), padded[2:] + padded[:-2] - 2 * plane
            textures += [pool(slope, step), pool(bend, step)]
        return textures

    def _positions(self, crop: Crop, shape: tuple[int, ...]) -> list[NDArray[np.float32]]:
        planes = []
        for axis in range(3 - self.ndim, 3):
            centers = crop.window[axis].start + (np.arange(shape[axis]) + 0.5) * self.step[axis]
            line = np.asarray(2 * centers / crop.extent[axis] - 1, np.float32)
            planes.append(np.broadcast_to(line.reshape(-1, *(1,) * (2 - axis)), shape))
        return planes

    def check(self) -> None:
        n = len(self.center)
        require(0 <= self.ndim <= 3, "its number of axes is impossible")
        require(self.step.shape == self.spacing.shape == (3,), "its lattice lacks three axes")
        require((self.step >= 1).all() and (self.spacing >= 1).all(), "its stride is not positive")
        require(self.center.shape == self.scale.shape == (n,), "its channels' scales do not match")
        require(self.mixing.ndim == 2 and self.mixing.shape[1] == n, "its components do not match")
        require(len(self.mixing) or not self.ndim, "it has no components")
        require(self.knots.shape == (len(self.names()), N_KNOTS), "its planes do not match")
        require(np.isfinite(self.knots).all(), "its knots are not finite")
        require((np.diff(self.knots) >= 0).all(), "its knots are out of order")


def fill_no_data(
    pixels: NDArray[np.generic], valid: NDArray[np.bool_] | None
) -> NDArray[np.generic]:
    """Give pixels without data their nearest neighbour's value, so that filters see no edge."""
    if valid is None or not valid.any():
        return pixels
    nearest = ndimage.distance_transform_edt(~valid, return_distances=False, return_indices=True)
    return pixels[tuple(nearest)]


def _deviation(pixels: NDArray[np.float64]) -> NDArray[np.float64]:
    deviation = pixels.std(axis=0)
    return np.where(deviation > 1e-12 * np.abs(pixels).max(axis=0), deviation, 1.0)


def _principal_axes(standardized: NDArray[np.float64]) -> NDArray[np.float64]:
    """Return the leading axes; the weak ones are raised part of the way to a spread of 1."""
    centered = standardized - standardized.mean(axis=0)
    variances, axes = np.linalg.eigh(centered.T @ centered / len(centered))
    variances, axes = variances[::-1][:MAX_COMPONENTS], axes.T[::-1][:MAX_COMPONENTS]
    axes = axes * np.sign(axes[np.arange(len(axes)), np.abs(axes).argmax(axis=1)])[:, None]
    variances = np.maximum(variances, 1e-4 * max(variances[0], 1.0))
    return axes / (variances * variances[0])[:, None] ** 0.25


def _knots(values: NDArray[np.float32]) -> NDArray[np.float64]:
    """Mix quantiles, which resolve the bulk, with even steps, which resolve the tails."""
    shares = np.linspace(0, 1, N_KNOTS * 2 // 3)
    even = np.linspace(float(values.min()), float(values.max()), N_KNOTS // 3 + 2)
    marks = np.unique(np.r_[np.quantile(np.unique(values), shares), even])
    return np.interp(np.linspace(0, len(marks) - 1, N_KNOTS), np.arange(len(marks)), marks)
