"""The files of a project, and the advice on where to paint."""

import json
import os
import tempfile
from concurrent.futures import ThreadPoolExecutor, wait
from pathlib import Path

import filelock
import numpy as np
import pytest
import tifffile
from _discs import RIGHT, SHAPE, STROKES, discs, fading_discs, write_discs
from hypothesis import given, settings
from hypothesis import strategies as st

from sklearn_dtf._app.class_styles import ClassStyle
from sklearn_dtf._app.examples import Example, fit_strokes
from sklearn_dtf._app.models import Model
from sklearn_dtf._app.project import Project
from sklearn_dtf._napari.exporting import label_folder
from sklearn_dtf._napari.uncertainty import N_CANDIDATES, advise, candidates, label_tiles
from sklearn_dtf.datasets._files import Layout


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
    project.keep("a.png", 0 * STROKES, before=STROKES)
    assert project.painted() == []
    project.save()
    assert Project(project.folder).painted() == []


@settings(deadline=None, max_examples=15)
@given(st.lists(st.tuples(st.integers(0, 1), st.integers(0, 3), st.integers(0, 2)), max_size=6))
def test_two_windows_on_one_image_keep_the_last_change_of_each_pixel(changes):
    with tempfile.TemporaryDirectory() as name:
        folder = write_discs(Path(name), "a.png")
        windows = [Project(folder), Project(folder)]
        shown, expected = list(np.zeros((2, *SHAPE), np.uint8)), np.zeros(SHAPE, np.uint8)
        for window, row, label in changes:
            before, shown[window] = shown[window], shown[window].copy()
            shown[window][row] = label
            expected = np.where(shown[window] != before, shown[window], expected)
            windows[window].keep("a.png", shown[window], before)
            windows[window].save()
        saved = Project(folder).example("a.png").strokes
        np.testing.assert_array_equal(saved[expected > 0], expected[expected > 0])


def test_a_window_that_saves_during_anothers_save_loses_no_stroke(project, monkeypatch):
    other, saves, write = Project(project.folder), [], project._write_strokes
    for label, window in enumerate([project, other], 3):
        strokes = STROKES.copy()
        strokes[label] = label
        window.keep("a.png", strokes, before=STROKES)
    with ThreadPoolExecutor(1) as pool:

        def write_late(*arguments):
            saves.append(pool.submit(other.save))
            wait(saves, timeout=0.5)
            write(*arguments)

        monkeypatch.setattr(project, "_write_strokes", write_late)
        project.save()
        saves[0].result()
    assert Project(project.folder).example("a.png").strokes[3:5, 0].tolist() == [3, 4]


def test_strokes_are_saved_on_a_drive_without_locks(project, monkeypatch):
    def refuse(*_, **__):
        raise NotImplementedError

    monkeypatch.setattr(filelock.FileLock, "acquire", refuse)
    project.keep("b.png", STROKES)
    project.save()
    assert Project(project.folder).painted() == ["a.png", "b.png"]


def test_two_windows_keep_each_others_classes(project):
    other = Project(project.folder)
    project.styles[3] = ClassStyle("debris", "#000000")
    del project.styles[2]
    project.save()
    other.styles[1] = ClassStyle("nucleus", "#123456")
    other.save()
    project.settings.image = "a.png"
    project.save()
    assert Project(project.folder).styles == {1: other.styles[1], 3: project.styles[3]}


def test_images_teach_in_the_order_of_their_first_strokes(project):
    for name in ("b.png", "a.jpg", "a.png"):
        project.keep(name, 2 * STROKES)
    project.save()
    names = [example.name for example in Project(project.folder).examples()]
    assert names == ["a.png", "b.png", "a.jpg"]


def test_strokes_whose_image_is_gone_are_named_and_count_again_under_its_new_name(project):
    (project.folder / "a.png").rename(project.folder / "c.png")
    project.strokes_file("._a.png").write_text("what macOS leaves on a memory stick")
    with pytest.raises(ValueError, match=r"a\.png\.tif have lost their image, a\.png\. .*again.$"):
        Project(project.folder).examples()
    project.strokes_file("a.png").rename(project.strokes_file("c.png"))
    assert [example.name for example in Project(project.folder).examples()] == ["c.png"]


@pytest.mark.filterwarnings("ignore:.*b_mask")
def test_painted_images_count_in_a_subfolder_and_under_a_masks_name(project):
    write_discs(project.folder, "b_mask.png", "day 2/b.png")
    for name in ("b_mask.png", "day 2/b.png"):
        project.keep(name, STROKES)
    project.save()
    names = {example.name for example in Project(project.folder).examples()}
    assert names == {"a.png", "b_mask.png", "day 2/b.png"}


def test_without_its_file_a_project_keeps_its_strokes_and_their_axes(tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", discs(shape=(5, *SHAPE)), photometric="minisblack")
    project = Project(tmp_path)
    project.settings.channel_axis = 0
    project.keep("a.tif", STROKES)
    project.save()
    (tmp_path / "sklearn-dtf" / "project.json").unlink()
    (example,) = Project.at(tmp_path).examples()
    np.testing.assert_array_equal(example.strokes, STROKES)


def test_strokes_are_not_saved_where_a_moved_folder_was(project, tmp_path):
    project.folder.rename(tmp_path / "moved")
    project.keep("b.png", STROKES)
    with pytest.raises(OSError, match="sklearn-dtf"):
        project.save()
    (tmp_path / "moved").rename(project.folder)
    project.save()
    assert set(Project(project.folder).painted()) == {"a.png", "b.png"}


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
        ({"looks": [1]}, "looks"),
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
    with pytest.raises(ValueError, match=r"c\.tif .* 5 channel.*a\.png had 1"):
        fit_strokes(project.examples(), "filters")


def test_strokes_painted_while_a_folder_is_labelled_do_not_disturb_it(project, tmp_path):
    model = Model(fit_strokes(project.examples(), "filters"))
    tallies = label_folder(model, project.folder, tmp_path, project=project)
    next(tallies)
    project.keep("a.png", 3 * STROKES)
    project.save()
    *_, tally = tallies
    assert (tally.n_labelled, tally.failures) == (3, ())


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
    def advice_on(image, strokes):
        example = Example("", image, strokes.astype(np.uint8), Layout(SHAPE))
        return advise(example, label_tiles(field, example).uncertainty)

    usual, unusual = (advice_on(image, np.zeros(SHAPE)) for image in (discs(1), fading_discs(1)))
    assert unusual.mean_uncertainty > usual.mean_uncertainty
    assert RIGHT[unusual.place]
    assert not RIGHT[advice_on(fading_discs(1), RIGHT).place]
