"""Marginals, samples and MAP labelings by blocked Gibbs sampling, for factors of any order."""

import numpy as np

from .._graph.energies import Energies
from .chains import Chains
from .flat import Floats, Labels, flat_unary
from .gibbs_kernels import N_CHAINS
from .parallel_mean_field import mean_field
from .tree_reweighted import trws

R_HAT_THRESHOLD = 1.2
"""Above this diagnostic, the chains of `gibbs_marginals` have not mixed."""

VARIANCE_FLOOR = 0.01
"""Keeps a few doubtful cells from raising the diagnostic of an image that is otherwise certain."""

SWEEPS_BETWEEN_SAMPLES = 10
FROZEN_BETA = 1e6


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
    _burn_in(chains, n_sweeps // 2)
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
    _burn_in(chains, chains.default_sweeps // 2)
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


def _burn_in(chains: Chains, n_sweeps: int) -> None:
    chains.cool(1.0, n_sweeps - n_sweeps // 4)
    for _ in range(n_sweeps // 4):
        chains.sweep()


def _r_hat(by_chain: Floats, marginals: Floats, free: np.ndarray) -> float:
    """Gelman and Rubin's ratio for the class indicators, with variances pooled over the cells."""
    if not free.any():
        return 1.0
    within = 1 - np.einsum("ikc,ikc->i", by_chain, by_chain)[free].mean(dtype=float) / N_CHAINS
    overall = 1 - np.einsum("ik,ik->i", marginals, marginals)[free].mean(dtype=float)
    between = max(overall - within, 0) * N_CHAINS / (N_CHAINS - 1)
    return float(np.sqrt(1 + between / (within + VARIANCE_FLOOR)))
