"""A pretrained network inside an estimator: its settings are fixed in ``fit``, and then kept."""

import os
from collections.abc import Callable, Sequence
from contextvars import ContextVar
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.utils.validation import check_memory

from .._features.channels import Channels
from .._features.extracted import CoarseMap, Reduction
from .._features.image_features import relative_spacing
from .._images.image import Crop, Image, Window
from .._persistence.state import require
from .._utils.array_cache import CACHE, key_of
from .._utils.threads import Threads, one_blas_thread
from ._colours import black_and_white, choose_bands, levels_of_batch
from ._patch_grid import Store
from ._pretrained import PretrainedExtractor

MAX_ZOOM = 3.0
ZOOMS_PER_OCTAVE = 8
"""The zoom is rounded, so that fits on images of similar sizes share what is cached."""
ZOOM_TOLERANCE = 1.25
"""A zoom is kept while it is within this factor of the one that all images would choose."""
LEAST_CONTRAST = 0.8
"""Black and white are kept while they leave each image this share of its standard deviation."""
STORE: ContextVar[Store] = ContextVar("store", default=CACHE.get)
"""Keeps the features of a model without ``memory``. The widget sets one that writes to disk."""


@dataclass(frozen=True)
class Affinity:
    """Takes out what is peculiar to one patch, which a few strokes would otherwise be told by."""

    temperature: float = 0.1
    """The fall in cosine similarity over which a patch's weight falls by the factor e."""
    n_steps: int = 2
    depth_weights: tuple[float, ...] = (0.8, 1.2)
    """The lengths that the first and the last block get. Deep features differ less by image."""

    def __call__(self, features: NDArray[np.float32], n_blocks: int) -> NDArray[np.float32]:
        """Map the centred features of one window, in equally wide blocks."""
        rows = features.reshape(-1, features.shape[-1])
        with one_blas_thread():
            weights = (directions := _unit(rows)) @ directions.T
            weights -= 1
            np.exp(np.divide(weights, np.float32(self.temperature), out=weights), out=weights)
            weights /= weights.sum(axis=1, keepdims=True)
            for _ in range(self.n_steps):
                rows = weights @ rows
        first, last = self.depth_weights
        lengths = np.linspace(first, last, n_blocks, dtype=np.float32)[:, None]
        return (_unit(rows.reshape(len(rows), n_blocks, -1)) * lengths).reshape(features.shape)

    def check(self) -> None:
        is_sound = self.temperature > 0.02 and self.n_steps <= 16 and len(self.depth_weights) == 2
        require(is_sound, "its patches cannot be averaged")


def _unit(rows: NDArray[np.float32]) -> NDArray[np.float32]:
    return rows / np.linalg.norm(rows, axis=-1, keepdims=True).clip(np.float32(1e-6))


@dataclass(frozen=True)
class NetworkSettings:
    """What a model records of its network. The weights are only named."""

    model: str
    revision: str | None
    fingerprint: str
    normalization: tuple[tuple[float, ...], ...]
    windows: tuple[int, ...]
    depths: tuple[int, ...]
    zoom: float
    spacing: tuple[float, ...]
    """A pixel's size on each spatial axis."""
    across: int
    """Of three axes, the one whose slices the network sees."""
    bands: tuple[int, ...] | None
    levels: NDArray[np.float64] | None
    """``(2, n_bands)`` values of black and of white; ``None`` for those of each image."""
    affinity: Affinity

    @classmethod
    def choose(
        cls, extractor: PretrainedExtractor, images: Sequence[Image], spacing: Any, normalize: bool
    ) -> Self:
        """Settle what is ``"auto"`` on some of the training images.

        The settings are those of the fewest leading images that suit all of them. So one more
        image like the others changes nothing, and the features in the cache stay valid.
        """
        of_all = cls._measure(extractor, images, spacing, normalize)
        for count in range(1, len(images)):
            settings = cls._measure(extractor, images[:count], spacing, normalize)
            if settings._can_replace(of_all, images):
                return settings
        return of_all

    def _can_replace(self, other: Self, images: Sequence[Image]) -> bool:
        """Tell whether these settings show the images about as well as the other ones."""
        if max(self.zoom, other.zoom) > ZOOM_TOLERANCE * min(self.zoom, other.zoom):
            return False
        if self.levels is None or other.levels is None:
            return True
        for image in images:
            rows = choose_bands(image.overview, self.bands)
            contrast, best = (rows.clip(*each).std(axis=0) for each in (self.levels, other.levels))
            if (contrast < LEAST_CONTRAST * best).any():
                return False
        return True

    @classmethod
    def _measure(
        cls, extractor: PretrainedExtractor, images: Sequence[Image], spacing: Any, normalize: bool
    ) -> Self:
        ndim, record, network = images[0].ndim, extractor._record_weights(), extractor._network()
        size = relative_spacing(spacing if extractor.spacing is None else extractor.spacing, ndim)
        shape = np.median([image.shape for image in images], axis=0)
        # A volume is cut across its thickest voxels, and then across its shortest side.
        across = int(np.lexsort((shape, -size.round(1)))[0]) if ndim == 3 else 0
        in_plane = np.delete(size, across)
        sides = np.delete(shape, across) * in_plane / in_plane.min() / network.patch
        zoom = extractor._zoom(sides, MAX_ZOOM)
        if isinstance(extractor.scale, str):
            zoom = 2 ** (round(np.log2(zoom) * ZOOMS_PER_OCTAVE) / ZOOMS_PER_OCTAVE)
        rows = np.concatenate([image.overview for image in images])
        shown, bands = choose_bands(rows, extractor.bands), extractor.bands
        levels = None if normalize else levels_of_batch(shown)
        if not (isinstance(extractor.value_range, str) and extractor.value_range == "auto"):
            levels = black_and_white(shown, extractor.value_range)
        return cls(
            record["model"],
            record["revision"],
            record["fingerprint"],
            tuple(map(tuple, record["normalization"])),
            tuple(record["windows"]),
            network.check_depths(extractor.depths),
            float(zoom),
            tuple(size[3 - ndim :].tolist()),
            across,
            None if bands is None else tuple((np.ravel(bands) % rows.shape[1]).tolist()),
            levels,
            Affinity(),
        )

    def extractor(self, model: str | os.PathLike[str]) -> PretrainedExtractor:
        """Return the extractor with these settings, which looks for its weights under ``model``."""
        extractor = PretrainedExtractor(
            model,
            scale=self.zoom,
            depths=self.depths,
            spacing=self.spacing if max(self.spacing) > 1 else None,
            bands=self.bands,
            value_range="auto" if self.levels is None else self.levels.tolist(),
        )
        extractor._record = {
            "model": os.fspath(model),
            "revision": self.revision,
            "fingerprint": self.fingerprint,
            "normalization": list(map(list, self.normalization)),
            "windows": list(self.windows),
        }
        return extractor

    def check(self) -> None:
        require(self.zoom > 0 and self.across < 3, "its network cannot be shown an image")
        require(len(self.spacing) in (2, 3) and min(self.spacing) >= 1, "its spacing is impossible")
        self.affinity.check()
        windows = self.windows
        require(len(windows) == 2 and windows[0] > windows[1], "its network's windows are empty")


@dataclass(frozen=True)
class NetworkSource:
    """Gives the patches of a crop on the grid of its whole image, slice by slice."""

    settings: NetworkSettings
    extractor: PretrainedExtractor
    memory: Any = None
    is_cached = True

    @property
    def n_blocks(self) -> int:
        return len(self.settings.depths)

    def margin(self, channels: Channels) -> NDArray[np.int64]:
        pixels = (self.settings.windows[0] + 2) * self.extractor._network().patch / self._zooms()
        return np.ceil(np.insert(pixels, self.settings.across, 0) / channels.step).astype(np.int64)

    def __call__(
        self,
        crop: Crop,
        wanted: Window,
        channels: Channels,
        reduction: Reduction | None,
        threads: Threads,
    ) -> CoarseMap:
        settings, across = self.settings, self.settings.across
        levels = settings.levels
        if levels is None:
            assert crop.overview is not None
            rows = crop.overview if len(crop.overview) else np.zeros((1, crop.pixels.shape[3]))
            levels = levels_of_batch(choose_bands(rows, settings.bands))
        store = STORE.get() if self.memory is None else partial(_from_memory, self.memory)
        reader = self.extractor._reader(levels, np.float16, store=store, n_threads=threads.size)
        if reduction is not None:
            key = key_of(reduction.weights, reduction.limit, settings.affinity)

            def finish(features: NDArray[np.float32]) -> NDArray[np.float32]:
                return settings.affinity(reduction(features), self.n_blocks)

            reader = replace(reader, finish=(key, finish))
        scale, shift, spans, origin = np.ones(3), np.zeros(3), [], []
        for axis, zoom in zip(np.delete(range(3), across), self._zooms(), strict=True):
            n_pixels = crop.extent[axis]
            n_patches = max(round(n_pixels * zoom / reader.network.patch), 1)
            spans.append(reader.spans(n_pixels, n_patches, crop.window[axis], wanted[axis]))
            origin.append(crop.window[axis].start)
            scale[axis] = channels.step[axis] * n_patches / n_pixels
            shift[axis] = wanted[axis].start * n_patches / n_pixels - spans[-1][0].patches.start

        def on_slice(start: int) -> NDArray[np.float32]:
            """Return the features of the middle slice of a layer of cells."""
            middle = min(start + channels.step[across] // 2, crop.window[across].stop - 1)
            at = (*(slice(None),) * across, middle - crop.window[across].start)
            valid = None if crop.valid is None else crop.valid[at]
            return reader.blended(crop.pixels[at], valid, origin, spans)

        layers = range(wanted[across].start, wanted[across].stop, channels.step[across])
        return CoarseMap(np.stack(list(map(on_slice, layers)), axis=across), scale, shift)

    def _zooms(self) -> NDArray[np.float64]:
        """Return how much a slice is enlarged along each of its axes."""
        size = np.delete([1, *self.settings.spacing][-3:], self.settings.across)
        return self.settings.zoom * size / size.min()


def _from_memory(memory: Any, key: str, compute: Callable[[], NDArray[Any]]) -> NDArray[Any]:
    """Look in the process's cache, and then in the user's on disk."""
    on_disk = check_memory(memory).cache(_call, ignore=["compute"])
    return CACHE.get(key, lambda: on_disk(key, compute).copy())


def _call(key: str, compute: Callable[[], NDArray[Any]]) -> NDArray[Any]:
    return compute()
