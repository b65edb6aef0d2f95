"""From the user's images and labels to patches, with folds and prior energies."""

import math
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np
from numpy.typing import NDArray

from .._features.extracted import N_COMPONENTS, Projection, at_cells, extract
from .._features.split_tests import Proposer
from .._graph.lattice import window_shape
from .._images.image import Crop, Shape
from .._learning.linear import fit_linear
from .._learning.settings import DEFAULT_SAMPLES, Settings
from .._model.featurizer import Featurizer, believed_energies
from .._model.probabilities import softmin
from .._validation.value_range import ValueRange, common_range
from .cell_sample import CellSample, draw_cells
from .folds import assign_folds
from .inputs import Source
from .patches import Patch, plan_patches, read_patches

BYTES_PER_SAMPLE = 8000
"""The memory for patches, for each variable that ``max_samples`` allows."""
MIN_BYTES = 2**28
WHOLE_CELLS = 2**19
EXTRACTOR_MARGIN = 512
"""In pixels."""
LINEAR_VALUES = 36_000_000
"""The linear part is fitted on at most so many variables times features."""
SPARSE_CONTEXT = {"points": (12, 0.25), "strokes": (4, 0.6)}
"""How far boxes move, and the share of centre-surround tests. Far context needs many independent
labels: a few strokes are each told apart by it."""
PLAIN = ("channel", "component")


@dataclass
class Data:
    source: Source
    featurizer: Featurizer
    patches: list[Patch]
    reach: int
    position: bool = True
    """Whether the trees may use the planes of position, if there are any."""

    @cached_property
    def folds(self) -> list[int]:
        found = [np.unique(patch.folds[patch.weights > 0]) for patch in self.patches]
        return np.unique(np.concatenate(found)).tolist()

    @property
    def priors(self) -> list[NDArray[np.float32]]:
        """The patches' prior energies; either all have them or none has."""
        return [patch.prior for patch in self.patches if patch.prior is not None]

    def class_weighted(
        self, weights: NDArray[np.float32], labels: NDArray[np.int32]
    ) -> NDArray[np.float32]:
        """Return the weights of cells times the factors of their classes."""
        return weights * np.asarray(self.source.class_factors, np.float32)[labels]

    def draw(
        self,
        size: int,
        balance: float = 0.0,
        symmetries: tuple[int, ...] = (0,),
        rng: np.random.Generator | None = None,
    ) -> CellSample:
        source, channels = self.source, self.featurizer.channels
        return draw_cells(
            self.patches, channels, source.n_classes, size, rng or source.rng, balance, symmetries
        )

    def proposer(self, textures: bool = True) -> Proposer:
        """Return a source of tests; half of them read the prior's marginals, if there are any."""
        featurizer = self.featurizer
        n_channels, n_own = (
            len(featurizer.channels.knots),
            featurizer.n_planes - featurizer.n_context,
        )
        odds = np.full(featurizer.n_planes, n_own / max(featurizer.n_context, 1))
        odds[:n_channels], odds[n_channels:n_own] = 1, 3
        if self.source.ndim:
            # The channels themselves are few beside the textures, but often say most.
            plain = len(featurizer.channels.center)
            odds[:n_channels] = [
                textures or kind in PLAIN for kind, *_ in featurizer.channels.names()
            ]
            odds[:plain] = max(0.1 * n_channels / plain, 1)
        odds[featurizer.channels.position_planes()] *= self.position
        context = SPARSE_CONTEXT.get(self.source.style, ())
        return Proposer(odds, self.reach, featurizer.channels.cell_size, *context)

    def add_extracted(self, maps: list[NDArray[np.float32]], size: int, linear: bool) -> None:
        """Show the maps' principal components to the trees, and fit the linear part."""
        depths = {coarse.shape[3] for coarse in maps}
        if len(depths) > 1:
            raise ValueError(f"The extractor gave {sorted(depths)} features; expected one number.")
        step = self.featurizer.channels.step
        extents = [window_shape(patch.tile.window) for patch in self.patches]
        # Cells between the entries of a coarse map are mixtures of those, and add little.
        n_entries = sum(math.prod(coarse.shape[:3]) for coarse in maps)
        size = min(size, LINEAR_VALUES // depths.pop(), max(n_entries, 5000))
        sample = self.draw(size, balance=0.5)
        features = np.concatenate(
            [at_cells(maps[i], extents[i], step, cells) for i, cells in sample.by_patch()]
        )
        components = Projection.principal(features[:: len(features) // 20_000 + 1], N_COMPONENTS)
        self.featurizer = replace(self.featurizer, components=components)
        for patch, coarse, extent in zip(self.patches, maps, extents, strict=True):
            self.featurizer.show_components(coarse, extent, patch.integrals)
        if not linear:
            return
        offsets = np.zeros((len(sample), self.source.n_classes), np.float32)
        if self.priors:
            offsets = sample.gather(self.priors)
        whole, members = fit_linear(features, offsets, sample, self.folds)
        self.featurizer = replace(self.featurizer, linear=whole)

        def predict(coarse: NDArray[np.float32], extent: Shape, fold: int) -> NDArray[np.float32]:
            return members.get(fold, whole)(coarse, extent, step)

        for patch, coarse, extent in zip(self.patches, maps, extents, strict=True):
            held_out = patch.by_fold(partial(predict, coarse, extent))
            patch.prior = held_out if patch.prior is None else patch.prior + held_out


def load_data(source: Source, settings: Settings, n_context: int, linear: bool = True) -> Data:
    """Read patches on the lattice that ``settle_features`` chose."""
    assert settings.stride and settings.reach is not None and settings.position is not None
    channels = replace(source.unit_channels, position=settings.position)
    channels = channels.on_lattice(settings.stride, source.glimpses, source.threads)
    n_spare = n_context + N_COMPONENTS * (source.extractor is not None)
    size = settings.n_samples(DEFAULT_SAMPLES)
    cell_bytes = 4 * (len(channels.knots) + n_spare + 3 * source.n_classes + 8)
    max_cells = max(BYTES_PER_SAMPLE * size, MIN_BYTES) // cell_bytes
    margin = np.ceil(max(settings.reach, 16) / channels.cell_size).astype(int)
    if source.extractor is not None:
        # A network's features depend on all that it sees, so show it a wide window.
        margin = np.ceil(EXTRACTOR_MARGIN / (channels.cell_size * settings.stride)).astype(int)
    plan = plan_patches(source.summary, channels.step, margin, WHOLE_CELLS, max_cells, source.rng)

    ranges: dict[tuple[int, str], ValueRange] = {}

    def complete(patch: Patch, crop: Crop) -> None:
        patch.prior = believed_energies(crop, channels)
        key = (patch.image, repr(crop.window))
        ranges[key] = ValueRange.of(crop.pixels)
        if source.extractor is not None and key not in source.extracted:
            source.extracted[key] = extract(source.extractor, crop, source.ndim, channels.step)

    patches = read_patches(
        source.images,
        source.targets,
        source.summary,
        plan,
        channels,
        n_spare,
        complete,
        source.threads,
        source.progress,
    )
    value_range = common_range(ranges) if source.ndim and not channels.normalize else None
    assign_folds(patches, source.n_classes, source.style, source.rng)
    data = Data(source, Featurizer(channels, n_context, value_range), patches, settings.reach)
    if source.extractor is not None:
        maps = [source.extracted[patch.image, repr(patch.tile.window)] for patch in patches]
        data.add_extracted(maps, size, linear)
    if n_context:
        shown = zip(patches, data.priors, strict=True)
        source.threads.map(lambda pair: pair[0].integrals.show(softmin(pair[1])), shown)
    return data
