"""Running a model over an image of any size, in overlapping tiles."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._features.channels import Channels
from .._graph.lattice import Tile, blocks, lattice_shape, window_shape
from .._images.image import Crop, Image, Shape, Window, relative, whole
from .._images.label_maps import LabelMap
from .._images.lazy import is_dask
from .._model.fitted_field import Known
from .._runtime.progress import QUIET, Progress
from .._runtime.threads import SERIAL, Threads

TILE_BYTES = 600_000_000
MIN_CORE_SHARE = 0.1

Compute = Callable[[Crop, Known, Threads], NDArray[Any]]
"""From a crop, its known class indices and threads, to ``(d, h, w, ...)`` results."""


@dataclass(frozen=True)
class Tiler:
    channels: Channels
    margin: NDArray[np.int64]
    """In cells."""
    n_planes: int
    classes: NDArray[Any]

    def tiles(self, extent: Shape, region: Window | None = None) -> list[Tile]:
        """Return the fewest tiles that each take about ``TILE_BYTES`` to work on.

        They cover an image of shape ``extent``, or a ``region`` of it that starts on a cell.
        """
        region = region or whole(extent)
        shape = window_shape(region)
        step = self.channels.step
        allowed = TILE_BYTES // self._cell_bytes()
        lattice = np.array(lattice_shape(shape, step))
        n_cells = int(lattice.prod())
        while True:
            cores = blocks(shape, step, max(n_cells, 1))
            sides = np.array(lattice_shape(window_shape(cores[0]), step))
            size = math.prod(np.minimum(sides + 2 * self.margin, lattice).tolist())
            if size <= allowed or n_cells < MIN_CORE_SHARE * size:
                moved = (_placed(core, region) for core in cores)
                return [Tile.around(core, self.margin * step, extent) for core in moved]
            n_cells = min(int(0.8 * n_cells), allowed)

    def _cell_bytes(self) -> int:
        """Return a cell's memory, with its pixels', while planes are built or in inference."""
        n_channels, n_classes = len(self.channels.center), len(self.classes)
        n_pixels = int(self.channels.step.prod())
        planes = 2 * self.n_planes + 8 + n_pixels * (3 * n_channels + n_classes + 3)
        inference = self.n_planes + 8 * n_classes + 32 + n_pixels * (n_channels + 2 * n_classes + 6)
        return 4 * max(planes, inference)

    def on_tile(
        self, compute: Compute, image: Image, known: LabelMap | None, tile: Tile, threads: Threads
    ) -> NDArray[Any]:
        """Return the results on the tile's core, on the user's axes; masked where no data is."""
        crop = image.read(tile.window, self.channels.normalize)
        fixed = None if known is None else known.indices(tile.window, self.classes)
        return on_user_axes(compute(crop, fixed, threads), crop.valid, tile.inner, image.ndim)

    def run(
        self,
        compute: Compute,
        image: Image,
        known: LabelMap | None = None,
        out: Any = None,
        threads: Threads = SERIAL,
        progress: Progress = QUIET,
    ) -> Any:
        """Return the results on the whole image, in ``out`` if that is given."""
        tiles = self.tiles(image.shape)
        inner, outer = (threads, SERIAL) if len(tiles) == 1 else (SERIAL, threads)
        parts = outer.imap(lambda tile: self.on_tile(compute, image, known, tile, inner), tiles)
        if len(tiles) == 1 and out is None:
            return next(parts)
        supplied = out is not None
        for tile, part in zip(progress.track(tiles, len(tiles), "tiles"), parts, strict=True):
            shape = image.user_shape + part.shape[image.ndim :]
            if out is None:
                out = np.empty(shape, part.dtype)
            elif supplied:
                check_out(out, shape, part, image.name)
            if np.ma.is_masked(part) and not np.ma.isMaskedArray(out):
                if supplied:
                    # A plain array has no mask, so pixels without data keep what it holds.
                    held = out[tile.core[3 - image.ndim :]]
                    part = np.where(np.ma.getmaskarray(part), held, np.ma.getdata(part))
                else:
                    out = np.ma.array(out, mask=False)
            out[tile.core[3 - image.ndim :]] = part
        return out

    def run_on_window(
        self, compute: Compute, image: Image, window: Window, threads: Threads
    ) -> NDArray[Any]:
        """Return the results on any window, without a mask, from the pixels around it alone."""
        region = tuple(
            slice(part.start // s * s, min(-(-part.stop // s) * s, n))
            for part, s, n in zip(window, self.channels.step.tolist(), image.shape, strict=True)
        )
        axes, out = slice(3 - image.ndim, None), None
        for tile in self.tiles(image.shape, region):
            part = np.ma.filled(self.on_tile(compute, image, None, tile, threads), 0)
            if out is None:
                out = np.empty(window_shape(region)[axes] + part.shape[image.ndim :], part.dtype)
            out[relative(tile.core, region)[axes]] = part
        assert out is not None
        return out[relative(window, region)[axes]]


def _placed(inner: Window, outer: Window) -> Window:
    """Undo ``relative``."""
    return tuple(
        slice(part.start + around.start, part.stop + around.start)
        for part, around in zip(inner, outer, strict=True)
    )


def on_user_axes(
    values: NDArray[Any], valid: NDArray[np.bool_] | None, window: Window | None, ndim: int
) -> NDArray[Any]:
    """Cut a window from ``(d, h, w, ...)`` values, drop the added axes, and mask no data."""
    index = (0,) * (3 - ndim) + (window or whole(values.shape[:3]))[3 - ndim :]
    part = np.ascontiguousarray(values[index])
    if valid is None:
        return part
    mask = ~valid[index].reshape(part.shape[:ndim] + (1,) * (part.ndim - ndim))
    return np.ma.array(part, mask=np.broadcast_to(mask, part.shape).copy())


def check_out(out: Any, shape: tuple[int, ...], part: NDArray[Any], name: str) -> None:
    if tuple(getattr(out, "shape", ())) != shape:
        raise ValueError(
            f"out must hold an array of shape {shape} for {name}, got "
            f"{getattr(out, 'shape', type(out).__name__)}. Pass one array for each image."
        )
    if is_dask(out) or not isinstance(out.dtype, np.dtype):
        raise ValueError(
            f"out must hold arrays that can be written to, such as NumPy's, Zarr's or memory maps, "
            f"got {type(out).__name__} for {name}."
        )
    values = np.ma.getdata(part)
    if values.dtype.kind == out.dtype.kind == "f" or np.can_cast(values.dtype, out.dtype):
        return
    if values.dtype.kind in "OUS" or (values.astype(out.dtype) != values).any():
        raise ValueError(
            f"out has the type {out.dtype}, which cannot hold the results for {name}; "
            f"use {values.dtype}."
        )
