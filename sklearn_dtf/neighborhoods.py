"""Neighbourhoods, as lists for the ``offsets`` parameter of a field.

An offset joins each cell to the one so far away, and so also to the one that far in the opposite
direction. Of an offset and its negative, these lists hold the one whose first non-zero step is
positive: ``n`` offsets give ``2 * n`` neighbours. Lists can be added to one another, provided that
they share no offset.
"""

import itertools
from collections.abc import Iterable
from numbers import Integral

__all__ = ["nearest", "rings", "window"]


def nearest(*, diagonal: bool = False, spatial_ndim: int = 2) -> list[tuple[int, ...]]:
    """Return the offsets to the adjacent cells.

    Parameters
    ----------
    diagonal : bool, default=False
        Whether cells that touch at a corner or an edge count. An image has 4 neighbours without
        them and 8 with them; a volume has 6 and 26.
    spatial_ndim : {1, 2, 3}, default=2
        The number of axes: a chain, an image or a volume.

    Returns
    -------
    list of tuple of int
        One offset for each pair of opposite neighbours.

    Examples
    --------
    >>> from sklearn_dtf.neighborhoods import nearest
    >>> nearest()
    [(0, 1), (1, 0)]
    >>> nearest(diagonal=True)
    [(0, 1), (1, 0), (1, -1), (1, 1)]
    """
    return rings([1], diagonal=diagonal, spatial_ndim=spatial_ndim)


def rings(
    distances: int | Iterable[int], *, diagonal: bool = True, spatial_ndim: int = 2
) -> list[tuple[int, ...]]:
    """Return the offsets to the adjacent cells, stretched to each of several distances.

    Parameters
    ----------
    distances : int or iterable of int
        Positive numbers of cells. A diagonal offset goes that far along each of its axes.
    diagonal : bool, default=True
        Whether a ring has diagonal neighbours: 8 in an image, rather than 4.
    spatial_ndim : {1, 2, 3}, default=2
        The number of axes: a chain, an image or a volume.

    Returns
    -------
    list of tuple of int
        One offset for each pair of opposite neighbours, ring by ring.

    Examples
    --------
    >>> from sklearn_dtf.neighborhoods import rings
    >>> rings([1, 5], diagonal=False)
    [(0, 1), (1, 0), (0, 5), (5, 0)]
    >>> len(rings([1, 5, 20]))
    12
    """
    listed = distances if isinstance(distances, Iterable) else [distances]
    lengths = dict.fromkeys(_positive(distance, "Each distance") for distance in listed)
    units = [unit for unit in window(1, spatial_ndim=spatial_ndim) if diagonal or _norm(unit) == 1]
    return [tuple(length * step for step in unit) for length in lengths for unit in units]


def window(radius: int, *, spatial_ndim: int = 2) -> list[tuple[int, ...]]:
    """Return the offsets to all cells of a square or a cube round a cell.

    Parameters
    ----------
    radius : int
        The longest step along any axis; the window's side is ``2 * radius + 1``.
    spatial_ndim : {1, 2, 3}, default=2
        The number of axes: a chain, an image or a volume.

    Returns
    -------
    list of tuple of int
        One offset for each pair of opposite neighbours, the shortest first.

    Examples
    --------
    >>> from sklearn_dtf.neighborhoods import window
    >>> window(2, spatial_ndim=1)
    [(1,), (2,)]
    >>> len(window(2))
    12
    """
    radius = _positive(radius, "radius")
    if not isinstance(spatial_ndim, Integral) or spatial_ndim not in (1, 2, 3):
        raise ValueError(
            f"spatial_ndim must be 1 (chains), 2 (images) or 3 (volumes), but got {spatial_ndim!r}."
        )
    offsets = itertools.product(range(-radius, radius + 1), repeat=spatial_ndim)
    return sorted((offset for offset in offsets if offset > (0,) * spatial_ndim), key=_norm)


def _norm(offset: tuple[int, ...]) -> int:
    return sum(step * step for step in offset)


def _positive(value: object, name: str) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < 1:
        raise ValueError(f"{name} must be a whole number of cells, 1 or more, but got {value!r}.")
    return int(value)
