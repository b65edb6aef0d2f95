"""How labels were made, told from how labelled pixels lie beside one another."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

DENSE_SHARE = 0.5


def no_contacts() -> NDArray[np.float64]:
    return np.zeros(8)


def count_contacts(values: NDArray[Any], labelled: NDArray[np.bool_]) -> NDArray[np.float64]:
    """Return counts that add up over the parts of any number of label maps.

    They are: the pixels; the labelled ones; the sum of the labelled shares of their neighbours;
    the labelled pixels beside another label; those beside an unlabelled pixel; and for each of
    three axes, the pairs of labelled neighbours along it.
    """
    n_labelled = np.count_nonzero(labelled)
    if n_labelled in (0, labelled.size):
        return np.array([n_labelled, n_labelled, n_labelled, 0.0, 0.0, *[n_labelled] * 3])
    around, other, n_around = labelled.astype(np.uint8), np.zeros(labelled.shape, bool), 1
    pairs = np.zeros(3)
    for axis in np.flatnonzero(np.array(labelled.shape) > 1):
        before, after = ((slice(None),) * axis + (part,) for part in np.s_[:-1, 1:])
        both = labelled[before] & labelled[after]
        differ, pairs[axis] = both & (values[before] != values[after]), np.count_nonzero(both)
        other[before] |= differ
        other[after] |= differ
        around, n_around = ndimage.correlate1d(around, [1, 1, 1], axis, mode="mirror"), 3 * n_around
    shares = (around[labelled] - 1) / max(n_around - 1, 1)
    return np.r_[labelled.size, n_labelled, shares.sum(), other.sum(), (shares < 1).sum(), pairs]


def style_of(contacts: NDArray[np.float64]) -> str:
    """Return ``"dense"``; ``"points"``, scattered; or ``"strokes"``, which avoid boundaries."""
    pixels, labelled, company, other, rim, *pairs = contacts
    if labelled >= DENSE_SHARE * pixels:
        return "dense"
    # Scattered labels have about as many labelled neighbours as any pixel has, and in no direction
    # do they line up.
    share, lined_up = labelled / pixels, max(pairs) / labelled
    if company / labelled < min(1.5 * share + 0.04, 0.7) and lined_up < (1 + share) / 2:
        return "points"
    return "strokes" if other < 0.1 * rim else "dense"
