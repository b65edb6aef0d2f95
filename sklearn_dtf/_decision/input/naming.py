"""The label of each column of marginals."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..._images.named_columns import notes_of
from ..._validation.labels import check_classes, distinct_labels
from .aligned import Aligned
from .conversion import ONE_CHANNEL
from .marginals import MAX_CLASSES, Marginals


def name_classes(marginals: Marginals, classes: Any, y: Aligned | None, ignore_label: Any) -> None:
    """Set ``marginals.classes``: ``classes``, else those of ``X`` or ``y``, else the indices."""
    classes = notes_of(marginals.X).classes if classes is None else classes
    n_columns = None if marginals.kind == "samples" else marginals.count_classes()
    if classes is not None:
        named = check_classes(classes, ignore_label)
        if n_columns not in (None, len(named)):
            raise ValueError(
                f"classes has {len(named)} labels, but X has {n_columns} classes on class_axis="
                f"{marginals.class_axis}; expected one label for each."
            )
    elif n_columns is None:
        named = marginals.sampled_labels()
        if y is not None:
            named = distinct_labels(np.concatenate([named, y.distinct(ignore_label)]))
        if named.size == 0:
            raise ValueError("X has no pixels that are not masked, so its classes are not known.")
        if ignore_label is not None and ignore_label in named.tolist():
            raise ValueError(
                f"The samples hold ignore_label={ignore_label!r}, which is never a class. Mask "
                "those pixels: np.ma.masked_equal(samples, ignore_label)."
            )
    elif marginals.kind == "multilabel":
        named = np.arange(n_columns)
    else:
        marginals.warn_of_axis()
        labels = np.empty(0) if y is None else y.distinct(ignore_label)
        named = labels if len(labels) == n_columns else _indices(n_columns, labels, ignore_label)
    if len(named) > MAX_CLASSES:
        raise ValueError(f"There are {len(named)} classes, but the limit is {MAX_CLASSES}.")
    marginals.classes = named


def _indices(n_columns: int, labels: NDArray[Any], ignore_label: Any) -> NDArray[np.intp]:
    if not set(labels.tolist()) <= set(range(n_columns)):
        remedy = "If one of them marks void, pass it as ignore_label, to every step of a pipeline."
        if len(labels) < n_columns:
            remedy = f"Pass the label of each column as classes, or check class_axis. {remedy}"
        elif n_columns == 1:
            remedy = ONE_CHANNEL
        raise ValueError(
            f"y has {len(labels)} labels, {labels[:20].tolist()}, but X has {n_columns} classes on "
            f"its class axis. {remedy}"
        )
    if ignore_label is not None and ignore_label in range(n_columns):
        raise ValueError(
            f"ignore_label={ignore_label!r} is never a class, but it is the index of one of the "
            f"{n_columns} columns of X. Pass the label of each column as classes."
        )
    return np.arange(n_columns)
