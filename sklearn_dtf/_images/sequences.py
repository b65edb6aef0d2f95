"""Tell one array from a sequence of arrays, without reading either."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import issparse

from .lazy import is_array, is_dask, is_lazy


def load(value: Any) -> NDArray[Any]:
    """Return ``value`` in memory: a view where it can be one, with its mask if it has one."""
    if is_dask(value):
        value = value.compute()  # The array protocol would drop the mask.
    elif hasattr(value, "detach"):
        value = value.detach()
        if "bfloat16" in str(value.dtype):  # NumPy has no such type.
            value = value.float()
    return value if isinstance(value, np.ma.MaskedArray) else np.asarray(value)


def as_batch(value: Any, name: str) -> tuple[Any, bool]:
    """Return ``value`` as something to index and slice, and whether it is one array.

    Nested lists of plain values are one array; a list of arrays is not, even if they would stack.
    """
    if issparse(value):
        raise TypeError(f"{name} is sparse, but dense data is required: pass {name}.toarray().")
    if isinstance(value, list | tuple):
        first = value
        while isinstance(first, list | tuple) and len(first):
            first = first[0]
        if np.ndim(first) > 0:
            return value, False
        try:
            return np.asarray(value), True
        except ValueError:
            return value, False
    if is_lazy(value):
        return value, False
    if isinstance(value, Iterable) and not hasattr(value, "__getitem__"):
        raise ValueError(
            f"{name} is a {type(value).__name__}, which cannot be indexed; expected an array, a "
            "list of arrays or a Dataset of them. From a DataLoader or a generator, collect a "
            "list with one array for each batch, or give the rule each batch with partial_fit."
        )
    if not is_array(value) or hasattr(value, "iloc"):
        value = load(value)
    if len(value.shape) == 0:
        raise ValueError(f"{name} must be an array or a sequence of arrays, got {value!r}.")
    holds_arrays = not is_array(value) and value.ndim == 1 and len(value) and np.ndim(value[0]) > 0
    return value, not holds_arrays


def length(batch: Any) -> int:
    """Return the number of items in a batch; some arrays have a shape but no ``len``."""
    return int(batch.shape[0]) if hasattr(batch, "shape") else len(batch)


def check_same_length(batch: Any, n_items: int, name: str, other: str) -> None:
    if length(batch) != n_items:
        raise ValueError(
            f"{name} has {length(batch)} items along its first axis, but {other} has {n_items}; "
            "expected one for each. Put a single image and its label map each in a list."
        )


def has_channel(found: tuple[int, ...], shape: tuple[int, ...]) -> bool:
    """Tell whether ``found`` is ``shape`` with one channel: last, first, or after a batch axis."""
    return found in ((*shape, 1), (1, *shape), (*shape[:1], 1, *shape[1:]))


def drop_channel(labels: NDArray[Any], shape: tuple[int, ...]) -> NDArray[Any]:
    """Return labels of ``shape`` with one channel as ``shape``, and any others as they are."""
    found = tuple(labels.shape)
    if not has_channel(found, shape):
        return labels
    axis = next(a for a in (len(shape), 0, 1) if found == (*shape[:a], 1, *shape[a:]))
    return labels[(slice(None),) * axis + (0, ...)]
