"""The solvers beside PyMaxflow, gco and NumPy, on generated energies and one thread.

Each solver runs as ``predict`` or ``predict_proba`` calls it, and each peer with its defaults,
until it stops by itself. Times include building the graph, but not computing the energies.

python benchmarks/solvers.py
"""

import argparse
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
from _measuring import least_time
from numpy.typing import NDArray
from scipy import ndimage

from sklearn_dtf._inference import gibbs_marginals, trws
from sklearn_dtf._inference.energies import ABSENT, Energies, Factors
from sklearn_dtf._inference.gibbs import Chains
from sklearn_dtf.neighborhoods import nearest, rings

Offsets = list[tuple[int, ...]]

N_LEAVES = 16
NEAREST = nearest()
REFERENCE_LENGTH = 10
"""The run that stands in for the exact marginals has so many times the usual sweeps."""


@dataclass(frozen=True)
class Comparison:
    """Seconds on the same work, and what each side reached."""

    ours: float
    peer: float
    quality: str

    def __str__(self) -> str:
        times = f"ours {1e3 * self.ours:.0f} ms, peer {1e3 * self.peer:.0f} ms"
        return f"{times}, peer / ours {self.peer / self.ours:.2f}; {self.quality}"


def potts_grid(
    n_classes: int, offsets: Offsets = NEAREST, strength: int = 30, side: int = 256
) -> Energies:
    """Return noisy evidence for smooth regions, and Potts weights from 0 to twice ``strength``.

    All energies are integers, so that the graph cuts solve exactly the same problem.
    """
    rng = np.random.default_rng(0)
    regions = ndimage.gaussian_filter(rng.normal(size=(side, side, n_classes)), (8, 8, 0))
    wrong = np.arange(n_classes) != regions.argmax(axis=-1)[..., None]
    unary = np.round(30 * (wrong + rng.normal(size=wrong.shape)))
    weights = np.linspace(0, 2 * strength, N_LEAVES).round()
    tables = np.multiply.outer(weights, 1 - np.eye(n_classes)).astype(np.float32)
    factors = []
    for offset in offsets:
        leaves = rng.integers(N_LEAVES, size=(1, side, side), dtype=np.int32)
        ends = np.indices((side, side)) + np.reshape(offset, (2, 1, 1))
        leaves[0, ((ends < 0) | (ends >= side)).any(axis=0)] = ABSENT
        factors.append(Factors(np.array([(0, 0, 0), (0, *offset)], np.int32), leaves, tables))
    return Energies((unary - unary.min())[None].astype(np.float32), tuple(factors))


def edge_list(energies: Energies) -> tuple[NDArray[np.int32], NDArray[np.int32]]:
    """Return the ``(n, 2)`` flat cells and the weights of the factors of a Potts grid."""
    edges, weights = [], []
    for kind in energies.factors:
        anchors = np.flatnonzero(kind.leaves != ABSENT)
        shift = kind.scope[1, 1] * kind.leaves.shape[2] + kind.scope[1, 2]
        edges.append(np.column_stack([anchors, anchors + shift]))
        weights.append(kind.tables[kind.leaves.ravel()[anchors], 0, 1])
    return np.concatenate(edges).astype(np.int32), np.concatenate(weights).astype(np.int32)


def maxflow_solver(energies: Energies) -> Callable[[], NDArray[np.int32]]:
    """Return a call that builds PyMaxflow's graph and cuts it."""
    import maxflow

    edges, weights = edge_list(energies)
    unary = energies.unary[0].astype(np.int64)

    def solve() -> NDArray[np.int32]:
        graph = maxflow.Graph[int](unary.size // 2, len(edges))
        nodes = graph.add_grid_nodes(unary.shape[:2])
        graph.add_edges(edges[:, 0], edges[:, 1], weights, weights)
        graph.add_grid_tedges(nodes, unary[..., 1], unary[..., 0])
        graph.maxflow()
        return np.array(graph.get_grid_segments(nodes)[None], np.int32)

    return solve


def gco_solver(energies: Energies) -> Callable[[], NDArray[np.int32]]:
    """Return a call that builds gco's graph and makes expansion moves until none helps."""
    import gco

    *shape, n_classes = energies.unary.shape
    unary = energies.unary.reshape(-1, n_classes).astype(np.int32)
    unequal = 1 - np.eye(n_classes, dtype=np.int32)
    edges, weights = edge_list(energies)
    # By default the wrapper scales the energies down to 1, which rounds integers to 0.
    solve = partial(gco.cut_general_graph, algorithm="expansion", down_weight_factor=1)
    return lambda: np.reshape(solve(edges, weights, unary, unequal), shape)


def run_to_the_end(energies: Energies, peer: Callable[[], NDArray[np.int32]]) -> Comparison:
    """Compare TRW-S, left to stop by itself, with a peer."""
    peer_labels, peer_seconds = least_time(peer, 3)
    (labels, bound), seconds = least_time(partial(trws, energies), 3)
    ours, theirs = (energies.total(own) - bound for own in (labels, peer_labels))
    quality = f"energy above the bound of {bound:.0f}: ours {ours:.1f}, peer's {theirs:.1f}"
    return Comparison(seconds, peer_seconds, quality)


def potts_map(n_classes: int = 9, strength: int = 30) -> Comparison:
    """Compare TRW-S with gco on a Potts grid."""
    energies = potts_grid(n_classes, strength=strength)
    return run_to_the_end(energies, gco_solver(energies))


class CheckerboardGibbs:
    """Single-cell Gibbs sampling of four neighbours in NumPy, half the lattice at a time.

    Indices are computed once, everything is float32, and reductions run over the leading axis,
    where NumPy vectorises them. An absent factor points at a table of zeros.
    """

    def __init__(self, energies: Energies) -> None:
        *shape, n_classes = energies.unary.shape
        self.rng = np.random.default_rng(0)
        self.labels = self.rng.integers(n_classes, size=np.prod(shape))
        self.halves = []
        for colour in (0, 1):
            cells = np.flatnonzero(np.indices(shape).sum(axis=0) % 2 == colour)
            links = []
            for kind in energies.factors:
                shift = kind.scope[1, 1] * shape[2] + kind.scope[1, 2]
                tables = np.concatenate([np.zeros_like(kind.tables[:1]), kind.tables])
                first_rows = (kind.leaves.ravel().astype(np.intp) + 1) * n_classes
                for step, rows, table in [
                    (shift, first_rows, tables.transpose(0, 2, 1)),
                    (-shift, np.roll(first_rows, shift), tables),
                ]:
                    others = (cells + step) % len(self.labels)
                    links.append((others, rows[cells], table.reshape(-1, n_classes)))
            self.halves.append((cells, energies.unary.reshape(-1, n_classes)[cells], links))

    def sweep(self, sums: NDArray[np.float32] | None = None) -> None:
        """Draw each cell; add the probabilities of its classes to ``(n_classes, n_cells)`` sums."""
        for cells, unary, links in self.halves:
            energy = unary.copy()
            for others, rows, table in links:
                energy += table.take(rows + self.labels.take(others), axis=0)
            weights = np.ascontiguousarray(energy.T)
            np.exp(np.subtract(weights.min(axis=0), weights, out=weights), out=weights)
            if sums is not None:
                sums[:, cells] += weights / weights.sum(axis=0)
            for k in range(1, len(weights)):
                weights[k] += weights[k - 1]
            threshold = weights[-1] * self.rng.random(len(cells), np.float32)
            self.labels[cells] = (weights[:-1] <= threshold).sum(axis=0, dtype=np.uint8)


def numpy_marginals(energies: Energies, seconds: float) -> NDArray[np.float32]:
    """Sample for so long; a chain that mixes needs only the first tenth as its burn-in."""
    start, peer = time.process_time(), CheckerboardGibbs(energies)
    sums = np.zeros((energies.unary.shape[-1], len(peer.labels)), np.float32)
    while (spent := time.process_time() - start) < seconds:
        peer.sweep(sums if spent > seconds / 10 else None)
    return (sums / sums.sum(axis=0)).T.reshape(energies.unary.shape)


def gibbs_errors(n_classes: int, strength: int) -> str:
    """Compare the errors of the marginals, when NumPy is given the time that our sampler takes."""
    energies = potts_grid(n_classes, strength=strength, side=48)
    for array in (energies.unary, energies.factors[0].tables):  # the types share their tables
        np.divide(array, 30, out=array)
    n_sweeps = REFERENCE_LENGTH * Chains(energies, 0).default_sweeps
    reference, _ = gibbs_marginals(energies, 1, n_sweeps=n_sweeps)
    (marginals, _), seconds = least_time(partial(gibbs_marginals, energies, 0))
    ours, theirs = (
        np.abs(own - reference).sum(axis=-1).mean() / 2
        for own in (marginals, numpy_marginals(energies, seconds))
    )
    return f"in {seconds:.2g} s, total variation of a cell: ours {ours:.4f}, peer's {theirs:.4f}"


def main() -> None:
    argparse.ArgumentParser(description=__doc__).parse_args()
    print("Two classes, TRW-S beside PyMaxflow's optimum")
    for offsets, strength, side in [
        (NEAREST, 30, 256),
        (nearest(diagonal=True), 15, 256),
        (rings(range(1, 9)), 1, 100),
    ]:
        energies = potts_grid(2, offsets, strength, side)
        comparison = run_to_the_end(energies, maxflow_solver(energies))
        print(f"  {side}x{side}, {2 * len(offsets)} neighbours: {comparison}", flush=True)
    print("Potts grids, TRW-S beside gco's expansion moves")
    for n_classes, strength in [(4, 30), (9, 15), (9, 30), (9, 60), (21, 30)]:
        comparison = potts_map(n_classes, strength)
        print(f"  {n_classes} classes, mean weight {strength}: {comparison}", flush=True)
    print("Gibbs marginals beside NumPy's in the same time, against a long run")
    for n_classes, strength in [(2, 15), (2, 60), (9, 15), (9, 60)]:
        errors = gibbs_errors(n_classes, strength)
        print(f"  {n_classes} classes, mean weight {strength / 30}: {errors}", flush=True)


if __name__ == "__main__":
    main()
