"""Label maps that are valid, but are probably not what the user meant to pass."""

import warnings
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage
from skimage.morphology import skeletonize

from .._utils.labels import distinct_labels
from .image import Window
from .label_maps import LabelMap, Targets

N_MAPS = 3
WINDOW_PIXELS = 2**20
PHOTOGRAPH_LABELS = 48
PHOTOGRAPH_CHANGES = 0.4
"""The share of neighbouring pixels that differ, above which so many labels are grey values."""
N_PAINTED_MAPS = 12
PAINTED_MAP_PIXELS = 2**23
UNPAINTED_SHARE = 0.85
STROKE_SHARE = 0.7
STROKE_LENGTH = 4
"""A stroke is at least so many times as long as it is wide."""
STROKE_ENDS = 8
"""A few crossing strokes have at most so many ends. Vessels and cracks have more."""


def check_plausible(targets: Targets) -> None:
    """Refuse a photograph as a label map, and warn of an unpainted area taken for a class."""
    for index in range(min(len(targets), N_MAPS)):
        _refuse_photograph(targets[index])
    unpainted = find_unpainted_label(targets)
    if unpainted is not None:
        warnings.warn(
            f"The label {unpainted!r} covers nearly everything, and the others look like brush "
            f"strokes or points. If it marks the unpainted area, pass ignore_label={unpainted!r}; "
            "if it is a class, list the classes in classes.",
            UserWarning,
            stacklevel=2,
        )


def check_two_classes(classes: NDArray[Any]) -> None:
    """Warn of strokes or points whose ``classes`` are only one."""
    if len(classes) == 1:
        warnings.warn(
            f"Only one class, {classes.tolist()[0]!r}, is painted, so every pixel will get it: "
            "unpainted pixels are not a class. Paint a second one too, such as the background.",
            stacklevel=2,
        )


def _refuse_photograph(label_map: LabelMap) -> None:
    values, labelled = label_map.values(_middle(label_map, WINDOW_PIXELS))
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


def _middle(label_map: LabelMap, n_pixels: int) -> Window:
    side = round(n_pixels ** (1 / label_map.ndim))
    return tuple(slice(max(n - side, 0) // 2, min((n + side) // 2, n)) for n in label_map.shape)


def find_unpainted_label(targets: Targets) -> Any:
    """Return the label on which two or more others lie as strokes or points, if there is one."""
    unpainted, others, painted_maps = None, set(), []
    for index in np.unique(np.linspace(0, len(targets) - 1, N_PAINTED_MAPS).astype(int)).tolist():
        label_map = targets[index]
        values, labelled = label_map.values(_middle(label_map, PAINTED_MAP_PIXELS))
        if label_map.ndim < 2 or 2 * np.count_nonzero(labelled) < labelled.size:
            return None
        if unpainted is None:
            sample = values[labelled]
            labels, counts = np.unique(sample[:: len(sample) // 10_000 | 1], return_counts=True)
            unpainted = labels.tolist()[counts.argmax()]
        painted = labelled & (values != unpainted)
        labels = values[painted]
        if len(labels) > (1 - UNPAINTED_SHARE) * np.count_nonzero(labelled):
            return None
        others.update(distinct_labels(labels).tolist())
        painted_maps.append(painted)
    if len(others) < 2:
        return None
    n_in_strokes = sum(map(_count_in_strokes, painted_maps))
    return unpainted if n_in_strokes > STROKE_SHARE * sum(map(np.sum, painted_maps)) else None


def _count_in_strokes(painted: NDArray[np.bool_]) -> int:
    """Return how many painted pixels of a ``(d, h, w)`` map are points or lie in thin lines."""
    # Strokes are painted in single slices, whereas an object would go on in the next.
    stacks = [np.moveaxis(painted, axis, 0) for axis in range(painted.ndim)]
    going_on = [np.count_nonzero(stack[1:] & stack[:-1]) for stack in stacks]
    if 2 * min(going_on) > np.count_nonzero(painted):
        return 0
    count, around = 0, np.ones((3, 3), np.uint8)
    for image in filter(np.any, stacks[np.argmin(going_on)]):
        (parts, n_parts), skeleton = ndimage.label(image, around), skeletonize(image)
        is_end = skeleton & (
            ndimage.correlate(skeleton.view(np.uint8), around, mode="constant") < 3
        )
        areas, lengths, ends = (
            np.bincount(parts[pixels], minlength=n_parts + 1)
            for pixels in (image, skeleton, is_end)
        )
        is_line = (lengths**2 >= STROKE_LENGTH * areas) & (ends <= STROKE_ENDS)
        count += int(areas[is_line | (areas == 1)].sum())
    return count
