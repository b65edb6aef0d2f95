"""What known pixels say about the pixels that are joined to them in the image."""

from dataclasses import dataclass, field, replace
from itertools import product

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from .._features.integral_features import IntegralFeatures
from .._features.regions import WithinEdges
from .._inference.energies import ABSENT, softmin
from .._persistence.state import require
from .geodesic import path_lengths

FAR = 1e12
MAX_BINS = 128
"""In three components, a histogram then has two million bins."""
DENOISING_SIGMAS = (0.5, 0.7, 1.0, 1.4, 2.0, 2.8, 4.0)
"""Of the Gaussians that are tried, in cells."""


@dataclass(frozen=True)
class Histograms:
    """How colours are counted, which is saved with a model."""

    n_bins: int = 32
    """Along each component."""
    outlier_share: float = 0.002
    """The share of cells at each end of a component that fall into its outer bins."""
    bandwidth: float = 1.0
    """Of the Gaussian that smooths the counts, in bins."""
    pseudocount: float = 0.03
    """What every class gets in every bin, as a share of the mean count."""

    def is_sound(self) -> bool:
        sizes = 1 <= self.n_bins <= MAX_BINS and 0 <= self.bandwidth <= self.n_bins
        return sizes and 0 <= self.outlier_share < 0.5 and self.pseudocount >= 0


class ColourOdds:
    """What a cell's colour says about its class, given some cells of each class in the same image.

    It keeps smoothed histograms over the up to three components of a ``(d, h, w, m)`` guide.
    """

    def __init__(
        self, guide: NDArray[np.float32], valid: NDArray[np.bool_] | None, histograms: Histograms
    ) -> None:
        n_bins, outer = histograms.n_bins, histograms.outlier_share
        rows = guide.reshape(-1, guide.shape[3]) if valid is None else guide[valid]
        low, high = np.quantile(rows[:: len(rows) // 10_000 + 1], [outer, 1 - outer], axis=0)
        bins = (guide - np.float32(low)) * np.float32(n_bins / np.maximum(high - low, 1e-6))
        self._histograms, self._shape = histograms, (n_bins,) * guide.shape[3]
        places = np.moveaxis(bins.clip(0, n_bins - 1).astype(np.intp), -1, 0)
        self._bins = np.ravel_multi_index(tuple(places), self._shape)

    def __call__(self, members: list[NDArray[np.bool_]], balance: float) -> NDArray[np.float32]:
        """Return ``(d, h, w, n)`` probabilities, given the cells of each of ``n`` classes.

        At a ``balance`` of 1 the classes are equally likely; at 0, as likely as they are large.
        """
        size, bandwidth, tables = int(np.prod(self._shape)), self._histograms.bandwidth, []
        for cells in members:
            counts = np.bincount(self._bins[cells], minlength=size) / max(cells.sum(), 1) ** balance
            tables.append(ndimage.gaussian_filter(counts.reshape(self._shape), bandwidth).ravel())
        table = np.stack(tables, axis=1)
        table += self._histograms.pseudocount * table.mean() + 1e-30
        return np.asarray(table / table.sum(axis=1, keepdims=True), np.float32)[self._bins]


@dataclass(frozen=True)
class Spreader:
    """Lengths of paths are in typical steps: the mean change from a cell to the next."""

    correction_reach: float = 40.0
    """How long a path a correction travels. At 0 only the field's factors pass it on."""
    correction_step_cost: float = 1.5
    """What each cell on that path adds to its length, whatever the image."""
    step_cost: float = 0.6
    """The same for the paths that cut out objects."""
    least_step: float = 0.05
    """A component's typical step is at least this share of the largest: less is mostly noise."""
    contrast_to_noise: float = 12.0
    """To cut out objects, the image is smoothed until its deviation is this many median steps.
    Otherwise noise adds up along every path, and an edge counts for no more than a few cells."""
    power: float = 2.3
    """At ``spread=1``, a class's odds fall with this power of its distance."""
    distance_offset: float = 10.0
    """Added to every distance, so that appearance counts near a stroke too."""
    histograms: Histograms = field(default_factory=Histograms)
    colour_share: float = 0.7
    """The weight in appearance of each class's colours in this image; the rest is the model's."""
    balances: tuple[float, ...] = (1.0, 0.35)
    """For each round, see `ColourOdds`. The first learns from known cells, the next from all."""
    floor: float = 0.01
    """Added to the probabilities by appearance, so that distance can overrule them."""
    region: tuple[float, ...] = (30.0, 3.0)
    """Over how many cells, and across how many typical steps, the outcome is averaged."""
    size_power: float = 0.5
    """In that average a cell counts less by this power of its region's size. Otherwise a wide flat
    region would outweigh the textured cells beside it, whose regions are small."""
    island: float = 0.1
    """The factor on a class's odds in a part of it that holds none of its known cells."""

    def __call__(
        self,
        energies: NDArray[np.float32],
        known: NDArray[np.int32],
        integrals: IntegralFeatures,
        spread: float,
    ) -> NDArray[np.float32]:
        """Return the ``(d, h, w, n_classes)`` unary energies, given the cells' known classes."""
        if integrals.valid is not None:
            known = np.where(integrals.valid, known, ABSENT)
        share = float(np.mean(known != ABSENT))
        # Corrections are few. Where most is known, that is the setting of a hole to be filled.
        reach = self.correction_reach * float(np.interp(share, [0.25, 0.5], [1, 0]))
        if not (reach or spread) or not share:
            return energies
        paths = _Paths(integrals, self.least_step)
        if reach:
            energies = self._corrected(energies, known, paths, reach)
        if not spread:
            return energies
        guide = denoised_guide(integrals, known, self.contrast_to_noise)
        if guide is not integrals.guide:
            paths = _Paths(replace(integrals, guide=guide), self.least_step)
        return self._cut_out(energies, known, paths, spread)

    def check(self) -> None:
        sound = len(self.region) == 2 and len(self.balances) > 0 and self.histograms.is_sound()
        sound &= 0 <= self.colour_share <= 1 and 0 < self.island <= 1
        sound &= min(self.correction_reach, self.contrast_to_noise, self.power) >= 0
        sound &= min(self.least_step, self.size_power) >= 0
        sound &= min(self.correction_step_cost, self.step_cost, self.distance_offset) > 0
        sound &= min((self.floor, *self.region)) > 0
        require(sound, "its way to spread known pixels is impossible")

    def _corrected(
        self, energies: NDArray[np.float32], known: NDArray[np.int32], paths: "_Paths", reach: float
    ) -> NDArray[np.float32]:
        """Let the known cells that the model got wrong claim what is near them, and no more."""
        wrong, energies = (known != ABSENT) & (known != energies.argmin(axis=-1)), energies.copy()
        for label in np.unique(known[wrong]):
            passable = (known == label) | (known == ABSENT)
            lengths = paths(wrong, passable, self.correction_step_cost, reach)
            near = lengths < reach
            shares = 1 - lengths[near] / np.float32(reach)
            mixed = softmin(energies[near]) * (1 - shares[:, None])
            mixed[:, label] += shares
            energies[near] = -np.log(mixed + np.float32(1e-6))
        return energies

    def _cut_out(
        self,
        energies: NDArray[np.float32],
        known: NDArray[np.int32],
        paths: "_Paths",
        spread: float,
    ) -> NDArray[np.float32]:
        """Weigh appearance by the distance to each class, and average that within regions."""
        labels, painted = np.unique(known[known != ABSENT]), known != ABSENT
        lengths = [paths(painted, ~painted | (known == k), self.step_cost, FAR) for k in labels]
        # A class of which nothing is known is as far as the known ones typically are.
        distances = np.full_like(energies, np.median(np.minimum.reduce(lengths)))
        distances[..., labels] = np.stack(lengths, axis=-1)
        distances += self.distance_offset
        by_distance = softmin(np.float32(spread * self.power) * np.log(distances))
        by_model, colours = softmin(energies), ColourOdds(paths.guide, paths.valid, self.histograms)
        mass = np.float32(self.colour_share) * by_model[..., labels].sum(axis=-1, keepdims=True)
        by_model[..., labels] *= np.float32(1 - self.colour_share)
        found, regions = known, WithinEdges(paths.guide, paths.cell_size, *self.region)
        weights = regions.sizes(paths.valid).clip(1) ** np.float32(-self.size_power)
        weights *= True if paths.valid is None else paths.valid
        for balance in self.balances:
            odds = by_model + np.float32(self.floor)
            odds[..., labels] += mass * colours([found == k for k in labels], balance)
            odds *= by_distance
            odds /= np.einsum("...k->...", odds)[..., None]
            odds[painted] = np.eye(odds.shape[-1], dtype=np.float32)[known[painted]]
            smooth = regions.means(odds, weights)
            _weaken_islands(smooth, known, self.island**spread)
            found = smooth.argmax(axis=-1)
            found = found if paths.valid is None else np.where(paths.valid, found, ABSENT)
        share = np.float32(min(4 * spread, 1))  # So that a small spread is near to none.
        return (1 - share) * energies - share * np.log(smooth + np.float32(1e-6))


def denoised_guide(
    integrals: IntegralFeatures, known: NDArray[np.int32], contrast_to_noise: float
) -> NDArray[np.float32]:
    """Return the guide under the least smoothing that gives it this contrast-to-noise ratio.

    The ratio is measured on the known cells of each class, and on all cells.
    """
    guide, valid = integrals.guide, integrals.valid
    if not contrast_to_noise:
        return guide
    groups = [np.flatnonzero(known == label) for label in np.unique(known[known != ABSENT])]
    groups.append(np.arange(known.size) if valid is None else np.flatnonzero(valid))
    groups = [cells[:: len(cells) // 10_000 + 1 | 1] for cells in groups]
    for sigma in DENOISING_SIGMAS:
        contrast, noise = _contrast_and_noise(guide.reshape(-1, guide.shape[3]), groups)
        if (contrast > contrast_to_noise * noise).any():
            break
        guide = ndimage.gaussian_filter(integrals.guide, [*sigma / integrals.cell_size, 0])
    return guide


def _contrast_and_noise(
    rows: NDArray[np.float32], groups: list[NDArray[np.intp]]
) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
    """Return each component's deviation, and its median change from a cell to the next.

    The groups of cells count alike, so a small object is not lost in a large or a blank ground.
    """
    mean = np.mean([rows[cells].mean(axis=0) for cells in groups], axis=0)
    variance = np.mean([np.square(rows[cells] - mean).mean(axis=0) for cells in groups], axis=0)
    changes = [np.median(np.abs(rows[cells] - rows[cells - 1]), axis=0) for cells in groups]
    return np.sqrt(variance), np.mean(changes, axis=0)


def _weaken_islands(odds: NDArray[np.float32], known: NDArray[np.int32], factor: float) -> None:
    found = odds.argmax(axis=-1)
    for label in np.unique(known[known != ABSENT]):
        parts, n_parts = ndimage.label(found == label)
        holds_none = np.bincount(parts[known == label], minlength=n_parts + 1) == 0
        odds[holds_none[parts] & (parts > 0), label] *= factor


class _Paths:
    """The lattice, with a closed rim around it, as the kernel takes it."""

    def __init__(self, integrals: IntegralFeatures, least_step: float) -> None:
        self.valid, self.cell_size = integrals.valid, integrals.cell_size
        axes = np.flatnonzero(np.array(integrals.shape) > 1)
        # Each component's changes count alike, or brightness would drown the colours.
        changes = [np.abs(np.diff(integrals.guide, axis=axis)[:, ::3]) for axis in axes[-2:]]
        guide = integrals.guide
        if changes:
            sizes = np.mean([np.einsum("dhwm->m", one) / one[..., 0].size for one in changes], 0)
            sizes = sizes.clip(max(least_step * sizes.max(), 1e-3))
            guide = np.divide(guide, sizes * len(sizes) ** 0.5, dtype=np.float32)
        self.guide = guide
        self._rim = [(1, 1) if axis in axes else (0, 0) for axis in range(3)]
        self._inner = tuple(slice(1, -1) if axis in axes else slice(None) for axis in range(3))
        self._padded = np.pad(self.guide, [*self._rim, (0, 0)])
        # Diagonal steps are taken within a slice only: through a volume there would be 26.
        moves = np.array(list(product(*((-1, 0, 1) if low else (0,) for low, _ in self._rim))))
        moves = moves[moves.any(axis=1) & ((moves[:, 0] == 0) | ~moves[:, 1:].any(axis=1))]
        _, h, w, _ = self._padded.shape
        self._shifts = np.asarray(moves @ [h * w, w, 1], np.intp)
        self._steps = np.linalg.norm(moves[:, axes] * self.cell_size[axes], axis=1)

    def __call__(
        self,
        sources: NDArray[np.bool_],
        passable: NDArray[np.bool_],
        step_cost: float,
        limit: float,
    ) -> NDArray[np.float32]:
        """Return each cell's distance from the passable sources, or ``limit`` if less."""
        passable = passable if self.valid is None else passable & self.valid
        masks = (
            np.pad(m, self._rim).ravel().view(np.uint8) for m in (passable, sources & passable)
        )
        guide = self._padded.reshape(-1, self.guide.shape[3])
        costs = np.asarray(step_cost * self._steps, np.float32)
        lengths = path_lengths(guide, next(masks), next(masks), self._shifts, costs, limit)
        return lengths.reshape(self._padded.shape[:3])[self._inner]
