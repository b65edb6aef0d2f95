"""Label maps that are valid, but are probably not what the user meant to pass."""

import warnings
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from .._images.image import Window
from .._images.label_maps import Targets
from .._validation.labels import distinct_labels

N_MAPS = 3
WINDOW_PIXELS = 2**20
PHOTOGRAPH_LABELS = 48
PHOTOGRAPH_CHANGES = 0.4
"""The share of neighbouring pixels that differ, above which so many labels are grey values."""
UNPAINTED_SHARE = 0.85
STROKE_LENGTH = 4
"""A stroke is at least so many times as long as it is wide."""


def check_plausible(targets: Targets) -> None:
    """Refuse a photograph as a label map, and warn of a canvas that is taken for a class."""
    canvases = []
    for index in range(min(len(targets), N_MAPS)):
        label_map = targets[index]
        values, labelled = label_map.values(_middle(label_map.shape, label_map.ndim))
        n_labels = len(distinct_labels(values[labelled]))
        if label_map.ndim > 1 and n_labels > PHOTOGRAPH_LABELS:
            both = labelled[..., 1:] & labelled[..., :-1]
            changes = np.count_nonzero(both & (values[..., 1:] != values[..., :-1]))
            if changes > PHOTOGRAPH_CHANGES * max(int(both.sum()), 100):
                raise ValueError(
                    f"{label_map.name} has {n_labels} different labels that change from pixel to "
                    "pixel. Was a photograph passed as the labels, or X and y swapped? If these "
                    "are the classes, list them in classes."
                )
        if label_map.ndim == 2 and labelled.all() and n_labels > 1:
            canvases.append(_canvas(values[0]) if n_labels > 2 else None)
        elif not labelled.all():
            return
    if canvases and canvases[0] is not None and len(set(canvases) - {None}) == 1:
        warnings.warn(
            f"The label {canvases[0]!r} covers nearly everything, and the others look like brush "
            f"strokes. If it marks the unpainted area, pass ignore_label={canvases[0]!r}; if it is "
            "a class, list the classes in classes.",
            UserWarning,
            stacklevel=2,
        )


def _middle(shape: tuple[int, ...], ndim: int) -> Window:
    side = round(WINDOW_PIXELS ** (1 / ndim))
    return tuple(slice(max(n - side, 0) // 2, min((n + side) // 2, n)) for n in shape)


def _canvas(values: NDArray[Any]) -> Any:
    """Return the label that surrounds thin, separate strokes of all the others, if there is one."""
    labels, indices, counts = np.unique(values, return_inverse=True, return_counts=True)
    if counts.max() < UNPAINTED_SHARE * values.size:
        return None
    indices = indices.reshape(values.shape)
    painted = indices != counts.argmax()
    parts, n_parts = ndimage.label(painted, np.ones((3, 3)))
    names = np.arange(1, n_parts + 1)
    areas = np.bincount(parts.ravel())[1:]
    widths = 2 * ndimage.maximum(ndimage.distance_transform_edt(painted), parts, names) - 1
    alone = ndimage.minimum(indices, parts, names) == ndimage.maximum(indices, parts, names)
    strokes = alone & (areas >= STROKE_LENGTH * np.maximum(widths, 1.5) ** 2)
    return labels.tolist()[counts.argmax()] if areas[strokes].sum() > 0.7 * areas.sum() else None
