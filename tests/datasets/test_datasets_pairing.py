"""Which files ``load_folder`` takes, and which it puts together."""

import numpy as np
import pytest
from _writing import save
from numpy.testing import assert_array_equal

from sklearn_dtf.datasets import load_folder

CASES = (1, 2, 10)


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write(folder, *templates, cases=CASES):
    """Fill each file with its case's number, plus the place of its template."""
    for case in cases:
        for place, template in enumerate(templates):
            save(folder / template.format(case), np.full((5, 6), 20 * place + case, np.uint8))


def corners(sequence):
    return [item[0, 0].tolist() for item in sequence]


@pytest.mark.parametrize(
    ("image", "mask"),
    [
        ("case_{}_0000.nii.gz", "case_{}.nii.gz"),
        ("ulm_{}_leftImg8bit.png", "ulm_{}_gtFine_labelIds.png"),
        ("{}_training.tif", "{}_manual1.png"),
        ("{}_sat.png", "{}_mask.png"),
        ("cells{}.tif", "cells{}_Simple Segmentation.tif"),
        ("im{}.pgm", "im{}.png"),
        ("volume-{}.nii", "segmentation-{}.nii"),
        ("img000{}.npy", "label000{}.npy"),
        ("frame_000{}.png", "frame_000{}.png"),
        ("{}.ome.tif", "{}.tif"),
    ],
)
def test_the_names_of_common_data_sets(tmp_path, image, mask):
    write(tmp_path, f"images/{image}", f"masks/{mask}")
    X, y = load_folder("images", "masks")
    assert (corners(X), corners(y)) == ([1, 2, 10], [21, 22, 30])


@pytest.mark.parametrize(
    ("templates", "images", "masks"),
    [
        (["a/{}_dapi.png", "b/n{}.tif"], "a/*_dapi.png", "b/n*.tif"),
        (["a/{}_dapi.png", "b/{}.tif"], "a/*_dapi.png", "b"),
        (["{0}/{0}_t1.nii", "{0}/truth.nii", "{0}/{0}_t2.nii"], "*/*_t1.nii", "*/truth.nii"),
        (["a [x]/{}.png", "a [x]/{}_cells.png"], "a [x]/*.png", "a [x]/*_cells.png"),
        (["a/{}.tif", "a/{}_mask.png"], "a/*.tif", "a"),
        (["a/{}_img.tif", "a/{}_masks.tif"], "a", "a"),
        (["a/{}.png", "b/{}.png"], "a/*", "b/*"),
    ],
)
def test_patterns_say_how_to_pair(tmp_path, templates, images, masks):
    write(tmp_path, *templates)
    X, y = load_folder(images, masks)
    assert (corners(X), corners(y)) == ([1, 2, 10], [21, 22, 30])


def test_a_file_for_each_channel(tmp_path):
    write(tmp_path, "images/{}_0000.png", "images/{}_0001.png", "masks/{}.png")
    patterns = ["images/*_0000.png", "images/*_0001.png"]
    for images, masks in [("images", "masks"), (patterns, "masks"), (patterns, None)]:
        assert corners(load_folder(images, masks)[0]) == [[1, 21], [2, 22], [10, 30]]
    (tmp_path / "images/2_0001.png").unlink()
    with pytest.raises(ValueError, match="'2' lacks a file"):
        load_folder(patterns, "masks")


def test_unknown_endings_are_not_guessed(tmp_path):
    write(tmp_path, "images/{}_left.png", "masks/{}_right.png")
    with pytest.raises(ValueError, match=r"1_right.png.*endings.*patterns"):
        load_folder("images", "masks", partial=True)
    with pytest.raises(FileNotFoundError, match="matches the pattern"):
        load_folder("images/*.tif", "masks")


def test_a_partly_labelled_folder(tmp_path):
    write(tmp_path, "images/{}.png")
    write(tmp_path, "masks/{}.png", cases=[2, 10])
    with pytest.raises(ValueError, match=r"no mask: 1.png.*partial=True"):
        load_folder("images", "masks")
    X, y = load_folder("images", "masks", partial=True)
    assert corners(X) == corners(y) == [2, 10]


def test_arrays_beside_pictures_count_only_if_they_pair_up(tmp_path):
    write(tmp_path, "images/{}.png", "masks/{}.png")
    write(tmp_path, "images/{}.npy", "masks/{}.npy", cases=[3])
    assert corners(load_folder("images", "masks")[0]) == [1, 2, 3, 10]
    write(tmp_path, "images/{}.npy", "masks/{}_seg.npy")
    assert corners(load_folder("images", "masks")[1]) == [21, 22, 23, 30]
    with pytest.warns(UserWarning, match=r"left out: 1.npy, 2.npy, 3.npy, 10.npy.*\*\.npy"):
        assert_array_equal(corners(load_folder("images", None)[0]), CASES)
