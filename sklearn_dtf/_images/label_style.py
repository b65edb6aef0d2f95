"""How labels were made, told from how labelled pixels lie beside one another."""

from collections.abc import Sequence
from itertools import combinations
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

LABEL_STYLES = ("dense", "strokes", "points")
DENSE_SHARE = 0.5
MIN_SLICE_SIDE = 16
"""One stroke of a brush can fill half of a narrower slice."""


def no_contacts() -> NDArray[np.float64]:
    return np.zeros(8)


def count_contacts(values: NDArray[Any], labelled: NDArray[np.bool_]) -> NDArray[np.float64]:
    """Return counts that add up over the parts of any number of label maps.

    They are: the pixels; the labelled ones; the sum of the labelled shares of their neighbours;
    the labelled pixels beside another label; those beside an unlabelled pixel in every slice
    through them; and for each of three axes, the pairs of labelled neighbours along it.
    """
    n_labelled = int(np.count_nonzero(labelled))
    if n_labelled in (0, labelled.size) or _fills_its_slices(labelled, n_labelled):
        return np.array([n_labelled, n_labelled, n_labelled, 0.0, 0.0, *[n_labelled] * 3])
    axes = np.flatnonzero(np.array(labelled.shape) > 1).tolist()
    other, pairs = np.zeros(labelled.shape, bool), np.zeros(3)
    for axis in axes:
        before, after = ((slice(None),) * axis + (part,) for part in np.s_[:-1, 1:])
        both = labelled[before] & labelled[after]
        differ, pairs[axis] = both & (values[before] != values[after]), np.count_nonzero(both)
        other[before] |= differ
        other[after] |= differ
    shares = _labelled_neighbours(labelled, axes)
    rim = shares < 1
    for plane in combinations(axes, 2) if len(axes) == 3 else ():
        rim &= _labelled_neighbours(labelled, plane) < 1
    return np.r_[labelled.size, n_labelled, shares.sum(), other.sum(), rim.sum(), pairs]


def style_of(contacts: NDArray[np.float64], label_style: str = "auto") -> str:
    """Return ``"dense"``; ``"points"``, scattered; or ``"strokes"``, which avoid boundaries.

    This is the one guess that the field, the rule and ``split_regions`` go by, unless the user has
    given the ``label_style``.
    """
    if label_style != "auto":
        return label_style
    pixels, labelled, neighbours, other, rim, *pairs = contacts
    if labelled >= DENSE_SHARE * pixels:
        return "dense"
    # Scattered labels have about as many labelled neighbours as any pixel has, and in no direction
    # do they line up.
    share, lined_up = labelled / pixels, max(pairs) / labelled
    if neighbours / labelled < min(1.5 * share + 0.04, 0.7) and lined_up < (1 + share) / 2:
        return "points"
    return "strokes" if other < 0.1 * rim else "dense"


def _fills_its_slices(labelled: NDArray[np.bool_], n_labelled: int) -> bool:
    """Tell whether, along some axis of a volume, the slices with any label are densely labelled."""
    return any(
        n_labelled >= DENSE_SHARE * labelled.size * labelled.any(axis=plane).mean()
        for plane in combinations(range(labelled.ndim), 2)
        if min(labelled.shape[axis] for axis in plane) >= MIN_SLICE_SIDE
    )


def _labelled_neighbours(labelled: NDArray[np.bool_], axes: Sequence[int]) -> NDArray[np.float64]:
    """Return, for each labelled pixel, the labelled share of its neighbours along ``axes``."""
    around = labelled.astype(np.uint8)
    for axis in axes:
        around = ndimage.correlate1d(around, [1, 1, 1], axis, mode="mirror")
    return (around[labelled] - 1) / (3 ** len(axes) - 1)
