import numpy as np
import pytest
from _fields import (
    CLASS_COUNTS,
    GRID,
    each_factor,
    exact_minimum,
    pairwise_fields,
    random_field,
    random_labels,
    with_tables,
)
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.sparse import coo_array
from scipy.sparse.csgraph import maximum_flow

from sklearn_dtf._inference import trws


def bound_after_one_step(energies):
    unary = energies.unary.reshape(-1, energies.unary.shape[-1]).astype(float)
    edges = [(i, j, table) if i < j else (j, i, table.T) for (i, j), table in each_factor(energies)]
    messages = np.zeros((len(edges), 2, unary.shape[1]))  # by receiving end
    cells = range(len(unary))
    for end, order in [(0, cells), (1, reversed(cells))]:
        bound = 0
        for cell in order:
            sides = [[e for e, edge in enumerate(edges) if edge[side] == cell] for side in (0, 1)]
            belief = unary[cell] + messages[sides[0], 0].sum(0) + messages[sides[1], 1].sum(0)
            bound += belief.min()
            share = (belief - belief.min()) / max(*map(len, sides), 1)
            for e in sides[end]:
                table = edges[e][2].T if end else edges[e][2]
                message = ((share - messages[e, end])[:, None] + table).min(axis=0)
                bound += message.min()
                messages[e, 1 - end] = message - message.min()
    return bound


def potts(energies, weights):
    unequal = 1 - np.eye(energies.unary.shape[-1])
    return with_tables(energies, [np.multiply.outer(weights, unequal)] * len(energies.factors))


def minimum_cut(energies):
    """Return the least energy of a binary Potts field with non-negative integer energies."""
    unary = energies.unary.reshape(-1, 2)
    source, sink = len(unary), len(unary) + 1
    arcs = [(source, cell, cost) for cell, cost in enumerate(unary[:, 1])]
    arcs += [(cell, sink, cost) for cell, cost in enumerate(unary[:, 0])]
    for (i, j), table in each_factor(energies):
        arcs += [(i, j, table[0, 1]), (j, i, table[1, 0])]
    tails, heads, capacities = np.array(arcs, np.int32).T
    graph = coo_array((capacities, (tails, heads)), shape=(sink + 1, sink + 1)).tocsr()
    return maximum_flow(graph, source, sink).flow_value


@settings(max_examples=60, derandomize=True, deadline=None)
@given(pairwise_fields(), st.booleans())
def test_bound_matches_the_twin(energies, make_potts):
    if make_potts:
        energies = with_tables(
            energies, [kind.tables + 0.5 for kind in potts(energies, [0.7, 0, -0.4]).factors]
        )
    assert trws(energies, max_steps=1)[1] == pytest.approx(bound_after_one_step(energies), abs=1e-3)


@pytest.mark.parametrize("n_classes", CLASS_COUNTS)
def test_every_way_to_fill_the_vectors(n_classes):
    general = random_field((1, 3, 4), n_classes)
    for energies in (general, potts(general, [0.7, 0, 2])):
        expected = bound_after_one_step(energies)
        assert trws(energies, max_steps=1)[1] == pytest.approx(expected, abs=1e-3)


@pytest.mark.parametrize("seed", range(10))
@pytest.mark.parametrize("share", [0, 0.3])
def test_bound_and_energy_enclose_the_optimum(seed, share):
    energies = random_field((2, 2, 2), 3, [*GRID, (1, 0, 0), (0, -1, 1)], seed=seed)
    known = random_labels(energies, share, seed)
    labels, bound = trws(energies, known)
    optimum = exact_minimum(energies, known)
    assert optimum - 2 < bound <= optimum + 1e-4
    assert optimum - 1e-4 <= energies.total(labels) < optimum + 2


@pytest.mark.parametrize("seed", range(10))
@pytest.mark.parametrize("share", [0, 0.3])
def test_exact_on_chains_full_of_ties(seed, share):
    energies = random_field((1, 1, 8), 3, [(0, 0, (-1) ** seed)], seed=seed)
    energies = with_tables(energies, [energies.factors[0].tables.round()])
    energies.unary[...] = 0
    known = random_labels(energies, share, seed)
    labels, bound = trws(energies, known)
    assert energies.total(labels) == exact_minimum(energies, known) == pytest.approx(bound)


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.parametrize("offsets", [GRID, [*GRID, (0, 1, 1), (0, -1, 1), (0, 0, 4), (0, 5, 2)]])
def test_reaches_the_minimum_cut_despite_ties(offsets, seed):
    energies = potts(random_field((1, 24, 24), 2, offsets, seed=seed), [0, 1, 1])
    energies.unary[...] = abs(energies.unary * len(offsets)).round()
    labels, bound = trws(energies)
    assert energies.total(labels) == minimum_cut(energies) == pytest.approx(bound, abs=0.5)
