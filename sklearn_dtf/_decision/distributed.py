"""Decisions on Dask arrays, as Dask arrays."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from .._images.lazy import is_dask_array
from .input.marginals import Marginals


def is_on_dask(X: Any) -> bool:
    """Tell whether ``X`` is a Dask array, or a list of them."""
    return all(map(is_dask_array, X if isinstance(X, list | tuple) else [X]))


def decide_lazily(transform: Callable[[Any], Any], marginals: Marginals) -> Any:
    """Return ``transform`` of each chunk, cut so that it has all classes, or whole images."""
    if marginals.is_array:
        return _map_chunks(transform, marginals.X, marginals, "X")
    alone = partial(_as_only_item, transform)
    return [_map_chunks(alone, X, marginals, f"image {i} of X") for i, X in enumerate(marginals.X)]


def as_dask_arrays(labels: Any) -> Any:
    from dask.array import from_array

    if isinstance(labels, list):
        return [as_dask_arrays(item) for item in labels]
    return from_array(labels, name=False, asarray=False)


def _map_chunks(transform: Callable[[Any], Any], X: Any, marginals: Marginals, name: str) -> Any:
    assert marginals.classes is not None
    axis = marginals.check_array(X, name)
    whole = range(marginals.is_array, X.ndim) if marginals.by_image else {axis} - {None}
    X = X.rechunk({index: -1 if index in whole else None for index in range(X.ndim)})
    multilabel = marginals.kind == "multilabel"
    drop_axis = [] if multilabel or axis is None else [axis]
    dtype = bool if multilabel else marginals.classes.dtype
    meta = np.empty((0,) * (X.ndim - len(drop_axis)), dtype=dtype)
    return X.map_blocks(transform, drop_axis=drop_axis, dtype=dtype, meta=meta)


def _as_only_item(transform: Callable[[Any], Any], chunk: Any) -> Any:
    return transform([chunk])[0]
