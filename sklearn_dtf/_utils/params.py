"""Checks of parameter values, and the parameter ``offsets`` to scopes and back."""

import math
from collections.abc import Collection, Sequence
from numbers import Integral, Real
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

Scope = NDArray[np.int32]
"""``(order, 3)`` offsets from the anchor; the first is zero."""

MAX_OFFSET = 2**20


def _is_among(value: Any, choices: Collection[Any]) -> bool:
    return (value is None or isinstance(value, str | bool | np.bool_)) and value in choices


def _refuse(name: str, value: Any, expected: str, also: Collection[Any]) -> ValueError:
    return ValueError(f"{name} must be {' or '.join([expected, *map(repr, also)])}, got {value!r}.")


def check_choice(name: str, value: Any, choices: Collection[Any]) -> None:
    """Refuse a value that is not one of ``choices``: strings, booleans or ``None``."""
    if not _is_among(value, choices):
        raise _refuse(name, value, "one of " + ", ".join(map(repr, choices)), ())


def check_int(
    name: str, value: Any, low: int, high: float = math.inf, *, also: Collection[Any] = ()
) -> None:
    """Refuse a value that is neither an integer from ``low`` to ``high`` nor one of ``also``."""
    is_int = isinstance(value, Integral) and not isinstance(value, bool)
    if not (low <= int(value) <= high if is_int else _is_among(value, also)):
        span = f"of at least {low}" if high == math.inf else f"from {low} to {high}"
        raise _refuse(name, value, f"an integer {span}", also)


def check_real(name: str, value: Any, *, also: Collection[Any] = ()) -> None:
    """Refuse a value that is neither a finite positive number nor one of ``also``."""
    is_real = isinstance(value, Real) and not isinstance(value, bool)
    if not (0 < float(value) < math.inf if is_real else _is_among(value, also)):
        raise _refuse(name, value, "a positive number", also)


def check_classifier(name: str, value: Any, also: Collection[Any] = ()) -> None:
    """Refuse a value that is neither an estimator with probabilities nor one of ``also``."""
    if isinstance(value, type) or not (hasattr(value, "predict_proba") or _is_among(value, also)):
        error = _refuse(name, value, "an instance of a classifier with predict_proba", also)
        raise ValueError(f"{error} CalibratedClassifierCV adds that to one that has none.")


def check_count_or_share(name: str, value: Any, also: Collection[Any]) -> None:
    """Refuse a value that is not a positive integer, a float up to 1, or one of ``also``."""
    is_real = isinstance(value, Real) and not isinstance(value, bool)
    limit = math.inf if isinstance(value, Integral) else 1
    if not (0 < float(value) <= limit if is_real else _is_among(value, also)):
        raise _refuse(name, value, "a positive integer or a share from 0 to 1", also)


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


class ArrayOutput:
    """``set_output`` for transformers whose results are images, and so never a data frame.

    It lets a pipeline set the output of its other steps, and comes before ``TransformerMixin``.
    """

    def set_output(self, *, transform: str | None = None) -> Self:
        """Accept a pipeline's choice of output; this step gives arrays whatever it is.

        Parameters
        ----------
        transform : {"default", "pandas", "polars"}, default=None
            It has no effect.

        Returns
        -------
        self
        """
        check_choice("transform", transform, ("default", "pandas", "polars", None))
        return self
