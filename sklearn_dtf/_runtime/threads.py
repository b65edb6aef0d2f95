"""A pool of threads for ``nogil`` kernels."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Self, TypeVar

from joblib import effective_n_jobs

Item = TypeVar("Item")
Result = TypeVar("Result")


class Threads:
    """Threads kept for the length of a ``with`` block, so that none outlives a call or a fork.

    Results come in the order of the items, so sums over them do not depend on ``n_jobs``.
    A task must not use the pool that runs it.
    """

    def __init__(self, n_jobs: int | None = None) -> None:
        self.size: int = effective_n_jobs(n_jobs)
        self._pool = ThreadPoolExecutor(self.size) if self.size > 1 else None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        if self._pool is not None:
            self._pool.shutdown(wait=False, cancel_futures=True)

    def imap(self, function: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
        """Yield ``function(item)`` for each item, working only a few items ahead."""
        if self._pool is None:
            yield from map(function, items)
            return
        pending: deque[Future[Result]] = deque()
        for item in items:
            pending.append(self._pool.submit(function, item))
            if len(pending) > 2 * self.size:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()

    def start(self, function: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
        """Set all items going at once; the iterator waits for their results."""
        return (map if self._pool is None else self._pool.map)(function, items)

    def map(self, function: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
        """Return ``function(item)`` for each item."""
        return list(self.imap(function, items))


SERIAL = Threads(1)
