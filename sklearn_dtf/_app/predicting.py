"""``sklearn-dtf predict``: run a batch, and tell how it goes."""

import math
import time
import warnings
from argparse import Namespace
from collections.abc import Sequence
from functools import partial

import dask
from joblib import cpu_count, effective_n_jobs

from .._score_table import printable
from .._validation.wording import about_file
from ..datasets._files import Files, find_images
from .batch import label_files, one_by_one
from .command import DEFAULT_JOBS, FAILED, say
from .skops_files import load_model

SECONDS_BETWEEN_REPORTS = 5


def run(arguments: Namespace) -> int:
    model = load_model(arguments.model.expanduser())
    images, is_whole = _all_images(arguments.images)
    if not images:
        return FAILED
    n_jobs = effective_n_jobs(arguments.jobs or min(cpu_count(), DEFAULT_JOBS))
    runner = partial(one_by_one, watch=_Seldom())
    if arguments.scheduler:
        from .cluster import on_cluster

        runner = partial(on_cluster, arguments.scheduler)
        n_jobs = arguments.jobs or 1  # A cluster has its own threads.
    tallies = label_files(
        model.with_threads(n_jobs),
        images,
        arguments.output,
        file_format=arguments.format,
        probabilities=arguments.probabilities,
        objects=arguments.objects,
        pixel_size=arguments.pixel_size,
        run=runner,
    )
    tally = next(tallies)
    with dask.config.set(num_workers=n_jobs), warnings.catch_warnings(record=True) as warned:
        warnings.simplefilter("always", UserWarning)  # The same words may concern the next file.
        for new in tallies:
            for text in dict.fromkeys(str(warning.message) for warning in warned):
                say(printable(f"warning: {about_file(new.last, text)}"))
            warned.clear()
            has_failed, tally = len(new.failures) > len(tally.failures), new
            n_done = min(tally.n_labelled + len(tally.failures), tally.n_files)
            news = f"error: {about_file(*tally.failures[-1])}" if has_failed else tally.last
            say(printable(f"[{n_done}/{tally.n_files}] {news}"))
    print(printable(tally))
    return 0 if is_whole and not tally.failures else FAILED


class _Seldom:
    """Says what it is told, unless it has just spoken."""

    _last = -math.inf

    def __call__(self, text: str, share: float) -> None:
        if time.monotonic() - self._last > SECONDS_BETWEEN_REPORTS:
            self._last = time.monotonic()
            say(text)


def _all_images(sources: Sequence[str]) -> tuple[list[Files], bool]:
    """Return the images, and whether each source has given some."""
    images, is_whole = [], True
    for source in sources:
        try:
            images += find_images(source)
        except (ValueError, OSError) as error:
            say(f"error: {error}")
            is_whole = False
    return images, is_whole
