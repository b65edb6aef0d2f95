"""Labels land where they were drawn, and files of one image are found and joined."""

import nibabel
import numpy as np
import pytest
import rasterio
import tifffile
from _writing import LABELS, OBLIQUE, PHOTO, TRANSFORM, save, save_raster
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image

from sklearn_dtf import DecisionTreeField, ImageFeatures
from sklearn_dtf.datasets import load_folder, load_scene, save_labels

pytestmark = pytest.mark.filterwarnings("error::UserWarning")

ORGANS = np.zeros((14, 8, 6), np.uint8)
ORGANS[1:5, 2:6, 1:4], ORGANS[8:12, 2:6, 1:4] = 1, 2
SCAN = np.random.default_rng(0).normal(100.0 * (ORGANS > 0), 5).astype(np.float32)
TURNS = [[[0, -1], [1, 1], [2, 1]], [[2, -1], [0, -1], [1, 1]]]


def quick(**params):
    return DecisionTreeField(8, offsets=[], random_state=0, **params)


def save_channel_files(folder, stem, values):
    """Write an OME image as a file for each channel, each of which names all."""
    names = [f"{stem}_w{n}.ome.tif" for n in range(len(values))]
    keys = [f"urn:uuid:00000000-0000-4000-8000-0000000000{value:02}" for value in values]
    body = "".join(f'<Channel ID="Channel:0:{n}" Name="w{n}"/>' for n in range(len(values)))
    for n, (name, key) in enumerate(zip(names, keys, strict=True)):
        body += f'<TiffData FirstC="{n}" IFD="0" PlaneCount="1">'
        body += f'<UUID FileName="{name}">{key}</UUID></TiffData>'
    for name, key, value in zip(names, keys, values, strict=True):
        text = (
            f'<?xml version="1.0"?><OME xmlns="http://www.openmicroscopy.org/Schemas/OME/2016-06" '
            f'UUID="{key}"><Image ID="Image:0"><Pixels ID="Pixels:0" DimensionOrder="XYZCT" '
            f'Type="uint8" SizeY="32" SizeX="48" SizeC="{len(values)}" SizeZ="1" SizeT="1">{body}'
            "</Pixels></Image></OME>"
        )
        save(folder / name, np.full_like(LABELS, value), description=text, metadata=None)


@pytest.mark.parametrize("turn", [[[0, 1], [1, 1], [2, 1]], *TURNS])
@pytest.mark.parametrize("box", [np.s_[:, :, :], np.s_[1:12, 2:6, 1:4]])
def test_a_label_volume_may_be_cropped_and_stored_in_any_orientation(tmp_path, turn, box):
    save(tmp_path / "a.nii", SCAN, affine=OBLIQUE)
    mask = nibabel.Nifti1Image(ORGANS, OBLIQUE).slicer[box].as_reoriented(np.array(turn))
    nibabel.save(mask, tmp_path / "a_seg.nii.gz")
    labels = load_folder(tmp_path, tmp_path)[1][0]
    assert_array_equal(np.ma.filled(labels, 0), ORGANS, strict=True)
    assert np.ma.count(labels) == ORGANS[box].size


def test_each_voxel_of_a_mask_of_half_the_resolution_covers_two(tmp_path):
    image = save(tmp_path / "a.nii", np.zeros((13, 8, 6), np.uint8), affine=OBLIQUE)
    numbers = np.indices((7, 8, 6), np.uint8)[0]
    mask = save(tmp_path / "b.nii", numbers, affine=OBLIQUE @ np.diag([2, 1, 1, 1]))
    assert_array_equal(load_folder(image, mask)[1][0], numbers.repeat(2, axis=0)[1:])


@pytest.mark.parametrize("turn", TURNS)
def test_a_scan_in_another_orientation_gets_labels_that_overlay_it(tmp_path, turn):
    affine = np.diag([1, 1, 3, 1])
    for name, voxels in [("a", SCAN), ("a_seg", ORGANS)]:
        save(tmp_path / f"{name}.nii", voxels, affine=affine)
        turned = nibabel.Nifti1Image(voxels, affine).as_reoriented(np.array(turn))
        nibabel.save(turned, tmp_path / f"b{name[1:]}.nii")
    X, y = load_folder(tmp_path, tmp_path)
    assert X.spacing == (1, 1, 3)
    with pytest.warns(UserWarning, match="another orientation"):
        model = quick(spatial_ndim=3, features=ImageFeatures(spacing=X.spacing)).fit(X, y)
        usual, labels = model.predict(X)
    save_labels(tmp_path / "found.nii", labels, like=X.paths[1])
    found = nibabel.as_closest_canonical(nibabel.load(tmp_path / "found.nii"))
    assert_array_equal(found.dataobj, usual)
    assert (usual == ORGANS).mean() > 0.98


def test_a_map_stored_from_the_south_with_its_bands_reversed(tmp_path):
    south_up = rasterio.Affine(10, 0, 500_000, 0, 10, 3_999_680)
    image = PHOTO + np.arange(32, dtype=np.uint8)[:, None, None]
    for name, step, place in [("a.tif", 1, TRANSFORM), ("b.tif", -1, south_up)]:
        path = save_raster(tmp_path / name, image[::step, :, ::step], transform=place)
        with rasterio.open(path, "r+") as file:
            file.descriptions = ("red", "green", "blue")[::step]
    X = load_folder(tmp_path, None)[0]
    first, second = quick().fit(X[:1], [np.indices(LABELS.shape)[0] < 9]).predict_proba(X)
    assert_array_equal(second[::-1], first)


def test_a_mask_of_a_part_of_a_map_lands_on_that_part(tmp_path):
    save_raster(tmp_path / "a.tif", PHOTO)
    place = rasterio.Affine(20, 0, 500_100, 0, -20, 3_999_960)
    save_raster(tmp_path / "a_mask.tif", LABELS[4:20:2, 10:40:2], transform=place)
    labels = load_folder(tmp_path, tmp_path)[1][0]
    assert labels.count() == 16 * 30
    assert_array_equal(labels[4:20, 10:40].filled(9), LABELS[4:20, 10:40])


def test_bands_of_three_resolutions_lie_on_the_finest(tmp_path):
    values, files = np.arange(1, 36 * 48 + 1, dtype=np.uint16).reshape(36, 48), []
    for step in (6, 1, 2):
        place = rasterio.Affine(10 * step, 0, 500_000, 0, -10 * step, 4_000_000)
        files.append(save_raster(tmp_path / f"{step}.tif", values[::step, ::step], transform=place))
    scene = load_scene(files)[0][0]
    for band, step in enumerate((6, 1, 2)):
        assert_array_equal(scene[..., band], values[::step, ::step].repeat(step, 0).repeat(step, 1))
    save_labels(tmp_path / "map.tif", values % 2, like=files)
    with rasterio.open(tmp_path / "map.tif") as file:
        assert file.transform == TRANSFORM


@pytest.mark.parametrize("method", ["predict", "predict_proba"])
def test_a_nifti_of_one_slice_goes_from_file_to_file(tmp_path, method):
    save(tmp_path / "a.nii", 50.0 * LABELS[..., None], affine=OBLIQUE)
    save(tmp_path / "a_seg.nii", LABELS[..., None], affine=OBLIQUE)
    X, y = load_folder(tmp_path, tmp_path)
    result = getattr(quick().fit(X, y), method)(X)[0]
    save_labels(tmp_path / "found.nii", result, like=X.paths[0])
    found = nibabel.load(tmp_path / "found.nii")
    assert_array_equal(found.dataobj, result[:, :, None])
    assert_allclose(found.affine, OBLIQUE, atol=1e-6)


@pytest.mark.parametrize("axes", ["TYX", "TCYX", "TZYX", "ZCYX"])
@pytest.mark.parametrize("name", ["labels.tif", "labels.ome.tif"])
def test_the_labels_of_a_hyperstack_keep_its_axes_and_steps(tmp_path, axes, name):
    shape = (5, 2, 8, 6) if len(axes) == 4 else (5, 8, 6)
    metadata = {"axes": axes, "unit": "um", "finterval": 2.5, "spacing": 3}
    options = {"imagej": True, "resolution": (4, 2), "metadata": metadata}
    film = save(tmp_path / "film.tif", np.zeros(shape, np.uint16), **options)
    labels = np.indices(shape[:1] + shape[1 + ("C" in axes) :])[0].astype(np.uint8)
    save_labels(tmp_path / name, labels, like=film)
    with tifffile.TiffFile(tmp_path / name) as file:
        assert file.series[0].axes == axes.replace("C", "")
        assert file.pages.first.resolution == (4, 2)
        assert "T" not in axes or "2.5" in file.pages.first.description
    assert_array_equal(load_folder(film, tmp_path / name)[1][0], labels)


def test_ome_images_with_a_file_for_each_channel_pair_with_one_mask_each(tmp_path):
    for stem, values in [("A1", (10, 20)), ("A2", (30, 40))]:
        save_channel_files(tmp_path / "images", stem, values)
        save(tmp_path / f"masks/{stem}.png", LABELS)
    X, y = load_folder(tmp_path / "images", tmp_path / "masks")
    assert [image[0, 0].tolist() for image in X] == [[10, 20], [30, 40]] and len(y) == 2
    assert load_scene(tmp_path / "images/A2_*.ome.tif")[0][0][0, 0].tolist() == [30, 40]
    (tmp_path / "images/A1_w1.ome.tif").unlink()
    with pytest.raises(ValueError, match="planes of its image are missing"):
        load_folder(tmp_path / "images", None)[0][0]


@pytest.mark.parametrize(("second", "is_read"), [("labelled site 2", False), ("macro image", True)])
def test_further_positions_in_an_ome_file_are_not_dropped(tmp_path, second, is_read):
    with tifffile.TiffWriter(tmp_path / "a.ome.tif") as file:
        for name in ("site 1", second):
            file.write(LABELS, metadata={"axes": "YX", "Name": name})
    if is_read:
        assert_array_equal(load_folder(tmp_path, None)[0][0], LABELS)
    else:
        with pytest.raises(ValueError, match=r"2 images .*site 2.*bfconvert"):
            load_folder(tmp_path, None)[0][0]


@pytest.mark.parametrize("corner", [np.s_[:6, :9], np.s_[-1:], np.s_[:, -5:]])
def test_an_untagged_border_of_zeros_on_a_map_is_refused(tmp_path, corner):
    pixels = PHOTO.astype(np.uint16)
    pixels[10:20, 20:30, 0] = pixels[corner] = 0
    with pytest.raises(ValueError, match=r"a.tif has a border of zeros.*rio edit-info --nodata 0"):
        load_scene(save_raster(tmp_path / "a.tif", pixels))
    for path in [
        save_raster(tmp_path / "declared.tif", pixels, nodata=65535),
        save_raster(tmp_path / "one band.tif", pixels[..., 0]),
    ]:
        assert not np.ma.is_masked(load_scene(path)[0][0])
    assert not np.ma.is_masked(load_scene(save(tmp_path / "a.tif", pixels))[0][0])


def test_signed_integers_of_imagej_as_an_image_and_as_a_mask(tmp_path):
    signed, line = LABELS.astype(int) - 1, {"cf": 0, "c0": -32768.0, "c1": 1.0}
    path = save(tmp_path / "a.tif", (signed + 32768).astype("u2"), imagej=True, metadata=line)
    assert_array_equal(load_folder(path, path), [[signed], [signed]])


def test_a_bmp_mask_of_two_colours_in_8_bits(tmp_path):
    mask = Image.fromarray(LABELS % 2)
    mask.putpalette([0, 0, 0, 255, 255, 255])
    y = load_folder(save(tmp_path / "a.png", PHOTO), save(tmp_path / "a.bmp", mask))[1]
    assert_array_equal(y[0], LABELS % 2)


@pytest.mark.parametrize(("name", "world"), [("a.png", "a.pgw"), ("a.TIF", "a.TFW")])
@pytest.mark.parametrize(("mark", "newline"), [(".", "\n"), (",", "\r\n")])
def test_a_world_file_as_windows_saves_it(tmp_path, name, world, mark, newline):
    image = save(tmp_path / name, Image.fromarray(PHOTO))
    lines = [f"{n:.1f}".replace(".", mark) for n in (10, 0, 0, -10, 500_005, 3_999_995)]
    save(tmp_path / world, newline.join(lines).encode())
    save_labels(tmp_path / "map.tif", LABELS, like=image)
    with rasterio.open(tmp_path / "map.tif") as file:
        assert file.transform == TRANSFORM
