"""Label maps that are valid, but are probably not what the user meant to pass."""

import warnings
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.sparse.csgraph import connected_components, dijkstra

from .._images.image import Window
from .._images.label_maps import LabelMap, Targets
from .._validation.labels import distinct_labels

N_MAPS = 3
WINDOW_PIXELS = 2**20
PHOTOGRAPH_LABELS = 48
PHOTOGRAPH_CHANGES = 0.4
"""The share of neighbouring pixels that differ, above which so many labels are grey values."""
N_CANVASES = 12
CANVAS_PIXELS = 2**24
MOST_PAINTED_PIXELS = 2**18
UNPAINTED_SHARE = 0.85
STROKE_SHARE = 0.7
STROKE_LENGTH = 4
"""A stroke is at least so many times as long as it is wide."""
STROKE_BRANCHING = 2.5
"""A shape's length over the longest path in it: 1 for a line, 2 for a loop or a cross, and more
for a tree or a net, as vessels and membranes are."""


def check_plausible(targets: Targets) -> None:
    """Refuse a photograph as a label map, and warn of a canvas that is taken for a class."""
    for index in range(min(len(targets), N_MAPS)):
        _refuse_photograph(targets[index])
    canvas = _canvas(targets)
    if canvas is not None:
        warnings.warn(
            f"The label {canvas!r} covers nearly everything, and the others look like brush "
            f"strokes or points. If it marks the unpainted area, pass ignore_label={canvas!r}; if "
            "it is a class, list the classes in classes.",
            UserWarning,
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


def _canvas(targets: Targets) -> Any:
    """Return the label on which two or more others lie as strokes or points, if there is one."""
    canvas, others, n_painted, n_in_strokes = None, set(), 0, 0
    for index in np.unique(np.linspace(0, len(targets) - 1, N_CANVASES).astype(int)).tolist():
        label_map = targets[index]
        # The small window dismisses most maps; the large one finds strokes far from the middle.
        for size in (WINDOW_PIXELS, CANVAS_PIXELS):
            values, labelled = label_map.values(_middle(label_map, size))
            if label_map.ndim < 2 or labelled.mean() < 0.5:
                return None
            if canvas is None:
                labels, counts = np.unique(values[labelled][::7], return_counts=True)
                canvas = labels.tolist()[counts.argmax()]
            painted = labelled & (values != canvas)
            if painted.sum() > (1 - UNPAINTED_SHARE) * labelled.sum():
                return None
            if values.shape == label_map.shape:
                break
        others.update(distinct_labels(values[painted]).tolist())
        n_painted += int(painted.sum())
        if n_painted > MOST_PAINTED_PIXELS and index:
            n_painted -= int(painted.sum())
            break
        n_in_strokes += _count_in_strokes(values, painted)
    return canvas if len(others) > 1 and n_in_strokes > STROKE_SHARE * n_painted else None


def _count_in_strokes(values: NDArray[Any], painted: NDArray[np.bool_]) -> int:
    """Return how many painted pixels of a ``(d, h, w)`` map are lone points or in thin lines."""
    if not painted.any():
        return 0
    if len(painted) > 1:
        # A volume is painted in single slices, which is where its objects would go on.
        planes = [np.moveaxis(painted, axis, 0) for axis in range(3)]
        going_on = [np.count_nonzero(plane[1:] & plane[:-1]) for plane in planes]
        if min(going_on) > 0.5 * painted.sum():
            return 0
        axis = int(np.argmin(going_on))
        values, painted = np.moveaxis(values, axis, 0), planes[axis]
    labels = values[painted]
    padded = np.pad(painted, [(0, 0), (1, 1), (1, 1)])
    places, width = np.flatnonzero(padded), padded.shape[2]
    # Join neighbours of one label. Lengths are along the axes, as the outline's is.
    is_alone, edges = np.ones(len(places), bool), []
    for step, length in [(1, 1), (width, 1), (width - 1, 2), (width + 1, 2)]:
        first = np.flatnonzero(padded.ravel()[places + step])
        second = np.searchsorted(places, places[first] + step)
        is_alone[first] = is_alone[second] = False
        edges.append(np.stack([first, second, np.full_like(first, length)]))
    joined = np.hstack(edges).astype(np.int32)
    first, second, lengths = joined[:, labels[joined[0]] == labels[joined[1]]]
    graph = sparse.csr_array((lengths, (first, second)), shape=(len(places),) * 2)
    n_parts, parts = connected_components(graph, directed=False)
    areas = np.bincount(parts)
    half_outlines = 2 * areas - np.bincount(parts[first[lengths == 1]], minlength=n_parts)
    # The farthest pixel from any is one end of a longest path.
    distances = np.zeros(len(places))
    for _ in range(2):
        ends = np.lexsort((distances, parts))[np.cumsum(areas) - 1]
        distances = dijkstra(graph, directed=False, indices=ends, min_only=True)
    paths = distances[np.lexsort((distances, parts))[np.cumsum(areas) - 1]] + 1
    is_long = paths >= STROKE_LENGTH * np.maximum(2 * areas / half_outlines, 1.5)
    is_stroke = is_long & (half_outlines <= STROKE_BRANCHING * paths)
    return int(areas[is_stroke].sum() + is_alone.sum())
