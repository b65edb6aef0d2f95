"""The solvers beside PyMaxflow, gco and NumPy, on generated energies and one thread.

python benchmarks/solvers.py
"""

import argparse
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
from _measuring import in_turns, least_time
from numpy.typing import NDArray
from scipy import ndimage

from sklearn_dtf._graph.energies import ABSENT, Energies, Factors
from sklearn_dtf._inference import trws
from sklearn_dtf._inference.chains import N_CHAINS, Chains
from sklearn_dtf.neighborhoods import nearest, rings

Offsets = list[tuple[int, ...]]

N_LEAVES = 16
NEAREST = nearest()
MOST_STEPS = 256


@dataclass(frozen=True)
class Comparison:
    """Seconds on the same work, and what each side reached."""

    ours: float
    peer: float
    quality: str

    def __str__(self) -> str:
        times = f"ours {1e3 * self.ours:.3g} ms, peer {1e3 * self.peer:.3g} ms"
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
    (labels, bound), seconds = least_time(partial(trws, energies))
    quality = (
        f"energy {energies.total(labels):.0f}, bound {bound:.1f}, "
        f"peer's energy {energies.total(peer_labels):.0f}"
    )
    return Comparison(seconds, peer_seconds, quality)


def potts_map(n_classes: int = 9, strength: int = 30) -> Comparison:
    """Time gco, and the fewest steps of TRW-S that reach its energy."""
    energies = potts_grid(n_classes, strength=strength)
    peer_labels, peer_seconds = least_time(gco_solver(energies), 3)
    target = energies.total(peer_labels)
    for n_steps in np.unique(np.geomspace(1, MOST_STEPS, 17).round().astype(int)):
        solve = partial(trws, energies, max_steps=n_steps)
        if energies.total(solve()[0]) <= target:
            break
    (labels, _), seconds = least_time(solve, 3)
    energy = energies.total(labels)
    verdict = "reached" if energy <= target else "NOT reached"
    quality = f"gco's {target:.0f} {verdict}: {energy:.0f} in {n_steps} steps"
    return Comparison(seconds, peer_seconds, quality)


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

    def sweep(self) -> None:
        for cells, unary, links in self.halves:
            energy = unary.copy()
            for others, rows, table in links:
                energy += table.take(rows + self.labels.take(others), axis=0)
            weights = np.ascontiguousarray(energy.T)
            np.exp(np.subtract(weights.min(axis=0), weights, out=weights), out=weights)
            for k in range(1, len(weights)):
                weights[k] += weights[k - 1]
            threshold = weights[-1] * self.rng.random(len(cells), np.float32)
            self.labels[cells] = (weights[:-1] <= threshold).sum(axis=0, dtype=np.uint8)


def gibbs_sweep(n_classes: int = 9, n_sweeps: int = 100) -> Comparison:
    """Time one single-cell sweep of one chain; ours is a share of a sweep of all its chains."""
    energies = potts_grid(n_classes, strength=15)
    for array in (energies.unary, energies.factors[0].tables):  # the types share their tables
        np.divide(array, 30, out=array)
    chains, peer = Chains(energies, 0), CheckerboardGibbs(energies)
    _, (seconds, peer_seconds) = in_turns([chains.sweep_cells, peer.sweep], n_sweeps)
    ours, theirs = (
        energies.total(labels.reshape(energies.unary.shape[:-1])) / labels.size
        for labels in (chains.labelings()[0], peer.labels)
    )
    quality = f"energy per cell after {n_sweeps} sweeps {ours:.3f}, peer's {theirs:.3f}"
    return Comparison(seconds / N_CHAINS, peer_seconds, quality)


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
        energies = potts_grid(n_classes, strength=strength)
        print(f"  {n_classes} classes, mean weight {strength}")
        print(f"    to the end: {run_to_the_end(energies, gco_solver(energies))}")
        print(f"    to the same energy: {potts_map(n_classes, strength)}", flush=True)
    print("A Gibbs sweep of one chain beside NumPy")
    for n_classes in (2, 9, 21):
        print(f"  {n_classes} classes: {gibbs_sweep(n_classes)}", flush=True)


if __name__ == "__main__":
    main()
