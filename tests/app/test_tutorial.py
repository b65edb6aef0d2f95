"""The tutorial's way without code. Its way in Python is a doctest."""

import csv
import doctest
import shlex
import shutil
from pathlib import Path

import numpy as np
import pytest
from skimage import io

from sklearn_dtf._app.class_styles import ClassStyle
from sklearn_dtf._app.command import main
from sklearn_dtf._app.project import Project

DOC = Path(__file__).parents[2] / "doc"


def rows_of(path):
    return list(csv.DictReader(Path(path).read_text(encoding="utf-8-sig").splitlines()))


@pytest.mark.pretrained
def test_the_commands_give_the_table_that_the_tutorial_shows(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    page, names = (DOC / "tutorial.rst").read_text(encoding="utf-8"), {}
    for example in doctest.DocTestParser().get_examples(page):
        exec(example.source, names)
    for folder, name in [("images", "first"), ("new", "second")]:
        Path(folder).mkdir()
        saved = shutil.copy(DOC / "tutorial" / f"{name}.png", folder)
        np.testing.assert_array_equal(io.imread(saved), names[name])
    project = Project(Path("images"))
    project.styles = dict(enumerate(map(ClassStyle, ["nucleus", "gland", "stroma"]), start=1))
    project.keep("first.png", names["strokes"])
    project.save()

    commands = [shlex.split(line)[2:] for line in page.splitlines() if "$ sklearn-dtf " in line]
    assert [arguments[0] for arguments in commands] == ["paint", "train", "predict"]
    assert [main(arguments) for arguments in commands[1:]] == [0, 0]

    found, shown = rows_of("labels/areas.csv"), rows_of(DOC / "tutorial" / "areas.csv")
    for row, expected in zip(found, shown, strict=True):
        assert list(row) == list(expected)
        assert row["class"] == expected["class"]
        assert float(row["fraction"]) == pytest.approx(float(expected["fraction"]), abs=0.02)
    assert len(rows_of("labels/objects.csv")) == pytest.approx(int(shown[0]["objects"]), rel=0.2)
