"""Plain tables: rows without neighbours, held as one chain whose channels are the columns."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_consistent_length, column_or_1d, validate_data

from .._utils.labels import read_weights
from .image import as_source
from .sequences import is_array, item_at


def _item_shape(sequence: Any) -> tuple[int, ...]:
    if not hasattr(sequence, "__getitem__"):
        sequence = np.asarray(sequence)
    if is_array(sequence) or len(getattr(sequence, "shape", ())) > 1:
        return tuple(sequence.shape[1:])
    try:
        first = item_at(sequence, 0)
    except (IndexError, KeyError, TypeError):
        return ()
    return tuple(as_source(first, "The first item of X or y").shape)


def is_table(X: Any, y: Any) -> bool:
    """Tell whether ``y`` has one label for each item of ``X``, and not a map."""
    if sparse.issparse(X) or (_item_shape(y) == (1,) and len(_item_shape(X)) == 1):
        return True
    if _item_shape(y):
        return False
    if len(_item_shape(X)) > 1:
        raise ValueError(
            "X holds images, but y has one label for each; expected one label map for each image. "
            "To classify whole images, flatten each to a row."
        )
    return True


def read_table(estimator: BaseEstimator, X: Any, reset: bool) -> NDArray[Any]:
    if np.ma.is_masked(X):
        raise ValueError("X is a table with masked values. Drop those rows, or impute the values.")
    return validate_data(estimator, X, reset=reset, dtype=[np.float64, np.float32])


def read_rows(
    estimator: BaseEstimator, X: Any, y: Any, sample_weight: Any
) -> tuple[NDArray[Any], NDArray[Any], NDArray[np.float64]]:
    """Return the table, its labels, which may be masked, and a weight for each row."""
    rows = read_table(estimator, X, reset=True)
    labels = column_or_1d(y, warn=True)
    check_consistent_length(rows, labels)
    if np.ma.is_masked(y):
        labels = np.ma.array(labels, mask=np.ma.getmaskarray(y).ravel())
    elif labels.dtype.kind == "O":
        check_classification_targets(labels)
    weights = read_weights(
        1.0 if sample_weight is None else sample_weight, labels.shape, "the rows"
    )
    return rows, labels, weights


def merge_rows(
    rows: NDArray[Any], indices: NDArray[np.int32], weights: NDArray[np.float64]
) -> tuple[NDArray[np.intp], NDArray[np.float64], NDArray[np.intp]]:
    """Return the distinct rows that count, their summed weights, and each row's place or -1.

    A repeated row then equals a weighted one, and no row is held out from its own copy.
    """
    used = np.flatnonzero((indices >= 0) & (weights > 0))
    keys = np.column_stack([rows[used], indices[used]])
    _, first, inverse = np.unique(keys, axis=0, return_index=True, return_inverse=True)
    # Shuffled, since a long table is trained on in blocks; by a fixed seed, to stay canonical.
    order = np.random.default_rng(0).permutation(len(first))
    places = np.full(len(rows), -1)
    places[used] = np.argsort(order)[inverse.ravel()]
    summed = np.asarray(np.bincount(places[used], weights[used]), np.float64)
    return used[first[order]], summed, places
