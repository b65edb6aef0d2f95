"""Arrays and sequences of them, which may not be in memory: telling them apart, and loading."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import issparse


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


def is_lazy(value: Any) -> bool:
    """Tell whether ``value`` is a sequence that may read an item each time it is indexed."""
    if isinstance(value, list | tuple | str | bytes | dict) or hasattr(value, "__array__"):
        return False
    return hasattr(value, "__len__") and hasattr(value, "__getitem__") and not is_array(value)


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


def count_items(sequence: Any, name: str) -> int:
    try:
        if isinstance(sequence, str | bytes | Mapping) or not hasattr(sequence, "__getitem__"):
            raise TypeError("not a sequence")
        return length(sequence)
    except (TypeError, IndexError) as error:
        raise ValueError(
            f"{name} must be a list, an array or another sequence with one item for each image, "
            f"got {type(sequence).__name__}. Pass a single item in a list."
        ) from error


def item_at(sequence: Any, index: int) -> Any:
    """Return an item; that of a stack on disk stays there."""
    is_stored = is_elsewhere(sequence) and not is_dask(sequence)  # As in Zarr or HDF5.
    if is_array(sequence) and is_stored and len(sequence.shape) > 1:
        return _Layer(sequence, index)
    return getattr(sequence, "iloc", sequence)[index]


class _Layer:
    """One item of a Zarr or HDF5 stack, of which indexing the stack would make a whole copy."""

    def __init__(self, stack: Any, index: int) -> None:
        self._stack, self._index = stack, index
        self.shape, self.dtype = tuple(stack.shape[1:]), np.dtype(stack.dtype)

    def __getitem__(self, window: tuple[slice, ...]) -> Any:
        return self._stack[(self._index, *window)]

    def __setitem__(self, window: tuple[slice, ...], values: NDArray[Any]) -> None:
        self._stack[(self._index, *window)] = values
