"""Fitted state as plain dicts, lists and arrays, under a format number.

No private class is named in a saved model, so the inside of the package is free to change.
A change to what the arrays mean brings a migration: see ``migrations.py``.
"""

import dataclasses
import math
import types
import typing
from typing import Any, TypeVar

import numpy as np

LARGEST_WEIGHT = 1e30
"""Sums of such weights stay finite in float32."""

Record = TypeVar("Record")


def require(condition: Any, fault: str) -> None:
    """Refuse a model for which ``condition`` does not hold, before a kernel can read it."""
    if not condition:
        raise ValueError(f"This model is damaged: {fault}. Load an intact copy, or fit it again.")


def to_plain(value: Any) -> Any:
    """Turn nested dataclasses into nested dicts and lists."""
    if dataclasses.is_dataclass(value):
        return {f.name: to_plain(getattr(value, f.name)) for f in dataclasses.fields(value)}
    if isinstance(value, tuple):
        return [to_plain(item) for item in value]
    return value.item() if isinstance(value, np.generic) else value


def from_plain(kind: type[Record], plain: Any) -> Record:
    """Undo ``to_plain``, and check each value against the annotation of its field."""
    return _rebuild(kind, plain, kind.__name__)


def _rebuild(kind: Any, plain: Any, name: str) -> Any:
    origin, arguments = typing.get_origin(kind), typing.get_args(kind)
    if origin in (types.UnionType, typing.Union):
        if type(None) in arguments:
            return None if plain is None else _rebuild(arguments[0], plain, name)
        # Any other union is of dataclasses, which differ in the default of their field `kind`.
        named = plain.get("kind") if isinstance(plain, dict) else None
        kinds = [option for option in arguments if option.kind == named]
        require(kinds, f"{name} is of an unknown kind")
        return _rebuild(kinds[0], plain, name)
    if origin is tuple:
        require(isinstance(plain, list), f"{name} is not a list")
        return tuple(_rebuild(arguments[0], item, name) for item in plain)
    if isinstance(kind, type) and dataclasses.is_dataclass(kind):
        fields = {field.name: field.type for field in dataclasses.fields(kind)}
        require(isinstance(plain, dict) and plain.keys() == fields.keys(), f"{name} is incomplete")
        return kind(**{key: _rebuild(fields[key], plain[key], key) for key in fields})
    if origin is None:
        require(
            isinstance(plain, int | float if kind is float else kind),
            f"{name} is not of type {kind.__name__}",
        )
        if kind in (int, float):
            possible = 0 <= plain <= 2**32 if kind is int else math.isfinite(plain)
            require(possible, f"{name} is out of range")
        return plain
    # What is left is NDArray[scalar], whose arguments differ between releases of NumPy.
    scalar = (typing.get_args(arguments[-1]) or arguments)[-1]
    require(
        isinstance(plain, np.ndarray) and plain.dtype.type is scalar,
        f"{name} is not an array of {scalar.__name__}",
    )
    require(not np.isnan(plain).any(), f"{name} contains NaN")
    if scalar is np.float32 and name != "threshold":  # That of a leaf is infinite.
        require((np.abs(plain) < LARGEST_WEIGHT).all(), f"{name} is out of range")
    return np.asarray(plain, dtype=scalar, order="C")
