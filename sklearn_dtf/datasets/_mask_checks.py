"""Masks that can be read, but whose values are probably not the classes that were painted."""

from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._validation.labels import distinct_labels
from .._validation.wording import remedy
from ._record import Raster

SAMPLE_PIXELS = 250_000
LEAST_RANGE = 100
"""Where labels are closer, smoothing is told from thin classes only between two that fill areas."""
LEAST_FRINGES = 3
LEAST_FRINGE_SHARE = 0.1
"""Of the pixels along edges. Smoothing touches every edge, unlike a few slivers among objects."""
LEAST_INVENTED = 8
"""So many values that fill no area show that a compression which can be either was lossy."""
PHOTOGRAPH_VALUES = 48
PHOTOGRAPH_CHANGES = 0.4
"""The share of neighbouring pixels that differ, above which so many values are no labels."""


def is_photograph(values: NDArray[Any]) -> bool:
    """Tell whether a map has many values, which change from pixel to pixel."""
    rows = np.ma.getdata(values).squeeze()
    rows = rows.reshape(-1, rows.shape[-1] if rows.ndim else 1)[:: rows.size // SAMPLE_PIXELS + 1]
    n_changes = np.count_nonzero(rows[:, 1:] != rows[:, :-1])
    is_noisy = n_changes > PHOTOGRAPH_CHANGES * rows.size
    return bool(is_noisy) and len(distinct_labels(rows)) > PHOTOGRAPH_VALUES


def check_lossless(mask: Raster) -> None:
    is_lossy = mask.is_lossy
    if is_lossy is None:
        values = mask.values()[..., 0] if mask.has_bands else mask.values()
        centre, least, most = _neighbourhoods(values)
        is_lossy = len(np.setdiff1d(centre, centre[least == most])) >= LEAST_INVENTED
    if is_lossy:
        raise ValueError(
            f"{mask.path} is a JPEG file, or has another lossy compression, which invents labels "
            "along every edge. Export the mask as PNG or plain TIFF, or threshold it."
        )


def check_not_smoothed(labels: NDArray[Any], path: Path) -> None:
    """Refuse many values that fill no area, and lie between those of their neighbours."""
    if labels.ndim < 2 or min(labels.shape[-2:]) < 3:
        return
    centre, least, most = _neighbourhoods(labels)
    extent = int(centre.max()) - int(centre.min())
    if extent <= LEAST_FRINGES:
        return
    solid = distinct_labels(centre[least == most])
    is_fringe = ~np.isin(centre, solid)
    if len(solid) and extent < LEAST_RANGE:
        is_fringe &= (solid[0] < centre) & (centre < solid[-1])
    fringes = distinct_labels(centre[is_fringe])
    is_common = is_fringe.sum() > LEAST_FRINGE_SHARE * np.count_nonzero(least < most)
    if len(fringes) < LEAST_FRINGES or not len(solid) or not is_common:
        return
    if ((least < centre) & (centre < most))[is_fringe].mean() > 0.5:
        raise ValueError(
            f"{path} has {len(fringes)} values that lie only along edges, and each would be a "
            "class. Was it smoothed, resized with interpolation, or once a JPEG? Resize masks by "
            "nearest neighbour or, for two classes, threshold them"
            + remedy(python=": [mask > 127 for mask in load_folder(masks, None)[0]].", command=".")
        )


def _neighbourhoods(labels: NDArray[Any]) -> tuple[NDArray[Any], ...]:
    """Return a sample of pixels, and the least and the greatest value in the square around each."""
    values, (height, width) = np.ma.getdata(labels), labels.shape[-2:]
    step = int(np.sqrt(values.size / SAMPLE_PIXELS)) + 1
    around = [
        values[
            ..., row : max(height - 2, 0) + row : step, column : max(width - 2, 0) + column : step
        ]
        for row in range(3)
        for column in range(3)
    ]
    return around[4], np.minimum.reduce(around), np.maximum.reduce(around)
