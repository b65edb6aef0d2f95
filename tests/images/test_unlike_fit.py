"""An image unlike the training ones is refused, or labelled as it is. Nothing is guessed."""

import pickle
from functools import cache

import dask.array as da
import numpy as np
import pytest
import tifffile
import zarr
from _estimators import classifier, field
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import ndimage

from sklearn_dtf import ImageFeatures
from sklearn_dtf._images import image as image_module
from sklearn_dtf._images.image import Image
from sklearn_dtf._images.unlike_fit import ValueRange, check_values
from sklearn_dtf._utils.wording import worded_for_command
from sklearn_dtf.datasets import load_folder

pytestmark = pytest.mark.filterwarnings("error::UserWarning")

STORES = [np.asarray, zarr.array, da.from_array]


def blobs(seed, share=0.25, shape=(48, 48)):
    noise = ndimage.gaussian_filter(np.random.default_rng(seed).normal(size=shape), 3)
    return noise > np.quantile(noise, 1 - share)


def micrograph(cells, ground=600, cell=3000, noise=40):
    values = np.random.default_rng(cells.sum()).normal(np.where(cells, cell, ground), noise)
    return values.clip(0).astype(np.uint16)


def in_bytes(cells):
    return micrograph(cells, 60, 180, 8).astype(np.uint8)


CELLS, NEW, EMPTY = [blobs(0), blobs(1)], blobs(2), np.zeros((48, 48), bool)


@cache
def trained(draw=micrograph, make=field, **features):
    model = make(features=ImageFeatures(**features)).fit(list(map(draw, CELLS)), CELLS)
    return pickle.loads(pickle.dumps(model))


def check(seen, new):
    check_values(ValueRange.of(np.reshape(seen, (-1, 1))), np.reshape(new, (-1, 1)), "image 3")


@pytest.mark.parametrize(
    ("seen", "new"),
    [
        (np.uint8([0, 255]), np.float32([0, 1.02])),
        (np.uint8([0, 255]), np.float32([-30, 30])),
        (np.uint8([0, 255]), np.uint16([0, 0, 0, 4000])),
        (np.uint8([0, 255]), [False, True]),
        (np.uint16([0, 60_000]), np.uint8([0, 255])),
        (np.float32([0, 1]), np.uint8([0, 0, 0, 6])),
        (np.uint16([100, 4000]), np.uint16([1600, 9000, 64000])),
    ],
)
def test_another_depth_or_scale_is_refused(seen, new):
    with pytest.raises(ValueError, match=r"image 3 .* one scale"):
        check(seen, new)


@pytest.mark.parametrize(
    ("seen", "new"),
    [
        (np.float32([0, 255]), np.float32([0, 0.9])),
        (np.float32([0, 1]), np.float64([0, 255])),
        (np.float32([-5, 5]), np.float32([20, 30])),
        (np.uint16([600, 3000]), np.uint16([90, 110])),
        (np.uint16([600, 3000]), np.uint16([1600, 4000])),
    ],
)
def test_another_range_warns(seen, new):
    with pytest.warns(UserWarning, match="image 3 has another range"):
        check(seen, new)


@pytest.mark.parametrize(
    "new", [np.float32([-2, 100.5, 257]), np.uint8([2]), np.int64([0, 255]), np.zeros(2)]
)
def test_the_same_scale_passes_in_any_type(new):
    check(np.uint8([0, 255]), new)


def test_a_few_hot_pixels_neither_raise_nor_hide_an_alarm():
    clean = np.random.default_rng(0).random(4000, np.float32)
    spoilt = np.r_[clean, np.float32([1e30, -1e6, 300])]
    check(clean, spoilt)
    with pytest.raises(ValueError, match="one scale"):
        check(np.uint8(255 * clean), spoilt)


@pytest.mark.parametrize("store", STORES)
def test_a_dark_frame_is_labelled_as_it_is(store):
    with pytest.warns(UserWarning, match="another range"):
        assert not np.any(trained().predict([store(micrograph(EMPTY, 100, noise=4))])[0])


@pytest.mark.parametrize("store", STORES)
@pytest.mark.parametrize("make", [field, classifier])
def test_twelve_bits_stretched_to_sixteen_are_refused(store, make):
    with pytest.raises(ValueError, match="image 0 is on another scale"):
        np.asarray(trained(make=make).predict([store(16 * micrograph(NEW))])[0])


@pytest.mark.parametrize("store", STORES)
def test_the_range_of_stored_training_images_is_kept(store, monkeypatch):
    monkeypatch.setattr(image_module, "SMALL_PIXELS", 100)
    model = field(offsets=[]).fit([store(micrograph(NEW))], [NEW])
    assert model.score([micrograph(CELLS[0])], CELLS[:1]) > 0.99
    with pytest.raises(ValueError, match="another scale"):
        model.predict([zarr.array(16 * micrograph(NEW))])


def test_zeros_are_data():
    with pytest.warns(UserWarning, match="another range"):
        labels = trained().predict([micrograph(NEW) * NEW])[0]
    assert not np.ma.is_masked(labels)
    assert np.mean(labels == NEW) > 0.98


def test_mixed_depths_in_fit_are_refused_by_file_unless_normalised():
    X = [in_bytes(CELLS[0]), micrograph(CELLS[1])]
    with worded_for_command(["a.tif", "b.tif"]), pytest.raises(ValueError) as caught:
        field().fit(X, CELLS)
    assert str(caught.value).startswith("b.tif is uint16")
    assert "ImageFeatures" not in str(caught.value)
    model = field(features=ImageFeatures(normalize="image")).fit(X, CELLS)
    assert model.score([16 * micrograph(NEW)], [NEW]) > 0.99


@given(st.permutations([3, 300, 200]).map(tuple), st.sampled_from(STORES[:2]))
def test_statistics_sample_every_slice(shape, store):
    across = shape.index(3)
    volume = np.indices(shape, np.uint8)[across]
    image = Image(store(volume), "image 0", 3, -1)
    for rows in (image.overview, image.sample()):
        assert_allclose(np.bincount(rows.ravel().astype(int)) / len(rows), [1 / 3] * 3)


def test_a_large_stored_image_is_sampled_all_over():
    image = zarr.zeros((3000, 3000), chunks=(100, 100), dtype="u1")
    image[500:900] = 1
    assert Image(image, "image 0", 2, -1).sample().mean() == pytest.approx(0.13, abs=0.03)


def calibrated(folder, microns, cells):
    folder.mkdir(exist_ok=True)
    size = {"resolution": (1 / microns,) * 2, "metadata": {"unit": "um"}} if microns else {}
    tifffile.imwrite(folder / f"{microns}.tif", micrograph(cells), imagej=True, **size)
    return load_folder(folder, None)[0]


def test_a_stated_pixel_size_must_be_near_one_in_fit(tmp_path):
    calibrated(tmp_path / "old", 0.5, CELLS[0])
    model = field(offsets=[]).fit(calibrated(tmp_path / "old", 1.0, CELLS[1]), CELLS)
    for microns in (0.41, 1.2, None):
        assert model.score(calibrated(tmp_path / str(microns), microns, NEW), [NEW]) > 0.99
    X = calibrated(tmp_path / "far", 0.25, NEW)
    with pytest.raises(ValueError, match=r"pixel size of 0\.25 um.* was 0\.5 um"):
        model.predict(X)
    with worded_for_command(["a.tif"]), pytest.raises(ValueError, match=r"^a\.tif.*--pixel-size"):
        model.predict(X)
    assert model.score([X[0] + 0], [NEW]) > 0.99
    assert trained().score(X, [NEW]) > 0.99


def as_colour(cells):
    return np.dstack([in_bytes(cells)] * 3)


def tinted(cells):
    return as_colour(cells) // np.uint8([1, 2, 3])


def with_alpha(image, alpha=255):
    return np.dstack([image, np.full(image.shape[:2], alpha, np.uint8)])


GREYS = [in_bytes, as_colour, lambda c: with_alpha(in_bytes(c)), lambda c: with_alpha(as_colour(c))]
COLOURS = [tinted, lambda cells: with_alpha(tinted(cells))]


@pytest.mark.parametrize("ways", [GREYS, COLOURS], ids=["grey", "colour"])
def test_channels_that_add_nothing_make_no_difference(ways):
    for in_fit in ways:
        expected = trained(in_fit).transform([in_fit(NEW)])[0]
        for draw in ways:
            assert_array_equal(trained(in_fit).transform([draw(NEW)])[0], expected)
        assert_array_equal(trained(in_fit).transform([da.from_array(draw(NEW))])[0], expected)
        mixed = field(features=ImageFeatures()).fit([in_fit(CELLS[0]), draw(CELLS[1])], CELLS)
        assert_array_equal(mixed.transform([in_fit(NEW)])[0], expected)


def test_channels_that_hold_something_are_neither_dropped_nor_made_up():
    one_red_pixel = as_colour(NEW)
    one_red_pixel[5, 6, 0] += 1
    cases = [(in_bytes, one_red_pixel), (tinted, with_alpha(tinted(NEW), 254))]
    for in_fit, image in [*cases, (tinted, in_bytes(NEW))]:
        with pytest.raises(ValueError, match="same channels"):
            trained(in_fit).predict([image])


def faint(cells, gain=1.0):
    return micrograph(cells, 300 * gain, 700 * gain, 30 * gain)


@pytest.mark.parametrize("share", [0, 0.005, 0.03, 0.25])
@pytest.mark.parametrize("gain", [0.1, 20])
def test_normalising_invents_no_objects_and_loses_none(share, gain):
    cells = blobs(3, share, (96, 96))
    labels = trained(faint, normalize="image").predict([faint(cells, gain)])[0]
    assert np.count_nonzero(labels != cells) <= 0.1 * cells.sum()


@pytest.mark.parametrize("store", STORES)
def test_an_empty_frame_stays_empty_under_uneven_light_and_with_holes(store):
    image = faint(EMPTY) + np.linspace(0, 120, 48)
    image[7, 7] = -60_000
    model = trained(faint, normalize="image")
    assert not np.any(model.predict([store(image)])[0])
    assert not model.predict([np.ma.masked_array(image, NEW)])[0].any()


def test_a_noisier_image_keeps_its_objects_when_normalised():
    assert trained(faint, normalize="image").score([micrograph(NEW, 300, 700, 70)], [NEW]) > 0.95
