"""Keep BLAS on one thread, for any number of callers at once."""

import os
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from threadpoolctl import threadpool_limits


class _SharedLimit:
    """The limit is one for the whole process, so the first caller sets it and the last lifts it."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._n_callers = 0
        self._limit = ExitStack()

    @contextmanager
    def __call__(self) -> Iterator[None]:
        with self._lock:
            if self._n_callers == 0:
                self._limit.enter_context(threadpool_limits(1, "blas"))
            self._n_callers += 1
        try:
            yield
        finally:
            with self._lock:
                self._n_callers -= 1
                if self._n_callers == 0:
                    self._limit.close()

    def renew_lock(self) -> None:
        """Replace the lock, which a thread that did not survive a fork may hold."""
        self._lock = threading.Lock()


one_blas_thread = _SharedLimit()
"""A context in which a matrix product runs on the calling thread, and so always rounds alike."""

if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=one_blas_thread.renew_lock)
