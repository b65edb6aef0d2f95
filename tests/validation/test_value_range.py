import warnings

import numpy as np
import pytest

from sklearn_dtf._validation.value_range import ValueRange


def check(in_fit, now):
    first, second = (ValueRange.of(np.array([0, peak], peak.dtype)) for peak in (in_fit, now))
    first.check(second, "image 3", "those in fit were")


@pytest.mark.parametrize(
    ("in_fit", "now"),
    [
        (np.float32(255), np.float32(0.9)),
        (np.float32(1), np.float64(255)),
        (np.uint8(255), np.float32(9)),
        (np.float32(255), np.uint8(9)),
        (np.uint16(60_000), np.float32(300)),
    ],
)
def test_what_may_be_a_dark_frame_warns(in_fit, now):
    with pytest.warns(UserWarning, match=r"image 3 .* one scale"):
        check(in_fit, now)


@pytest.mark.parametrize(
    ("in_fit", "now"),
    [
        (np.uint8(255), np.float32(1)),
        (np.float32(1), np.uint8(6)),
        (np.uint8(255), np.uint16(60_000)),
        (np.uint16(60_000), np.uint8(255)),
        (np.uint8(255), np.True_),
    ],
)
def test_another_scale_in_another_type_is_refused(in_fit, now):
    with pytest.raises(ValueError, match=r"image 3 .* one scale"):
        check(in_fit, now)


def test_one_scale_passes_in_silence():
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        check(np.uint8(255), np.float32(200))
        check(np.uint8(255), np.uint8(2))
    assert not caught


@pytest.mark.parametrize("hot", [300, 1e30, -1e6])
def test_a_few_hot_pixels_neither_raise_nor_hide_an_alarm(hot):
    clean = np.random.default_rng(0).random((64, 64), np.float32)
    spoilt = clean.copy()
    spoilt[[3, 20, 41], [5, 9, 60]] = hot
    assert ValueRange.of(spoilt).high == pytest.approx(ValueRange.of(clean).high, abs=0.01)
    with pytest.raises(ValueError, match="one scale"):
        ValueRange.of(np.uint8(255 * clean)).check(ValueRange.of(spoilt), "image 0", "others are")


def test_the_peak_of_a_large_image_is_that_of_all_its_channels():
    assert ValueRange.of(np.tile(np.uint8([1, 200, 1]), (256, 256, 1))).high == 200
