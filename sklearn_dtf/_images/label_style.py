"""How labels were made, told from how labelled pixels lie beside one another."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

DENSE_SHARE = 0.5


def no_contacts() -> NDArray[np.float64]:
    return np.zeros(5)


def count_contacts(values: NDArray[Any], labelled: NDArray[np.bool_]) -> NDArray[np.float64]:
    """Return counts that add up over the parts of any number of label maps.

    They are: the pixels; the labelled ones; the sum of the labelled shares of their neighbours;
    the labelled pixels beside another label; and those beside an unlabelled pixel.
    """
    n_labelled = np.count_nonzero(labelled)
    if n_labelled in (0, labelled.size):
        return np.array([n_labelled, n_labelled, n_labelled, 0.0, 0.0])
    around, other, n_around = labelled.astype(np.uint8), np.zeros(labelled.shape, bool), 1
    for axis in np.flatnonzero(np.array(labelled.shape) > 1):
        before, after = ((slice(None),) * axis + (part,) for part in np.s_[:-1, 1:])
        differ = labelled[before] & labelled[after] & (values[before] != values[after])
        other[before] |= differ
        other[after] |= differ
        around, n_around = ndimage.correlate1d(around, [1, 1, 1], axis, mode="mirror"), 3 * n_around
    shares = (around[labelled] - 1) / max(n_around - 1, 1)
    return np.array([labelled.size, n_labelled, shares.sum(), other.sum(), (shares < 1).sum()])


def style_of(contacts: NDArray[np.float64]) -> str:
    """Return ``"dense"``; ``"points"``, scattered; or ``"strokes"``, which avoid boundaries."""
    pixels, labelled, company, other, rim = contacts
    if labelled >= DENSE_SHARE * pixels:
        return "dense"
    # Scattered labels have about as many labelled neighbours as any pixel has.
    if company / labelled < min(1.5 * labelled / pixels + 0.04, 0.7):
        return "points"
    return "strokes" if other < 0.1 * rim else "dense"
