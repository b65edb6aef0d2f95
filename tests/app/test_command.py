"""From a folder to labels and numbers."""

import io
import json
import subprocess
import sys
from itertools import product
from pathlib import Path

import nibabel
import numpy as np
import pandas as pd
import PIL.Image
import pytest
import rasterio
import tifffile
from _discs import SHAPE, STROKES, TRUTH, discs, read_picture, shows_the_discs, write_discs

from sklearn_dtf._app.class_styles import ClassStyle
from sklearn_dtf._app.project import Project
from sklearn_dtf._app.skops_files import load_model
from sklearn_dtf.datasets import _reading
from sklearn_dtf.extractors import _backbone
from sklearn_dtf.metrics import mean_iou_score

TRAIN = "train in labels -o model.skops --features filters"
PREDICT = "predict model.skops in -o out"
PLACE = {"crs": "EPSG:32633", "transform": rasterio.Affine(10, 0, 500_000, 0, -10, 4_000_000)}


@pytest.fixture
def images(tmp_path):
    (tmp_path / "labels").mkdir()
    (tmp_path / "in").mkdir()
    return tmp_path / "in"


def areas():
    return pd.read_csv("out/areas.csv")


def test_train_predict_and_score_agree_with_the_library(run, images):
    write_discs(images, "a.png", "b.jpg", "c.png")
    write_discs(Path("labels"), "a.png", "b_mask.png", pixels=TRUTH)
    done = run(TRAIN)
    assert (done.status, done.out.splitlines()[0]) == (
        0,
        "Saved model.skops, with the classes 1, 2.",
    )
    assert "1 of the 3 images" in done.err
    done = run(PREDICT, "--format", "png")
    assert (done.status, done.err.splitlines()) == (
        0,
        ["[1/3] a.png", "[2/3] b.jpg", "[3/3] c.png"],
    )
    found = [read_picture(f"out/{name}.png") for name in "ab"]
    scores = json.loads(run("score labels out --json").out)
    assert scores["mean_iou"] == mean_iou_score([TRUTH] * 2, found) > 0.9
    assert f"{scores['mean_iou']:.4f}" in run("score labels out").out.splitlines()[-1]
    assert areas()["area"][:4].tolist() == [np.sum(labels == n) for labels in found for n in (1, 2)]


def test_score_names_what_is_missing_or_damaged_and_scores_the_rest(run):
    void = np.where(STROKES == 0, 255, STROKES).astype(np.uint8)
    write_discs(Path("labels"), "a.png", "b.png", "c.png", "d.png", pixels=void)
    write_discs(Path("out"), "a.png", "unasked.png", pixels=TRUTH)
    write_discs(Path("out"), "d.png", pixels=TRUTH.T)
    Path("out/c.png").write_text("no picture")
    done = run("score labels out --json --ignore-label 255")
    assert (done.status, json.loads(done.out)["mean_iou"]) == (1, 1)
    errors = [line for line in done.err.splitlines() if line.startswith("error:")]
    assert all(f"{name}.png" in line for name, line in zip("bcd", errors, strict=True))
    assert "--ignore-label 255" not in done.err


@pytest.mark.parametrize(
    ("labels", "option", "classes"),
    [
        ((1, 2, 255), [], "1, 2"),
        ((1, 2, 255), ["--ignore-label", "none"], "1, 2, 255"),
        ((0, 128, 255), [], "0, 128, 255"),
        ((255, 0, 0), [], "0, 255"),
    ],
)
def test_255_is_void_beside_classes_that_are_counted(run, images, labels, option, classes):
    mask = np.array([0, *labels], np.uint8)[TRUTH]
    mask[:8] = labels[2]
    write_discs(images, "a.png")
    write_discs(Path("labels"), "a.png", pixels=mask)
    assert f"classes {classes}." in run(TRAIN, *option).out
    run(PREDICT)
    scores = json.loads(run("score labels out --json", *option).out)
    ignored = None if "255" in classes else 255
    assert scores["mean_iou"] == mean_iou_score(
        [mask], [read_picture("out/a.tif")], ignore_label=ignored
    )


def test_the_colours_of_masks_are_classes(run, images):
    colours = np.array([(0, 0, 0), (200, 0, 16), (0, 0, 0)], np.uint8)
    write_discs(images, "a.png")
    write_discs(images, "b.png", pixels=np.tile(discs()[:8], (6, 1)))
    write_discs(Path("labels"), "a.png", pixels=colours[TRUTH])
    write_discs(Path("labels"), "b.png", pixels=0 * TRUTH)
    assert "classes #000000, #c80010." in run(TRAIN).out
    run(PREDICT, "--format", "png")
    with PIL.Image.open("out/a.png") as picture:
        assert np.mean(np.array(picture.convert("RGB")) == colours[TRUTH]) > 0.95
    assert json.loads(run("score labels out --json").out)["mean_iou"] > 0.9


@pytest.mark.parametrize(
    ("image", "mask", "told"),
    [
        (discs(), TRUTH.T, "b.png has the shape (64, 48), and b.png has (48, 64)"),
        (np.dstack([discs(n) for n in range(3)]), TRUTH, "b.png has shape (48, 64, 3)"),
        (discs(), np.dstack([discs(n) for n in range(3)]), "exchanged?"),
    ],
)
def test_a_pair_that_does_not_fit_is_named(run, images, image, mask, told):
    write_discs(write_discs(images, "a.png"), "b.png", pixels=image)
    write_discs(write_discs(Path("labels"), "a.png", pixels=TRUTH), "b.png", pixels=mask)
    done = run(TRAIN)
    assert (done.status, told in done.err) == (1, True), done.err


def test_files_that_are_numbered_by_channel_make_one_image(run, images):
    write_discs(images, "a_0000.png", "a_0001.png", "b_0000.png", "b_0001.png")
    write_discs(Path("labels"), "a.png", pixels=STROKES)
    assert run(TRAIN, "--ignore-label", 0).status == 0
    assert run(PREDICT).out.startswith("Labelled 2 of 2")
    assert json.loads(run("score labels out --json --ignore-label 0").out)["mean_iou"] > 0.95


def test_strokes_are_not_taken_for_masks(run, images):
    strokes = np.zeros_like(TRUTH)
    strokes[24, 8:24], strokes[3, 5:60] = 1, 2
    write_discs(images, "a.png")
    write_discs(Path("labels"), "a.png", pixels=strokes)
    done = run(TRAIN)
    assert (done.status, "--ignore-label 0" in done.err) == (1, True)
    assert not Path("model.skops").exists()
    assert "classes 0, 1, 2." in run(TRAIN, "--ignore-label", "none").out
    assert "classes 1, 2." in run(TRAIN, "--ignore-label", 0).out


@pytest.mark.parametrize("arguments", ["in", "in in", "in in/sklearn-dtf"])
def test_a_project_gives_its_names_and_colours_to_the_outputs(run, images, arguments):
    project = Project(write_discs(images, "a.png", "b.png"))
    project.keep("a.png", STROKES)
    project.styles[1], project.settings.features = ClassStyle("=disc", "#123456"), "filters"
    project.save()
    assert "classes =disc, class 2." in run(f"train {arguments} -o model.skops").out
    assert run(PREDICT, "--format", "geojson").status == run(PREDICT).status == 0
    assert shows_the_discs(read_picture("out/b.tif"))
    assert areas()["class"].tolist() == ["'=disc", "class 2"] * 2
    features = json.loads(Path("out/b.geojson").read_bytes())["features"]
    kinds = [feature["properties"]["classification"] for feature in features]
    assert {"name": "=disc", "color": [0x12, 0x34, 0x56]} in kinds


def qupath(rings):
    colors = {"disc": [200, 0, 0], "around": [0, 0, 200]}
    features = [
        {
            "type": "Feature",
            "geometry": {"type": "Polygon", "coordinates": [[*ring, ring[0]]]},
            "properties": {
                "objectType": "annotation",
                "classification": {"name": name, "color": colors[name]},
            },
        }
        for name, ring in rings.items()
    ]
    return {"type": "FeatureCollection", "features": features}


def labelme(rings):
    shapes = [
        {"label": name, "points": ring, "shape_type": "polygon"} for name, ring in rings.items()
    ]
    return {"shapes": shapes, "imagePath": "a.png", "imageHeight": 48, "imageWidth": 64}


def labkit(rings):
    boxes = {name: list(map(range, ring[0], ring[2])) for name, ring in rings.items()}
    pixels = {name: list(product(*sides)) for name, sides in boxes.items()}
    return {"interval": {"min": [0, 0], "max": [63, 47], "n": 2}, "labels": pixels}


def test_objects_alone_are_learned_against_a_background_that_is_named(run, images):
    write_discs(images, "a.png")
    shapes = [
        {"label": "disc", "points": [[x, 24], [x, 34]], "shape_type": "circle"}
        for x in (16.5, 48.5)
    ]
    Path("labels/a.json").write_text(json.dumps({"shapes": shapes}))
    done = run(TRAIN)
    assert (done.status, "--background" in done.err) == (1, True)
    assert "classes disc, rest." in run(TRAIN, "--background", "rest").out
    run(PREDICT)
    assert shows_the_discs(1 + read_picture("out/a.tif"))
    assert json.loads(run("score labels out --json --background rest").out)["mean_iou"] > 0.85


@pytest.mark.parametrize(
    ("name", "tool"), [("a.geojson", qupath), ("a.json", labelme), ("a.png.labeling", labkit)]
)
def test_annotation_files_are_trained_on_and_scored_by_name(run, images, name, tool):
    write_discs(images, "a.png", "b.png")
    rings = {
        "disc": [[11, 19], [21, 19], [21, 29], [11, 29]],
        "around": [[2, 2], [60, 2], [60, 9], [2, 9]],
    }
    Path("labels", name).write_text(json.dumps(tool(rings)))
    assert "classes around, disc." in run(TRAIN).out
    assert run(PREDICT).status == 0
    assert shows_the_discs(2 - read_picture("out/b.tif"))
    assert areas()[["label", "class"]][:2].values.tolist() == [[0, "around"], [1, "disc"]]
    scores = json.loads(run("score labels out --json").out)
    assert [(row["class"], row["true_area"]) for row in scores["classes"]] == [
        ("around", 406),
        ("disc", 100),
    ]
    assert scores["mean_iou"] > 0.95


@pytest.mark.parametrize("unit", ["mm", "unknown"])
def test_a_volume_keeps_its_affine_and_gets_volumes_in_millimetres(run, images, unit):
    affine = np.array([[-0.5, 0, 0, 9], [0, 0.5, 0, 8], [0, 0, 3, 7], [0, 0, 0, 1]])
    strokes = np.dstack([0 * STROKES, STROKES, 0 * STROKES, STROKES, 0 * STROKES])
    for folder, values in (("in", np.dstack(discs(shape=(5, *SHAPE)))), ("labels", strokes)):
        volume = nibabel.Nifti1Image(values, affine)
        volume.header.set_xyzt_units(unit)
        nibabel.save(volume, f"{folder}/a.nii.gz")
    assert run(TRAIN, "--ignore-label", 0).status == run(PREDICT, "--probabilities").status == 0
    assert load_model(Path("model.skops")).field.features.spacing == (0.5, 0.5, 3)
    labels = nibabel.load("out/a.nii.gz")
    np.testing.assert_array_equal(labels.affine, affine)
    assert shows_the_discs(np.moveaxis(labels.get_fdata(), -1, 0))
    assert nibabel.load("out/probabilities/a.nii.gz").shape[-1] == 2
    assert (areas()["area"].sum(), *set(areas()["unit"])) == (strokes.size * 0.75, "mm^3")
    scores = json.loads(run("score labels out --json --ignore-label 0").out)
    assert (scores["classes"][0]["true_area"], scores["unit"]) == (
        np.sum(strokes == 1) * 0.75,
        "mm^3",
    )


@pytest.mark.parametrize("by_tile", [False, True])
def test_a_scene_keeps_its_place_and_its_gaps(run, model, images, by_tile, monkeypatch):
    pixels = discs(1).clip(1)
    pixels[:4] = 0
    with rasterio.open(
        "in/a.tif", "w", "GTiff", 64, 48, 1, dtype="uint8", nodata=0, **PLACE
    ) as file:
        file.write(pixels, 1)
    if by_tile:
        monkeypatch.setattr(_reading, "MOST_PIXELS_IN_MEMORY", 99)
        monkeypatch.setattr(_reading, "CHUNK_PIXELS", 32**2)
    done = run(PREDICT, "--probabilities")
    assert (done.status, "a.tif: 100%" in done.err) == (0, by_tile)
    with rasterio.open("out/a.tif") as file, rasterio.open("out/probabilities/a.tif") as other:
        assert file.crs == other.crs == PLACE["crs"]
        assert file.transform == other.transform == PLACE["transform"]
        labels = file.read(1, masked=True)
        np.testing.assert_array_equal(labels.mask, pixels == 0)
        np.testing.assert_array_equal(labels[4:], 1 + other.read().argmax(axis=0)[4:])
    assert shows_the_discs(labels.data)
    assert areas()["area"].tolist() == [100 * np.sum(labels == n) for n in (1, 2)]
    assert set(areas()["unit"]) == {"m^2"}


def test_pages_with_flat_labels_are_channels_and_the_pixel_size_is_kept(run, images):
    size = {"resolution": (2, 2), "metadata": {"unit": "um", "axes": "CYX"}, "imagej": True}
    tifffile.imwrite("in/a.tif", discs(1, (5, *SHAPE)), photometric="minisblack")
    tifffile.imwrite("in/b.tif", discs(2, (5, *SHAPE)), **size)
    write_discs(Path("labels"), "a.png", "b.png", pixels=STROKES)
    assert run(TRAIN, "--ignore-label", 0).status == run(PREDICT).status == 0
    assert all(shows_the_discs(tifffile.imread(f"out/{name}.tif")) for name in "ab")
    totals = areas().groupby("unit")["area"].sum().to_dict()
    assert totals == {"pixels": TRUTH.size, "um^2": TRUTH.size / 4}
    with tifffile.TiffFile("out/b.tif") as file:
        assert file.pages[0].get_resolution()[0] > 1


def test_a_warning_names_each_file_that_it_concerns(run, model, images):
    for name in "ab":
        with rasterio.open(
            f"in/{name}.tif", "w", "GTiff", 64, 48, 1, dtype="uint8", **PLACE
        ) as file:
            file.write(discs().clip(1), 1)
    done = run(PREDICT, "--format", "png")
    assert all(f"warning: {name}.tif: {name}.png cannot keep" in done.err for name in "ab")


def test_named_bands_in_another_order_get_the_same_labels(run, images):
    bands = {"red": discs().clip(1), "nir": 255 - discs(1).clip(0, 254)}
    for name, order in {"a": ["red", "nir"], "b": ["nir", "red"]}.items():
        with rasterio.open(
            f"in/{name}.tif", "w", "GTiff", 64, 48, 2, dtype="uint8", **PLACE
        ) as file:
            file.write(np.stack([bands[name] for name in order]))
            file.descriptions = order
    write_discs(Path("labels"), "a.png", pixels=STROKES)
    assert run(TRAIN, "--ignore-label", 0).status == run(PREDICT).status == 0
    np.testing.assert_array_equal(tifffile.imread("out/a.tif"), tifffile.imread("out/b.tif"))


def test_a_name_that_the_output_cannot_encode_is_escaped(run, model, images, monkeypatch):
    write_discs(images, "a.png")
    monkeypatch.setattr(sys, "stdout", out := io.TextIOWrapper(io.BytesIO(), "ascii"))
    assert run("predict model.skops in -o \u03b1").status == 0
    out.seek(0)
    assert "\\u03b1." in out.read()


def test_dots_per_inch_give_no_area(run, model, images):
    tifffile.imwrite("in/a.tif", discs(), resolution=(300, 300), resolutionunit="inch")
    run(PREDICT)
    assert (areas()["area"].sum(), *set(areas()["unit"])) == (TRUTH.size, "pixels")


@pytest.mark.parametrize("axis", range(3))
def test_a_volume_of_one_slice_is_an_image(run, images, axis):
    for folder, values in (("in", discs()), ("labels", STROKES)):
        nibabel.save(
            nibabel.Nifti1Image(np.expand_dims(values, axis), np.eye(4)), f"{folder}/a.nii"
        )
    assert run(TRAIN, "--ignore-label", 0).status == run(PREDICT).status == 0
    assert shows_the_discs(nibabel.load("out/a.nii.gz").get_fdata().squeeze(axis))
    assert json.loads(run("score labels out --json --ignore-label 0").out)["mean_iou"] > 0.95


def test_a_volume_is_not_given_to_a_model_of_images(run, model, images):
    tifffile.imwrite("in/a.tif", discs(1, (5, *SHAPE)), photometric="minisblack")
    assert "a.tif is a volume, but the model takes an image" in run(PREDICT).err


@pytest.mark.parametrize(
    ("line", "told"),
    [
        ("train in -o m.skops", "Nothing has been painted"),
        ("train in nowhere -o m.skops", "nowhere"),
        ("train in in -o in/a.png", "is kept"),
        ("train in labels -o in/a.png/m.skops", "Cannot write in/a.png/m.skops"),
        ("train nowhere -o m.skops", "no file or folder nowhere"),
        ("predict nothing.skops in -o out", "no model at"),
        ("predict model.skops labels -o out", "no image files"),
        ("predict model.skops in -o model.skops", "is a file"),
        ("score in labels", "labels"),
        ("paint nowhere", "there is none at"),
    ],
)
def test_a_mistake_is_told_on_standard_error(run, model, images, line, told):
    write_discs(images, "a.png")
    done = run(line)
    assert (done.status, done.out) == (1, "")
    assert told in done.err


def test_the_command_needs_neither_napari_nor_qt(model, images, tmp_path):
    write_discs(images, "a.png")
    script = (
        "import runpy, sys; sys.modules.update(napari=None, qtpy=None); "
        "runpy.run_module('sklearn_dtf', run_name='__main__')"
    )
    command = [sys.executable, "-c", script, "predict", model, images, "-o", tmp_path / "out"]
    assert subprocess.run(command, capture_output=True).returncode == 0
    assert shows_the_discs(read_picture(tmp_path / "out" / "a.tif"))


@pytest.mark.network
def test_the_network_is_the_default_and_its_model_can_be_opened(run, images, monkeypatch):
    write_discs(images, "a.png")
    write_discs(Path("labels"), "a.png", pixels=STROKES)
    assert run("train in labels -o model.skops --ignore-label 0").status == run(PREDICT).status == 0
    assert load_model(Path("model.skops")).field.features_.extractor is not None
    assert shows_the_discs(read_picture("out/a.tif"))

    def fail(*_):
        raise OSError("The hub cannot be reached.")

    monkeypatch.setattr(_backbone, "_load", fail)
    write_discs(images, "b.png", "c.png")
    assert run(PREDICT).err == "error: The hub cannot be reached.\n"
    assert Path("out/areas.csv").exists()
    assert "--features filters" in run("train in labels -o model.skops --ignore-label 0").err


@pytest.mark.parametrize("line", ["--help", "predict --help", "predict a b -o c --pixel-size 0um"])
def test_help_and_mistakes_in_the_arguments_import_no_large_library(line):
    command = [sys.executable, "-X", "importtime", "-m", "sklearn_dtf", *line.split()]
    done = subprocess.run(command, capture_output=True, text=True)
    assert "usage:" in done.stdout + done.stderr
    assert "argparse" in done.stderr
    assert "numpy" not in done.stderr
