"""Running a model over a batch, and giving the results the form that the batch had."""

import threading
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import chain
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._images.image import Image, Window, relative, whole
from .._images.images import Images
from .._images.label_maps import LabelMap, Targets
from .._images.sequences import LazySequence, count_items, is_array, is_dask
from .._utils.labels import can_hold, with_fill_value
from .._utils.progress import QUIET, Progress
from .._utils.threads import SERIAL, Threads
from .tiling import Compute, Tiler, assemble, join_tiles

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
        return _Windows(self, self.computes[index], image)

    def _alone(self, index: int) -> Any:
        with Threads(self.n_jobs) as threads:
            return self._one(index, None, threads)

    def _one(self, index: int, output: "Output | None", threads: Threads) -> Any:
        """Return an image's results, or write them to ``output``."""
        image, compute, tiler = self.images[index], self.computes[index], self.tiler
        known, region = known_labels(self.known, index, image), whole(image.shape)
        if output is None and is_dask(image.source):
            result = tiler.run_lazily(compute, image, known, self.tail, self.dtype, self.fill_value)
            return image.turned_back(result)
        progress = self.progress if len(self.images) == 1 else QUIET
        parts = tiler.parts(compute, image, known, region, threads, progress)
        if output is not None:
            for core, part in parts:
                output.write(index, image, core, part)
            return None
        result = join_tiles(parts, region, image.ndim)
        if image.turn is not None:
            result = image.turned_back(result).copy()
        return with_fill_value(result, self.fill_value)


@dataclass(frozen=True)
class _Windows:
    """An image's results on any window, without a mask, from the pixels around it alone."""

    job: Job
    compute: Compute
    image: Image

    def __getitem__(self, key: Window) -> NDArray[Any]:
        tiler, shape = self.job.tiler, self.image.shape
        window = whole(shape)[: 3 - len(key)] + key
        whole_cells = tuple(
            slice(part.start // step * step, min(-(-part.stop // step) * step, side))
            for part, step, side in zip(window, tiler.channels.step.tolist(), shape, strict=True)
        )
        with Threads(self.job.n_jobs) as threads:
            parts = tiler.parts(self.compute, self.image, None, whole_cells, threads)
            result = join_tiles(parts, whole_cells, self.image.ndim)
        return np.ma.filled(result, 0)[relative(window, whole_cells)[3 - self.image.ndim :]]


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
    layers = (result[None] for result in chain([first], results))
    return assemble((n,), (((slice(at, at + 1),), layer) for at, layer in enumerate(layers)))


class Output:
    """The user's ``out``, written by one thread at a time.

    To write a part of a chunk, a store such as Zarr rewrites all of it. Of two writes at once one
    would be lost, even if they are for different images.
    """

    def __init__(self, out: Any, fill_value: Any) -> None:
        self._out, self._fill_value, self._lock = out, fill_value, threading.Lock()

    def write(self, index: int, image: Image, window: Window, part: NDArray[Any]) -> None:
        shape, key = image.user_shape + part.shape[image.ndim :], window[3 - image.ndim :]
        if image.turn is not None:
            back = image.turn.back
            shape, key, part = back.shape(shape), back.window(key, shape), back.apply(part)
        with self._lock:
            if is_array(self._out):
                # An item of a stack may be a copy, so the stack itself is written to.
                store, place = self._out, (index, *key)
                check_out(store, shape, part, image.name, n_leading=1)
            else:
                store, place = self._out[index], key
                check_out(store, shape, part, image.name)
            if np.ma.isMaskedArray(store):
                if can_hold(store.dtype, self._fill_value):
                    store.fill_value = self._fill_value
                    part = with_fill_value(part.astype(store.dtype), self._fill_value)
            elif np.ma.is_masked(part):
                # A plain array has no mask, so pixels without data keep what it holds.
                part = np.where(np.ma.getmaskarray(part), store[place], np.ma.getdata(part))
            store[place] = part


def check_out(
    out: Any, shape: tuple[int, ...], part: NDArray[Any], name: str, n_leading: int = 0
) -> None:
    found = tuple(out.shape)[n_leading:] if hasattr(out, "shape") else type(out).__name__
    if found != shape:
        raise ValueError(
            f"out must hold an array of shape {shape} for {name}, got {found}. Pass one array for "
            "each image."
        )
    if is_dask(out) or not isinstance(out.dtype, np.dtype):
        raise ValueError(
            f"out must hold arrays that can be written to, such as NumPy's, Zarr's or memory maps, "
            f"got {type(out).__name__} for {name}."
        )
    values = np.ma.getdata(part)
    if values.dtype.kind == out.dtype.kind == "f" or np.can_cast(values.dtype, out.dtype):
        return
    if values.dtype.kind in "OUS" or (values.astype(out.dtype) != values).any():
        raise ValueError(
            f"out has the type {out.dtype}, which cannot hold the results for {name}; "
            f"use {values.dtype}."
        )
