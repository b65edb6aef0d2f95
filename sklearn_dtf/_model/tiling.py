"""Running a model over an image of any size, in overlapping tiles."""

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._features.channels import Channels
from .._images.image import Crop, Image, Shape, Window, relative, whole
from .._images.label_maps import LabelMap
from .._utils.labels import with_fill_value
from .._utils.progress import QUIET, Progress
from .._utils.threads import SERIAL, Threads
from .fitted_field import Known
from .lattice import Tile, blocks, in_cells, lattice_shape, window_shape

TILE_BYTES = 600_000_000

Compute = Callable[[Crop, Known, Threads], NDArray[Any]]
"""From a crop, its known class indices and threads, to ``(d, h, w, ...)`` results."""
Parts = Iterator[tuple[Window, NDArray[Any]]]
"""The core of each tile, and its results: on the user's axes, and masked where no data is."""


@dataclass(frozen=True)
class Tiler:
    channels: Channels
    margin: NDArray[np.int64]
    """In cells."""
    n_maps: int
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
        """Return a cell's memory, with its pixels', while it is featurized or in inference."""
        n_channels, n_classes = len(self.channels.center), len(self.classes)
        n_pixels = int(self.channels.step.prod())
        maps = 2 * self.n_maps + 8 + n_pixels * (3 * n_channels + n_classes + 3)
        inference = self.n_maps + 8 * n_classes + 32 + n_pixels * (n_channels + 2 * n_classes + 6)
        return 4 * max(maps, inference)

    def parts(
        self,
        compute: Compute,
        image: Image,
        known: LabelMap | None,
        region: Window,
        threads: Threads,
        progress: Progress = QUIET,
    ) -> Parts:
        """Yield the results on a region, tile by tile. The threads share the work of a lone one."""
        tiles = self.tiles(image.shape, region)
        inner, outer = (threads, SERIAL) if len(tiles) == 1 else (SERIAL, threads)

        def on_tile(tile: Tile) -> tuple[Window, NDArray[Any]]:
            crop = image.read(tile.window, self.channels.normalize)
            fixed = None if known is None else known.indices(tile.window, self.classes)
            return tile.core, _on_core(compute(crop, fixed, inner), crop, tile, image.ndim)

        parts = outer.imap(on_tile, tiles)
        return parts if len(tiles) == 1 else progress.track(parts, len(tiles), "tiles")

    def run_lazily(
        self,
        compute: Compute,
        image: Image,
        known: LabelMap | None,
        tail: tuple[int, ...],
        dtype: np.dtype[Any],
        fill_value: Any,
    ) -> Any:
        """Return the results on a Dask image as a Dask array, with one task for each tile.

        Each pixel has results of shape ``tail``.
        """
        import dask
        import dask.array as da

        axes, tiles = slice(3 - image.ndim, None), self.tiles(image.shape)
        overview = image.overview if self.channels.normalize else None
        shared = dask.delayed((compute, image.without_data(), overview, fill_value), traverse=False)
        grid = np.empty([len({tile.core[a].start for tile in tiles}) for a in range(3)], object)
        for index, tile in zip(np.ndindex(grid.shape), tiles, strict=True):
            fixed = None if known is None else known.indices(tile.window, self.classes)
            beliefs = None if image.beliefs is None else image.beliefs[tile.window[axes]]
            task = dask.delayed(_dask_task)(
                shared, image.cut(tile.window), beliefs, fixed, dask.delayed(tile, traverse=False)
            )
            grid[index] = da.from_delayed(task, window_shape(tile.core)[axes] + tail, dtype)
        return da.block(grid.reshape(grid.shape[axes] + (1,) * len(tail)).tolist())


def _dask_task(
    shared: tuple[Compute, Image, Any, Any], pixels: Any, beliefs: Any, known: Known, tile: Tile
) -> NDArray[Any]:
    compute, template, overview, fill_value = shared
    crop = template.crop_of(pixels, beliefs, tile.window, overview)
    part = _on_core(compute(crop, known, SERIAL), crop, tile, template.ndim)
    return with_fill_value(part, fill_value)


def join_tiles(parts: Parts, region: Window, ndim: int) -> NDArray[Any]:
    """Return the results on a region as one array."""
    axes = slice(3 - ndim, None)
    placed = ((relative(core, region)[axes], part) for core, part in parts)
    return assemble(window_shape(region)[axes], placed)


def assemble(shape: Shape, parts: Iterable[tuple[Window, NDArray[Any]]]) -> Any:
    """Join parts as they come, so that they are not all held twice.

    ``shape`` and each part's window are those of the leading axes.
    """
    joined: Any = None
    for window, part in parts:
        if part.shape[: len(shape)] == shape:
            return part
        if joined is None:
            joined = np.empty(shape + part.shape[len(shape) :], part.dtype)
        if np.ma.isMaskedArray(part) and not np.ma.isMaskedArray(joined):
            joined = np.ma.MaskedArray(joined, dtype=part.dtype, fill_value=part.fill_value)
        joined[window] = part
    return joined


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


def _on_core(values: NDArray[Any], crop: Crop, tile: Tile, ndim: int) -> NDArray[Any]:
    """Cut the core from a crop's ``(d, h, w, ...)`` values, drop added axes, and mask no data."""
    index = (0,) * (3 - ndim) + tile.inner[3 - ndim :]
    part = np.ascontiguousarray(values[index])
    if crop.valid is None:
        return part
    mask = ~crop.valid[index].reshape(part.shape[:ndim] + (1,) * (part.ndim - ndim))
    return np.ma.array(part, mask=np.broadcast_to(mask, part.shape).copy())
