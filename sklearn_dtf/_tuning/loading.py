"""Choosing the planes, and reading a training set with them on any lattice."""

import math
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from .._features.channels import AnyFamily, Channels, Compute, ComputedOnce
from .._features.context import Context
from .._features.extracted import N_COMPONENTS, extract
from .._features.image_features import cached_extractor, relative_spacing
from .._features.invariants import Invariants
from .._features.plain_planes import Components, Position
from .._features.regions import Regions
from .._features.textures import Textures
from .._images.image import Crop
from .._model.featurizer import Featurizer, extractor_margin
from .._runtime.run import Run
from .._training_set.inputs import Inputs
from .._training_set.patches import (
    FEW_WHOLES,
    Plan,
    choose_patches,
    plan_patches,
    planned_cells,
)
from .._training_set.training_set import read_training_set
from .bench import Bench
from .extractor_course import add_extracted
from .presets import PRESETS
from .settings import Settings
from .stride import losses_by_stride, sparse_stride, typical_side

N_CROPS = 12
"""On so many the channels are measured."""
MIN_IMAGES = 8
"""Fewer cannot show whether position or normalising carries over to new images."""
REACH, VOLUME_REACH = 32, 12
BYTES_PER_SAMPLE = 6000
"""The memory for patches, for each cell that ``max_samples`` allows."""
MIN_BYTES = 2**28
WHOLE_CELLS = 2**19
MAX_SHAPED_CLASSES = 5
"""With more, the shapes of each class's marginals cost more than they add."""


class Loader:
    """Takes a first look at the inputs, and then reads them on any lattice."""

    def __init__(self, inputs: Inputs, given: Settings, run: Run, seed: int) -> None:
        self.inputs, self.run, self.seed, ndim = inputs, run, seed, inputs.ndim
        self.preset = preset = PRESETS[inputs.summary.style if ndim else "rows"]
        self.capacity = preset.capacity(inputs.summary)
        self.extractor = cached_extractor(inputs.features) if ndim else None
        # Kept, so that an image is shown to the extractor once even if the stride changes.
        self._maps: dict[str, NDArray[np.float32]] = {}
        self._measured: dict[bool, Channels] = {}
        self._crops: list[Crop] = []
        self._channels = channels = self._measure(bool(given.normalize))[1]
        self.strides = {1: 0.0}
        """The strides worth trying, with the mean share of a class that each one mislabels."""
        if preset.shows_shapes and not given.stride:
            labels, tiles = (inputs.targets, inputs.summary), inputs.some_tiles(2 * N_CROPS, 0)
            self.strides = losses_by_stride(*labels, channels, tiles, run.threads)
        elif ndim:
            self.strides = {sparse_stride(inputs.summary, channels, self.extractor is not None): 0}

    @property
    def has_many_images(self) -> bool:
        n_images = sum(occupied.any() for occupied in self.inputs.summary.occupied)
        return bool(n_images >= MIN_IMAGES and self.capacity)

    @property
    def side(self) -> float:
        return typical_side(self.inputs.summary, self._channels)

    def settle(self, settings: Settings) -> Settings:
        """Fill in the stride, the reach, and the use of position and of normalising."""
        if not self.inputs.ndim:
            return replace(settings, stride=1, reach=0, position=False, normalize=False)
        stride = settings.stride or max(self.strides)
        reach = math.ceil(
            min(REACH if self.inputs.ndim < 3 else VOLUME_REACH, self.side / stride / 2)
        )
        position = self.has_many_images
        return settings.fill(stride=stride, reach=reach, position=position, normalize=False)

    def load(self, settings: Settings, has_priors: bool, map_head: bool = True) -> Bench:
        """Read patches on the lattice that ``settle`` chose.

        ``has_priors`` leaves room for the planes that show earlier marginals, and ``map_head``
        fits a head on the extractor's maps.
        """
        assert settings.stride
        inputs, run, families = self.inputs, self.run, self._families(settings)
        crops, channels = self._measure(bool(settings.normalize))
        step = channels.step_for(settings.stride)
        channels = replace(channels, step=step, families=tuple(families))
        context = self._context() if has_priors else None
        n_spare = (context.n_planes if context else 0) + N_COMPONENTS * bool(self.extractor)
        size = settings.n_samples(inputs.summary.n_labelled / step.prod())
        plan, coverage = self._plan(channels, settings, n_spare, size)
        compute: Compute = Channels.compute
        if inputs.ndim and sum(planned_cells(plan, step)) <= WHOLE_CELLS and len(plan) <= N_CROPS:
            crops, compute = inputs.read(plan, channels.normalize), ComputedOnce()
        channels = channels.with_knots(crops, run.threads, compute)

        def extracted(crop: Crop) -> NDArray[np.float32]:
            assert self.extractor is not None
            if (key := f"{crop.name} {crop.window} {step}") not in self._maps:
                self._maps[key] = extract(self.extractor, crop, inputs.ndim, step)
            return self._maps[key]

        maps, featurizer = self.extractor and extracted, Featurizer(channels, context, None)
        parts = n_spare, maps, compute, self.preset.held_out_by
        data = replace(read_training_set(inputs, featurizer, plan, *parts, run), coverage=coverage)
        if self.extractor is not None:
            data = add_extracted(data, size, map_head, self.capacity, run)
        elif data.priors:
            data = data.with_priors(data.featurizer, data.priors, run.threads)
        return Bench(data, self.preset, self.capacity, run, self.seed)

    def _measure(self, normalize: bool) -> tuple[list[Crop], Channels]:
        if normalize not in self._measured:
            inputs, own = self.inputs, normalize and self.inputs.ndim > 0
            # One set is held at a time: those read for normalising serve without it too.
            self._crops = []
            self._crops = inputs.read(inputs.some_tiles(N_CROPS, 16 * self.preset.is_sparse), own)
            spacing = relative_spacing(inputs.features, inputs.ndim)
            self._measured[normalize] = Channels.measure(self._crops, inputs.ndim, spacing, own)
        return self._crops, self._measured[normalize]

    def _plan(
        self, channels: Channels, settings: Settings, n_spare: int, size: int
    ) -> tuple[Plan, float]:
        """Return the tiles that fit in memory, and their share of all that have labels."""
        summary, step = self.inputs.summary, channels.step
        cell_bytes = 4 * (len(channels.names) + n_spare + 7 * self.inputs.n_classes + 8)
        max_cells = max(BYTES_PER_SAMPLE * size, MIN_BYTES) // cell_bytes
        reach = max(settings.reach or 0, 16) / channels.cell_size
        margin = np.ceil(extractor_margin(channels) if self.extractor else reach).astype(int)
        plan = plan_patches(summary, step, margin, min(WHOLE_CELLS, max_cells // FEW_WHOLES))
        order = np.random.default_rng(self.seed).permutation(len(plan))
        sizes = np.cumsum(np.take(planned_cells(plan, step), order))
        n_kept = max(int(np.searchsorted(sizes, max_cells, side="right")), 1)
        chosen = choose_patches(plan, order[:n_kept], summary, step, margin)
        return chosen, float(sizes[n_kept - 1] / sizes[-1])

    def _context(self) -> Context:
        n_classes, ndim = self.inputs.n_classes, self.inputs.ndim
        shaped = ndim and n_classes <= MAX_SHAPED_CLASSES
        return Context(n_classes, ndim, (1.0, 2.5, 6.0)[: 3 - (ndim == 3)] if shaped else ())

    def _families(self, settings: Settings) -> list[AnyFamily]:
        """Fine lattices need the shapes at a cell; coarse ones, the textures within it."""
        if not self.inputs.ndim:
            return []
        families: list[AnyFamily] = [Components()] if len(self._channels.center) > 1 else []
        if (settings.stride or 1) <= 2:
            families += [
                Invariants(colour_scales=(1.4, 2.8)),
                Textures(blurs=(1.0,), other_level=0),
            ]
        else:
            families += [Invariants(scales=(1.4, 2.8), n_pooled=0), Textures()]
        return [*families, Regions(), *[Position()] * bool(settings.position)]
