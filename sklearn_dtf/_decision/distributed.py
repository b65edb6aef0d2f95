"""Decisions on a Dask array, as a Dask array."""

from typing import Any

import numpy as np

from .input.marginals import Marginals


def is_dask_array(value: Any) -> bool:
    return hasattr(value, "__dask_graph__") and hasattr(value, "rechunk")


def decide_lazily(transform: Any, marginals: Marginals) -> Any:
    """Return ``transform`` of each chunk, cut so that it has all classes, or whole images."""
    X = marginals.X
    assert marginals.classes is not None
    axis = marginals.check_array(X)
    whole = range(1, X.ndim) if marginals.by_image else [] if axis is None else [axis]
    X = X.rechunk({**dict.fromkeys(range(X.ndim), None), **dict.fromkeys(whole, -1)})
    multilabel = marginals.kind == "multilabel"
    drop_axis = [] if multilabel or axis is None else [axis]
    dtype = bool if multilabel else marginals.classes.dtype
    meta = np.empty((0,) * (X.ndim - len(drop_axis)), dtype=dtype)
    return X.map_blocks(transform, drop_axis=drop_axis, dtype=dtype, meta=meta)


def as_dask_array(labels: Any) -> Any:
    from dask.array import from_array

    return from_array(labels, name=False, asarray=False)
