"""A simulated user, who paints a few strokes, looks at the result, and corrects it.

Label maps hold class indices, and ``VOID`` where the truth is unknown or nothing is painted.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy import ndimage

VOID = -1
STROKES_PER_CLASS = 3
CORRECTIONS_PER_IMAGE = 3
STROKE_LENGTH = 30
LEAST_AREA = 30
"""A class with fewer pixels in an image gets no first strokes there."""
COMFORTABLE_DEPTH = 6
"""The painter does not care how much further than this a stroke is from a border."""
CAUTION = 5
"""A cautious painter keeps so many pixels off outlines."""
HEADINGS = [(0, 1), (1, 1), (1, 0), (1, -1), (0, -1), (-1, -1), (-1, 0), (-1, 1)]


def off_outlines(truth: Any) -> Any:
    """Return the labels that a cautious painter would touch: of a thin structure, its middle."""
    paintable = np.full_like(truth, VOID)
    for label in np.unique(truth[truth != VOID]):
        distances = _distances(truth == label)
        deepest_nearby = ndimage.maximum_filter(distances, 2 * CAUTION + 1)
        is_deep = distances >= np.minimum(CAUTION, 0.8 * deepest_nearby)
        paintable[is_deep & (truth == label)] = label
    return paintable


def first_strokes(truth: Any, rng: np.random.Generator) -> Any:
    """Return some strokes in each class of an image, which prefer the insides of its regions."""
    strokes = np.full_like(truth, VOID)
    for label, area in zip(*np.unique(truth[truth != VOID], return_counts=True), strict=True):
        if area >= LEAST_AREA:
            depth = _depth(truth == label)
            odds = np.square(depth).ravel()
            for start in rng.choice(truth.size, STROKES_PER_CLASS, p=odds / odds.sum()):
                strokes[_brush(depth, int(start), rng) & (truth == label)] = label
    return strokes


def corrected(strokes: Any, truth: Any, shown: Any, rng: np.random.Generator) -> Any:
    """Return the strokes with one more in each of the most striking errors of ``shown``."""
    errors = sorted(_errors(truth, (shown != truth) & (strokes == VOID)), key=lambda e: -e[0])
    strokes = strokes.copy()
    for _, label, regions, number in errors[:CORRECTIONS_PER_IMAGE]:
        depth = _depth(regions == number)
        start = int(np.argmax(depth + rng.random(depth.shape) / 2))
        strokes[_brush(depth, start, rng) & (truth == label)] = label
    return strokes


def _errors(truth: Any, wrong: Any) -> Iterator[tuple[float, int, Any, int]]:
    """Yield each class's largest wrong regions. One is more striking if its class is small."""
    for label, area in zip(*np.unique(truth[truth != VOID], return_counts=True), strict=True):
        regions = ndimage.label(wrong & (truth == label), np.ones((3, 3)))[0]
        sizes = np.bincount(regions.ravel())[1:]
        for index in np.argsort(-sizes)[:CORRECTIONS_PER_IMAGE]:
            yield sizes[index] / np.sqrt(area), label, regions, index + 1


def _distances(region: Any) -> Any:
    return ndimage.distance_transform_edt(np.pad(region, 1))[(slice(1, -1),) * region.ndim]


def _depth(region: Any) -> Any:
    return np.minimum(_distances(region), COMFORTABLE_DEPTH)


def _brush(depth: Any, start: int, rng: np.random.Generator) -> Any:
    """Return a stroke three pixels wide, which follows the ridge of ``depth`` both ways."""
    padded, line = np.pad(depth, 1), np.zeros(np.add(depth.shape, 2), bool)
    origin = np.add(np.unravel_index(start, depth.shape), 1)
    line[tuple(origin)] = True
    headings = _walk(padded, line, origin, rng.permutation(len(HEADINGS)), rng)
    _walk(padded, line, origin, _near(headings[0] + len(HEADINGS) // 2), rng)
    return ndimage.binary_dilation(line[1:-1, 1:-1])


def _walk(depth: Any, line: Any, place: Any, options: Any, rng: np.random.Generator) -> list[int]:
    """Draw half a stroke into ``line``, and return its headings. The first option is ahead."""
    headings = []
    while len(headings) < STROKE_LENGTH // 2:
        targets = place + np.take(HEADINGS, options, axis=0)
        appeal = depth[tuple(targets.T)] + 0.35 * rng.random(len(options))
        appeal[0] += 0.3
        headings.append(int(options[appeal.argmax()]))
        place, options = targets[appeal.argmax()], _near(headings[-1])
        if not depth[tuple(place)]:
            break
        line[tuple(place)] = True
    return headings


def _near(heading: int) -> Any:
    return (heading + np.array([0, -1, 1])) % len(HEADINGS)
