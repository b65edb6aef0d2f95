"""Running a model over a batch, and giving the results the form that the batch had."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import partial
from itertools import chain
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._images.filling import with_fill_value
from .._images.image import Image, Window, whole
from .._images.images import Images
from .._images.label_maps import LabelMap, Targets, count_items
from .._images.lazy import LazySequence, is_dask
from .._runtime.progress import QUIET, Progress
from .._runtime.threads import SERIAL, Threads
from .dask_arrays import run_lazily
from .output import Output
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
    fill_value: Any = None
    """What masked results are filled with; by default, as NumPy chooses."""

    def run(self, out: Any = None, lazy: bool = False) -> Any:
        """Return the results; with ``lazy``, a lazy sequence of them for a lazy one of images."""
        n = len(self.images)
        if out is not None and count_items(out, "out") != n:
            raise ValueError(f"out must hold one array for each of the {n} images, as in [array].")
        if lazy and self.images.is_lazy and out is None:
            return LazySequence(self._alone, range(n))
        output = None if out is None else Output(out, self.fill_value)
        with Threads(self.n_jobs) as threads:
            outer, inner = (threads, SERIAL) if n >= 2 * threads.size else (SERIAL, threads)
            results = outer.imap(lambda index: self._one(index, output, inner), range(n))
            results = self.progress.track(results, n, "labelling images")
            if out is not None:
                list(results)
                return out
            return stack(results, n) if self.images.is_stack else list(results)

    def windows(self, index: int) -> Any:
        """Return an image's results as something to slice, which computes only what is asked."""
        image = self.images[index]
        if is_dask(image.source) or image.turn is not None:
            return self._alone(index)
        return _Windows(self, index, image)

    def _alone(self, index: int) -> Any:
        with Threads(self.n_jobs) as threads:
            return self._one(index, None, threads)

    def _one(self, index: int, output: Output | None, threads: Threads) -> Any:
        image, compute = self.images[index], self.computes[index]
        known = known_labels(self.known, index, image)
        if output is None and is_dask(image.source):
            tiler, tail = self.tiler, self.tail
            result = run_lazily(tiler, compute, image, known, tail, self.dtype, self.fill_value)
            return image.turned_back(result)
        write = None if output is None else partial(output.write, index, image)
        progress = self.progress if len(self.images) == 1 else QUIET
        result = self.tiler.run(compute, image, known, write, threads, progress)
        if result is not None and image.turn is not None:
            result = image.turned_back(result).copy()
        return with_fill_value(result, self.fill_value)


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
        if np.ma.isMaskedArray(result) and not np.ma.isMaskedArray(stacked):
            stacked = np.ma.MaskedArray(stacked, dtype=result.dtype, fill_value=result.fill_value)
        stacked[index] = result
    return stacked
