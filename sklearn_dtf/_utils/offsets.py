"""The ``offsets`` parameter, to scopes and back."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

Scope = NDArray[np.int32]
"""``(order, 3)`` offsets from the anchor; the first is zero."""

MAX_OFFSET = 2**20


def read_offsets(offsets: Any, ndim: int) -> tuple[Scope, ...]:
    if isinstance(offsets, str) or not np.iterable(offsets):
        raise ValueError(
            f"offsets must be 'auto' or a list such as [(0, 1), (1, 0)], got {offsets!r}."
        )
    return tuple(_read_scope(entry, ndim) for entry in offsets)


def _read_scope(entry: Any, ndim: int) -> Scope:
    try:
        rows = np.array(entry)
    except ValueError:
        rows = np.array(())
    if ndim == 1 and rows.ndim < 2:
        rows = rows.reshape(-1, 1)
    rows = np.atleast_2d(rows)
    if rows.dtype.kind not in "iu" or rows.shape[1:] != (ndim,) or abs(rows).max() > MAX_OFFSET:
        raise ValueError(
            f"Each entry of offsets must be {ndim} integers, or a tuple of such offsets for a "
            f"factor of higher order; got {entry!r}. For four neighbours, use [(0, 1), (1, 0)]."
        )
    rows = rows[rows.any(axis=1)]
    if not len(rows) or len(np.unique(rows, axis=0)) < len(rows):
        raise ValueError(f"The entry {entry!r} of offsets joins a cell with itself; remove that.")
    scope = np.zeros((len(rows) + 1, 3), np.int32)
    scope[1:, 3 - ndim :] = rows
    return scope


def write_offsets(scopes: Sequence[Scope], ndim: int) -> list[Any]:
    entries = [tuple(map(tuple, scope[1:, 3 - ndim :].tolist())) for scope in scopes]
    return [entry[0] if len(entry) == 1 else entry for entry in entries]
