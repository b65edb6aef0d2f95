"""A model knows the orientation and the bands of the images that it was trained on."""

import copy
import pickle
from functools import cache

import dask.array as da
import numpy as np
import pytest
import zarr
from _estimators import classifier, field, lazy, refiner
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.frozen import FrozenEstimator

from sklearn_dtf._images.description import Description, describe, description_of
from sklearn_dtf._images.orientation import Reorientation, reorientation_between

pytestmark = pytest.mark.filterwarnings("error::UserWarning")

BANDS = ("blue", "green", "red", "nir")
SPECTRA = np.array([[400, 600, 400, 3500], [300, 400, 200, 100], [1200, 1400, 1700, 2200]])
COVER = np.indices((30, 36))[1] // 12
TURNS = st.builds(
    Reorientation, st.permutations(range(3)).map(tuple), st.tuples(*[st.sampled_from([1, -1])] * 3)
)
TURN = Reorientation((2, 0, 1), (-1, 1, -1))


def organs(seed):
    """Return a scan of two organs that differ only in their side, and its labels."""
    labels = np.zeros((14, 8, 6), np.uint8)
    labels[1:5, 2:6, 1:4], labels[8:12, 2:6, 1:4] = 1, 2
    return np.random.default_rng(seed).normal(100.0 * (labels > 0), 5).astype(np.float32), labels


def stored(scan, turn=None):
    """Return the scan as a reader gives it from a file whose axes are turned."""
    turn = turn or Reorientation((0, 1, 2), (1, 1, 1))
    steps = np.eye(3)[list(turn.axes)] * np.array(turn.signs)[:, None]
    array = turn.apply(scan).copy()
    return describe(array, Description(array.shape, steps, ()))


@cache
def on_organs(make):
    scan, labels = organs(0)
    options = {} if make is classifier else {"offsets": [(0, 0, 1)]}
    return make(spatial_ndim=3, **options).fit([stored(scan)], [labels])


def scene(seed, cover=COVER):
    noise = np.random.default_rng(seed).normal(0, 25, (*cover.shape, 4))
    return (SPECTRA[cover] + noise).clip(1).astype(np.uint16)


def named(image, names):
    return describe(image, Description(image.shape[:2], None, tuple(names)))


@cache
def on_scenes():
    return field(offsets=[]).fit([named(scene(0), BANDS)], [COVER])


@settings(max_examples=12, deadline=None, derandomize=True)
@given(turn=TURNS)
def test_any_orientation_gives_the_same_marginals(turn):
    model, (scan, _) = on_organs(field), organs(1)
    expected = turn.apply(model.predict_proba([scan])[0])
    assert_array_equal(model.predict_proba([stored(scan, turn)])[0], expected)


@pytest.mark.parametrize("make", [field, classifier, refiner])
def test_maps_that_go_with_a_turned_image_are_in_its_own_axes(make, monkeypatch):
    monkeypatch.setattr("sklearn_dtf._model.tiling.TILE_BYTES", 100_000)
    model, (scan, labels) = pickle.loads(pickle.dumps(on_organs(make))), organs(1)
    known = np.ma.masked_not_equal(2 - labels, 1)
    expected = TURN.apply(model.predict([scan], known=[known])[0])
    out = zarr.zeros(expected.shape, dtype="u1")
    model.predict(lazy([stored(scan, TURN)]), known=[TURN.apply(known)], out=[out])
    assert_array_equal(out[:], expected)
    image = stored(da.from_array(scan, chunks=5), TURN)
    assert_array_equal(model.predict([image], known=[TURN.apply(known)])[0].compute(), expected)


COPIES = [copy.copy, copy.deepcopy, lambda scan: pickle.loads(pickle.dumps(scan))]


@pytest.mark.parametrize("wrap", [np.asarray, lambda scan: np.ma.masked_greater(scan, 110)])
def test_a_copy_keeps_its_description_and_what_is_cut_or_computed_has_none(wrap):
    scan = stored(wrap(organs(1)[0]), TURN)
    for same in (scan.copy(), scan.astype(np.float64), *(make(scan) for make in COPIES)):
        assert_array_equal(description_of(same).steps, description_of(scan).steps)
        assert_array_equal(np.ma.filled(same, -1), np.ma.filled(scan, -1))
        assert not np.shares_memory(same, scan)
    masked = np.ma.masked_less(scan, 0)
    for other in (scan[::-1], scan.T, scan[[1, 0, 2, 3, 4, 5]], scan + 0, masked[::-1].copy()):
        assert description_of(other) is None
    assert isinstance(scan.max(), np.float32)


def test_samples_and_energies_of_a_turned_image():
    model, (scan, labels) = on_organs(field), organs(1)
    drawn = model.sample([stored(scan, TURN)], 2)[0]
    assert_array_equal(drawn, [TURN.apply(own) for own in model.sample([scan], 2)[0]])
    assert model.energy([stored(scan, TURN)], [TURN.apply(labels)]) == model.energy(
        [scan], [labels]
    )


def test_training_images_may_differ_in_orientation():
    (first, labels), (second, _) = organs(0), organs(1)
    weights = np.random.default_rng(0).uniform(1, 2, labels.shape)
    model = field(spatial_ndim=3, offsets=[])
    expected = model.fit_transform([first, second], [labels] * 2, [1, weights])
    X, y = [stored(first), stored(second, TURN)], [labels, TURN.apply(labels)]
    found = model.fit_transform(X, y, [1, TURN.apply(weights)])
    assert_allclose(found[1], TURN.apply(expected[1]), atol=1e-5)


def test_a_frozen_init_keeps_its_own_orientation():
    scan, labels = organs(0)
    model = field(spatial_ndim=3, offsets=[], init=FrozenEstimator(on_organs(field)))
    model.fit([stored(scan, TURN)], [TURN.apply(labels)])
    assert model.score([stored(scan)], [labels]) > 0.98


def test_thick_slices_keep_their_axis_and_oblique_ones_are_not_turned():
    axial = np.diag([1.0, 1, 8])
    sagittal = np.array([[0, 1.0, 0], [0, 0, 1], [8, 0, 0]])
    assert reorientation_between(sagittal, axial).axes[2] == 2
    assert reorientation_between(axial[::-1], axial) == Reorientation((2, 1, 0), (1, 1, 1))
    assert (
        reorientation_between(np.array([[0.9, 0.4, 0], [-0.4, 0.9, 0], [0, 0, 8]]), axial) is None
    )


@pytest.mark.parametrize("order", [[3, 2, 1, 0], [1, 2, 3, 0], [4, 2, 0, 1, 3]])
def test_named_bands_are_put_in_order(order):
    image, names = np.dstack([scene(1), COVER.astype(np.uint16)]), np.array([*BANDS, "quality"])
    shuffled = named(image[..., order], np.char.upper(names[order]).tolist())
    assert_array_equal(on_scenes().transform([shuffled]), on_scenes().transform([scene(1)]))


def test_other_bands_are_named():
    with pytest.raises(ValueError, match=r"bands \['green', 'red', 'nir', 'swir'\].*'blue'"):
        on_scenes().predict([named(scene(1), [*BANDS[1:], "swir"])])
    with pytest.warns(UserWarning, match="taken to be the same"):
        on_scenes().predict([named(scene(1), [*BANDS[:3], "infrared"])])
    assert on_scenes().score([named(scene(1), ["B2", "B3", "B4", "B8"])], [COVER]) > 0.99
