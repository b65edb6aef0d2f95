"""Cells and pixels: tiles of an image, and labels on its lattice.

A cell is a block of ``step`` pixels. Windows start on a cell's first pixel, so the lattice of a
tile is part of the lattice of the image.
"""

import itertools
import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from .._images.image import Image, Shape, Window, relative, whole
from .._inference.energies import ABSENT

Step = NDArray[np.int32]

UNIT_STEP = np.ones(3, np.int32)
"""The step of a lattice whose cells are pixels."""
MAX_CELLS = 2**24


def lattice_shape(shape: Shape, step: Step) -> Shape:
    return tuple(int(-(-n // s)) for n, s in zip(shape, step, strict=True))


def check_one_lattice(image: Image, step: Step) -> None:
    """Refuse an image that is too large for the work that cannot be done in tiles."""
    n_cells = math.prod(lattice_shape(image.shape, step))
    if n_cells > MAX_CELLS:
        raise ValueError(
            f"{image.name} has {n_cells:,} lattice cells, but energies and samples need the whole "
            f"lattice at once, and its limit is {MAX_CELLS:,}. Crop the image, or raise stride."
        )


def window_shape(window: Window) -> Shape:
    return tuple(part.stop - part.start for part in window)


def in_cells(window: Window, step: Step) -> Window:
    return tuple(
        slice(part.start // s, -(-part.stop // s)) for part, s in zip(window, step, strict=True)
    )


def overlap(first: Window, second: Window) -> Window | None:
    common = tuple(
        slice(max(a.start, b.start), min(a.stop, b.stop))
        for a, b in zip(first, second, strict=True)
    )
    return common if min(window_shape(common)) > 0 else None


@dataclass(frozen=True)
class Tile:
    """The pixels of ``core`` are labelled from those of ``window``."""

    core: Window
    window: Window

    @classmethod
    def around(cls, core: Window, margin: NDArray[np.integer], shape: Shape) -> "Tile":
        window = tuple(
            slice(max(part.start - int(m), 0), min(part.stop + int(m), n))
            for part, m, n in zip(core, margin, shape, strict=True)
        )
        return cls(core, window)

    @property
    def inner(self) -> Window:
        return relative(self.core, self.window)


def blocks(shape: Shape, step: Step, max_cells: int) -> list[Window]:
    """Cut ``shape`` into even blocks of whole cells, as near to cubes as it allows."""
    cells = lattice_shape(shape, step)
    if math.prod(cells) <= max_cells:
        return [whole(shape)]
    parts = np.ones(3, int)
    while math.prod(sides := -(-np.array(cells) // parts)) > max_cells:
        parts[sides.argmax()] += 1
    cuts = [
        [slice(start, min(start + size, n)) for start in range(0, n, size)]
        for n, size in zip(shape, (sides * step).tolist(), strict=True)
    ]
    return list(itertools.product(*cuts))


def pixels_of_cells(labelled: NDArray[np.bool_], step: Step) -> tuple[NDArray[np.intp], ...]:
    """Return an index that picks for each cell its labelled pixel nearest to the centre.

    An even step has no central pixel. Neighbouring cells then lean opposite ways, so that the
    labels are not shifted against the image.
    """
    index = []
    grids = np.indices(lattice_shape(labelled.shape, step), sparse=True)
    for axis, (cell, s) in enumerate(zip(grids, step, strict=True)):
        lean = (grids[1] + grids[2] + 1 if axis == 0 else grids[3 - axis]) % 2
        index.append(np.minimum(cell * s + (s - 1 + lean) // 2, labelled.shape[axis] - 1))
    picks = [np.array(part) for part in np.broadcast_arrays(*index)]
    missed = ~labelled[tuple(picks)]
    if missed.any() and step.max() > 1:
        spare = (
            labelled & missed[np.ix_(*map(np.floor_divide, map(np.arange, labelled.shape), step))]
        )
        pixels = np.argwhere(spare)
        distances = np.square(pixels % step - (step - 1) / 2).sum(axis=1)
        pixels = pixels[np.argsort(-distances, kind="stable")]
        for axis, pick in enumerate(picks):
            pick[tuple((pixels // step).T)] = pixels[:, axis]
    return tuple(picks)


def at_lattice_points(labels: NDArray[np.int32], step: Step) -> NDArray[np.int32]:
    """Return one label a cell; ``ABSENT`` only where none of its pixels has one."""
    return labels[pixels_of_cells(labels != ABSENT, step)]


def shifted(
    array: NDArray[np.generic], offset: NDArray[np.int32], fill: object
) -> NDArray[np.generic]:
    """Return ``array[cell + offset]`` for each cell, and ``fill`` where that is outside."""
    result = np.full_like(array, fill)
    moved = tuple(slice(-int(o), n - int(o)) for o, n in zip(offset, array.shape, strict=True))
    common = overlap(whole(array.shape), moved)
    if common is not None:
        result[common] = array[relative(common, moved)]
    return result
