"""MAP labelings with a lower bound, by TRW-S (Kolmogorov, 2006)."""

from dataclasses import replace

import numpy as np

from .._utils.padding import padded_copy
from .energies import ABSENT, Energies
from .flat import Labels, Pairs, flat_unary
from .trws_kernels import Reweighted

PATIENCE = 40
"""Steps over which progress is judged."""

STALLED = 0.01
"""The share of the gap between energy and bound that those steps must close."""

TIES = (0, 1e-4, 1e-3, 1e-2, 1e-1)
"""Differences, in units of a mean interaction, that the decoding of successive steps ignores.

Messages approach a tie only slowly, and no one margin suits every stage.
"""

ROUNDING = 1e-7


def trws(
    energies: Energies, known: Labels | None = None, *, max_steps: int = 500
) -> tuple[Labels, float]:
    """Return the best ``(d, h, w)`` labeling found, and a bound below the energy of any.

    It stops when the two meet, or no longer approach each other. The bound holds up to the
    rounding of float32.
    """
    pairs, unary = Pairs.of(energies, "TRW-S"), flat_unary(energies, known)
    if not energies.factors:
        best = unary.argmin(axis=1).astype(np.int32).reshape(energies.unary.shape[:-1])
        return best, energies.total(best)
    unary, constant = padded_copy(unary), 0.0
    if known is not None:
        pairs, constant = _detach(pairs, unary, known.ravel()), energies.total(known)

    graph, spans = Reweighted(pairs, unary), pairs.spans()
    ahead, back = pairs.new_messages(), pairs.new_messages()
    ties = np.ptp(pairs.tables, axis=(1, 2)).mean() * np.array(TIES)
    best = labels = np.zeros(len(unary), np.int32)
    least, bound, gaps = np.inf, -np.inf, []
    for tie in np.resize(ties, max_steps):
        for span in spans:
            graph.send(True, ahead, back, *span)
        bound = max(bound, sum(graph.send(False, back, ahead, *span) for span in spans))
        energy = sum(graph.decode(back, tie, labels, *span) for span in spans)
        if energy < least:
            best, least = labels.copy(), energy
        gaps.append(least - bound)
        if gaps[-1] <= ROUNDING * (abs(bound) + len(unary)):
            break
        if len(gaps) > PATIENCE and gaps[-1] > (1 - STALLED) * gaps[-1 - PATIENCE]:
            break
    return best.reshape(energies.unary.shape[:-1]), min(bound, least) + constant


def _detach(pairs: Pairs, unary: np.ndarray, known: Labels) -> Pairs:
    """Drop the factors on known cells, and add to ``unary`` what they say of the free ones.

    A known cell that stayed in the graph would take a share of its neighbours' beliefs.
    """
    leaves = pairs.leaves.copy()
    for kind, (shift, start) in enumerate(zip(pairs.shifts, pairs.starts, strict=False)):
        anchors = np.flatnonzero(leaves[kind] != ABSENT)
        rows, first, second = start + leaves[kind, anchors], known[anchors], known[anchors + shift]
        only = (first == ABSENT) & (second != ABSENT)
        unary[anchors[only]] += pairs.tables[rows[only], :, second[only]]
        only = (first != ABSENT) & (second == ABSENT)
        unary[anchors[only] + shift] += pairs.tables[rows[only], first[only]]
        leaves[kind, anchors[(first != ABSENT) | (second != ABSENT)]] = ABSENT
    return replace(pairs, leaves=leaves)
