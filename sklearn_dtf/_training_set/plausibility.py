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
from .situation import Situation

N_MAPS = 3
WINDOW_PIXELS = 2**20
PHOTOGRAPH_LABELS = 48
PHOTOGRAPH_CHANGES = 0.4
"""The share of neighbouring pixels that differ, above which so many labels are grey values."""
N_CANVASES = 12
CANVAS_PIXELS = 2**23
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
    canvas = find_canvas(targets)
    if canvas is not None:
        warnings.warn(
            f"The label {canvas!r} covers nearly everything, and the others look like brush "
            f"strokes or points. If it marks the unpainted area, pass ignore_label={canvas!r}; if "
            "it is a class, list the classes in classes.",
            UserWarning,
            stacklevel=2,
        )


def check_two_classes(situation: Situation, classes: NDArray[Any]) -> None:
    """Warn of strokes or points of one class, the only one of ``classes``."""
    if situation.is_sparse and situation.n_classes == 1:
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


def find_canvas(targets: Targets) -> Any:
    """Return the label on which two or more others lie as strokes or points, if there is one."""
    canvas, others, kept, n_painted = None, set(), [], 0
    for index in np.unique(np.linspace(0, len(targets) - 1, N_CANVASES).astype(int)).tolist():
        label_map = targets[index]
        values, labelled = label_map.values(_middle(label_map, CANVAS_PIXELS))
        if label_map.ndim < 2 or 2 * np.count_nonzero(labelled) < labelled.size:
            return None
        if canvas is None:
            sample = values[labelled]
            labels, counts = np.unique(sample[:: len(sample) // 10_000 | 1], return_counts=True)
            canvas = labels.tolist()[counts.argmax()]
        painted = labelled & (values != canvas)
        labels = values[painted]
        if len(labels) > (1 - UNPAINTED_SHARE) * np.count_nonzero(labelled):
            return None
        others.update(distinct_labels(labels).tolist())
        if len(labels) and n_painted + len(labels) <= MOST_PAINTED_PIXELS:
            kept.append((np.array(np.nonzero(painted)), labels))
            n_painted += len(labels)
    if len(others) < 2:
        return None
    n_in_strokes = sum(_count_in_strokes(places, labels) for places, labels in kept)
    return canvas if n_in_strokes > STROKE_SHARE * n_painted else None


def _count_in_strokes(voxels: NDArray[np.intp], labels: NDArray[Any]) -> int:
    """Return how many of the ``(3, n)`` painted voxels are lone points or lie in thin lines."""
    extent = voxels.max(axis=1) + 3  # With a margin, so that no step wraps round to a voxel.
    places = np.ravel_multi_index(tuple(voxels), extent)
    steps = [extent[1] * extent[2], extent[2], 1]
    # Strokes are painted in single slices, whereas an object would go on in the next.
    going_on = [np.isin(places + step, places).mean() for step in steps]
    if min(going_on) > 0.5:
        return 0
    down, right = np.delete(steps, np.argmin(going_on))
    # Join neighbours. Lengths are along the axes, as the outline's is.
    edges = []
    for step, length in [(right, 1), (down, 1), (down - right, 2), (down + right, 2)]:
        first = np.flatnonzero(np.isin(places + step, places))
        second = np.searchsorted(places, places[first] + step)
        edges.append(np.stack([first, second, np.full_like(first, length)]))
    joined = np.hstack(edges).astype(np.int32)
    n_alone = len(places) - len(np.unique(joined[:2]))
    # Each class must be a line, and so must what touches: arteries and veins together are a net.
    of_one_class = joined[:, labels[joined[0]] == labels[joined[1]]]
    in_lines = _are_in_lines(of_one_class, len(places)) & _are_in_lines(joined, len(places))
    return int(in_lines.sum()) + n_alone


def _are_in_lines(edges: NDArray[np.int32], n_pixels: int) -> NDArray[np.bool_]:
    """Tell for each pixel whether what ``edges`` join it to is long, thin and hardly branched."""
    first, second, lengths = edges
    graph = sparse.csr_array((lengths, (first, second)), shape=(n_pixels, n_pixels))
    n_parts, parts = connected_components(graph, directed=False)
    areas = np.bincount(parts)
    half_outlines = 2 * areas - np.bincount(parts[first[lengths == 1]], minlength=n_parts)
    # The farthest pixel from any is one end of a longest path.
    distances = np.zeros(n_pixels)
    for _ in range(2):
        ends = np.lexsort((distances, parts))[np.cumsum(areas) - 1]
        distances = dijkstra(graph, directed=False, indices=ends, min_only=True)
    paths = distances[np.lexsort((distances, parts))[np.cumsum(areas) - 1]] + 1
    is_long = paths >= STROKE_LENGTH * np.maximum(2 * areas / half_outlines, 1.5)
    return (is_long & (half_outlines <= STROKE_BRANCHING * paths))[parts]
