"""``predict`` counts and measures objects, and its files and tables agree."""

from pathlib import Path

import nibabel
import numpy as np
import pandas as pd
import pytest
import tifffile
from _discs import SHAPE, STROKES, TRUTH, discs, read_picture, write_discs
from skimage.measure import regionprops_table
from sklearn.pipeline import make_pipeline

from sklearn_dtf import DecisionTreeField, IoUDecisionRule
from sklearn_dtf._app import file_labelling
from sklearn_dtf._app.class_styles import ClassStyle
from sklearn_dtf._app.manifests import read_manifests
from sklearn_dtf._app.models import Model
from sklearn_dtf._app.skops_files import save_model
from sklearn_dtf.datasets import _reading

PREDICT = "predict model.skops in -o out"


@pytest.fixture(autouse=True)
def images(model, tmp_path):
    return write_discs(tmp_path / "in", "a.png")


@pytest.mark.parametrize("by_tile", [False, True])
@pytest.mark.parametrize("is_segmenter", [False, True])
def test_files_and_tables_agree(run, model, segmenter, is_segmenter, by_tile, monkeypatch):
    if by_tile:
        monkeypatch.setattr(_reading, "MOST_PIXELS_IN_MEMORY", 99)
        monkeypatch.setattr(_reading, "CHUNK_PIXELS", 16**2)
    if is_segmenter:
        save_model(Model(segmenter), model)
    options = [] if is_segmenter else ["--objects", 1]
    assert run(PREDICT, "--pixel-size", "0.5um", "--probabilities", *options).status == 0
    objects = tifffile.imread("out/objects/a.tif")
    assert (objects.dtype, objects.max()) == (np.uint16, 2)
    if is_segmenter:
        np.testing.assert_array_equal(objects, segmenter.predict([discs(1)])[0])
        np.testing.assert_array_equal(objects > 0, read_picture("out/a.tif"))
    assert tifffile.imread("out/probabilities/a.tif").shape == (2, *SHAPE)
    table, properties = pd.read_csv("out/objects.csv"), ("area", "centroid", "intensity_mean")
    for name, values in regionprops_table(objects, discs(1), properties, spacing=0.5).items():
        np.testing.assert_allclose(table[name], values, rtol=1e-6)
    assert table[["image", "label", "unit", "touches_border"]].values.tolist() == [
        ["a.png", number, "um", False] for number in (1, 2)
    ]
    areas = pd.read_csv("out/areas.csv").set_index("label")
    assert areas["objects"].dropna().to_dict() == {1: 2}
    assert areas.loc[1, "area"] == np.sum(read_picture("out/a.tif") == 1) / 4
    np.testing.assert_allclose(areas["fraction"], areas["pixels"] / TRUTH.size)


def test_a_class_is_chosen_by_name_and_another_choice_is_counted_anew(run, field, model):
    save_model(Model(field, {1: ClassStyle("disc"), 2: ClassStyle("around")}), model)
    assert "classes: disc, around." in run(PREDICT, "--objects", "cell").err
    for name in ("disc", "around"):
        assert run(PREDICT, "--objects", name).status == run(PREDICT).status == 0
        assert pd.read_csv("out/areas.csv").dropna()["class"].tolist() == [name]
        assert pd.read_csv("out/objects.csv")["touches_border"].any() == (name == "around")


def test_objects_stay_when_a_later_run_adds_other_outputs(run):
    run(PREDICT, "--objects", 1)
    paths = [Path("out", name) for name in ("areas.csv", "objects.csv", "objects/a.tif")]
    before = list(map(Path.read_bytes, paths))
    assert run(PREDICT, "--probabilities", "--format", "png").status == 0
    assert list(map(Path.read_bytes, paths)) == before


def test_an_image_without_objects_has_none_in_the_tables(run, images):
    write_discs(images, "a.png", pixels=np.tile(discs()[:8], (6, 1)))
    assert run(PREDICT, "--objects", 1).status == 0
    assert pd.read_csv("out/areas.csv")["objects"][0] == 0
    assert pd.read_csv("out/objects.csv")["area"].empty


def test_an_image_over_the_limit_is_refused_before_it_is_labelled(run, monkeypatch):
    monkeypatch.setattr(file_labelling, "MOST_PIXELS_FOR_OBJECTS", 1000)
    monkeypatch.delattr(file_labelling, "Segmentation")
    assert "the limit for counting objects is 1,000" in run(PREDICT, "--objects", 1).err


@pytest.mark.parametrize("most_in_memory", [99, 2**24])
def test_each_frame_of_a_time_lapse_is_counted(run, most_in_memory, monkeypatch):
    monkeypatch.setattr(_reading, "MOST_PIXELS_IN_MEMORY", most_in_memory)
    frames = discs(1, (3, *SHAPE))
    frames[1, :, 32:] = np.tile(frames[1, :8, 32:], (6, 1))
    metadata = {"axes": "TYX", "unit": "um"}
    tifffile.imwrite("b.tif", frames, imagej=True, resolution=(2, 2), metadata=metadata)
    assert run("predict model.skops b.tif -o plain").status == 0
    assert run("predict model.skops b.tif -o out --objects 1 --probabilities").status == 0
    assert tifffile.imread("out/objects/b.tif").max(axis=(1, 2)).tolist() == [2, 1, 2]
    areas = pd.read_csv("out/areas.csv").dropna()
    assert areas[["frame", "objects"]].values.tolist() == [[0, 2], [1, 1], [2, 2]]
    assert set(areas["unit"]) == {"um^2"}
    assert pd.read_csv("plain/areas.csv")["area"][::2].tolist() == areas["area"].tolist()
    assert pd.read_csv("out/objects.csv")["frame"].tolist() == [0, 0, 1, 2, 2]


def test_objects_of_a_stack_get_volumes(run, model):
    field = DecisionTreeField(8, spatial_ndim=3, ignore_label=0, random_state=0)
    save_model(Model(field.fit([discs(0, (5, *SHAPE))], [np.stack([STROKES] * 5)])), model)
    nibabel.Nifti1Image(discs(1, (5, *SHAPE)), np.eye(4)).to_filename("b.nii")
    assert run("predict model.skops b.nii -o out --objects 1 --pixel-size 3x2x2nm").status == 0
    sizes = np.bincount(np.ravel(nibabel.load("out/objects/b.nii.gz").dataobj))[1:]
    assert pd.read_csv("out/objects.csv")["area"].tolist() == (12 * sizes).tolist()
    assert len(sizes) == 2
    assert "nm^3" in Path("out/report.html").read_text(encoding="utf-8")


@pytest.mark.parametrize("kind", ["names", "rule", "decoder", "channels first"])
def test_any_model_gives_by_tile_what_it_predicts_in_python(run, model, kind, monkeypatch):
    image = np.dstack([discs(n) for n in range(3)])
    X = [np.moveaxis(image, -1, 0) if kind == "channels first" else image]
    y = [np.array(["", "disc", "rest"])[TRUTH] if kind == "names" else TRUTH - 1]
    params = {"decoder": {"decoder": "trws"}, "channels first": {"channel_axis": 0}}.get(kind, {})
    estimator = DecisionTreeField(4, n_stages=1, random_state=0, **params).fit(X, y)
    if kind == "rule":
        estimator = make_pipeline(estimator, IoUDecisionRule().fit(estimator.predict_proba(X), y))
    save_model(Model(estimator), model)
    write_discs(Path("in"), "a.png", pixels=image)
    monkeypatch.setattr(_reading, "MOST_PIXELS_IN_MEMORY", 99)
    assert run(PREDICT).status == 0
    errors = 1 - Model(estimator).field.predict_proba(X)[0].max(axis=-1)
    assert read_manifests(Path("out"))["a"].uncertainty == pytest.approx(errors.mean(), rel=1e-3)
    assert run(PREDICT, "--objects", 0).status == 0
    labels = estimator.classes_[read_picture("out/a.tif")]
    np.testing.assert_array_equal(labels, estimator.predict(X)[0])
    assert (pd.read_csv("out/objects.csv")["intensity_mean-2"] > 150).tolist() == [True, True]


@pytest.mark.parametrize("most_in_memory", [99, 2**24])
@pytest.mark.parametrize("axes", ["YX", "CYX", "TYX", "QYX"])
def test_the_option_overrules_the_pixel_size_of_a_file(run, axes, most_in_memory, monkeypatch):
    def write(path, axes, microns):
        pixels = discs(0, (2, *SHAPE)) if len(axes) == 3 else discs()
        options = {"resolution": (1e4 / microns,) * 2, "resolutionunit": "CENTIMETER"}
        Path(path).parent.mkdir(exist_ok=True)
        tifffile.imwrite(path, pixels, metadata={"axes": axes}, photometric="minisblack", **options)

    write("old/a.tif", axes.removeprefix("T"), 1)
    write_discs(Path("masks"), "a.png", pixels=TRUTH)
    assert run("train old masks -o model.skops --features filters --jobs 1").status == 0
    write("b.tif", axes, 3)
    monkeypatch.setattr(_reading, "MOST_PIXELS_IN_MEMORY", most_in_memory)
    for option, size in [("", "3 um"), ("--pixel-size 2um", "2 um")]:
        refusal = run(f"predict model.skops b.tif -o out {option}").err
        assert f"pixel size of {size}" in refusal
        assert "set --pixel-size to the right one" in refusal
    assert run("predict model.skops b.tif -o out --pixel-size 1.1um").status == 0
    areas = pd.read_csv("out/areas.csv")
    np.testing.assert_allclose(areas["area"], 1.1**2 * areas["pixels"])


def test_a_large_image_says_how_far_it_is(run, monkeypatch):
    monkeypatch.setattr(_reading, "MOST_PIXELS_IN_MEMORY", 99)
    tifffile.imwrite("b.tif", discs(1, (4, *SHAPE)), imagej=True, metadata={"axes": "TYX"})
    told = run("predict model.skops b.tif -o out --probabilities").err.splitlines()
    assert sorted(told[:-1]) == [f"b.tif: {share}%" for share in (100, 25, 50, 75)]
