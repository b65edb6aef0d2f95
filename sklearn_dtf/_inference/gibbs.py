"""Marginals, samples and MAP labelings by blocked Gibbs sampling, for factors of any order."""

import numpy as np

from .._utils.padding import padded_copy
from .energies import ABSENT, Energies
from .flat import Floats, Labels, Links, flat_unary, spans
from .gibbs_kernels import N_CHAINS, Sampler
from .message_passing import mean_field
from .tree_reweighted import trws

R_HAT_THRESHOLD = 1.2
"""Above this diagnostic, the chains of `gibbs_marginals` have not mixed."""

VARIANCE_FLOOR = 0.01
"""Keeps a few uncertain cells from raising the diagnostic of an image that is otherwise certain."""

SWEEPS_BETWEEN_SAMPLES = 10
FROZEN_BETA = 1e6

CELLS_PER_SHUFFLE = 4096
"""Blocks start in random order within pieces that fit in the cache."""

MILD = 30
"""Factors that move no energy by more than this leave products of odds inside float32."""
HEADROOM, NEGLIGIBLE = 40, 30
"""The energy by which odds are scaled up, and that beyond which a class is never drawn."""

WORK_PER_IMAGE = 600_000_000
FEWEST_SWEEPS, MOST_SWEEPS = 60, 1000


def gibbs_marginals(
    energies: Energies, seed: int, known: Labels | None = None, *, n_sweeps: int | None = None
) -> tuple[Floats, float]:
    """Return ``(d, h, w, n_classes)`` marginals, and an R-hat that is 1 when the chains agree.

    The first half of the sweeps is an annealed burn-in. The rest average the probabilities with
    which labels are drawn, rather than the labels. Smaller lattices get more sweeps by default.
    """
    n_classes = energies.unary.shape[-1]
    if not energies.factors or n_classes == 1:
        return mean_field(Energies(energies.unary), 0, known), 1.0
    chains = Chains(energies, seed, known)
    n_sweeps = n_sweeps or chains.default_sweeps
    chains.burn_in(n_sweeps // 2)
    by_chain = np.zeros((len(chains.free), n_classes, N_CHAINS), np.float32)
    for _ in range(n_sweeps - n_sweeps // 2):
        chains.sweep(sums=by_chain)
    if known is not None:
        by_chain[~chains.free, known.ravel()[~chains.free]] = 1
    by_chain /= by_chain.sum(axis=1, keepdims=True)
    marginals = by_chain.mean(axis=2)
    return marginals.reshape(energies.unary.shape), _r_hat(by_chain, marginals, chains.free)


def gibbs_samples(
    energies: Energies, n_samples: int, seed: int, known: Labels | None = None
) -> Labels:
    """Return ``(n_samples, d, h, w)`` labelings, taken from the chains in turn."""
    *shape, n_classes = energies.unary.shape
    samples = np.empty((n_samples, *shape), np.int32)
    if not energies.factors or n_classes == 1:
        rng, unary = np.random.default_rng(seed), flat_unary(energies, known)
        for sample in samples:
            sample.flat = (unary - rng.gumbel(size=unary.shape)).argmin(axis=1)
        return samples
    chains = Chains(energies, seed, known)
    chains.burn_in(chains.default_sweeps // 2)
    for start in range(0, n_samples, N_CHAINS):
        for _ in range(SWEEPS_BETWEEN_SAMPLES):
            chains.sweep()
        samples[start : start + N_CHAINS] = chains.labelings()[: n_samples - start]
    return samples


def anneal(
    energies: Energies, seed: int, known: Labels | None = None, *, n_sweeps: int | None = None
) -> Labels:
    """Return the ``(d, h, w)`` labeling of least energy among the chains, once they are frozen."""
    if not energies.factors or energies.unary.shape[-1] == 1:
        return trws(Energies(energies.unary), known)[0]
    chains = Chains(energies, seed, known)
    n_sweeps = n_sweeps or chains.default_sweeps
    chains.cool(30 * chains.melting_beta, n_sweeps)
    for _ in range(5):
        chains.sweep(FROZEN_BETA)
    return min(chains.labelings(), key=energies.total).copy()


def _r_hat(by_chain: Floats, marginals: Floats, free: np.ndarray) -> float:
    """Gelman and Rubin's ratio for the class indicators, with variances pooled over the cells."""
    if not free.any():
        return 1.0
    within = 1 - np.einsum("ikc,ikc->i", by_chain, by_chain)[free].mean(dtype=float) / N_CHAINS
    overall = 1 - np.einsum("ik,ik->i", marginals, marginals)[free].mean(dtype=float)
    between = max(overall - within, 0) * N_CHAINS / (N_CHAINS - 1)
    return float(np.sqrt(1 + between / (within + VARIANCE_FLOOR)))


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

    def sweep(self, beta: float = 1.0, sums: Floats | None = None) -> None:
        """Draw whole blocks, which cross strong factors, then single cells, which cost far less."""
        self._sampler.start_sweep()
        for cells in self._roots:
            self._sampler.move_blocks(cells, beta, sums)
        self.sweep_cells(beta, sums)

    def cool(self, final_beta: float, n_sweeps: int) -> None:
        """Sweep while the temperature falls geometrically from where the field melts."""
        for beta in np.geomspace(self.melting_beta, final_beta, n_sweeps):
            self.sweep(beta)

    def burn_in(self, n_sweeps: int) -> None:
        """Cool to the field's own temperature, and spend the last quarter of the sweeps there."""
        self.cool(1.0, n_sweeps - n_sweeps // 4)
        for _ in range(n_sweeps // 4):
            self.sweep()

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
