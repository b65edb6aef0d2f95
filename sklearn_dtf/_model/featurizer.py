"""The first half of a model: from a crop to the features that the trees read."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from .._features.channels import Channels
from .._features.context import Context
from .._features.extracted import Projection, Reduction
from .._features.family import FeatureMaps
from .._features.filters import pool
from .._features.integral_features import IntegralFeatures
from .._features.integrals import N_KNOTS
from .._features.map_source import MapSource
from .._features.split_tests import MAP_INDEX, Tests, boxes_of, reach_of
from .._images.image import Crop
from .._inference.energies import softmin
from .._persistence.state import require
from .._utils.threads import SERIAL, Threads
from .unary import Unary

FILTER_CELLS = 32
"""How far the filters behind the feature maps carry enough to change a label."""
SPARE_CELLS = 4


@dataclass(frozen=True)
class View:
    integrals: IntegralFeatures
    components: FeatureMaps
    beliefs: FeatureMaps | None
    """Both at full resolution, for the way back to the pixels."""
    raw: NDArray[np.float32] | None
    """The unary energies that the trees add to."""


@dataclass(frozen=True)
class Featurizer:
    """The feature maps are the channels', then the extractor's components, then the context's."""

    channels: Channels
    context: Context | None
    reduction: Reduction | None = None
    """What is kept of an extractor's features; all, if there are components without it."""
    components: Projection | None = None
    """From those to feature maps."""
    stages: tuple[Unary, ...] = ()
    """Each gives the next its raw predictions, which the context's feature maps show."""
    component_range: float = 5.0
    """In deviations; the feature maps of an extractor's components are cut off there."""
    belief_floor: float = 1e-4
    """Added to given probabilities, so that no class is ruled out."""

    @property
    def n_context(self) -> int:
        return 0 if self.context is None else self.context.n_maps

    @property
    def first_context(self) -> int:
        n_components = 0 if self.components is None else len(self.components.bias)
        return len(self.channels.knots) + n_components

    @property
    def n_maps(self) -> int:
        return self.first_context + self.n_context

    def view(self, crop: Crop, source: MapSource | None, threads: Threads = SERIAL) -> View:
        channels = self.channels
        require(
            len(channels.center) == crop.pixels.shape[3],
            "its number of channels is not n_features_in_",
        )
        n_spare = self.n_maps - len(channels.knots)
        integrals, components = IntegralFeatures.build(channels, crop, n_spare)
        raw = self.believed_energies(crop)
        if self.components is not None:
            if source is None:
                raise ValueError("The model was fitted with an extractor; set the same one again.")
            coarse = source(crop, crop.window, channels, self.reduction, threads)
            self.show_components(integrals := replace(integrals, extracted=coarse))
        for stage in self.stages:
            if self.reads_context(stage.tests):
                self.show_context(raw, integrals)
            raw = stage.apply(integrals, raw, threads)
        self.show_context(raw, integrals)
        return View(integrals, components, crop.beliefs, raw)

    def reads_context(self, tests: Tests) -> bool:
        return bool((boxes_of(tests)[..., MAP_INDEX] >= self.first_context).any())

    def show_context(self, raw: NDArray[np.float32] | None, integrals: IntegralFeatures) -> None:
        if raw is not None and self.context is not None:
            self.context.show(softmin(raw), integrals, self.first_context)

    def believed_energies(self, crop: Crop) -> NDArray[np.float32] | None:
        """Return the energies, on the lattice, of the probabilities that came with the crop."""
        if crop.beliefs is None:
            return None
        pooled = [pool(feature_map, self.channels.step) for feature_map in crop.beliefs]
        return -np.log(np.stack(pooled, axis=-1) + np.float32(self.belief_floor))

    def show_components(self, integrals: IntegralFeatures) -> None:
        assert self.components is not None and integrals.extracted is not None
        maps = np.moveaxis(self.components(integrals.extracted).on_cells(integrals.shape), -1, 0)
        knots = np.linspace(-self.component_range, self.component_range, N_KNOTS, dtype=np.float32)
        for index, feature_map in enumerate(maps, start=len(self.channels.knots)):
            integrals.write(index, feature_map, knots)

    def margin(self, reach: NDArray[np.integer], source: MapSource | None) -> NDArray[np.int64]:
        """Return the cells that cover a reach of tests, and that of the filters and an extractor.

        Influence passes from one of these to the next, but so faintly that adding them up would
        change about one label in 10,000, at half as much work again.
        """
        channels = self.channels
        unit = 1 / (4 if channels.ndim == 3 else 1) / channels.cell_size
        reach = np.max([reach, *(reach_of(stage.tests) for stage in self.stages)], axis=0)
        cells = np.maximum(reach + SPARE_CELLS * unit, FILTER_CELLS * unit)
        cells += SPARE_CELLS * unit * sum(stage.is_perceptron for stage in self.stages)
        if self.components is not None and source is not None:
            cells = np.maximum(cells, source.margin(channels))
        return np.ceil(cells).astype(np.int64)

    def check(self) -> None:
        self.channels.check()
        require(self.component_range > 0 and self.belief_floor > 0, "a range is not positive")
        for part in (self.context, self.reduction, self.components):
            if part is not None:
                part.check()
