"""``spread``: how far known pixels reach, in images, volumes and tiles."""

import copy
from functools import cache

import numpy as np
import pytest
from _large import Watched
from _painting import iou, picture, stroke_field
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import ndimage, sparse
from scipy.sparse.csgraph import dijkstra

from sklearn_dtf._features.integral_features import IntegralFeatures
from sklearn_dtf._model import tiling
from sklearn_dtf._model.spreading import Spreader, _Paths, denoised_guide

SHAPES = {"image": (48, 96), "volume": (20, 24, 48)}
in_both = pytest.mark.parametrize("kind", SHAPES)


@cache
def twins(kind):
    """Return a field, a picture of two balls that look alike, strokes on the first and on the
    ground, and the two balls."""
    shape = SHAPES[kind]
    middle, (*_, height, width) = tuple(n // 2 for n in shape[:-1]), shape
    points = np.moveaxis(np.indices(shape), 0, -1)
    balls = [
        np.linalg.norm(points - (*middle, k * width // 4), axis=-1) < height / 3 for k in (1, 3)
    ]
    image, painted = picture(np.int8(balls[0] | balls[1]), noise=6), np.full(shape, -1)
    painted[middle][width // 4 - 4 : width // 4 + 5] = 1
    painted[middle[:-1]][[1, -2], 2:-2] = 0
    return stroke_field(spatial_ndim=len(shape)).fit([image], [painted]), image, painted, balls


def with_spread(model, spread):
    return copy.copy(model).set_params(spread=spread)


@in_both
def test_0_finds_more_like_this_and_1_cuts_this_out(kind):
    model, image, painted, (first, second) = twins(kind)
    alike, cut = (
        with_spread(model, spread).predict([image], known=[painted])[0] == 1 for spread in (0, 1)
    )
    assert iou(alike, first | second) > 0.85
    assert iou(cut, first) > 0.85
    assert not cut[second].any()


def test_the_unpainted_twin_fades_as_spread_grows():
    model, image, painted, (_, second) = twins("image")
    beliefs = [
        with_spread(model, spread).predict_proba([image], known=[painted])[0][second, 1].mean()
        for spread in (0, 1e-4, 0.25, 1, 4)
    ]
    assert beliefs[1] == pytest.approx(beliefs[0], abs=0.01)
    assert (np.diff(beliefs[1:]) < 0).all()


def test_spread_acts_only_on_known_pixels_and_needs_no_refit():
    model, image, painted, _ = twins("image")
    refitted = stroke_field(spread=1).fit([image], [painted])
    assert_array_equal(
        refitted.predict_proba([image], known=[painted]),
        with_spread(model, 1).predict_proba([image], known=[painted]),
    )
    for known in (None, [None], [np.full_like(painted, -1)]):
        assert_array_equal(refitted.transform([image], known=known), model.transform([image]))


@in_both
def test_at_0_a_correction_mends_its_surroundings_and_leaves_the_rest(kind):
    model, image, painted, (_, second) = twins(kind)
    before, known = model.predict([image])[0], np.full_like(painted, -1)
    center = np.argwhere(second).mean(axis=0).round().astype(int)
    known[tuple(center)] = 0
    after = model.predict([image], known=[known])[0]
    around = tuple(map(slice, center - 1, center + 2))
    assert (before[around] == 1).all() and (after[around] == 0).all()
    assert np.mean((after != before)[~second]) < 0.002
    assert_array_equal(after[..., :10], before[..., :10])


def test_a_correction_stops_at_an_edge():
    guide = np.random.default_rng(0).normal(0, 0.01, (1, 30, 200, 1)).astype(np.float32)
    guide[:, :, 100:] += 10
    integrals = IntegralFeatures.blank(0, None, guide, np.array([np.inf, 1, 1]))
    energies, known = np.tile(np.float32([0, 5]), guide.shape), np.full((1, 30, 200), -1, np.int32)
    known[0, 15, 98] = 1
    labels = Spreader()(energies, known, integrals, 0).argmin(axis=-1)[0]
    assert labels[13:18, 96:100].all()
    assert not labels[:, 100:].any()


def test_known_pixels_around_a_hole_are_not_taken_for_corrections():
    guide = np.zeros((1, 30, 30, 1), np.float32)
    integrals = IntegralFeatures.blank(0, None, guide, np.array([np.inf, 1, 1]))
    energies, known = np.tile(np.float32([0, 5]), guide.shape), np.ones((1, 30, 30), np.int32)
    known[0, 8:22, 8:22] = -1
    assert_array_equal(Spreader()(energies, known, integrals, 0), energies)


def test_a_flat_ground_does_not_eat_a_textured_object():
    disc = np.hypot(*np.ogrid[-40:40, -40:40]) < 14
    image = np.where(disc, np.random.default_rng(0).uniform(90, 250, disc.shape), 40)
    painted = np.full(disc.shape, -1)
    painted[40, 32:48], painted[[4, -4], 4:-4] = 1, 0
    labels = stroke_field(spread=1).fit([image], [painted]).predict([image], known=[painted])[0]
    assert iou(labels == 1, disc) > 0.9


@pytest.mark.parametrize(
    ("shape", "noise", "blur", "least"),
    [
        ((64, 64), 0.5, 0, 0.92),
        ((64, 64), 1, 0, 0.82),
        ((32, 32, 32), 0.3, 0, 0.92),
        ((32, 32, 32), 0.6, 0, 0.8),
        ((32, 32, 32), 0.3, 1, 0.8),
    ],
)
def test_a_ball_is_cut_out_of_noise(shape, noise, blur, least):
    middle = shape[0] // 2
    ball = np.linalg.norm(np.indices(shape) - middle, axis=0) < middle / 2
    grain = ndimage.gaussian_filter(np.random.default_rng(0).normal(size=shape), blur)
    image, painted = ball + noise * grain / grain.std(), np.full(shape, -1)
    plane = painted[middle] if len(shape) == 3 else painted
    plane[middle - 1 : middle + 2, middle - 5 : middle + 6], plane[[2, 3, -4, -3], 2:-2] = 1, 0
    model = stroke_field(spread=1, spatial_ndim=len(shape)).fit([image], [painted])
    assert iou(model.predict([image], known=[painted])[0] == 1, ball) > least


def test_only_a_noisy_image_is_smoothed_even_if_most_of_it_is_blank():
    rng, known = np.random.default_rng(0), np.full((1, 40, 200), -1, np.int32)
    clean = np.zeros((*known.shape, 1), np.float32)
    clean[:, :, :20], clean[:, :, 20:40], known[0, :, 10], known[0, :, 30] = 1, 2, 0, 1
    noisy = clean + np.float32(rng.normal(0, 0.4, clean.shape) * (clean > 0))
    kept, smoothed = (
        denoised_guide(IntegralFeatures.blank(0, None, guide, np.array([np.inf, 1, 1])), known, 12)
        for guide in (clean, noisy)
    )
    assert kept is clean
    assert (smoothed - clean)[:, :, :16].std() < 0.15


def test_objects_are_cut_out_in_tiles_as_in_the_whole_image(monkeypatch):
    model, image, painted, (first, _) = twins("image")
    image, painted = np.tile(image, (1, 8, 1)), np.tile(painted, (1, 8))
    model = with_spread(model, 3)
    whole = model.predict([image], known=[painted])[0]
    monkeypatch.setattr(tiling, "TILE_BYTES", 12_000_000)
    tiled = model.predict([watched := Watched(image)], known=[painted])[0]
    assert sum(size > 5000 for size in watched.reads) > 2
    assert iou(tiled == 1, np.tile(first, (1, 8))) > 0.85
    assert np.mean(tiled == whole) > 0.99


def test_no_path_leads_through_pixels_without_data():
    model, image, painted, (first, _) = twins("image")
    image, known = np.ma.array(image, mask=False), painted.copy()
    image[:, 31:33] = np.ma.masked
    known[24, 36] = 0  # In the part of the painted ball that is now cut off.
    labels = with_spread(model, 1).predict([image], known=[known])[0]
    assert labels[:, :31][first[:, :31]].mean() > 0.9
    assert labels[:, 33:][first[:, 33:]].mean() < 0.1


@pytest.mark.filterwarnings("ignore:image 0 has another range")
@pytest.mark.filterwarnings("error")
@settings(max_examples=40)
@given(
    shape=st.tuples(st.integers(1, 9), st.integers(1, 9)),
    spread=st.sampled_from([0, 0.1, 1, 100]),
    n_known=st.integers(1, 2),
    shares=st.tuples(st.sampled_from([0.1, 1]), st.sampled_from([0, 0.5, 1])),
    flat=st.booleans(),
)
def test_any_known_pixels_give_probabilities(shape, spread, n_known, shares, flat):
    model, rng = with_spread(twins("image")[0], spread), np.random.default_rng(0)
    known = np.where(rng.random(shape) < shares[0], rng.integers(n_known, size=shape), -1)
    image = np.ma.array(picture(rng.integers(2 - flat, size=shape), 9 * (not flat)), mask=False)
    image[hidden := rng.random(shape) < shares[1]] = np.ma.masked
    marginals = np.ma.getdata(model.predict_proba([image], known=[known])[0])
    assert_allclose(marginals[~hidden].sum(axis=-1), 1, atol=1e-4)
    held = (known >= 0) & ~hidden
    assert_array_equal(marginals[held], np.eye(2)[known[held]])


@settings(max_examples=40)
@given(
    st.integers(0, 2**32 - 1), st.tuples(st.integers(1, 3), st.integers(1, 5), st.integers(1, 6))
)
def test_paths_step_to_the_neighbours_in_a_slice_and_straight_through_slices(seed, shape):
    rng, cell_size = np.random.default_rng(seed), np.array([3.0, 1, 1.5])
    valid, passable, sources = rng.random((3, *shape)) < np.reshape([0.9, 0.9, 0.2], (3, 1, 1, 1))
    guide = rng.standard_normal((*shape, 2), np.float32)
    paths = _Paths(IntegralFeatures.blank(0, valid, guide, cell_size), 0.05)
    cells, colours = np.argwhere(valid & passable), paths.guide[valid & passable]
    moves = np.abs(cells[:, None] - cells)
    joined = (moves.max(axis=-1) == 1) & ((moves[..., 0] == 0) | (moves.sum(axis=-1) == 1))
    costs = 0.3 * np.linalg.norm(moves * cell_size, axis=-1)
    costs += np.linalg.norm(colours[:, None] - colours, axis=-1)
    starts, expected = np.flatnonzero(sources[valid & passable]), np.full(shape, 50.0)
    lengths = dijkstra(sparse.csr_matrix(joined * costs), indices=starts, min_only=True)
    expected[valid & passable] = np.minimum(lengths, 50)
    assert_allclose(paths(sources, passable, 0.3, 50), expected, rtol=1e-5)


@pytest.mark.parametrize("spread", [-1, np.nan, "1", True])
def test_a_bad_spread_is_named_at_prediction_too(spread):
    model, image, painted, _ = twins("image")
    with pytest.raises(ValueError, match="spread must be"):
        with_spread(model, spread).predict([image], known=[painted])
