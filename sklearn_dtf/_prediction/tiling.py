"""Running a model over an image of any size, in overlapping tiles."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._features.channels import Channels
from .._graph.lattice import Tile, blocks, in_cells, lattice_shape, window_shape
from .._images.image import Crop, Image, Shape, Window, relative, whole
from .._images.label_maps import LabelMap
from .._model.fitted_field import Known
from .._runtime.progress import QUIET, Progress
from .._runtime.threads import SERIAL, Threads

TILE_BYTES = 600_000_000

Compute = Callable[[Crop, Known, Threads], NDArray[Any]]
"""From a crop, its known class indices and threads, to ``(d, h, w, ...)`` results."""
Write = Callable[[Window, NDArray[Any]], None]
"""Takes a tile's core and its results."""


@dataclass(frozen=True)
class Tiler:
    channels: Channels
    margin: NDArray[np.int64]
    """In cells."""
    n_planes: int
    classes: NDArray[Any]

    def tiles(self, extent: Shape, region: Window | None = None) -> list[Tile]:
        """Return tiles that cover an image of shape ``extent``, or a ``region`` of it.

        They are the fewest that each take about ``TILE_BYTES`` to work on. Where such tiles would
        be mostly margin, they are larger: as long as twice the memory saves half of the work.
        The region starts on a cell.
        """
        region, step = region or whole(extent), self.channels.step
        cells, lattice = in_cells(region, step), lattice_shape(extent, step)
        lengths, allowed = np.array(window_shape(cells)), TILE_BYTES // self._cell_bytes()
        parts, options = np.ones(3, int), []
        while True:
            sides = -(-lengths // parts)
            windows = list(map(_window_lengths, cells, sides, self.margin, lattice))
            peak, work = (math.prod(int(reduce(axis)) for axis in windows) for reduce in (max, sum))
            options.append((max(peak, allowed) * work, math.prod(sides.tolist())))
            # Once a core is thinner than its margin, the work grows faster than the memory falls.
            longest = sides.argmax()
            if peak <= allowed or sides[longest] <= max(self.margin[longest], 1):
                break
            parts[longest] += 1
        cores = blocks(window_shape(region), step, min(options)[1])
        return [Tile.around(_placed(core, region), self.margin * step, extent) for core in cores]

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
        write: Write | None = None,
        threads: Threads = SERIAL,
        progress: Progress = QUIET,
    ) -> Any:
        """Return the results on the whole image, or hand them to ``write`` tile by tile."""
        tiles = self.tiles(image.shape)
        inner, outer = (threads, SERIAL) if len(tiles) == 1 else (SERIAL, threads)
        parts = outer.imap(lambda tile: self.on_tile(compute, image, known, tile, inner), tiles)
        if len(tiles) == 1 and write is None:
            return next(parts)
        out = None
        for tile, part in zip(progress.track(tiles, len(tiles), "tiles"), parts, strict=True):
            if write is not None:
                write(tile.core, part)
                continue
            if out is None:
                out = np.empty(image.user_shape + part.shape[image.ndim :], part.dtype)
            if np.ma.is_masked(part) and not np.ma.isMaskedArray(out):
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


def _window_lengths(cells: slice, side: int, margin: int, limit: int) -> NDArray[np.int64]:
    """Return the lengths of the windows around cores of ``side`` cells, along one axis."""
    starts = np.arange(cells.start, cells.stop, side)
    stops = np.minimum(starts + side, cells.stop)
    return np.minimum(stops + margin, limit) - np.maximum(starts - margin, 0)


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
