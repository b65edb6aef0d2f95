"""What a field tells the next step of a pipeline, along with its marginals.

A pipeline hands one object from step to step, and it must stay the array or list that users expect.
So the record is attached to it. What is cut or computed from that object has no record, since its
columns may be others.
"""

import copy
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .sequences import LazySequence, is_dask_array

KEY = "_sklearn_dtf_notes"


class Notes(NamedTuple):
    """What the marginals alone do not show. The defaults leave it to their reader."""

    classes: NDArray[Any] | None = None
    """The label of each column."""
    label_style: str = "auto"
    """How the user says that the labels were made."""


class _NotedList(list[Any]):
    pass


class _NotedArray(np.ndarray[Any, Any]):
    def __reduce_ex__(self, protocol: Any) -> Any:
        return with_notes, (self.view(np.ndarray), *notes_of(self))

    def __array_wrap__(self, array: Any, context: Any = None, return_scalar: bool = False) -> Any:
        return array[()] if return_scalar else array.view(np.ndarray)


class _NotedMaskedArray(np.ma.MaskedArray[Any, Any]):
    def __reduce_ex__(self, protocol: Any) -> Any:
        return with_notes, (self.view(np.ma.MaskedArray), *notes_of(self))


def with_notes(marginals: Any, classes: NDArray[Any] | None, label_style: str = "auto") -> Any:
    """Return the same marginals, not copied, from which `notes_of` reads the other arguments.

    They are a stack, masked or not, a list, a lazy sequence or a Dask array. They come back as they
    are if their columns are labelled by their indices, and no style is given.
    """
    if (classes is None or are_indices(classes)) and label_style == "auto":
        return marginals
    noted: Any
    if is_dask_array(marginals):
        noted = marginals.map_blocks(np.asanyarray, dtype=marginals.dtype)
    elif isinstance(marginals, LazySequence):
        noted = copy.copy(marginals)
    elif isinstance(marginals, np.ndarray):
        noted = marginals.view(_NotedMaskedArray if np.ma.isMA(marginals) else _NotedArray)
    else:
        noted = _NotedList(marginals)
    _attributes(noted)[KEY] = Notes(classes, label_style)
    return noted


def notes_of(X: Any) -> Notes:
    """Return what `with_notes` attached to ``X``."""
    return _attributes(X).get(KEY, Notes())


def are_indices(classes: NDArray[Any]) -> bool:
    """Tell whether each class's label is its index."""
    return classes.dtype.kind in "iu" and bool((classes == np.arange(len(classes))).all())


def _attributes(X: Any) -> dict[str, Any]:
    if is_dask_array(X):
        # A pickle of the array drops its attributes, but keeps the layers of its graph.
        return X.dask.layers[X.name].collection_annotations or {}
    return getattr(X, "__dict__", {})
