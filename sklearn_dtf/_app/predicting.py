"""``sklearn-dtf predict``: run a batch, here or on a Dask cluster, and tell how it goes."""

import copy
import time
import warnings
from argparse import Namespace
from collections.abc import Iterator, Sequence
from functools import cache, partial

import dask
from joblib import cpu_count, effective_n_jobs

from .._utils.wording import about_file, printable
from ..datasets._files import find_images
from .batch import Outcomes, Tally, label_files, one_by_one
from .command import DEFAULT_JOBS, FAILED, say
from .file_labelling import Task, describe_error, label_file
from .models import Model
from .skops_files import load_model

SECONDS_BETWEEN_LOOKS = 0.2
"""How often a cluster is asked for the files that it has finished."""


def run(arguments: Namespace) -> int:
    model = load_model(arguments.model.expanduser())
    images, status = [], 0
    for source in arguments.images:
        try:
            images += find_images(source)
        except (ValueError, OSError) as error:
            say(f"error: {error}")
            status = FAILED
    if not images:
        return FAILED
    if arguments.scheduler:
        n_jobs = arguments.jobs or 1  # A cluster has its own threads.
        runner = partial(_on_cluster, arguments.scheduler)
    else:
        n_jobs = effective_n_jobs(arguments.jobs or min(cpu_count(), DEFAULT_JOBS))
        say_once = cache(say)
        runner = partial(one_by_one, watch=lambda text, _: say_once(text))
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
    with dask.config.set(num_workers=n_jobs):
        tally = _follow(tallies)
    print(printable(tally))
    return FAILED if tally.failures else status


def _follow(tallies: Iterator[Tally]) -> Tally:
    """Say how each file has ended, with the warnings about it. Return the last tally."""
    tally = next(tallies)
    with warnings.catch_warnings(record=True) as warned:
        warnings.simplefilter("always", UserWarning)  # The same words may concern the next file.
        for tally in tallies:
            for text in dict.fromkeys(str(warning.message) for warning in warned):
                say(printable(f"warning: {about_file(tally.last, text)}"))
            warned.clear()
            n_done = min(tally.n_labelled + len(tally.failures), tally.n_files)
            has_failed = tally.failures and tally.failures[-1][0] == tally.last
            news = f"error: {about_file(*tally.failures[-1])}" if has_failed else tally.last
            say(printable(f"[{n_done}/{tally.n_files}] {news}"))
    return tally


def _on_cluster(address: str, model: Model, tasks: Sequence[Task]) -> Outcomes:
    """Label each file on a worker that sees the same folders."""
    from distributed import Client, as_completed

    timeout = dask.config.get("distributed.comm.timeouts.connect")
    with Client(address, set_as_default=False) as client:
        # As a task's result, the model is sent once, and again to a worker that has restarted.
        shared = client.submit(copy.copy, model, pure=False)
        futures = {client.submit(_on_worker, shared, task, pure=False): task for task in tasks}
        finished = as_completed(futures, loop=client.loop)
        while futures:
            try:  # An adaptive cluster starts its workers only now, and any may lose them all.
                client.wait_for_workers(1, timeout)
            except TimeoutError:
                raise OSError(
                    f"The cluster at {address} has had no workers for {timeout}. Start some, or "
                    "leave out --scheduler."
                ) from None
            time.sleep(SECONDS_BETWEEN_LOOKS)
            for future in finished.next_batch(block=False):
                try:
                    failure = future.result()
                except Exception as error:  # It has killed its workers, or they lack a library.
                    failure = describe_error(error)
                yield futures.pop(future), failure


def _on_worker(model: Model, task: Task) -> str | None:
    if not task.target.is_dir():
        return f"a worker cannot see {task.target}. All need the same folders, at the same paths."
    return label_file(model, task)
