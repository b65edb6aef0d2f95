"""Marginals that tell the next step of a pipeline the label of each column.

Only the object that `with_classes` returns has the labels. What is cut or computed from it has
none, since its columns may be others.
"""

import copy
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .lazy import LazySequence, is_dask_array

KEY = "_column_classes"


class _NamedList(list[Any]):
    pass


class _NamedArray(np.ndarray[Any, Any]):
    def __reduce_ex__(self, protocol: Any) -> Any:
        return with_classes, (self.view(np.ndarray), classes_of(self))

    def __array_wrap__(self, array: Any, context: Any = None, return_scalar: bool = False) -> Any:
        return array[()] if return_scalar else array.view(np.ndarray)


class _NamedMaskedArray(np.ma.MaskedArray[Any, Any]):
    def __reduce_ex__(self, protocol: Any) -> Any:
        return with_classes, (self.view(np.ma.MaskedArray), classes_of(self))


def with_classes(marginals: Any, classes: NDArray[Any] | None) -> Any:
    """Return the same marginals, not copied, from which `classes_of` reads ``classes``.

    They are a stack, masked or not, a list, a lazy sequence or a Dask array. Columns that are
    labelled by their indices need no names, and are returned as they are.
    """
    if classes is None or are_indices(classes):
        return marginals
    named: Any
    if is_dask_array(marginals):
        # A pickle of the array drops its attributes, but keeps the layers of its graph.
        named = marginals.map_blocks(np.asanyarray, dtype=marginals.dtype)
        _notes(named)[KEY] = classes
        return named
    if isinstance(marginals, LazySequence):
        named = copy.copy(marginals)
    elif isinstance(marginals, np.ndarray):
        named = marginals.view(_NamedMaskedArray if np.ma.isMA(marginals) else _NamedArray)
    else:
        named = _NamedList(marginals)
    _notes(named)[KEY] = classes
    return named


def classes_of(X: Any) -> NDArray[Any] | None:
    """Return the labels that `with_classes` gave the columns of ``X``, or None."""
    classes: NDArray[Any] | None = _notes(X).get(KEY)
    return classes


def are_indices(classes: NDArray[Any]) -> bool:
    """Tell whether each class's label is its index."""
    return classes.dtype.kind in "iu" and bool((classes == np.arange(len(classes))).all())


def _notes(X: Any) -> Any:
    if is_dask_array(X):
        return X.dask.layers[X.name].collection_annotations or {}
    return getattr(X, "__dict__", {})
