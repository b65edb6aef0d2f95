"""The files of a batch, spread over a Dask cluster whose workers see the same folders."""

import copy
import time
from collections.abc import Sequence

import dask
from distributed import Client, as_completed

from .batch import Outcomes
from .file_labelling import Task, describe_error, label_file
from .models import Model

SECONDS_BETWEEN_LOOKS = 0.2


def on_cluster(address: str, model: Model, tasks: Sequence[Task]) -> Outcomes:
    with Client(address, set_as_default=False) as client:
        # As a task's result, the model is sent once, and again to a worker that has restarted.
        shared = client.submit(copy.copy, model, pure=False)
        futures = {client.submit(_on_worker, shared, task, pure=False): task for task in tasks}
        finished = as_completed(futures, loop=client.loop)
        while futures:
            # An adaptive cluster starts its workers only now, and any cluster may lose them all.
            _wait_for_a_worker(client, address)
            time.sleep(SECONDS_BETWEEN_LOOKS)
            for future in finished.next_batch(block=False):
                try:
                    failure = future.result()
                except Exception as error:  # It has killed its workers, or they lack a library.
                    failure = describe_error(error)
                yield futures.pop(future), failure


def _wait_for_a_worker(client: Client, address: str) -> None:
    timeout = dask.config.get("distributed.comm.timeouts.connect")
    try:
        client.wait_for_workers(1, timeout)
    except TimeoutError:
        raise OSError(
            f"The cluster at {address} has had no workers for {timeout}. Start some, or leave out "
            "--scheduler."
        ) from None


def _on_worker(model: Model, task: Task) -> str | None:
    if not task.target.is_dir():
        return f"a worker cannot see {task.target}. All need the same folders, at the same paths."
    return label_file(model, task)
