"""From marginals on the lattice to marginals on the pixels."""

import itertools

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import softmax

from sklearn_dtf._features.filters import pool
from sklearn_dtf._model.lattice import lattice_shape
from sklearn_dtf._model.upsampling import NO_DATA_COST, Upsampler


def slow_upsample(upsampler, marginals, guide, valid, step):
    cell_guide = np.stack([pool(feature_map, step) for feature_map in guide], axis=-1)
    moves = np.array(list(itertools.product(*([-1, 0, 1] if s > 1 else [0] for s in step))))
    result = np.empty((*guide.shape[1:], marginals.shape[3]))
    for pixel in np.ndindex(guide.shape[1:]):
        near = pixel // step + moves
        distances = np.square((np.add(pixel, 0.5) / step - (near + 0.5)) / upsampler.width)
        cells = tuple(near.clip(0, np.subtract(valid.shape, 1)).T)
        unlike = upsampler.sharpness * np.abs(cell_guide[cells] - guide[:, *pixel]).sum(axis=1)
        costs = distances.sum(axis=1) / 2 + unlike + NO_DATA_COST * ~valid[cells]
        result[pixel] = softmax(-costs) @ marginals[cells]
    return result


@settings(max_examples=40)
@given(
    st.integers(0, 2**32 - 1),
    st.tuples(st.integers(1, 3), st.integers(1, 6), st.integers(1, 19) | st.sampled_from([64, 75])),
    st.tuples(st.integers(1, 2), st.integers(1, 3), st.sampled_from([1, 2, 3, 4, 11]))
    .filter(lambda step: max(step) > 1)
    .map(np.int32),
    st.sampled_from([0.0, 3.0, 50.0]),
    st.booleans(),
)
def test_a_pixel_is_the_mean_of_near_and_like_cells(seed, shape, step, sharpness, masked):
    rng, cells = np.random.default_rng(seed), lattice_shape(shape, step)
    marginals = np.float32(rng.dirichlet(np.ones(rng.integers(1, 19)), cells))
    guide = rng.standard_normal((rng.integers(1, 4), *shape), np.float32)
    valid, upsampler = rng.random(cells) < (0.7 if masked else 1), Upsampler(0.6, sharpness)
    actual = upsampler(marginals, guide, valid if masked else None, step)
    has_data = valid[np.ix_(*(np.arange(n) // s for n, s in zip(shape, step, strict=True)))]
    expected = slow_upsample(upsampler, marginals, guide, valid, step)
    assert_allclose(actual[has_data], expected[has_data], atol=1e-3)
    assert_allclose(actual.sum(axis=-1), 1, atol=1e-5)


def test_labels_follow_the_edge_and_not_the_blocks():
    rows, columns = np.indices((32, 32))
    disc, step = (np.hypot(rows - 15, columns - 17) < 10)[None], np.int32([1, 4, 4])
    inside = pool(disc, step)
    marginals = np.stack([1 - inside, inside], axis=-1)
    labels = Upsampler()(marginals, 3 * np.float32(disc[None]), None, step).argmax(axis=-1)
    assert_array_equal(labels, disc)
    assert (np.kron(inside > 0.5, np.ones(step)) != disc).sum() > 20
