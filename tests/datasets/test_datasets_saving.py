"""What ``save_labels`` writes, as the libraries of each format read it."""

import json
import subprocess
import sys

import dask.array as da
import nibabel
import numpy as np
import pytest
import rasterio
import tifffile
from _writing import COLLAR, CRS, LABELS, OBLIQUE, PHOTO, TRANSFORM, save, save_raster
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image
from rasterio.control import GroundControlPoint

from sklearn_dtf.datasets import load_folder, save_labels

pytestmark = pytest.mark.filterwarnings("error::UserWarning")

VOLUME = np.random.default_rng(0).integers(3, size=(4, 5, 6))
CLASSES = np.array(["water", "forêt", "road"])


def marginals_of(labels):
    return np.float32(0.1 + 0.7 * np.eye(3))[labels]


@pytest.fixture
def scene(tmp_path):
    return save_raster(tmp_path / "scene.tif", PHOTO)


@settings(
    max_examples=30, deadline=None, suppress_health_check=[HealthCheck.function_scoped_fixture]
)
@given(
    values=st.lists(st.sampled_from([0, 1, 254, 255, 256, 65535, 65536, -1, 2**31]), min_size=3),
    name=st.sampled_from(["a_mask.png", "a_mask.tif"]),
    is_placed=st.booleans(),
    has_gaps=st.booleans(),
)
def test_labels_come_back_or_are_refused(tmp_path, scene, values, name, is_placed, has_gaps):
    labels = np.ma.masked_array(np.array(values)[LABELS], COLLAR & has_gaps)
    if name.endswith("png") and not 0 <= labels.min() <= labels.max() < 2**16:
        with pytest.raises(ValueError, match="0 to 65535"):
            save_labels(tmp_path / name, labels)
        return
    save_labels(tmp_path / name, labels, like=scene if is_placed and "tif" in name else None)
    read = load_folder(tmp_path / "scene*.tif", tmp_path / name.replace(".", "*."))[1][0]
    assert np.ma.asarray(read).tolist() == labels.tolist()


def test_a_png_has_a_palette_and_the_names(tmp_path):
    photo = save(tmp_path / "a.jpg", PHOTO, dpi=(300, 150))
    save_labels(tmp_path / "a.png", CLASSES[LABELS], like=photo, classes=CLASSES)
    with Image.open(tmp_path / "a.png") as image:
        assert_array_equal(image, LABELS)
        assert len(np.unique(np.reshape(image.getpalette(), (-1, 3)), axis=0)) == 256
        assert json.loads(image.info["classes"]) == CLASSES.tolist()
        assert_allclose(image.info["dpi"], (300, 150), rtol=1e-3)


def test_a_geotiff_lies_on_its_scene(tmp_path, scene):
    labels = np.ma.masked_array(CLASSES[LABELS], COLLAR)
    with pytest.warns(UserWarning, match="0: 'forêt'.*classes="):
        save_labels(tmp_path / "a.tif", labels, like=[scene, scene])
    with rasterio.open(tmp_path / "a.tif") as file:
        assert (file.crs, file.transform, file.dtypes) == (CRS, TRANSFORM, ("uint8",))
        names = np.array([file.tags(1)[f"CLASS_{n}"] for n in range(3)])
        read = file.read(1, masked=True)
    assert_array_equal(read.mask, COLLAR)
    assert_array_equal(names[read.compressed()], labels.compressed())


@pytest.mark.parametrize("is_lazy", [False, True])
def test_marginals_are_bands(tmp_path, scene, is_lazy):
    marginals = np.ma.masked_array(marginals_of(LABELS), np.dstack([COLLAR] * 3))
    given = da.from_array(marginals, (10, 20, 2)) if is_lazy else marginals
    save_labels(tmp_path / "a.tif", given, like=scene, classes=CLASSES)
    with rasterio.open(tmp_path / "a.tif") as file:
        assert file.descriptions == tuple(CLASSES)
        assert np.moveaxis(file.read(masked=True), 0, -1).tolist() == marginals.tolist()


def test_control_points_and_world_files_are_kept(tmp_path):
    points = [GroundControlPoint(r, c, 10 + c, 50 - r) for r, c in [(0, 0), (0, 9), (9, 0)]]
    raw = save_raster(tmp_path / "raw.tif", PHOTO, gcps=points, transform=None)
    save_labels(tmp_path / "a.tif", LABELS, like=raw)
    with rasterio.open(tmp_path / "a.tif") as file:
        assert ([point.x for point in file.gcps[0]], file.gcps[1]) == ([10, 19, 10], CRS)
    (tmp_path / "photo.jgw").write_text("10\n0\n0\n-10\n500005\n3999995\n")
    save_labels(tmp_path / "a.tif", LABELS, like=save(tmp_path / "photo.jpg", PHOTO))
    with rasterio.open(tmp_path / "a.tif") as file:
        assert file.transform == TRANSFORM


@pytest.mark.parametrize("result", [VOLUME, VOLUME * 300.0, marginals_of(VOLUME)])
def test_nifti_overlays_its_scaled_image(tmp_path, result):
    head = save(tmp_path / "head.nii", VOLUME / 7, affine=OBLIQUE, dtype=np.int16)
    save_labels(tmp_path / "a.nii.gz", result, like=head)
    saved, source = nibabel.load(tmp_path / "a.nii.gz"), nibabel.load(head)
    assert_array_equal(saved.dataobj, result)
    assert_array_equal(saved.affine, source.affine)
    assert saved.header["sform_code"] == source.header["sform_code"]
    assert (saved.get_data_dtype().kind == "u") == (result.ndim == 3)


def test_what_a_format_cannot_keep_is_named(tmp_path, scene):
    with pytest.warns(UserWarning, match="masked voxels are saved as 255"):
        save_labels(tmp_path / "a.nii", np.ma.masked_equal(VOLUME, 1))
    with pytest.warns(UserWarning, match="cannot keep the georeferencing"):
        save_labels(tmp_path / "a.png", LABELS, like=scene)


@pytest.mark.parametrize("result", [VOLUME, VOLUME - 1, marginals_of(VOLUME), VOLUME == 1])
@pytest.mark.parametrize("name", ["a.tif", "a.ome.tif", "a.nii"])
def test_a_volume_keeps_its_spacing(tmp_path, name, result):
    metadata = {"axes": "ZYX", "spacing": 3, "unit": "um"}
    stack = tmp_path / "in" / "stack.tif"
    save(stack, np.uint8(VOLUME), imagej=True, resolution=(4, 2), metadata=metadata)
    save_labels(tmp_path / name, result, like=stack)
    X, _ = load_folder(tmp_path / name, None)
    is_x_first = name == "a.nii"
    assert X.spacing == ((0.25, 0.5, 3) if is_x_first else (3, 0.5, 0.25))
    assert_array_equal(X[0], result.swapaxes(0, 2) if is_x_first else result)


def test_marginals_are_told_from_a_volume_without_like(tmp_path):
    for result, axes in [(marginals_of(LABELS), "CYX"), (VOLUME / 3, "ZYX")]:
        save_labels(tmp_path / "a.tif", np.float32(result))
        with tifffile.TiffFile(tmp_path / "a.tif") as file:
            assert file.series[0].axes == axes


@pytest.mark.parametrize(
    ("name", "labels", "options", "message"),
    [
        ("a.jpg", LABELS, {}, "lossless"),
        ("a.png", VOLUME, {}, "A PNG holds one image"),
        ("a.png", LABELS / 3, {}, "whole labels"),
        ("a.tif", [LABELS], {}, r"labels\[0\]"),
        ("a.tif", LABELS[0], {}, "two or three axes"),
        ("a.tif", LABELS.T, {"like": "scene.tif"}, r"like has \(32, 48\)"),
        ("scene.tif", LABELS, {"like": "scene.tif"}, "overwritten"),
        ("a.tif", CLASSES[LABELS], {"classes": CLASSES[:2]}, "'road'.* not among"),
    ],
)
def test_bad_input_leaves_no_file(tmp_path, scene, monkeypatch, name, labels, options, message):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(ValueError, match=message):
        save_labels(name, labels, **options)
    assert list(tmp_path.iterdir()) == [scene]


def test_only_a_finished_file_replaces_the_earlier_one_and_its_overviews(tmp_path, scene):
    def fail_late(block, block_id):
        if block_id[0]:
            raise KeyboardInterrupt
        return block

    path, overviews = save(tmp_path / "a.tif", b"old"), save(tmp_path / "a.tif.ovr", b"old")
    marginals = da.from_array(marginals_of(LABELS), (16, 48, 3))
    with pytest.raises(KeyboardInterrupt):
        save_labels(path, marginals.map_blocks(fail_late, meta=marginals._meta), like=scene)
    assert (set(tmp_path.iterdir()), path.read_bytes()) == ({path, overviews, scene}, b"old")
    with pytest.warns(UserWarning, match="a.tif.ovr describes an earlier a.tif"):
        save_labels(path, marginals, like=scene)
    (kept,) = set(tmp_path.iterdir()) - {path, scene}
    assert (kept.suffix, kept.read_bytes()) == (".old", b"old")


@pytest.mark.skipif(sys.platform != "linux", reason="limits the size of files")
def test_a_full_disk_leaves_no_geotiff(tmp_path, scene):
    script = """
import resource, numpy, rasterio
from sklearn_dtf.datasets import save_labels
resource.setrlimit(resource.RLIMIT_FSIZE, (3000, 3000))
save_labels("{}", numpy.random.default_rng(0).random((32, 48, 3)), like="{}")
"""
    command = [sys.executable, "-B", "-c", script.format(tmp_path / "a.tif", scene)]
    assert "Could not write" in subprocess.run(command, capture_output=True, text=True).stderr
    assert list(tmp_path.iterdir()) == [scene]
