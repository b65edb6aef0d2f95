"""Checks of parameter values."""

import math
from collections.abc import Collection
from numbers import Integral, Real
from typing import Any

import numpy as np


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
