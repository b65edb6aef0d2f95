"""Choosing the planes, and reading a training set with them on any lattice."""

from dataclasses import dataclass, replace

import numpy as np

from .._features.channels import AnyFamily, Channels, Compute, ComputedOnce
from .._features.context import Context
from .._features.extracted import N_COMPONENTS
from .._features.image_features import relative_spacing
from .._features.invariants import Invariants
from .._features.plain_planes import Components, Position
from .._features.regions import Regions
from .._features.textures import Textures
from .._images.image import Crop
from .._model.featurizer import Featurizer
from .._runtime.run import Run
from .extraction import add_extracted
from .inputs import Inputs
from .patches import WHOLE_CELLS, Plan, choose_patches, plan_patches, planned_cells
from .training_set import TrainingSet, n_samples, read_patches

N_CROPS = 12
"""On so many the channels are measured."""
BYTES_PER_SAMPLE = 6000
"""The memory for patches, for each cell that ``max_samples`` allows."""
MIN_BYTES = 2**28
MAX_SHAPED_CLASSES = 5
"""With more, the shapes of each class's marginals cost more than they add."""


@dataclass(frozen=True)
class Layout:
    """The lattice, and the planes on it."""

    stride: int
    reach: int
    position: bool
    normalize: bool
    max_samples: float | None
    context: bool = False
    """Whether there are planes that show earlier marginals."""
    extractor: bool = True
    """Whether the extractor is read, if there is one."""


class Loader:
    """Takes a first look at the inputs, and then reads them in any layout."""

    def __init__(self, inputs: Inputs, normalize: bool, run: Run) -> None:
        self.inputs, self.run = inputs, run
        self._measured: dict[bool, Channels] = {}
        self._crops: list[Crop] = []
        self.channels = self._measure(normalize)

    def load(self, layout: Layout) -> TrainingSet:
        inputs, run, channels = self.inputs, self.run, self._measure(layout.normalize)
        crops, step = self._crops, channels.step_for(layout.stride)
        channels = replace(channels, step=step, families=self._families(layout))
        source = inputs.source(layout.normalize) if layout.extractor else None
        context = self._context() if layout.context else None
        n_spare = (context.n_planes if context else 0) + N_COMPONENTS * bool(source)
        plan, coverage = self._plan(channels, layout, n_spare)
        compute: Compute = Channels.compute
        if inputs.ndim and sum(planned_cells(plan, step)) <= WHOLE_CELLS and len(plan) <= N_CROPS:
            crops, compute = inputs.read(plan, channels.normalize), ComputedOnce()
        featurizer = Featurizer(channels.with_knots(crops, run.threads, compute), context)
        featurizer, patches = read_patches(inputs, featurizer, plan, n_spare, compute, run)
        if source is not None:
            featurizer, patches = add_extracted(inputs, featurizer, patches, source, run)
        sampling = layout.max_samples, coverage, np.ones(inputs.n_classes)
        tests = layout.reach, layout.position
        data = TrainingSet(
            featurizer, patches, inputs.situation, inputs.class_factors, *sampling, *tests
        )
        return data.with_priors(data.priors, run.threads)

    def _measure(self, normalize: bool) -> Channels:
        if normalize not in self._measured:
            inputs, own = self.inputs, normalize and self.inputs.ndim > 0
            # One set is held at a time: those read for normalising serve without it too.
            self._crops = []
            tiles = inputs.some_tiles(N_CROPS, 16 * inputs.situation.is_sparse)
            self._crops = inputs.read(tiles, own)
            spacing = relative_spacing(inputs.features.spacing, inputs.ndim)
            self._measured[normalize] = Channels.measure(self._crops, inputs.ndim, spacing, own)
        return self._measured[normalize]

    def _plan(self, channels: Channels, layout: Layout, n_spare: int) -> tuple[Plan, float]:
        """Return the tiles that fit in memory, and their share of all that have labels."""
        summary, step = self.inputs.summary, channels.step
        size = n_samples(layout.max_samples, summary.n_labelled / step.prod())
        cell_bytes = 4 * (len(channels.names) + n_spare + 7 * self.inputs.n_classes + 8)
        max_cells = max(BYTES_PER_SAMPLE * size, MIN_BYTES) // cell_bytes
        margin = np.ceil(max(layout.reach, 16) / channels.cell_size).astype(int)
        plan = plan_patches(summary, step, margin, max_cells)
        order = self.run.restarted().rng.permutation(len(plan))
        sizes = np.cumsum(np.take(planned_cells(plan, step), order))
        n_kept = max(int(np.searchsorted(sizes, max_cells, side="right")), 1)
        chosen = choose_patches(plan, order[:n_kept], summary, step, margin)
        return chosen, float(sizes[n_kept - 1] / sizes[-1])

    def _context(self) -> Context:
        n_classes, ndim = self.inputs.n_classes, self.inputs.ndim
        shaped = ndim and n_classes <= MAX_SHAPED_CLASSES
        return Context(n_classes, ndim, (1.0, 2.5, 6.0)[: 3 - (ndim == 3)] if shaped else ())

    def _families(self, layout: Layout) -> tuple[AnyFamily, ...]:
        """Fine lattices need the shapes at a cell; coarse ones, the textures within it."""
        if not self.inputs.ndim:
            return ()
        local: tuple[AnyFamily, ...] = Invariants(scales=(1.4, 2.8), n_pooled=0), Textures()
        if layout.stride <= 2:
            local = Invariants(colour_scales=(1.4, 2.8)), Textures(blurs=(1.0,), other_level=0)
        components = [Components()] * (len(self.channels.center) > 1)
        return (*components, *local, Regions(), *[Position()] * layout.position)
