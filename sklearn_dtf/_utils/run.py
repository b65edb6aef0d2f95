"""What one fit draws, works and reports with."""

from dataclasses import dataclass

import numpy as np

from .progress import QUIET, Progress
from .threads import SERIAL, Threads


@dataclass(frozen=True)
class Run:
    rng: np.random.Generator
    threads: Threads = SERIAL
    progress: Progress = QUIET
    seed: int = 0

    def restarted(self, key: int | None = None) -> "Run":
        """Return a run that draws alike whenever it is made with the same ``key``."""
        rng = np.random.default_rng([self.seed, 0 if key is None else key + 1])
        return Run(rng, self.threads, self.progress, int(rng.integers(2**31)))
