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
