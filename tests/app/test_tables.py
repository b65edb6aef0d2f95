"""Names in the tables stay text."""

import csv

import pytest

from sklearn_dtf._app.summaries import write_table


@pytest.fixture
def cell(tmp_path):
    def written_and_read(name):
        write_table(tmp_path / "a.csv", ["image"], [{"image": name}])
        with (tmp_path / "a.csv").open(encoding="utf-8-sig", newline="") as file:
            return next(csv.DictReader(file))["image"]

    return written_and_read


@pytest.mark.parametrize(
    "name", ["=1+1", "+a", "-a", "@a", " =a", "\t1", "007", "1-2", "1e3", "TRUE", "Oct4", "1-Mar"]
)
def test_a_name_that_a_spreadsheet_would_compute_is_marked_as_text(cell, name):
    assert cell(name) == f"'{name}"


@pytest.mark.parametrize(
    "name", ["3T3 cells", "marker 1", "001.png", 'a,"b";=c', "Zellkern ä\nzwei"]
)
def test_other_names_come_back_as_they_are(cell, name):
    assert cell(name) == name
