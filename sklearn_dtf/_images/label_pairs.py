"""True and predicted label maps, read side by side and counted.

Maps that would get a score, but a meaningless one, are refused.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_matrix
from scipy.sparse.csgraph import maximum_bipartite_matching

from .._utils.labels import distinct_labels, read_labels, read_object_numbers, read_weights
from .._utils.wording import image_name
from .image import load_masked
from .sequences import (
    as_batch,
    check_same_length,
    drop_channel,
    has_channel,
    is_elsewhere,
    length,
    load,
)

PIXELS_AT_ONCE = 1 << 21

# For each label, the weight of its pixels in both maps, in the truth and in the prediction.
Counts = dict[Any, NDArray[np.float64]]

BRIGHT = 64
"""A palette has values from here on, which the indices of classes seldom reach."""
WHITE = (255, 65535)
ENOUGH_PIXELS = 16
"""Fewer may be one-hot, or seem to be coded differently, by chance."""


@dataclass(frozen=True)
class Pairs:
    """Each pair of a true and a predicted label that occurs, and the weight of its pixels."""

    true: NDArray[Any]
    predicted: NDArray[Any]
    sizes: NDArray[np.float64]

    @classmethod
    def of(cls, true: NDArray[Any], predicted: NDArray[Any], sizes: NDArray[Any]) -> "Pairs":
        """Return the pairs, with the sizes of equal ones added up."""
        rows, columns = distinct_labels(true), distinct_labels(predicted)
        cells = np.searchsorted(rows, true) * len(columns) + np.searchsorted(columns, predicted)
        found = np.unique(cells)
        totals = np.bincount(np.searchsorted(found, cells), sizes).astype(np.float64)
        return cls(rows[found // len(columns)], columns[found % len(columns)], totals)

    def __add__(self, other: "Pairs") -> "Pairs":
        if not (len(self.sizes) and len(other.sizes)):
            return self if len(self.sizes) else other
        return Pairs.of(
            np.concatenate([self.true, other.true]),
            np.concatenate([self.predicted, other.predicted]),
            np.concatenate([self.sizes, other.sizes]),
        )

    def counts(self, ignore_label: Any) -> Counts:
        is_class = read_labels(self.predicted, ignore_label, "y_pred")[1]
        counts: Counts = {}
        for column, (found, chosen) in enumerate(
            [(self.true, self.true == self.predicted), (self.true, ...), (self.predicted, is_class)]
        ):
            labels, index = np.unique(found[chosen], return_inverse=True)
            totals = np.bincount(index, self.sizes[chosen], len(labels))
            for label, total in zip(labels.tolist(), totals, strict=True):
                counts.setdefault(label, np.zeros(3))[column] = total
        return counts

    def check_coding(self, ignore_label: Any, declared: Any) -> None:
        kept = read_labels(self.predicted, ignore_label, "y_pred")[1]
        check_same_coding(self.true[kept], self.predicted[kept], self.sizes[kept], declared)


NO_PAIRS = Pairs(np.empty(0), np.empty(0), np.empty(0))


def count_pairs(
    y_true: Any, y_pred: Any, sample_weight: Any, ignore_label: Any, *, by_image: bool
) -> Iterator[tuple[Pairs, float]]:
    """Yield what ``count_pair`` returns for each image, or for parts that add up to the batch."""
    y_true, true_is_array = as_batch(y_true, "y_true")
    y_pred, pred_is_array = as_batch(y_pred, "y_pred")
    n_items = length(y_true)
    check_same_length(y_pred, n_items, "y_pred", "y_true")
    weights_are_array = True
    if sample_weight is not None:
        sample_weight, weights_are_array = as_batch(sample_weight, "sample_weight")
        check_same_length(sample_weight, n_items, "sample_weight", "y_true")
    stacked = true_is_array and pred_is_array
    if by_image and stacked and len(y_true.shape) < 3:
        raise ValueError(
            f"scope='image' scores each item of the first axis, but y_true has shape "
            f"{tuple(y_true.shape)}. Put a single label map in a list: [y_true], [y_pred]."
        )
    if by_image or not (stacked and weights_are_array):
        for index in range(n_items):
            weights = None if sample_weight is None else sample_weight[index]
            name = image_name(index)
            truth, predicted = load_masked(y_true[index]), load(y_pred[index])
            _check_maps(truth, predicted, ignore_label, name, is_stack=False)
            yield count_pair(truth, predicted, weights, ignore_label, name)
        return
    _check_shapes(tuple(y_true.shape), tuple(y_pred.shape), "the batch")
    step = max(1, PIXELS_AT_ONCE // max(1, math.prod(y_true.shape[1:])))
    in_memory = not (is_elsewhere(y_true) or is_elsewhere(y_pred))
    if in_memory:  # Whole, since the first axis may be that of channels.
        _check_maps(load_masked(y_true), load(y_pred), ignore_label, "the batch", is_stack=True)
    for start in range(0, n_items, step):
        part = slice(start, start + step)
        truth, predicted = load_masked(y_true[part]), load(y_pred[part])
        if not in_memory:
            _check_maps(truth, predicted, ignore_label, "the batch", is_stack=True)
        weights = None if sample_weight is None else load(sample_weight[part])
        if weights is not None and weights.ndim == 1:
            shape = drop_channel(truth, predicted.shape).shape
            weights = np.ma.filled(weights, 0).reshape((-1,) + (1,) * (len(shape) - 1))
            weights = np.broadcast_to(weights, shape)
        yield count_pair(truth, predicted, weights, ignore_label, "the batch")


def count_pair(
    truth: Any, predicted: Any, weights: Any, ignore_label: Any, name: str
) -> tuple[Pairs, float]:
    """Return the pairs of two maps in memory, and the mean weight of the pixels that are scored."""
    truth = drop_channel(truth, predicted.shape)
    predicted = drop_channel(predicted, truth.shape)
    true_values, scored = read_labels(truth, ignore_label, f"y_true of {name}")
    values, _ = read_labels(predicted, ignore_label, f"y_pred of {name}")
    scored = scored & ~np.ma.getmaskarray(predicted)
    n_scored = int(np.count_nonzero(scored))
    if weights is not None:
        weights = read_weights(drop_channel(load(weights), truth.shape), truth.shape, name)[scored]
    if n_scored == 0:
        return NO_PAIRS, 0.0
    true_values, values = true_values[scored], values[scored]
    if isinstance(true_values[0], str | bytes) != isinstance(values[0], str | bytes):
        raise ValueError(
            f"In {name}, y_true has labels like {true_values[:1].tolist()} and y_pred like "
            f"{values[:1].tolist()}; expected numbers in both or strings in both."
        )

    # Label maps are mostly long runs of one pair, so the runs are counted and not the pixels.
    changes = (true_values[1:] != true_values[:-1]) | (values[1:] != values[:-1])
    starts = np.flatnonzero(np.concatenate([[True], changes]))
    sizes = (
        np.diff(starts, append=n_scored) if weights is None else np.add.reduceat(weights, starts)
    )
    return Pairs.of(true_values[starts], values[starts], sizes), float(sizes.sum()) / n_scored


def count_objects(truth: Any, predicted: Any, threshold: float, name: str) -> tuple[int, int, int]:
    """Return how many objects of two maps match, and how many the true and the predicted hold."""
    truth = read_object_numbers(load_masked(truth), None, f"y_true of {name}")
    predicted = read_object_numbers(load(predicted), None, f"y_pred of {name}")
    _check_shapes(truth.shape, predicted.shape, name)
    # Unlabelled pixels count as the true object -1, which sorts first.
    pairs, _ = count_pair(truth.filled(-1), predicted, None, None, name)
    true_numbers, rows = np.unique(pairs.true, return_inverse=True)
    numbers, columns = np.unique(pairs.predicted, return_inverse=True)
    labelled_sizes = np.where(pairs.true < 0, 0, pairs.sizes)
    areas = np.bincount(columns, labelled_sizes)
    is_scored = (numbers > 0) & (2 * areas >= np.bincount(columns, pairs.sizes))
    unions = np.bincount(rows, pairs.sizes)[rows] + areas[columns] - labelled_sizes
    close = (pairs.true > 0) & is_scored[columns] & (pairs.sizes > threshold * unions)
    places = rows[close].astype(np.int32), columns[close].astype(np.int32)
    graph = csr_matrix((pairs.sizes[close], places), shape=(len(true_numbers), len(numbers)))
    n_matched = np.count_nonzero(maximum_bipartite_matching(graph) >= 0)
    return int(n_matched), int(np.count_nonzero(true_numbers > 0)), int(is_scored.sum())


def _check_maps(
    truth: NDArray[Any], predicted: NDArray[Any], ignore_label: Any, name: str, *, is_stack: bool
) -> None:
    _check_shapes(truth.shape, predicted.shape, name)
    check_no_channels(truth, ignore_label, f"In {name}, y_true", is_stack=is_stack)
    check_no_channels(predicted, ignore_label, f"In {name}, y_pred", is_stack=is_stack)


def _check_shapes(truth: tuple[int, ...], predicted: tuple[int, ...], name: str) -> None:
    if truth != predicted and not (has_channel(truth, predicted) or has_channel(predicted, truth)):
        raise ValueError(
            f"In {name}, y_true has shape {truth} and y_pred {predicted}; expected the same shape, "
            "with one label per pixel. Turn colours, one-hot channels or probabilities into labels "
            "first, and resize a smaller prediction."
        )


def check_no_channels(maps: NDArray[Any], ignore_label: Any, name: str, *, is_stack: bool) -> None:
    """Refuse one-hot and colour maps. ``maps`` is one item of a list, or else a whole array."""
    values, shape = np.ma.getdata(maps), maps.shape
    if values.dtype.kind not in "biuf":
        return
    for axis in _channel_axes(shape, is_stack):
        channels = np.moveaxis(values, axis, 0)
        if _is_one_hot(channels[:, :1]) and _is_one_hot(channels):
            kind, remedy = "one-hot", f"Take argmax(axis={axis}) first"
        elif (axis or not is_stack) and _is_one_hot_in_part(channels):
            kind = "one-hot, without a channel for the background or the void"
            remedy = f"Add that channel, and take argmax(axis={axis})"
        elif _is_colour(values, axis, ignore_label, is_stack):
            kind, remedy = "RGB colours", "Turn colours into labels, as load_folder(palette=) does"
        else:
            continue
        raise ValueError(
            f"{name} has shape {shape} and seems to be {kind}, with channels on axis {axis}; "
            f"expected one label per pixel. {remedy}. If these are labels, flatten both maps."
        )


def _channel_axes(shape: tuple[int, ...], is_stack: bool) -> list[int]:
    """Return the axes that are placed and sized as channels are."""
    ndim = len(shape)
    if ndim == 2 and is_stack:  # The rows of a table.
        axes = [1] if 4 * shape[1] <= shape[0] else []
    elif ndim == 3:
        axes = [a for a in (0, 2) if shape[a] < min(shape[1], shape[2 - a])]
    else:
        axes = [int(is_stack), ndim - 1] if ndim > 3 else []
    return [a for a in axes if shape[a] > 1 and math.prod(shape) >= ENOUGH_PIXELS * shape[a]]


def _is_one_hot(channels: NDArray[Any]) -> bool:
    return bool(((np.count_nonzero(channels, axis=0) == 1) & (channels.sum(axis=0) == 1)).all())


def _is_one_hot_in_part(channels: NDArray[Any]) -> bool:
    """Tell whether channels of 0 and 1 never overlap, as the slices of a volume would."""
    if channels.min() < 0 or channels.max() != 1:
        return False
    counts = np.count_nonzero(channels, axis=0)
    if counts.max() > 1 or counts.sum() < max(4 * ENOUGH_PIXELS, counts.size / 20):
        return False
    return sum(channel.any() for channel in channels) > 1 and bool(np.isin(channels, (0, 1)).all())


def _is_colour(values: NDArray[Any], axis: int, ignore_label: Any, is_stack: bool) -> bool:
    if axis == values.ndim - 1:
        is_image = values.ndim > 2 and min(values.shape[-3:-1]) > 4
        return is_image and values.shape[axis] in (3, 4) and values.max() >= BRIGHT
    if values.shape[axis] != 3 or values.ndim != 3 + is_stack:
        return False
    # These may be three slices of a volume, but those would mostly agree.
    low, high = values.min(axis), values.max(axis)
    bright = (high >= BRIGHT) & (high != ignore_label)
    return bool(np.count_nonzero(bright & (low != high)) > 0.9 * np.count_nonzero(bright))


def check_same_coding(
    true: NDArray[Any], predicted: NDArray[Any], sizes: NDArray[Any], declared: Any
) -> None:
    """Refuse 0/255 beside 0/1, and the indices of columns beside the labels that they stand for.

    The arrays are the pairs of labels that occur, and their areas. One class taken for another
    must still be scored, so only plain cases are refused, and none whose labels are all
    ``declared``.
    """
    if true.dtype.kind not in "biuf" or not len(true):
        return
    found = [np.unique(true).tolist(), np.unique(predicted).tolist()]
    if declared is not None and {*found[0], *found[1]} <= set(declared):
        return
    if _is_coded(true, predicted, sizes) or _is_coded(predicted, true, sizes):
        raise ValueError(
            f"The true labels are {found[0][:20]} and the predicted ones {found[1][:20]}: the two "
            "seem to code their classes differently. Convert one, as in classes[indices] or "
            "mask > 0, and pass a void label as ignore_label. If all of these are different "
            "classes, list them: as labels for a metric, as classes for a rule."
        )


def _is_coded(codes: NDArray[Any], indices: NDArray[Any], sizes: NDArray[Any]) -> bool:
    """Tell whether ``indices`` count the labels of ``codes``."""
    labels, ranks = np.unique(codes, return_inverse=True)
    used = np.unique(indices)
    if used[0] < 0 or not 0 < used[-1] < max(len(labels), 2):
        return False
    shared = np.intersect1d(labels, used)
    if labels[-1] in WHITE and not shared.any():
        return True
    moved = (ranks != codes) & np.isin(ranks, used)
    # One class in the place of another is a mistake of the model, unless its label is no index.
    is_plain = len(np.unique(ranks[moved])) > 1 or any(not 0 <= c < BRIGHT for c in codes[moved])
    if not is_plain or sizes[moved].sum() < 4 * ENOUGH_PIXELS:
        return False
    return not len(shared) or sizes[moved & (ranks == indices)].sum() > sizes[moved].sum() / 2
