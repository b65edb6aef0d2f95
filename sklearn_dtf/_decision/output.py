"""The decisions of the chunks put together: as NumPy arrays, or lazily on Dask."""

from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._images.named_columns import are_indices
from .._images.sequences import is_dask_array
from .._utils.labels import void_label, with_fill_value
from .input.chunks import Chunk, item_name
from .input.marginals import Marginals

Decided = tuple[Chunk, NDArray[Any]]
"""A chunk and its class indices, of shape (n_pixels,); for multilabel input, booleans of shape
(n_channels, n_pixels)."""


def assemble(decided: Iterable[Decided], marginals: Marginals, ignore_label: Any) -> Any:
    """Return an array for an array, and otherwise a list. Masked labels fill with no class."""
    classes, multilabel = marginals.classes, marginals.kind == "multilabel"
    results: dict[int | None, Any] = {}  # with their columns first, as in a chunk
    for chunk, labels in decided:
        n_columns = len(classes) if multilabel else 1
        if chunk.item not in results:
            dtype = bool if multilabel else classes.dtype
            results[chunk.item] = np.zeros((n_columns, *chunk.item_shape), dtype)
        if not (multilabel or are_indices(classes)):
            labels = classes[labels]
        if chunk.has_data is not None:
            results[chunk.item] = np.ma.asarray(results[chunk.item])
            with_gaps = np.ma.array(
                np.zeros((n_columns, chunk.has_data.size), labels.dtype), mask=True
            )
            with_gaps[:, chunk.has_data] = labels
            labels = with_gaps
        results[chunk.item][:, *chunk.window] = labels.reshape(n_columns, *chunk.values.shape[1:])
    if not any(result.size for result in results.values()):
        raise ValueError("X has no pixels; expected at least one.")
    if multilabel:
        arrays = [
            np.moveaxis(result, 0, marginals.class_axis).copy() for result in results.values()
        ]
    else:
        void = void_label(classes, ignore_label)
        arrays = [with_fill_value(result[0, ...], void) for result in results.values()]
    return arrays[0] if marginals.is_array else arrays


def is_on_dask(X: Any) -> bool:
    """Tell whether ``X`` is a Dask array, or a list of them."""
    return all(map(is_dask_array, X if isinstance(X, list | tuple) else [X]))


def decide_lazily(transform: Callable[[Any], Any], marginals: Marginals) -> Any:
    """Return ``transform`` of each of Dask's chunks, cut to have all classes, or whole images."""
    if marginals.is_array:
        return _map_blocks(transform, marginals.X, marginals, None)
    alone = partial(_as_only_item, transform)
    return [_map_blocks(alone, array, marginals, item) for item, array in enumerate(marginals.X)]


def as_dask_arrays(labels: Any) -> Any:
    from dask.array import from_array

    if isinstance(labels, list):
        return [as_dask_arrays(item) for item in labels]
    return from_array(labels, name=False, asarray=False)


def _map_blocks(
    transform: Callable[[Any], Any], X: Any, marginals: Marginals, item: int | None
) -> Any:
    marginals.count_classes(X, item_name(item))
    axis, multilabel = marginals.axis_of(X), marginals.kind == "multilabel"
    uncut = range(1 if item is None else 0, X.ndim) if marginals.by_image else [axis]
    X = X.rechunk({index: -1 if index in uncut else None for index in range(X.ndim)})
    drop_axis = [] if multilabel or axis is None else [axis]
    dtype = bool if multilabel else marginals.classes.dtype
    meta = np.empty((0,) * (X.ndim - len(drop_axis)), dtype=dtype)
    return X.map_blocks(transform, drop_axis=drop_axis, dtype=dtype, meta=meta)


def _as_only_item(transform: Callable[[Any], Any], array: Any) -> Any:
    return transform([array])[0]
