"""Running a model over a batch, and giving the results the form that the batch had."""

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import chain
from typing import Any

import numpy as np
from joblib import effective_n_jobs
from numpy.typing import NDArray

from .._images.image import Image, Window, whole
from .._images.images import Images
from .._images.label_maps import LabelMap, Targets, count_items, item_at
from .._images.lazy import LazySequence, is_dask
from .._runtime.progress import QUIET, Progress
from .._runtime.threads import SERIAL, Threads
from .dask_arrays import run_lazily
from .tiling import Compute, Tiler

MARGINALS_TYPE = np.dtype(np.float32)


@dataclass(frozen=True)
class Job:
    """``computes[i]`` gives, for each pixel of image ``i``, results of shape ``tail``."""

    images: Images
    tiler: Tiler
    computes: list[Compute]
    tail: tuple[int, ...]
    n_jobs: int | None
    progress: Progress
    dtype: np.dtype[Any] = MARGINALS_TYPE
    known: Targets | None = None

    def run(self, out: Any = None, lazy: bool = False) -> Any:
        """Return the results; with ``lazy``, a lazy sequence of them for a lazy one of images."""
        n = len(self.images)
        if out is not None and count_items(out, "out") != n:
            raise ValueError(f"out must hold one array for each of the {n} images, as in [array].")
        if lazy and self.images.is_lazy and out is None:
            return LazySequence(self._alone, range(n))
        by_image = n >= 2 * effective_n_jobs(self.n_jobs)
        with Threads(self.n_jobs) as threads:
            outer, inner = (threads, SERIAL) if by_image else (SERIAL, threads)
            results = outer.imap(lambda index: self._one(index, out, inner), range(n))
            results = self.progress.track(results, n, "labelling images")
            if out is not None:
                list(results)
                return out
            return stack(results, n) if self.images.is_stack else list(results)

    def windows(self, index: int) -> Any:
        """Return an image's results as something to slice, which computes only what is asked."""
        image = self.images[index]
        return self._alone(index) if is_dask(image.source) else _Windows(self, index, image)

    def _alone(self, index: int) -> Any:
        with Threads(self.n_jobs) as threads:
            return self._one(index, None, threads)

    def _one(self, index: int, out: Any, threads: Threads) -> Any:
        image, compute = self.images[index], self.computes[index]
        known = known_labels(self.known, index, image)
        if out is None and is_dask(image.source):
            return run_lazily(self.tiler, compute, image, known, self.tail, self.dtype)
        target = None if out is None else item_at(out, index)
        progress = self.progress if len(self.images) == 1 else QUIET
        return self.tiler.run(compute, image, known, target, threads, progress)


@dataclass(frozen=True)
class _Windows:
    job: Job
    index: int
    image: Image

    def __getitem__(self, key: Window) -> NDArray[Any]:
        job, window = self.job, whole(self.image.shape)[: 3 - len(key)] + key
        with Threads(job.n_jobs) as threads:
            return job.tiler.run_on_window(job.computes[self.index], self.image, window, threads)


def known_labels(known: Targets | None, index: int, image: Image) -> LabelMap | None:
    if known is None or known.lacks(index):
        return None
    label_map = known[index]
    label_map.check_fits(image)
    return label_map


def stack(results: Iterable[NDArray[Any]], n: int) -> Any:
    """Stack arrays as they come, so that they are not all held twice."""
    results = iter(results)
    first = next(results)
    if is_dask(first):
        return np.stack([first, *results])
    if n == 1:
        return first[None]
    stacked = np.empty((n, *first.shape), first.dtype)
    for index, result in enumerate(chain([first], results)):
        if np.ma.isMaskedArray(result):
            stacked = np.ma.asarray(stacked)
        stacked[index] = result
    return stacked
