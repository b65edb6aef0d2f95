"""Sequences that compute an item when it is indexed, and the tests for what is not in memory."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np


class LazySequence(Sequence[Any]):
    """The items ``read(0)``, ``read(1)``, ..., read anew at each access.

    It has a ``shape`` and stays lazy under ``sequence[indices]`` and ``sequence[indices, ...]``,
    which keeps scikit-learn's splitters from reading it whole.
    """

    def __init__(self, read: Callable[[int], Any], indices: Any) -> None:
        self._read = read
        self._indices = np.asarray(indices, dtype=np.intp)

    @property
    def shape(self) -> tuple[int]:
        return (len(self),)

    def __len__(self) -> int:
        return len(self._indices)

    def __iter__(self) -> Iterator[Any]:
        # The inherited iterator would take an IndexError inside `read` for the end.
        return (self._read(int(index)) for index in self._indices)

    def __getitem__(self, key: Any) -> Any:
        if isinstance(key, tuple) and len(key) == 2 and key[1] is Ellipsis:
            key = key[0]
        chosen = self._indices[key]
        return self._read(int(chosen)) if chosen.ndim == 0 else LazySequence(self._read, chosen)

    def __repr__(self) -> str:
        return f"<lazy sequence of {len(self)} items>"


def is_array(value: Any) -> bool:
    """Tell whether ``value`` is one array (NumPy, Dask, Zarr, a tensor) and not a list of them."""
    dtype = getattr(value, "dtype", None)
    return hasattr(value, "shape") and dtype is not None and dtype != np.dtype(object)


def is_dask(value: Any) -> bool:
    """Tell whether ``value`` is a graph of tasks; an xarray has the method even when it is not."""
    return hasattr(value, "__dask_graph__") and value.__dask_graph__() is not None


def is_dask_array(value: Any) -> bool:
    """Tell whether ``value`` is Dask's own array, and not a wrapper or a data frame."""
    return is_dask(value) and hasattr(value, "rechunk")


def is_elsewhere(value: Any) -> bool:
    """Tell whether ``value`` is an array that reads or computes the part that is indexed."""
    return hasattr(value, "chunks") and hasattr(value, "shape")


def is_stored(value: Any) -> bool:
    """Tell whether ``value`` is an array like Zarr's or HDF5's, which reads what is indexed."""
    return is_elsewhere(value) and not is_dask(value)


def is_lazy(value: Any) -> bool:
    """Tell whether ``value`` is a sequence that may read an item each time it is indexed."""
    if isinstance(value, list | tuple | str | bytes | dict) or hasattr(value, "__array__"):
        return False
    return hasattr(value, "__len__") and hasattr(value, "__getitem__") and not is_array(value)
