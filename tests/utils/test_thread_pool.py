import threading

import joblib
import pytest

from sklearn_dtf._utils.threads import Threads


@pytest.mark.parametrize("method", ["map", "imap", "start"])
@pytest.mark.parametrize("through_another_pool", [False, True])
def test_a_task_may_use_the_pool_that_runs_it(method, through_another_pool):
    results, all_busy = [], threading.Barrier(2)

    def inner(n):
        return sum(getattr(threads, method)(abs, range(n)))

    def task(n):
        all_busy.wait(10)
        with Threads(2 if through_another_pool else 1) as other:
            return other.map(inner, [n])[0]

    with Threads(2) as threads:
        caller = threading.Thread(target=lambda: results.extend(threads.map(task, [4, 5])))
        caller.start()
        caller.join(10)
        assert results == [6, 10]


@pytest.mark.parametrize("method", ["map", "imap", "start"])
def test_items_run_at_once_and_come_in_order(method):
    both = threading.Barrier(2)
    with Threads(2) as threads:
        results = getattr(threads, method)(lambda n: (both.wait(10), n)[1], range(8))
        assert list(results) == list(range(8))


class Cluster(joblib.ParallelBackendBase):
    def effective_n_jobs(self, n_jobs):
        return 500

    def apply_async(self, func, callback=None):
        raise AssertionError("No task belongs here.")


@pytest.mark.parametrize("backend", [Cluster(nesting_level=0), "sequential", "loky"])
def test_the_backend_of_joblib_does_not_set_the_size(backend):
    with joblib.parallel_config(backend=backend, n_jobs=7):
        sizes = [Threads(n_jobs).size for n_jobs in (None, 1, 3, -1, -10_000)]
    assert sizes == [1, 1, 3, joblib.cpu_count(), 1]
    with pytest.raises(ValueError, match="n_jobs=0"):
        Threads(0)
