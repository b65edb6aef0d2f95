"""Checksums of an estimator's attributes, by which a damaged file is refused.

They depend on values alone, and not on what pickle, joblib or skops may change: the order of a
dict, list or tuple, NumPy's scalar or Python's, and an array's layout, byte order or memory map.
"""

import zlib
from collections.abc import Iterator
from typing import Any

import numpy as np
import sklearn
from numpy.typing import NDArray

from .state import require

SCALARS = (bool, int, float, str)

Place = tuple[str, ...]
"""The keys that lead from the attributes to a value."""


def checksums(attributes: dict[str, Any]) -> dict[str, int]:
    """Return one sum for the plain values, and one for the arrays in scikit-learn's objects.

    The second is named after scikit-learn's version, as another may rebuild those objects.
    """
    plain, foreign = 0, 0
    for place, value, is_foreign in _leaves(attributes, (), False, frozenset()):
        start = zlib.crc32(ascii(place).encode())
        if isinstance(value, np.ndarray):
            crc = _array_crc(value, start)
        else:
            crc = zlib.crc32(ascii(value).encode(), start)
        if is_foreign:
            foreign += crc
        else:
            plain += crc
    return {"plain": plain, f"scikit-learn {sklearn.__version__}": foreign}


def verify(attributes: dict[str, Any], saved: Any) -> None:
    """Refuse attributes that are not those which gave the ``saved`` checksums."""
    require(isinstance(saved, dict) and "plain" in saved, "its checksum is missing")
    found = checksums(attributes)
    intact = all(saved[name] == found[name] for name in saved.keys() & found.keys())
    require(intact, "its checksum does not match")


def _leaves(
    value: Any, place: Place, is_foreign: bool, ancestors: frozenset[int]
) -> Iterator[tuple[Place, Any, bool]]:
    """Yield arrays, numbers and text. Objects that are not scikit-learn's are passed over."""
    if id(value) in ancestors:
        return
    ancestors |= {id(value)}
    holds_pointers = isinstance(value, np.ndarray) and value.dtype.hasobject
    if holds_pointers or isinstance(value, np.generic):
        value = value.tolist()
    parts: Any = ()
    if isinstance(value, dict):
        parts = value.items()
    elif isinstance(value, list | tuple):
        parts = enumerate(value)
    elif isinstance(value, np.ndarray) and value.dtype.names:  # Its padding holds anything.
        parts = ((name, value[name]) for name in value.dtype.names)
    elif isinstance(value, np.ndarray) or (type(value) in SCALARS and not is_foreign):
        yield place, value, is_foreign
    elif type(value).__module__.startswith("sklearn."):
        parts, is_foreign = [("state", value.__getstate__())], True
    for key, part in parts:
        yield from _leaves(part, (*place, str(key)), is_foreign, ancestors)


def _array_crc(array: NDArray[Any], start: int) -> int:
    dtype = array.dtype.newbyteorder("<")
    start = zlib.crc32(f"{dtype.str} {array.shape}".encode(), start)
    return zlib.crc32(np.ascontiguousarray(array, dtype).reshape(-1).view(np.uint8).data, start)
