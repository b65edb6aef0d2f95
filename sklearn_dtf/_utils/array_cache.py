"""The process's cache of arrays that are slow to compute. It is never saved."""

import hashlib
import os
import threading
from collections import OrderedDict
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

MAX_BYTES = 2**30


class ArrayCache:
    """Holds at most ``max_bytes`` of read-only arrays; the least recently used go first."""

    def __init__(self, max_bytes: int) -> None:
        self.max_bytes = max_bytes
        self.clear()

    def clear(self) -> None:
        self._lock, self.n_bytes = threading.Lock(), 0
        self._arrays: OrderedDict[str, NDArray[Any]] = OrderedDict()

    def get(self, key: str, compute: Callable[[], NDArray[Any]]) -> NDArray[Any]:
        """Return the array of ``key``, which is computed if it is not held."""
        with self._lock:
            if key in self._arrays:
                self._arrays.move_to_end(key)
                return self._arrays[key]
        array = compute()
        array.flags.writeable = False
        with self._lock:
            if key not in self._arrays:
                self._arrays[key] = array
                self.n_bytes += array.nbytes
            while self.n_bytes > self.max_bytes:
                self.n_bytes -= self._arrays.popitem(last=False)[1].nbytes
        return array

    def renew_lock(self) -> None:
        """Replace the lock, which a thread that did not survive a fork may hold."""
        self._lock = threading.Lock()


def key_of(*parts: Any) -> str:
    """Hash arrays by their type, shape and values, and anything else by its ``repr``."""
    hasher = hashlib.sha256()
    for part in parts:
        if isinstance(part, np.ndarray):
            hasher.update(np.ascontiguousarray(part).reshape(-1).view(np.uint8).data)
            part = part.dtype.str, part.shape
        hasher.update(repr(part).encode())
    return hasher.hexdigest()


CACHE = ArrayCache(MAX_BYTES)

if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=CACHE.renew_lock)
