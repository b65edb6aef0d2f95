"""From the user's images and labels to patches, with folds and prior energies."""

import math
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np
from numpy.typing import NDArray

from .._data.image import Crop, Shape
from .._data.images import Images
from .._data.targets import Targets
from .._data.value_range import ValueRange, common_range
from .._features.channels import Channels
from .._features.extracted import N_COMPONENTS, Extractor, Projection, at_cells, extract
from .._features.image_features import ImageFeatures, cached_extractor, relative_spacing
from .._features.split_tests import Proposer
from .._graph.lattice import Tile, window_shape
from .._model.probabilities import softmin
from .._model.reader import Reader, believed_energies
from .._runtime.progress import Progress
from .._runtime.threads import Threads
from .folds import assign_folds
from .linear import fit_linear
from .patches import Patch, plan_patches, read_patches
from .settings import DEFAULT_SAMPLES, Settings
from .stride import losses_by_stride, sparse_stride, typical_side
from .survey import Survey
from .variables import Variables, draw_variables

BYTES_PER_SAMPLE = 8000
"""The memory for patches, for each variable that ``max_samples`` allows."""
MIN_BYTES = 2**28
N_GLIMPSES = 12
GLIMPSE_PIXELS = 2**19
LINEAR_VALUES = 36_000_000
"""The linear part is fitted on at most so many variables times features."""
PLAIN = ("channel", "component")
MIN_IMAGES_FOR_POSITION = 8
REACH = {"dense": 32, "points": 12, "strokes": 4}
"""Far context needs many independent labels: a few strokes are each told apart by it."""


@dataclass
class Source:
    """All that a fit is given."""

    images: Images
    targets: Targets
    survey: Survey
    features: ImageFeatures
    ndim: int
    """0 for a table."""
    class_factors: NDArray[np.float64]
    """How much more each class counts than its labels' own weights say."""
    rng: np.random.Generator
    threads: Threads
    progress: Progress

    def __post_init__(self) -> None:
        self.pilot_seed = int(self.rng.integers(2**63))
        self.n_classes = len(self.survey.classes)
        self.style = self.survey.style if self.ndim else "rows"
        self.extractor: Extractor | None = cached_extractor(self.features) if self.ndim else None
        self._extracted: dict[tuple[int, str], NDArray[np.float32]] = {}

    def _some_tiles(self, count: int) -> list[tuple[int, Tile]]:
        one = np.ones(3, np.int32)
        margin = one * (0 if self.style == "dense" else 16)
        tiles = plan_patches(self.survey, one, margin, GLIMPSE_PIXELS, 2**62, self.rng)
        return [tiles[i] for i in np.unique(np.linspace(0, len(tiles) - 1, count).astype(int))]

    @cached_property
    def glimpses(self) -> list[Crop]:
        """A few crops from all over the data, on which the channels are measured."""
        normalize = self.features.normalize is not None
        crops = []
        for index, tile in self._some_tiles(N_GLIMPSES):
            image = self.images[index]
            self.targets[index].check_fits(image)
            crops.append(image.read(tile.window, normalize))
        crops = [crop for crop in crops if crop.valid is None or crop.valid.any()]
        if not crops:
            raise ValueError("No labelled pixel has data: X is masked wherever y has labels.")
        return crops

    @cached_property
    def unit_channels(self) -> Channels:
        """The channels, before a stride is chosen."""
        normalize = self.features.normalize is not None and self.ndim > 0
        spacing = relative_spacing(self.features, self.ndim)
        return Channels.measure(self.glimpses, self.ndim, spacing, normalize)

    @cached_property
    def stride_losses(self) -> dict[int, float]:
        if self.style == "rows":
            return {1: 0.0}
        if self.style != "dense":
            return {sparse_stride(self.survey, self.unit_channels, self.extractor is not None): 0.0}
        tiles = self._some_tiles(2 * N_GLIMPSES)
        return losses_by_stride(self.targets, self.survey, self.unit_channels, tiles)

    def settle_features(self, settings: Settings) -> Settings:
        """Fill in the stride, the reach and the use of position."""
        if settings.stride is None:
            settings = settings.fill(stride=max(self.stride_losses))
        if not self.ndim:
            return replace(settings, stride=1, reach=0, position=False)
        assert settings.stride is not None
        side = typical_side(self.survey, self.unit_channels) / settings.stride
        reach = REACH[self.style] if self.ndim < 3 else min(REACH[self.style], 12)
        n_labelled = sum(occupied.any() for occupied in self.survey.occupied)
        position = self.style == "dense" and n_labelled >= MIN_IMAGES_FOR_POSITION
        return settings.fill(reach=math.ceil(min(reach, side / 2)), position=bool(position))

    def load(self, settings: Settings, n_context: int, linear: bool = True) -> "Data":
        """Read patches on the lattice that ``settle_features`` chose."""
        assert settings.stride and settings.reach is not None and settings.position is not None
        channels = replace(self.unit_channels, position=settings.position)
        channels = channels.on_lattice(settings.stride, self.glimpses)
        n_spare = n_context + N_COMPONENTS * (self.extractor is not None)
        size = settings.n_samples(DEFAULT_SAMPLES)
        cell_bytes = 4 * (len(channels.knots) + n_spare + 3 * self.n_classes + 8)
        max_cells = max(BYTES_PER_SAMPLE * size, MIN_BYTES) // cell_bytes
        margin = np.ceil(max(settings.reach, 16) / channels.cell_size).astype(int)
        if self.extractor is not None:
            # A network's features depend on all that it sees, so show it a wide window.
            margin = np.ceil(256 / channels.cell_size).astype(int)
        plan = plan_patches(self.survey, channels.step, margin, 2**19, max_cells, self.rng)

        ranges: dict[tuple[int, str], ValueRange] = {}

        def complete(patch: Patch, crop: Crop) -> None:
            patch.prior = believed_energies(crop, channels)
            key = (patch.image, repr(crop.window))
            ranges[key] = ValueRange.of(crop.pixels)
            if self.extractor is not None and key not in self._extracted:
                self._extracted[key] = extract(self.extractor, crop, self.ndim, channels.step)

        patches = read_patches(
            self.images,
            self.targets,
            self.survey,
            plan,
            channels,
            n_spare,
            complete,
            self.threads,
            self.progress,
        )
        value_range = common_range(ranges) if self.ndim and not channels.normalize else None
        assign_folds(patches, self.n_classes, self.style, self.rng)
        data = Data(self, Reader(channels, n_context, value_range), patches, settings.reach)
        if self.extractor is not None:
            maps = [self._extracted[patch.image, repr(patch.tile.window)] for patch in patches]
            data.add_extracted(maps, size, linear)
        if n_context:
            shown = zip(patches, data.priors, strict=True)
            self.threads.map(lambda pair: pair[0].scene.show(softmin(pair[1])), shown)
        return data


@dataclass
class Data:
    source: Source
    reader: Reader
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

    def draw(
        self,
        size: int,
        balance: float = 0.0,
        symmetries: tuple[int, ...] = (0,),
        rng: np.random.Generator | None = None,
    ) -> Variables:
        source, channels = self.source, self.reader.channels
        return draw_variables(
            self.patches, channels, source.n_classes, size, rng or source.rng, balance, symmetries
        )

    def proposer(self, textures: bool = True) -> Proposer:
        """Return a source of tests; half of them read the prior's marginals, if there are any."""
        reader = self.reader
        n_channels, n_own = len(reader.channels.knots), reader.n_planes - reader.n_context
        odds = np.full(reader.n_planes, n_own / max(reader.n_context, 1))
        odds[:n_channels], odds[n_channels:n_own] = 1, 3
        if self.source.ndim:
            # The channels themselves are few beside the textures, but often say most.
            plain = len(reader.channels.center)
            odds[:n_channels] = [textures or kind in PLAIN for kind, *_ in reader.channels.names()]
            odds[:plain] = max(0.1 * n_channels / plain, 1)
        odds[reader.channels.position_planes()] *= self.position
        return Proposer(odds, self.reach, reader.channels.cell_size)

    def add_extracted(self, maps: list[NDArray[np.float32]], size: int, linear: bool) -> None:
        """Show the maps' principal components to the trees, and fit the linear part."""
        depths = {coarse.shape[3] for coarse in maps}
        if len(depths) > 1:
            raise ValueError(f"The extractor gave {sorted(depths)} features; expected one number.")
        step = self.reader.channels.step
        extents = [window_shape(patch.tile.window) for patch in self.patches]
        # Cells between the entries of a coarse map are mixtures of those, and add little.
        n_entries = sum(math.prod(coarse.shape[:3]) for coarse in maps)
        size = min(size, LINEAR_VALUES // depths.pop(), max(n_entries, 5000))
        variables = self.draw(size, balance=0.5)
        features = np.concatenate(
            [at_cells(maps[i], extents[i], step, cells) for i, cells in variables.by_scene()]
        )
        components = Projection.principal(features[:: len(features) // 20_000 + 1], N_COMPONENTS)
        self.reader = replace(self.reader, components=components)
        for patch, coarse, extent in zip(self.patches, maps, extents, strict=True):
            self.reader.show_components(coarse, extent, patch.scene)
        if not linear:
            return
        offsets = np.zeros((len(variables), self.source.n_classes), np.float32)
        if self.priors:
            offsets = variables.gather(self.priors)
        whole, members = fit_linear(features, offsets, variables, self.folds)
        self.reader = replace(self.reader, linear=whole)

        def predict(coarse: NDArray[np.float32], extent: Shape, fold: int) -> NDArray[np.float32]:
            return members.get(fold, whole)(coarse, extent, step)

        for patch, coarse, extent in zip(self.patches, maps, extents, strict=True):
            held_out = patch.by_fold(partial(predict, coarse, extent))
            patch.prior = held_out if patch.prior is None else patch.prior + held_out
