"""A pool of threads for ``nogil`` kernels, and the limit that keeps BLAS on one thread."""

import os
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar, copy_context
from typing import Self, TypeVar

from joblib import cpu_count
from threadpoolctl import threadpool_limits

Item = TypeVar("Item")
Result = TypeVar("Result")

_running: ContextVar[tuple["Threads", ...]] = ContextVar("running", default=())
"""The pools that wait for the current task: its own, and those of the tasks that started it."""


class Threads:
    """Threads kept for the length of a ``with`` block, so that none outlives a call or a fork.

    Results come in the order of the items, so sums over them do not depend on ``n_jobs``.
    A task that uses the pool that runs it works through its items itself, so none waits for a
    thread that waits for it. ``n_jobs`` alone sets the size: joblib's backend, which may be a
    cluster, says nothing about this machine.
    """

    def __init__(self, n_jobs: int | None = None) -> None:
        if n_jobs == 0:
            raise ValueError("n_jobs=0 has no meaning; use 1 for one thread, or -1 for all cores.")
        n_jobs = 1 if n_jobs is None else int(n_jobs)
        self.size: int = n_jobs if n_jobs > 0 else max(cpu_count() + 1 + n_jobs, 1)
        self._pool = ThreadPoolExecutor(self.size) if self.size > 1 else None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        if self._pool is not None:
            self._pool.shutdown(wait=False, cancel_futures=True)

    def imap(self, function: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
        """Yield ``function(item)`` for each item, working only a few items ahead."""
        if self._is_serial():
            yield from map(function, items)
            return
        pending: deque[Future[Result]] = deque()
        for item in items:
            pending.append(self._submit(function, item))
            if len(pending) > 2 * self.size:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()

    def start(self, function: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
        """Set all items going at once; the iterator waits for their results."""
        if self._is_serial():
            return map(function, items)
        pending = deque(self._submit(function, item) for item in items)
        return (pending.popleft().result() for _ in range(len(pending)))

    def map(self, function: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
        """Return ``function(item)`` for each item."""
        return list(self.imap(function, items))

    def _is_serial(self) -> bool:
        return self._pool is None or self in _running.get()

    def _submit(self, function: Callable[[Item], Result], item: Item) -> Future[Result]:
        assert self._pool is not None
        context = copy_context()
        context.run(_running.set, (*_running.get(), self))
        return self._pool.submit(context.run, function, item)


SERIAL = Threads(1)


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
