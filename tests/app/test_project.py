"""The files of a project, and the advice on where to paint."""

import json
import os

import numpy as np
import pytest
import tifffile
from _discs import RIGHT, SHAPE, STROKES, discs, fading_discs, write_discs

from sklearn_dtf._app.advice import N_CANDIDATES, advise, candidates
from sklearn_dtf._app.class_styles import ClassStyle
from sklearn_dtf._app.examples import Example, fit_strokes
from sklearn_dtf._app.layouts import Layout
from sklearn_dtf._app.project import Project


@pytest.fixture
def project(tmp_path):
    project = Project(write_discs(tmp_path / "in", "a.png", "a.jpg", "b.png"))
    project.keep("a.png", STROKES)
    project.styles[1] = ClassStyle("Zellkern ä", "#123456")
    project.settings.image = "b.png"
    project.save()
    return project


@pytest.fixture
def file(project):
    return project.folder / "sklearn-dtf" / "project.json"


def test_a_project_comes_back_from_any_of_its_paths_and_after_a_move(project, file, tmp_path):
    for path in (project.folder, file.parent, file):
        assert Project.at(path).folder == project.folder
    assert Project.at(tmp_path) is None
    again = Project(project.folder.rename(tmp_path / "moved"))
    assert (again.styles, again.settings) == (project.styles, project.settings)
    assert again.painted() == ["a.png"]
    np.testing.assert_array_equal(again.example("a.png").strokes, STROKES)
    assert not again.example("a.jpg").strokes.any()


def test_erased_strokes_stay_erased(project):
    project.keep("a.png", 0 * STROKES)
    assert project.painted() == []
    project.save()
    assert Project(project.folder).painted() == []


def test_a_save_that_fails_keeps_the_old_file_and_the_new_strokes(project, monkeypatch):
    def fail(*_):
        raise OSError("No space left on device")

    project.keep("a.png", 2 * STROKES)
    with monkeypatch.context() as patch:
        patch.setattr(os, "replace", fail)
        with pytest.raises(OSError, match="No space"):
            project.save()
    assert Project(project.folder).example("a.png").strokes.max() == 2
    assert project.example("a.png").strokes.max() == 4
    project.save()
    assert Project(project.folder).example("a.png").strokes.max() == 4


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_the_file_as_a_windows_editor_saves_it(project, file, encoding):
    file.write_bytes(file.read_text("utf-8").replace("\n", "\r\n").encode(encoding))
    assert Project(project.folder).styles == project.styles


@pytest.mark.parametrize(
    ("change", "told"),
    [
        ({"format": 2}, "upgrade"),
        ({"format": "1"}, "format must be a whole number"),
        ({"features": "deep"}, "features"),
        ({"classes": [{"label": 1}]}, "'name' is missing"),
        ({"classes": [{"label": 0, "name": "a", "color": "#000000"}]}, "from 1 to 255"),
        ({"classes": [{"label": 1, "name": "a", "color": "red"}]}, "#ff8000"),
    ],
)
def test_a_file_that_is_wrong_is_named_and_left_alone(project, file, change, told):
    file.write_text(text := json.dumps(json.loads(file.read_bytes()) | change))
    with pytest.raises(ValueError, match=f"project.json.*{told}"):
        Project(project.folder)
    assert file.read_text() == text


def test_strokes_that_are_damaged_or_of_another_image_are_named(project):
    write_discs(project.folder, "a.png", pixels=discs().T)
    with pytest.raises(ValueError, match=r"a\.png\.tif have the shape \(48, 64\)"):
        project.example("a.png")
    project.strokes_file("a.png").write_text("damaged")
    with pytest.raises(ValueError, match=r"Could not read .*a\.png\.tif"):
        project.example("a.png")


def test_pages_are_a_volume_unless_they_are_said_to_be_channels(project):
    tifffile.imwrite(project.folder / "c.tif", discs(shape=(5, *SHAPE)), photometric="minisblack")
    project = Project(project.folder)
    assert project.is_ambiguous("c.tif")
    assert project.example("c.tif").layout.kind == "a volume"
    project.settings.channel_axis = 0
    assert project.example("c.tif").layout.kind == "an image with 5 channels"
    project.keep("c.tif", STROKES)
    with pytest.raises(ValueError, match=r'"c\.tif" is an image with 5 channels, but "a\.png"'):
        fit_strokes(project.examples(), "filters")


def choose(names, painted, current, shape=SHAPE):
    return candidates(names, painted, Example(current, None, np.zeros(shape, bool), Layout(shape)))


def test_advice_goes_to_unpainted_images_first_and_to_few_large_ones():
    names = [f"{n}.png" for n in range(50)]
    first = choose(names, ["0.png"], "0.png")
    assert (len(first), "0.png" in first) == (N_CANDIDATES, False)
    assert choose(names, ["0.png", first[0]], "0.png")[:-1] == first[1:]
    assert choose(names, ["0.png"], "7.png") == ["7.png"]
    assert sorted(choose(names[:2], names[:2], "0.png")) == names[:2]
    assert choose(names, ["0.png"], "0.png", (200, 200, 200)) == first[:1]


def test_advice_points_to_what_lies_between_the_classes(field):
    blank, odd = np.zeros(SHAPE, np.uint8), fading_discs(1)
    usual, unusual = (
        advise(field, Example("", own, blank, Layout(SHAPE))) for own in (discs(1), odd)
    )
    assert unusual.mean_doubt > usual.mean_doubt
    assert RIGHT[unusual.place]
    assert not RIGHT[advise(field, Example("", odd, RIGHT.astype(np.uint8), Layout(SHAPE))).place]
