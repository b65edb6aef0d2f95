"""Time and memory."""

import multiprocessing
import resource
import sys
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np


def timed(function: Callable[..., Any], *arguments: Any) -> tuple[Any, float]:
    """Return the result of a call, and the seconds that passed."""
    start = time.perf_counter()
    return function(*arguments), time.perf_counter() - start


def cpu_timed(function: Callable[..., Any], *arguments: Any) -> tuple[Any, float]:
    """Return the result of a call, and its processor time, which other programs disturb less."""
    start = time.process_time()
    return function(*arguments), time.process_time() - start


def least_time(function: Callable[[], Any], repeats: int = 1) -> tuple[Any, float]:
    """Return the result, and the least processor time of a call."""
    times = []
    for _ in range(repeats):
        start = time.process_time()
        result = function()
        times.append(time.process_time() - start)
    return result, min(times)


def in_turns(
    functions: list[Callable[[], Any]], rounds: int, timer: Callable[..., Any] = cpu_timed
) -> tuple[list[Any], list[float]]:
    """Return the results and median seconds of calls that take turns, and so share any drift."""
    seconds = []
    for _ in range(rounds):
        results, own = zip(*map(timer, functions), strict=True)
        seconds.append(own)
    return list(results), np.median(seconds, axis=0).tolist()


def peak_gigabytes() -> float:
    """Return the most resident memory that this process has had."""
    if sys.platform == "linux":  # There, getrusage starts from the size of the parent process.
        status = Path("/proc/self/status").read_text()
        return 1024 * int(status.partition("VmHWM:")[2].split()[0]) / 1e9
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e9


def in_own_process(function: Callable[..., Any], *arguments: Any) -> Any:
    """Run ``function`` in a new process, so that its peak memory is its own."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()
