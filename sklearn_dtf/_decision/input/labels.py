"""What the rule reads from ``y`` and ``sample_weight``, and the label of each column of ``X``."""

import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..._images.image import load_masked
from ..._images.label_style import count_contacts, no_contacts
from ..._images.named_columns import are_indices, notes_of
from ..._utils.labels import (
    check_classes,
    distinct_labels,
    encode_labels,
    read_labels,
    read_weights,
)
from .chunks import Chunk, cut, item_name, regions, without_axis
from .conversion import ONE_CHANNEL
from .marginals import MAX_CLASSES, Marginals

PIXELS_FOR_STYLE = 1 << 22
"""Enough to tell strokes from label maps."""
SHORTEST_SIDE = 16
"""A shorter axis is not mistaken for a side of an image."""


def true_indices(chunk: Chunk, marginals: Marginals, ignore_label: Any) -> NDArray[np.int16]:
    """Return each pixel's class index; for multilabel input, a row of 0 and 1 for each channel.

    Unlabelled pixels get -1.
    """
    assert chunk.y is not None
    labels, classes, name = chunk.pixels(chunk.y), np.arange(2), item_name(chunk.item, "y")
    if marginals.kind != "multilabel":
        labels, classes = labels[0], marginals.classes
    values, labelled = read_labels(labels, ignore_label, name)
    if labelled.all() and are_indices(classes) and _lie_within(values, len(classes)):
        return values.astype(np.int16)
    return encode_labels(values, labelled, classes, name).astype(np.int16)


def pixel_weights(chunk: Chunk) -> NDArray[np.float64] | None:
    if chunk.sample_weight is None:
        return None
    weights = chunk.pixels(chunk.sample_weight)[0]
    return np.array(read_weights(weights, weights.shape, item_name(chunk.item)))


def label_contacts(marginals: Marginals, ignore_label: Any) -> NDArray[np.float64]:
    """Return how the labelled pixels of the first label maps lie, as `style_of` reads it."""
    contacts, n_counted = no_contacts(), 0
    for name, labels in _label_maps(marginals):
        is_stack = marginals.is_array and labels.ndim > 2
        for image in map(np.squeeze, labels if is_stack else [labels]):
            image = image.reshape(-1, *image.shape[-2:]) if image.ndim > 3 else image
            for window in cut(image.shape, 1):
                values, labelled = read_labels(image[window], ignore_label, name)
                if labelled.any():
                    contacts += count_contacts(values, labelled)
                    n_counted += labelled.size
                if n_counted > PIXELS_FOR_STYLE:
                    return contacts
    return contacts


def name_classes(marginals: Marginals, classes: Any, ignore_label: Any) -> NDArray[Any]:
    """Return the label of each column: ``classes``, else those of X or y, else the indices."""
    classes = notes_of(marginals.X).classes if classes is None else classes
    n_columns = marginals.count_classes(marginals.first_array())
    if classes is not None:
        classes = check_classes(classes, ignore_label)
        if marginals.kind != "samples" and len(classes) != n_columns:
            raise ValueError(
                f"classes has {len(classes)} labels, but X has {n_columns} classes on class_axis="
                f"{marginals.class_axis}; expected one label for each."
            )
    elif marginals.kind == "samples":
        classes = _sampled_classes(marginals, ignore_label)
    elif marginals.kind == "multilabel":
        classes = np.arange(n_columns)
    else:
        classes = _classes_of_columns(
            n_columns, _labels_in_y(marginals, ignore_label), ignore_label
        )
        if marginals.kind == "logits" and marginals.y is None and n_columns <= MAX_CLASSES:
            _warn_of_class_axis(marginals)
    if len(classes) > MAX_CLASSES:
        raise ValueError(
            f"X has {len(classes)} classes, but the limit is {MAX_CLASSES}. Check class_axis."
        )
    return classes


def _classes_of_columns(n_columns: int, labels: list[Any], ignore_label: Any) -> NDArray[Any]:
    """Return the ``labels`` of y if there is one for each column, and otherwise the indices."""
    found = distinct_labels(np.concatenate(labels or [[]]))
    listed = found.tolist()
    others = [label for label in listed if label not in range(n_columns)]
    # In [0, 1, 3, 255], 255 may be the fourth class, or void while class 2 does not occur. But
    # [0, 255], [1, 2, 3] and [0, 1, 2, 4] are how masks are coded.
    is_known_coding = others == [n_columns] and not {0, n_columns - 1} <= set(listed)
    may_be_void = len(others) == 1 and n_columns > 2 and not is_known_coding
    if len(found) == n_columns and not may_be_void:
        return found
    if others:
        raise ValueError(
            f"y has {len(found)} labels, {listed[:20]}, but the {n_columns} columns of X are "
            f"numbered from 0 to {n_columns - 1}. If a label marks void, pass it as ignore_label, "
            "to every step of a pipeline. Otherwise pass the label of each column as classes, or "
            f"check class_axis. {ONE_CHANNEL if n_columns == 1 else ''}"
        )
    if ignore_label is not None and ignore_label in range(n_columns):
        raise ValueError(
            f"ignore_label={ignore_label!r} is never a class, but it is the index of one of the "
            f"{n_columns} columns of X. Pass the label of each column as classes."
        )
    return np.arange(n_columns)


def _sampled_classes(marginals: Marginals, ignore_label: Any) -> NDArray[Any]:
    """Return the labels that occur in the samples or in y."""
    found = _labels_in_y(marginals, ignore_label)
    found += [_distinct(chunk.values, None, item_name(chunk.item)) for chunk in marginals.keep()]
    classes = distinct_labels(np.concatenate(found))
    if classes.size == 0:
        raise ValueError("X has no pixels that are not masked, so its classes are not known.")
    if ignore_label is not None and ignore_label in classes.tolist():
        raise ValueError(
            f"The samples hold ignore_label={ignore_label!r}, which is never a class. Mask those "
            "pixels: np.ma.masked_equal(samples, ignore_label)."
        )
    return classes


def _labels_in_y(marginals: Marginals, ignore_label: Any) -> list[NDArray[Any]]:
    """Return the distinct labels of each part of y."""
    return [
        _distinct(labels[window], ignore_label, name)
        for name, labels in _label_maps(marginals)
        for window in cut(labels.shape, 1)
    ]


def _label_maps(marginals: Marginals) -> Iterator[tuple[str, NDArray[Any]]]:
    """Yield y in parts that fit in memory, with their names; of multilabel input, one channel."""
    if marginals.y is None:
        return
    for item in [None] if marginals.is_array else range(len(marginals)):
        array: Any = marginals.y if item is None else load_masked(marginals.y[item])
        for region in regions(array, None):
            labels = load_masked(array[(*region, ...)])
            if marginals.kind == "multilabel":
                labels = labels.take(0, axis=marginals.axis_of(labels, "y"))
            yield item_name(item, "y"), labels


def _distinct(labels: NDArray[Any], ignore_label: Any, name: str) -> NDArray[Any]:
    values, labelled = read_labels(labels, ignore_label, name)
    used = values.ravel() if labelled.all() else values[labelled]
    if _lie_within(used, MAX_CLASSES):  # Counting is faster than sorting.
        return np.flatnonzero(np.bincount(used.astype(np.intp))).astype(used.dtype)
    return distinct_labels(used)


def _lie_within(values: NDArray[Any], n: int) -> bool:
    """Tell whether ``values`` are integers from 0 to below ``n``."""
    return values.dtype.kind in "iu" and values.size > 0 and 0 <= values.min() <= values.max() < n


def _warn_of_class_axis(marginals: Marginals) -> None:
    """Warn if the class axis looks like a side of the images.

    Probabilities on the wrong axis do not sum to one, and labels do not match their shape, but
    logits alone give no such sign.
    """
    shape = tuple(marginals.first_array().shape)
    axis = marginals.axis_of(marginals.first_array())
    assert axis is not None
    sides = without_axis(shape, axis)[1 if marginals.is_array else 0 :]
    if shape[axis] < SHORTEST_SIDE or not sides:
        return
    # A real image has two sides, and then seldom twice as many classes as one of them is long.
    if min(sides) <= (2 * shape[axis] if len(sides) == 1 else shape[axis] / 2):
        warnings.warn(
            f"X holds logits of shape {shape}, and class_axis={marginals.class_axis} makes that "
            f"{shape[axis]} classes. If there are fewer, pass class_axis=1 for NCHW, or pass "
            "class_axis=0 for CHW and lists of them; for the logits of one class, add a last axis: "
            "X[..., None]. If that number is right, name the columns with classes.",
            UserWarning,
            stacklevel=6,
        )
