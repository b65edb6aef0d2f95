"""Distances along the image, against SciPy's Dijkstra."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.sparse.csgraph import dijkstra

from sklearn_dtf._model.geodesic import path_lengths


@given(
    seed=st.integers(0, 2**32 - 1),
    n=st.integers(1, 150),
    n_components=st.integers(1, 3),
    shifts=st.lists(st.integers(-12, 12).filter(bool), min_size=1, max_size=8, unique=True),
    open_share=st.sampled_from([0.6, 1]),
    source_share=st.sampled_from([0, 0.03, 0.5]),
    contrast=st.sampled_from([0, 1]),
    limit=st.sampled_from([2.0, 1e12]),
)
def test_path_lengths_are_dijkstras(
    seed, n, n_components, shifts, open_share, source_share, contrast, limit
):
    rng = np.random.default_rng(seed)
    passable = np.pad(rng.random(n) < open_share, 12)
    sources = passable & (rng.random(len(passable)) < source_share)
    guide = contrast * rng.standard_normal((len(passable), n_components), np.float32)
    step_costs = rng.random(len(shifts), np.float32) + np.float32(0.01)
    costs = sparse.lil_matrix((len(passable),) * 2)
    for cell in np.flatnonzero(passable):
        for shift, step_cost in zip(shifts, step_costs, strict=True):
            if passable[cell + shift]:
                costs[cell, cell + shift] = step_cost + np.linalg.norm(
                    guide[cell] - guide[cell + shift]
                )
    expected = dijkstra(costs, indices=np.flatnonzero(sources), min_only=True)
    masks = passable.view(np.uint8), sources.view(np.uint8)
    found = path_lengths(guide, *masks, np.array(shifts, np.intp), step_costs, limit)
    assert_allclose(found, np.minimum(expected, limit), rtol=1e-5)
