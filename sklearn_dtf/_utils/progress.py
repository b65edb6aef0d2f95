"""Progress reports for ``verbose``."""

import time
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import TypeVar

Item = TypeVar("Item")

SECONDS_BETWEEN_REPORTS = 2.0


@dataclass(frozen=True)
class Progress:
    """Prints what is being done and the time left, or nothing when ``verbose`` is 0."""

    verbose: int = 0

    def say(self, message: str) -> None:
        if self.verbose:
            print(f"[sklearn_dtf] {message}", flush=True)

    def track(self, items: Iterable[Item], total: int, task: str) -> Iterator[Item]:
        """Yield the items, of which there are at most ``total``, and report on the way."""
        start = reported = time.monotonic()
        for done, item in enumerate(items, start=1):
            yield item
            now = time.monotonic()
            if done in (1, total) or now - reported > SECONDS_BETWEEN_REPORTS:
                reported = now
                left = (now - start) * max(total - done, 0) / done
                self.say(f"{task}: {done}/{total}, {now - start:.0f} s so far, {left:.0f} s left")


QUIET = Progress()
