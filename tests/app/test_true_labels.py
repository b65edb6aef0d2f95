"""How ``train`` and ``score`` read labels, and what they do about those that are in doubt."""

import json
from pathlib import Path

import numpy as np
import PIL.Image
import pyogrio.raw
import pytest
import rasterio
import shapely
import tifffile
from _discs import STROKES, TRUTH, discs, read_picture, shows_the_discs, write_discs

from sklearn_dtf._app.project import Project
from sklearn_dtf.datasets import _reading, save_labels
from sklearn_dtf.metrics import mean_iou_score, object_f1_score

TRAIN = "train in labels -o model.skops --features filters --jobs 1"
PREDICT = "predict model.skops in -o out --jobs 1"
PLACE = {"crs": "EPSG:32633", "transform": rasterio.Affine(10, 0, 500_000, 0, -10, 4_000_000)}
DISCS = np.uint8(TRUTH == 1)
RED_ON_BLACK = np.uint8([(0, 0, 0), (200, 0, 0)])


def write(name, pixels, palette=None):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    picture = PIL.Image.fromarray(pixels)
    if palette is not None:
        picture.putpalette(np.uint8(palette).tobytes())
    picture.save(name)


def write_named(name, labels, **options):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    save_labels(name, labels, **options)


def write_map(name, pixels):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    with rasterio.open(name, "w", "GTiff", *pixels.shape[::-1], 1, dtype="uint8", **PLACE) as file:
        file.write(pixels, 1)


def cells(n_cells, seed=0):
    """Return a picture of like discs, and the map that numbers them."""
    rows, columns = np.indices((48, 64))
    places = rows // 16 * 4 + columns // 16
    numbers = np.random.default_rng(seed).permutation(12)[places] + 1
    is_cell = (np.hypot(rows % 16 - 8, columns % 16 - 8) < 6) & (numbers <= n_cells)
    noise = np.random.default_rng(seed).normal(0, 8, rows.shape)
    return np.uint8(70 + 110 * is_cell + noise), np.uint8(numbers * is_cell)


def scores(run, options=""):
    done = run(f"score labels out --json {options}")
    assert done.status == 0, done.err
    return json.loads(done.out)


def refusal(done):
    (error,) = (line for line in done.err.splitlines() if line.startswith("error:"))
    assert (done.status, done.out) == (1, "")
    return error


@pytest.mark.parametrize(
    ("counts", "is_asked"), [((9, 9), True), ((3, 4, 2), True), ((3, 3), False), ((2, 1), False)]
)
def test_masks_that_may_number_objects_need_an_option(run, counts, is_asked):
    for n, count in enumerate(counts):
        write(f"labels/{n}.png", cells(count, n)[1])
        write(f"out/{n}.png", cells(count, n)[1])
    done = run("score labels out")
    assert (done.status, ".png" in done.err, "--no-objects" in done.err) == (is_asked,) * 3
    assert len(scores(run, "--no-objects")["classes"]) == max(counts) + 1


def test_objects_are_learned_and_scored(run):
    truth = []
    for n in range(2):
        image, numbers = cells(9, n)
        write(f"in/{n}.png", image)
        write(f"labels/{n}_masks.png", numbers)
        truth.append(numbers)
    assert "--objects" in refusal(run(TRAIN))
    assert run(TRAIN, "--objects").out == "Saved model.skops, which finds objects.\n"
    assert run(PREDICT).status == 0
    found = [tifffile.imread(f"out/objects/{n}.tif") for n in range(2)]
    assert scores(run, "--objects")["object_f1"] == object_f1_score(truth, found) > 0.9


@pytest.mark.parametrize("kind", ["numbers", "one class", "colours"])
def test_the_f1_of_objects_is_pooled_and_given_for_each_image(run, kind):
    numbers = cells(9)[1]
    colours = np.dstack([20 * numbers, 9 * numbers, 0 * numbers])
    mask = {"numbers": numbers, "one class": numbers > 0, "colours": colours}[kind]
    for name, n_found in (("a", 9), ("day/b", 3)):
        write(f"labels/{name}.png", mask)
        write(f"out/{Path(name).name}.png", cells(n_found)[1])
    result = scores(run, "--objects")
    assert result["object_f1"] == 2 * 12 / (18 + 12)
    rows = [(row["image"], row["object_f1"]) for row in result["images"]]
    assert rows == [("a.png", 1), ("day/b.png", 0.5)]
    assert [row["class"] for row in result["classes"]] == ["background", "object"]


def test_classes_that_predict_wrote_are_not_scored_as_objects(run, model):
    write("in/a.png", discs())
    write("labels/a.png", cells(9)[1])
    run(PREDICT)
    assert "predict with --objects" in refusal(run("score labels out --objects"))


@pytest.mark.parametrize("command", [TRAIN, "score labels in"])
@pytest.mark.parametrize(
    ("second", "palette", "told"),
    [
        (255 * DISCS, None, "--ignore-label 255"),
        (np.array(PIL.Image.fromarray(255 * DISCS).rotate(9, 2)), None, "smoothed"),
        (np.array(PIL.Image.fromarray(RED_ON_BLACK[DISCS]).rotate(9, 2)), None, "smoothed"),
        (DISCS, [(0, 0, 0), (0, 0, 200)], "as RGB"),
        (RED_ON_BLACK[DISCS], None, "alike"),
    ],
    ids=["1 and 255", "smoothed grey", "smoothed colours", "recoloured", "numbers and colours"],
)
def test_masks_that_could_mean_two_things_are_refused(run, command, second, palette, told):
    write_discs(Path("in"), "a.png", "b.png", pixels=DISCS)
    first = RED_ON_BLACK[DISCS] if (second.ndim, told) == (3, "smoothed") else DISCS
    write("labels/a.png", first, palette and RED_ON_BLACK)
    write("labels/b.png", second, palette)
    done = run(command)
    assert (done.status, ".png" in done.err, told in done.err) == (1, True, True), done.err
    assert "=" not in done.err


def test_palettes_in_different_orders_are_read_by_colour(run):
    write_discs(Path("in"), "a.png", "b.png")
    write("labels/a.png", DISCS, RED_ON_BLACK)
    write("labels/b.png", 1 - DISCS, RED_ON_BLACK[::-1])
    done = run(TRAIN)
    assert "classes #000000, #c80000.\nMean IoU on held-out labels" in done.out
    assert done.err == "Learning from a.png, b.png...\n"
    run(PREDICT)
    assert shows_the_discs(2 - read_picture("out/b.tif"))
    assert scores(run)["mean_iou"] > 0.9


def test_black_is_the_label_0_of_coloured_strokes_which_get_no_score(run):
    write("in/a.png", discs())
    write("labels/a.png", np.uint8([(0, 0, 0), (200, 0, 0), (0, 0, 200)])[STROKES])
    assert run(TRAIN, "--ignore-label", 0).out.endswith("the classes #0000c8, #c80000.\n")


def test_a_transparent_ground_is_a_class_if_it_is_named(run):
    write("in/a.png", discs())
    write("labels/a.png", np.uint8([(0, 0, 0, 0), (200, 0, 0, 255)])[DISCS])
    assert "--background" in refusal(run(TRAIN))
    assert "classes #c80000, rest." in run(TRAIN, "--background", "rest").out


def test_an_image_unlike_the_others_is_named_by_its_file(run):
    write_discs(Path("labels"), "a.png", "b.png", pixels=TRUTH)
    write("in/a.png", discs())
    write("in/b.png", discs() * np.uint16(257))
    error = refusal(run(TRAIN))
    assert (error.count("b.png"), "image 1" in error, "=" in error) == (1, False, False)
    write("in/b.png", np.dstack([discs()] * 3))
    assert run(TRAIN).status == 0


def test_strokes_that_are_not_used_are_named(run):
    project = Project(write_discs(Path("in"), "a.png"))
    project.keep("a.png", STROKES)
    project.save()
    write("labels/a.png", TRUTH)
    assert "warning: The strokes that were painted in in are not used" in run(TRAIN).err


def test_a_scene_of_band_files_is_trained_by_a_column_and_scored_by_its_codes(run):
    for name, pixels in [("B1", discs(1)), ("B2", 255 - discs(2)), ("truth", 10 * TRUTH)]:
        write_map(f"x_{name}.tif", pixels.clip(1))
    boxes = [(500_110, 3_999_710, 500_210, 3_999_810), (500_020, 3_999_910, 500_600, 3_999_980)]
    shapes = shapely.to_wkb([shapely.box(*box) for box in boxes])
    columns = [np.array(["pond", "field"], object), np.array([10, 20])]
    for layer in ("old", "new"):
        options = {"layer": layer, "geometry_type": "Polygon", "crs": PLACE["crs"]}
        pyogrio.raw.write("drawn.gpkg", shapes, columns, ["class", "code"], **options)
    train = "drawn.gpkg -o model.skops --features filters --jobs 1"
    assert "--layer" in refusal(run(f"train x_B*.tif {train}"))
    assert "classes field, pond." in run(f"train x_B*.tif {train} --layer new").out
    assert run("predict model.skops x_B*.tif -o named").status == 0
    assert "--column" in refusal(run("score x_truth.tif named"))
    assert (
        "classes 10, 20." in run(f"train x_B1.tif x_B2.tif {train} --layer new --column code").out
    )
    assert run("predict model.skops x_B2.tif x_B1.tif -o out").status == 0
    iou = mean_iou_score([10 * TRUTH], [tifffile.imread("out/x.tif")])
    assert json.loads(run("score x_truth.tif out --json").out)["mean_iou"] == iou > 0.7


def test_pictures_that_the_shell_lists_are_not_stacked(run):
    write_discs(Path("in"), "a.png", "b.png")
    write("mask.png", TRUTH)
    assert "in quotes" in refusal(run("train in/a.png in/b.png mask.png -o model.skops"))


def test_classes_are_matched_by_name_whatever_their_numbers(run):
    names = np.array(["", "disc", "rest"], object)[TRUTH]
    write_named("labels/a.tif", TRUTH, classes={1: "disc", 2: "rest"})
    write_named("labels/b.tif", 3 - TRUTH, classes={2: "disc", 1: "rest"})
    write_named("out/a.tif", names, classes=["rest", "other", "disc"])
    write_named("out/b.tif", names, classes=["disc", "rest"])
    rows = [(row["class"], row["iou"]) for row in scores(run)["classes"]]
    assert rows == [("disc", 1), ("rest", 1)]


@pytest.mark.parametrize(
    ("truth", "predicted"),
    [
        ((DISCS, RED_ON_BLACK), (1 - DISCS, RED_ON_BLACK[::-1])),
        ((RED_ON_BLACK[DISCS],), (DISCS, RED_ON_BLACK)),
        ((DISCS, RED_ON_BLACK), (RED_ON_BLACK[DISCS],)),
        ((DISCS > 0,), (255 * DISCS,)),
        ((DISCS, RED_ON_BLACK), (DISCS, [(0, 0, 0), (0, 0, 200)])),
    ],
)
def test_classes_are_matched_by_colour_or_else_by_code(run, truth, predicted):
    write("labels/a.png", *truth)
    write("out/a.png", *predicted)
    assert scores(run)["mean_iou"] == 1


@pytest.mark.parametrize("truth", [255 * DISCS, DISCS + 3])
def test_codes_that_differ_are_refused(run, truth):
    write("labels/a.png", truth)
    write("out/a.png", DISCS)
    assert "number the classes differently" in refusal(run("score labels out"))


def test_labelled_pixels_without_a_prediction_are_misses(run):
    write("labels/a.png", TRUTH)
    write_named("out/a.tif", np.ma.masked_array(TRUTH, np.indices(TRUTH.shape)[1] >= 32))
    result = scores(run)
    assert result["mean_iou"] == pytest.approx(0.5)
    assert (result["mean_precision"], result["unpredicted"]) == (1, TRUTH.size / 2)
    assert "Without them, the mean IoU is 1.0000" in run("score labels out").err


def test_each_image_has_a_row_even_if_nothing_in_it_is_labelled(run):
    for name, truth, predicted in [
        ("a", TRUTH, TRUTH),
        ("b", TRUTH, 3 - TRUTH),
        ("c", 0 * TRUTH, TRUTH),
    ]:
        write(f"labels/{name}.png", truth)
        write(f"out/{name}.png", predicted)
    rows = [(row["image"], row["mean_iou"]) for row in scores(run, "--ignore-label 0")["images"]]
    assert rows == [("a.png", 1), ("b.png", 0), ("c.png", None)]
    lines = run("score labels out --ignore-label 0").out.splitlines()
    assert [line.split()[:2] for line in lines[1:3]] == [["a.png", "1.0000"], ["b.png", "0.0000"]]


@pytest.mark.parametrize("name", ["a_mask.png", "a.json"])
def test_pictures_beside_their_labels_are_not_scored(run, name):
    write("labels/a.png", discs())
    write_named("out/a.tif", DISCS, classes={0: "rest", 1: "disc"})
    if name == "a.json":
        shape = {"label": "disc", "points": [[12, 20], [20, 28]], "shape_type": "rectangle"}
        Path("labels/a.json").write_text(json.dumps({"shapes": [shape]}))
    else:
        write(f"labels/{name}", DISCS)
    assert [(row["image"], row["mean_iou"]) for row in scores(run)["images"]] == [(name, 1)]


def test_a_map_of_labels_that_reaches_beyond_its_prediction_is_named(run):
    write_map("labels/a.tif", TRUTH)
    write_map("out/a.tif", TRUTH[:24])
    assert scores(run)["mean_iou"] == 1
    assert "a.tif reaches beyond" in run("score labels out").err


def test_large_maps_get_the_same_scores_by_chunk(run, monkeypatch):
    write_map("labels/a.tif", STROKES)
    write_map("out/a.tif", np.roll(TRUTH, 5))
    whole = scores(run, "--ignore-label 0")
    monkeypatch.setattr(_reading, "MOST_PIXELS_IN_MEMORY", 99)
    monkeypatch.setattr(_reading, "CHUNK_PIXELS", 20**2)
    assert scores(run, "--ignore-label 0") == whole
    assert whole["mean_iou"] == mean_iou_score([STROKES], [np.roll(TRUTH, 5)], ignore_label=0) < 1


@pytest.mark.parametrize("folder", ["labels", "out"])
@pytest.mark.parametrize(("pixels", "told"), [(discs(), "exchanged"), (discs() / 256, "fractions")])
def test_a_picture_or_probabilities_are_not_scored(run, folder, pixels, told):
    write("labels/a.tif", TRUTH)
    write("out/a.tif", TRUTH)
    tifffile.imwrite(f"{folder}/a.tif", pixels)
    done = run("score labels out")
    assert (done.status, done.out, told in done.err) == (1, "", True)
