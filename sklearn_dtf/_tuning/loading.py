"""Choosing the lattice and the planes, and reading a training set with them."""

import math
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from .._features.channels import AnyFamily, Channels
from .._features.context import Context
from .._features.extracted import N_COMPONENTS, extract
from .._features.image_features import cached_extractor, relative_spacing
from .._features.plain_planes import Components, Position
from .._features.regions import Regions
from .._features.textures import Textures
from .._images.image import Crop
from .._model.featurizer import Featurizer, extractor_margin
from .._runtime.run import Run
from .._training_set.inputs import Inputs
from .._training_set.patches import plan_patches
from .._training_set.training_set import TrainingSet, read_training_set
from .extractor_course import add_extracted
from .presets import PRESETS
from .settings import DEFAULT_SAMPLES, Settings
from .stride import losses_by_stride, sparse_stride, typical_side

N_CROPS = 12
"""On so many the channels are measured."""
MIN_IMAGES_FOR_POSITION = 8
REACH, VOLUME_REACH = 32, 12
BYTES_PER_SAMPLE = 8000
"""The memory for patches, for each cell that ``max_samples`` allows."""
MIN_BYTES = 2**28
WHOLE_CELLS = 2**19


class Loader:
    """Takes a first look at the inputs, and then reads them on any lattice."""

    def __init__(self, inputs: Inputs, given: Settings, run: Run) -> None:
        self.inputs, self.run, ndim = inputs, run, inputs.ndim
        self.preset = preset = PRESETS[inputs.summary.style if ndim else "rows"]
        self.extractor = cached_extractor(inputs.features) if ndim else None
        # Kept, so that an image is shown to the extractor once even if the stride changes.
        self._maps: dict[str, NDArray[np.float32]] = {}
        margin, measured = (
            0 if preset.shows_shapes else 16,
            preset.shows_shapes and not given.stride,
        )
        tiles = inputs.some_tiles(2 * N_CROPS, margin, run.rng) if measured else []
        normalize = inputs.features.normalize is not None and ndim > 0
        self._crops = inputs.read(inputs.some_tiles(N_CROPS, margin, run.rng), normalize)
        spacing = relative_spacing(inputs.features, ndim)
        self._channels = channels = Channels.measure(self._crops, ndim, spacing, normalize)
        self.strides = {1: 0.0}
        """The strides worth trying, with the mean share of a class that each one mislabels."""
        if measured:
            labels = inputs.targets, inputs.summary
            self.strides = losses_by_stride(*labels, channels, tiles, run.threads)
        elif ndim:
            self.strides = {sparse_stride(inputs.summary, channels, self.extractor is not None): 0}

    def settle(self, settings: Settings) -> Settings:
        """Fill in the stride, the reach and the use of position."""
        summary, ndim = self.inputs.summary, self.inputs.ndim
        if not ndim:
            return replace(settings, stride=1, reach=0, position=False)
        stride = settings.stride or max(self.strides)
        reach = min(
            REACH if ndim < 3 else VOLUME_REACH, typical_side(summary, self._channels) / stride / 2
        )
        n_labelled = sum(occupied.any() for occupied in summary.occupied)
        position = self.preset.shows_shapes and bool(n_labelled >= MIN_IMAGES_FOR_POSITION)
        return settings.fill(stride=stride, reach=math.ceil(reach), position=position)

    def load(self, settings: Settings, context: Context | None, linear: bool = True) -> TrainingSet:
        """Read patches on the lattice that ``settle`` chose; ``linear`` fits the linear part."""
        assert settings.stride and settings.reach is not None
        inputs, run, families = self.inputs, self.run, self._families(settings)
        channels = self._channels.on_lattice(settings.stride, families, self._crops, run.threads)
        featurizer = Featurizer(channels, context, None)
        n_spare = featurizer.n_context + N_COMPONENTS * (self.extractor is not None)
        size = settings.n_samples(DEFAULT_SAMPLES)
        cell_bytes = 4 * (len(channels.knots) + n_spare + 3 * inputs.n_classes + 8)
        max_cells = max(BYTES_PER_SAMPLE * size, MIN_BYTES) // cell_bytes
        reach = max(settings.reach, 16) / channels.cell_size
        margin = np.ceil(reach if self.extractor is None else extractor_margin(channels)).astype(
            int
        )
        plan = plan_patches(inputs.summary, channels.step, margin, WHOLE_CELLS, max_cells, run.rng)

        def extracted(crop: Crop) -> NDArray[np.float32]:
            assert self.extractor is not None
            if (key := f"{crop.name} {crop.window}") not in self._maps:
                self._maps[key] = extract(self.extractor, crop, inputs.ndim, channels.step)
            return self._maps[key]

        maps, held_out_by = None if self.extractor is None else extracted, self.preset.held_out_by
        data = read_training_set(inputs, featurizer, plan, n_spare, maps, held_out_by, run)
        if self.extractor is not None:
            return add_extracted(data, size, linear, run)
        return data.with_priors(data.featurizer, data.priors, run.threads) if data.priors else data

    def _families(self, settings: Settings) -> list[AnyFamily]:
        if not self.inputs.ndim:
            return []
        families: list[AnyFamily] = [Components()] if len(self._channels.center) > 1 else []
        return [*families, Textures(), Regions(), *[Position()] * bool(settings.position)]
