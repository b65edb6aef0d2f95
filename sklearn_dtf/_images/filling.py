"""The value that masked labels are filled with."""

from typing import Any

import numpy as np
from numpy.typing import NDArray


def void_label(classes: NDArray[Any], ignore_label: Any) -> Any:
    """Return ``ignore_label``; without one, for integers, -1 or the largest that is no class.

    NumPy's own choice is 63 for bytes, which passes for a class.
    """
    if ignore_label is not None or classes.dtype.kind not in "iu":
        return ignore_label
    first = -1 if classes.dtype.kind == "i" else np.iinfo(classes.dtype).max
    free = set(range(first, first - len(classes) - 1, -1)) - set(classes.tolist())
    return max(free)


def with_fill_value(labels: NDArray[Any], fill_value: Any) -> NDArray[Any]:
    """Put ``fill_value`` under the mask of labels, if any; their type grows to hold it."""
    if fill_value is None or not np.ma.isMaskedArray(labels):
        return labels
    dtype = labels.dtype
    if not can_hold(dtype, fill_value):
        dtype = np.promote_types(dtype, np.min_scalar_type(fill_value))
        if (dtype.kind in "US") != (labels.dtype.kind in "US") or not can_hold(dtype, fill_value):
            dtype = np.dtype(object)  # A word among numbers, or a number among words.
    values = np.ma.filled(labels.astype(dtype), fill_value)
    return np.ma.MaskedArray(values, np.ma.getmask(labels), fill_value=fill_value)


def can_hold(dtype: np.dtype[Any], value: Any) -> bool:
    if value is None or isinstance(value, str | bytes) != (dtype.kind in "US"):
        return value is not None and dtype.kind == "O"
    if value != value:
        return dtype.kind == "f"
    return bool(np.asarray(value).astype(dtype).item() == value)
