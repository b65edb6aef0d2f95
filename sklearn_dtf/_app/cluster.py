"""The files of a batch, spread over a Dask cluster whose workers see the same folders."""

import copy
from collections.abc import Sequence

from .batch import Outcomes
from .file_labelling import Task, describe_error, label_file
from .models import Model


def on_cluster(address: str, model: Model, tasks: Sequence[Task]) -> Outcomes:
    from distributed import Client, as_completed

    with Client(address, set_as_default=False) as client:
        # As a task's result, the model is sent once, and again to a worker that has restarted.
        shared = client.submit(copy.copy, model, pure=False)
        futures = {client.submit(_on_worker, shared, task, pure=False): task for task in tasks}
        for future in as_completed(futures, loop=client.loop):
            try:
                failure = future.result()
            except Exception as error:  # The file has killed its workers, or they lack a library.
                failure = describe_error(error)
            yield futures.pop(future), failure


def _on_worker(model: Model, task: Task) -> str | None:
    if not task.target.is_dir():
        return f"a worker cannot see {task.target}. All need the same folders, at the same paths."
    return label_file(model, task)
