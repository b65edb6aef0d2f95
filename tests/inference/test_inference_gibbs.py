import numpy as np
import pytest
from _fields import (
    GRID,
    each_factor,
    enumerate_field,
    exact_marginals,
    exact_minimum,
    pairwise_fields,
    random_field,
    random_labels,
    with_tables,
)
from hypothesis import given, settings
from scipy.special import softmax

from sklearn_dtf._inference import R_HAT_THRESHOLD, anneal, gibbs_marginals, gibbs_samples
from sklearn_dtf._inference.blocks import Blocks
from sklearn_dtf._inference.energies import ABSENT, Energies
from sklearn_dtf._inference.flat import Links
from sklearn_dtf._inference.gibbs import N_CHAINS, Chains

TRIPLE = [(0, 0, 1), (0, -1, 0)]
TINY = {
    "chain": random_field((1, 1, 7), 4, [(0, 0, 1), (0, 0, -3)]),
    "grid": random_field((1, 3, 3), 3),
    "volume": random_field((2, 2, 3), 2, [*GRID, (1, 0, 0), (0, 0, 9)], absent=0.2),
    "doubled edges": random_field((1, 2, 3), 3, [*GRID, (0, 0, -1)]),
    "order 3": random_field((1, 3, 3), 3, [TRIPLE]),
    "orders 2 to 4": random_field((1, 3, 4), 2, [*GRID, TRIPLE, [*TRIPLE, (0, 1, 2)]], absent=0.4),
    "many classes": random_field((1, 2, 2), 11),
    "no factors": random_field((1, 2, 2), 3, []),
}
tiny = pytest.mark.parametrize("energies", TINY.values(), ids=TINY)
clamped = pytest.mark.parametrize("share", [0, 0.3])


@tiny
@clamped
def test_marginals_match_enumeration(energies, share):
    known = random_labels(energies, share)
    marginals, r_hat = gibbs_marginals(energies, 0, known, n_sweeps=8000)
    np.testing.assert_allclose(marginals, exact_marginals(energies, known), atol=0.015)
    assert 1 <= r_hat < 1.01


@tiny
@clamped
def test_annealing_finds_the_optimum(energies, share):
    known = random_labels(energies, share)
    labels = anneal(energies, 0, known)
    assert energies.total(labels) == pytest.approx(exact_minimum(energies, known))


@pytest.mark.parametrize("offsets", [[], GRID, [GRID[0], TRIPLE]])
def test_samples_follow_the_joint_distribution(offsets):
    energies = random_field((1, 2, 3), 2, offsets)
    samples = gibbs_samples(energies, 10_001, 0).reshape(-1, 6)
    shares = np.bincount(samples @ 2 ** np.arange(6)[::-1], minlength=64) / len(samples)
    np.testing.assert_allclose(shares, softmax(-enumerate_field(energies)[1]), atol=0.015)


@pytest.mark.parametrize("n_classes", [2, 3, 8, 9, 10, 20])
@pytest.mark.parametrize("beta", [0.7, 1.0])
def test_single_cells_are_drawn_from_their_conditionals(n_classes, beta):
    energies = random_field((1, 3, 4), n_classes, [*GRID, TRIPLE])
    chains = Chains(energies, 0)
    before, sums = chains.labelings(), np.zeros((12, n_classes, N_CHAINS), np.float32)
    chains.sweep_cells(beta, sums)
    labels, after = before[5], chains.labelings()[5]
    for cell in np.concatenate(chains.groups):
        totals = []
        for labels.flat[cell] in range(n_classes):
            totals.append(energies.total(labels))
        np.testing.assert_allclose(sums[cell, :, 5], softmax(-beta * np.array(totals)), atol=1e-5)
        labels.flat[cell] = after.flat[cell]


@settings(max_examples=40, derandomize=True, deadline=None)
@given(pairwise_fields(n_classes=[2]).filter(lambda energies: energies.factors))
def test_blocks_are_trees_that_cover_the_free_cells(energies):
    free = random_labels(energies, 0.2).ravel() == ABSENT
    blocks = Blocks(Links.of(energies), free, 0)
    for _ in range(2):
        blocks.start_sweep()
        found = [block for root in range(len(free)) if (block := blocks.next_block(root))]
        assert sorted(cell for block in found for cell in block) == list(np.flatnonzero(free))
        for block in found:
            n_inner = sum(set(cells) <= set(block) for cells, _ in each_factor(energies))
            assert n_inner == len(block) - 1


def rigid(shape, strength):
    """Return a field whose cells all agree, on either of two classes."""
    energies = with_tables(random_field(shape, 2, n_leaves=1), [[-strength * np.eye(2)]] * 2)
    return Energies(0.1 * energies.unary, energies.factors)


def test_blocks_mix_along_a_rigid_path_that_bends():
    energies = rigid((1, 3, 4), 40)
    across, down = (kind.leaves[0] for kind in energies.factors)
    down[0, :-1] = down[1, 1:] = ABSENT
    assert (across != ABSENT).sum() + (down != ABSENT).sum() == 11
    marginals, r_hat = gibbs_marginals(energies, 0)
    np.testing.assert_allclose(marginals, exact_marginals(energies), atol=0.02)
    assert r_hat < R_HAT_THRESHOLD


def test_diagnostic_shows_chains_that_are_stuck():
    energies = rigid((1, 8, 8), 40)
    energies.unary[...] = 0
    assert gibbs_marginals(energies, 0)[1] > R_HAT_THRESHOLD


def test_the_seed_decides_the_samples():
    first, again, other = (gibbs_samples(TINY["grid"], 20, seed) for seed in (1, 1, 2))
    np.testing.assert_array_equal(first, again)
    assert (first != other).any()
