"""Progress reports for ``verbose``, and the run of a fit that makes them."""

import time
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import TypeVar

import numpy as np

from .threads import SERIAL, Threads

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


@dataclass(frozen=True)
class Run:
    """What one fit draws, works and reports with."""

    rng: np.random.Generator
    threads: Threads = SERIAL
    progress: Progress = QUIET
    seed: int = 0

    def restarted(self, key: int | None = None) -> "Run":
        """Return a run that draws alike whenever it is made with the same ``key``."""
        rng = np.random.default_rng([self.seed, 0 if key is None else key + 1])
        return Run(rng, self.threads, self.progress, int(rng.integers(2**31)))
