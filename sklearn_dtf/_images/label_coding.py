"""Refuse maps that would get a score, but a meaningless one."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

BRIGHT = 64
"""A palette has values from here on, which the indices of classes seldom reach."""
WHITE = (255, 65535)
ENOUGH_PIXELS = 16
"""Fewer may be one-hot, or seem to be coded differently, by chance."""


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
