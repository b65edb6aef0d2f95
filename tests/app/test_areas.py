"""The table of areas."""

import csv
import io

import dask.array as da
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sklearn_dtf._app.areas import PixelCounts, area_table
from sklearn_dtf._app.class_styles import ClassStyle
from sklearn_dtf.datasets._files import Layout


def cells(name):
    rows = PixelCounts(np.ones((1, 1)), np.array([1])).rows({1: ClassStyle(name)}, Layout((1, 1)))
    text = area_table([(name, rows)]).decode("utf-8-sig")
    (row,) = csv.DictReader(io.StringIO(text, newline=""))
    return row["image"], row["class"]


@pytest.mark.parametrize(
    "name", ["=1+1", "+a", "-a", "@a", " =a", "\t1", "007", "1-2", "1e3", "TRUE", "Oct4", "1-Mar"]
)
def test_a_name_that_a_spreadsheet_would_compute_is_marked_as_text(name):
    assert cells(name) == (f"'{name}",) * 2


@pytest.mark.parametrize(
    "name", ["3T3 cells", "marker 1", "001.png", 'a,"b";=c', "Zellkern ä\nzwei"]
)
def test_other_names_come_back_as_they_are(name):
    assert cells(name) == (name,) * 2


@given(st.integers(0, 99), st.integers(1, 9))
def test_tiles_are_counted_once_and_no_data_never(seed, side):
    labels = np.ma.masked_equal(np.random.default_rng(seed).integers(4, size=(9, 7)), 3)
    counts = PixelCounts(da.from_array(labels, side, asarray=False), np.arange(4))
    for _ in range(2):
        counts.labels.compute(scheduler="synchronous")
    expected = np.bincount(labels.compressed(), minlength=4)
    assert [
        row["area"] for row in counts.rows({}, Layout((9, 7), spacing=(2, 3), unit="m"))
    ] == list(6 * expected)
