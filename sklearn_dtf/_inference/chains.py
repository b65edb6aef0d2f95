"""A set of Markov chains over the labelings of one image."""

import numpy as np

from .._graph.energies import ABSENT, Energies
from .._runtime.padding import padded_copy
from .flat import Floats, Labels, flat_unary, spans
from .gibbs_kernels import N_CHAINS, Sampler
from .links import Links

CELLS_PER_SHUFFLE = 4096
"""Blocks start in random order within pieces that fit in the cache."""

MILD = 30
"""Factors that move no energy by more than this leave products of odds inside float32."""
HEADROOM, NEGLIGIBLE = 40, 30
"""The energy by which odds are scaled up, and that beyond which a class is never drawn."""

WORK_PER_IMAGE = 600_000_000
FEWEST_SWEEPS, MOST_SWEEPS = 60, 1000


class Chains:
    """``N_CHAINS`` chains that start from uniformly random labels. There must be factors."""

    def __init__(self, energies: Energies, seed: int, known: Labels | None = None) -> None:
        rng = np.random.default_rng(seed)
        unary, links = padded_copy(flat_unary(energies)), Links.of(energies)
        n_cells, n_classes = unary.shape
        self._shape = energies.unary.shape[:-1]
        self._labels = rng.integers(n_classes, size=(n_cells, N_CHAINS), dtype=np.uint8)
        self.free = np.ones(n_cells, bool) if known is None else known.ravel() == ABSENT
        if known is not None:
            self._labels[~self.free] = known.reshape(-1, 1)[~self.free]
        self._sampler = Sampler(links, unary, _odds(links, unary), self._labels, self.free, rng)

        cells = np.flatnonzero(self.free)
        work = 2 * n_classes**2 + len(links.others) * (links.rows.shape[1] + 8) + 50
        self._roots = [
            cells[first : min(first + CELLS_PER_SHUFFLE, stop)]
            for start, stop in spans(len(cells), N_CHAINS * work)
            for first in range(start, stop, CELLS_PER_SHUFFLE)
        ]
        period = links.period()
        colours = (
            roots[roots % period == colour] for roots in self._roots for colour in range(period)
        )
        self.groups = [roots for roots in colours if len(roots)]
        """The free cells in the order of `sweep_cells`; no two of a group share a factor."""
        affordable = WORK_PER_IMAGE // max(work * len(cells), 1)
        self.default_sweeps = min(max(affordable, FEWEST_SWEEPS), MOST_SWEEPS)
        self.melting_beta = 4 / max(links.mean_pull(), 4)
        """An inverse temperature, at most 1, at which the factors hold no cell in place."""

    def sweep_cells(self, beta: float = 1.0, sums: Floats | None = None) -> None:
        """Draw each free cell in turn; add the probabilities of its classes to ``sums``."""
        for cells in self.groups:
            self._sampler.move_cells(cells, beta, sums)

    def sweep_blocks(self, beta: float = 1.0, sums: Floats | None = None) -> None:
        """Do as `sweep_cells`, but draw whole blocks at a time."""
        self._sampler.start_sweep()
        for cells in self._roots:
            self._sampler.move_blocks(cells, beta, sums)

    def sweep(self, beta: float = 1.0, sums: Floats | None = None) -> None:
        """Sweep by blocks, which cross strong factors, then by cells, which cost far less."""
        self.sweep_blocks(beta, sums)
        self.sweep_cells(beta, sums)

    def cool(self, final_beta: float, n_sweeps: int) -> None:
        """Sweep while the temperature falls geometrically from where the field melts."""
        for beta in np.geomspace(self.melting_beta, final_beta, n_sweeps):
            self.sweep(beta)

    def labelings(self) -> Labels:
        """Return the chains' present labels, ``(N_CHAINS, d, h, w)``."""
        return self._labels.T.astype(np.int32, order="C").reshape(N_CHAINS, *self._shape)


def _odds(links: Links, unary: Floats) -> tuple[Floats, Floats] | None:
    """Return the exponentials of the energies, if a draw can multiply them and take none itself."""
    if links.bound > MILD:
        return None
    excess = unary - unary.min(axis=1, keepdims=True)
    odds = np.where(excess < 2 * links.bound + NEGLIGIBLE, np.exp(HEADROOM - excess), 0)
    return padded_copy(odds), padded_copy(np.exp(-links.rows))
