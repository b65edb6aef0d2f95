"""A network's patches over a whole image, computed in overlapping windows on a fixed grid.

Where the windows lie depends on the image's shape alone. Any part of the image therefore gets the
features that the whole would give it, and a window is computed once however the image is read.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import product
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from .._features.channels import fill_no_data
from .._utils.array_cache import CACHE, key_of
from .._utils.threads import Threads
from ._bicubic import axis_weights
from ._colours import to_colours
from ._patch_network import Network, Normalization

Features = NDArray[np.float32]
Store = Callable[[str, Callable[[], NDArray[Any]]], NDArray[Any]]
"""From a key and a function, to what the function gives."""


@dataclass(frozen=True)
class Span:
    """One window on one axis."""

    patches: slice
    weights: NDArray[np.float32]
    """Of its patches, where windows overlap."""
    pixels: slice
    resampling: csr_array
    """From those pixels to the network's input."""


def windows(length: int, window: int, overlap: int) -> list[slice]:
    """Cover an axis with equal windows of at most ``window``, which share at least ``overlap``."""
    count = max(math.ceil((length - overlap) / (window - overlap)), 1)
    size = math.ceil((length + (count - 1) * overlap) / count)
    starts = np.linspace(0, length - size, count).round().astype(int).tolist()
    return [slice(start, start + size) for start in starts]


@dataclass(frozen=True)
class WindowReader:
    """Shows windows of pixels to a network, and keeps the features in the process's cache."""

    network: Network
    normalization: Normalization
    window: int
    overlap: int
    """Both in patches."""
    depths: tuple[int, ...]
    bands: Any
    levels: NDArray[np.float64]
    """``(2, n_bands)`` values of black and of white."""
    dtype: type[np.floating]
    """In which the features are kept."""
    store: Store = CACHE.get
    n_threads: int = 1
    finish: tuple[str, Callable[[Features], Features]] | None = None
    """A key, and what is applied to each window's features. Its results are cached too."""

    def spans(self, n_pixels: int, n_patches: int, held: slice, wanted: slice) -> list[Span]:
        """Return an axis's windows that lie within the pixels ``held``, and reach ``wanted``."""
        found, size, side = [], n_pixels / n_patches, self.network.patch
        for patches in windows(n_patches, self.window, self.overlap):
            first, last = (patches.start - 1) * size, (patches.stop + 1) * size
            if first >= wanted.stop or last <= wanted.start:
                continue
            outputs = range(patches.start * side, patches.stop * side)
            weights = axis_weights(n_pixels, n_patches * side, True, outputs)
            pixels = slice(int(weights.indices.min()), int(weights.indices.max()) + 1)
            if held.start <= pixels.start and pixels.stop <= held.stop:
                steps = np.arange(patches.stop - patches.start, dtype=np.float32)
                tent = np.minimum(steps, steps[::-1]) + 1
                found.append(Span(patches, tent, pixels, weights[:, pixels]))
        return found

    def blended(
        self,
        pixels: NDArray[Any],
        valid: NDArray[np.bool_] | None,
        origin: Sequence[int],
        spans: Sequence[list[Span]],
    ) -> Features:
        """Return the features of the patches that ``spans`` cover.

        ``pixels`` is the ``(h, w, n_channels)`` part of the image that starts at ``origin``.
        """
        first = [along[0].patches.start for along in spans]
        shape = [along[-1].patches.stop - start for along, start in zip(spans, first, strict=True)]
        sums, totals = None, np.zeros((*shape, 1), np.float32)
        pairs = list(product(*spans))
        read = partial(self._read, pixels, valid, origin)
        if len(pairs) == 1:
            return np.array(read(pairs[0]), np.float32)
        # With two windows in flight, the steps of one that use a single thread leave none idle.
        with Threads(min(self.n_threads, 2)) as threads:
            for (rows, columns), features in zip(pairs, threads.imap(read, pairs), strict=True):
                if sums is None:
                    sums = np.zeros((*shape, features.shape[2]), np.float32)
                at = _moved(rows.patches, first[0]), _moved(columns.patches, first[1])
                weights = np.outer(rows.weights, columns.weights)[..., None]
                sums[at] += weights * features
                totals[at] += weights
        assert sums is not None
        return np.divide(sums, totals, out=sums)

    def _read(
        self,
        pixels: NDArray[Any],
        valid: NDArray[np.bool_] | None,
        origin: Sequence[int],
        spans: Sequence[Span],
    ) -> NDArray[Any]:
        """Return the features of one window."""
        rows, columns = spans
        at = _moved(rows.pixels, origin[0]), _moved(columns.pixels, origin[1])
        pixels, valid = pixels[at], None if valid is None or valid[at].all() else valid[at]
        settings = self.network.fingerprint, self.normalization, self.depths, self.dtype
        geometry = rows.resampling.data, columns.resampling.data
        key = key_of(
            *settings, np.ravel(self.bands).tolist(), self.levels, *geometry, pixels, valid
        )
        stored = partial(self.store, key, partial(self._compute, pixels, valid, rows, columns))
        if self.finish is None:
            return stored()
        name, finish = self.finish
        return CACHE.get(key + name, lambda: finish(np.asarray(stored(), np.float32)))

    def _compute(
        self, pixels: NDArray[Any], valid: NDArray[np.bool_] | None, rows: Span, columns: Span
    ) -> NDArray[Any]:
        colours = to_colours(fill_no_data(pixels, valid), self.bands, self.levels)
        for span in (rows, columns):
            resampled = span.resampling @ colours.reshape(len(colours), -1)
            colours = resampled.reshape(len(resampled), -1, 3).swapaxes(0, 1)
        mean, deviation = np.array(self.normalization, np.float32)
        colours = np.ascontiguousarray((colours - mean) / deviation)
        features = self.network(colours, self.depths, self.n_threads)
        limit = np.finfo(self.dtype).max
        return features.clip(-limit, limit).astype(self.dtype)


def _moved(part: slice, origin: int) -> slice:
    return slice(part.start - origin, part.stop - origin)
