"""An image is read as the program that wrote it shows it."""

import imagecodecs
import numpy as np
import pytest
import rasterio
import xarray
from _writing import COLLAR, COLOURS, LABELS, OBLIQUE, PHOTO, save, save_raster
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image, ImageCms

from sklearn_dtf._images.image import Image as Source
from sklearn_dtf._images.image import whole
from sklearn_dtf.datasets import load_folder

pytestmark = pytest.mark.filterwarnings("error::UserWarning")

GREY = 100 * LABELS + np.uint8(5)
VOLUME = np.stack([GREY] * 5)
RAMP = np.arange(256, dtype=np.uint16)
WATER = np.s_[10:20, :8, 0]


@pytest.fixture
def read_raster(tmp_path):
    def read(pixels, **options):
        save_raster(tmp_path / "a.tif", pixels, **options)
        return load_folder(tmp_path, None)[0][0]

    return read


def missing(image):
    return np.ma.getmaskarray(image).any(axis=-1)


def in_space(mode):
    image = Image.fromarray(PHOTO)
    if mode != "LAB":
        return image.convert(mode)
    profiles = ImageCms.createProfile("sRGB"), ImageCms.createProfile("LAB")
    return ImageCms.applyTransform(image, ImageCms.buildTransform(*profiles, "RGB", "LAB"))


@pytest.mark.parametrize("mode", ["CMYK", "YCbCr", "LAB"])
def test_colour_spaces_become_rgb(read_image, mode):
    assert_allclose(read_image("a.tif", in_space(mode)).astype(int), PHOTO, atol=4)
    crop = Source(in_space(mode), "image", 2, -1).read(whole((1, *LABELS.shape)))
    assert_allclose(crop.pixels[0].astype(int), PHOTO, atol=4)


def test_a_jpeg_compressed_tiff_is_converted_once(read_image):
    image = read_image("a.tif", PHOTO, compression="jpeg")
    assert np.median(np.abs(image.astype(int) - PHOTO)) < 3


def test_a_colour_space_that_cannot_be_converted_is_named(read_image):
    with pytest.raises(ValueError, match=r"CMYK.*uint16.*as RGB"):
        read_image("a.tif", np.zeros((8, 8, 4), np.uint16), photometric="separated")


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
def test_white_is_zero_is_inverted(read_image, dtype):
    stored = np.iinfo(dtype).max - GREY.astype(dtype)
    assert_array_equal(read_image("a.tif", stored, photometric="miniswhite"), GREY)


def test_imagej_tables_tint_intensities_unless_they_index_colours(read_image):
    fire = 256 * np.stack([RAMP, 2 * RAMP % 256, 255 - RAMP])
    assert_array_equal(read_image("a.tif", GREY, imagej=True, colormap=fire), GREY)
    colours = np.random.default_rng(0).integers(256, size=(3, 256), dtype=np.uint16)
    image = read_image("a.tif", GREY, imagej=True, colormap=256 * colours)
    assert_array_equal(image, colours.T[GREY])


def test_grey_and_alpha_keep_16_bits(read_image):
    pixels = np.dstack([GREY.astype(np.uint16) + 300, np.full(GREY.shape, 65535, np.uint16)])
    assert_array_equal(read_image("a.png", imagecodecs.png_encode(pixels)), pixels, strict=True)


def test_further_frames_are_not_dropped_silently(read_image):
    with pytest.warns(UserWarning, match="several frames"):
        read_image("a.gif", GREY, save_all=True, append_images=[Image.fromarray(LABELS)])


def test_the_size_limit_of_pillow_is_explained(read_image, monkeypatch):
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 100)
    with pytest.raises(ValueError, match=r"too large.*200 pixels.*load_scene.*MAX_IMAGE_PIXELS"):
        read_image("a.png", PHOTO)


@pytest.mark.parametrize("internal", [True, False])
@pytest.mark.parametrize("pixels", [PHOTO, GREY], ids=["colour", "grey"])
def test_a_mask_band_masks(read_raster, monkeypatch, internal, pixels):
    monkeypatch.setenv("GDAL_TIFF_INTERNAL_MASK", str(internal))
    image = read_raster(pixels, valid=~COLLAR)
    assert_array_equal(image.data, pixels)
    assert_array_equal(missing(np.ma.atleast_3d(image)), COLLAR)


def test_alpha_masks_but_near_infrared_does_not(read_raster):
    assert_array_equal(missing(read_raster(np.dstack([PHOTO, ~COLLAR * np.uint8(255)]))), COLLAR)
    assert not missing(read_raster(np.dstack([PHOTO, 90 * LABELS]))).any()


@pytest.mark.parametrize(("dtype", "value"), [(np.uint8, 0), (np.uint8, 255), (np.uint16, 0)])
def test_a_measurable_no_data_value_counts_only_in_all_bands(read_raster, dtype, value):
    pixels = PHOTO.astype(dtype)
    pixels[COLLAR] = pixels[WATER] = value
    with pytest.warns(UserWarning, match="only some bands"):
        assert_array_equal(missing(read_raster(pixels, nodata=value)), COLLAR)


@pytest.mark.parametrize(
    ("dtype", "value", "declared"),
    [
        (np.int16, -9999, -9999),
        (np.uint16, 65535, 65535),
        (np.float32, np.nan, None),
        (np.float32, np.finfo(np.float32).min, -3.40282e38),
    ],
)
def test_a_sentinel_in_one_band_is_no_data(read_raster, dtype, value, declared):
    pixels = PHOTO.astype(dtype)
    pixels[COLLAR, 1] = value
    assert_array_equal(missing(read_raster(pixels, nodata=declared)), COLLAR)


def test_an_undeclared_sentinel_is_refused(read_raster):
    pixels = PHOTO.astype(np.float32)
    pixels[COLLAR, 2] = -9999
    with pytest.raises(ValueError, match=r"-9999 without declaring.*rio edit-info"):
        read_raster(pixels)
    assert_array_equal(read_raster(pixels, nodata=-1), pixels)


@pytest.mark.parametrize("chunks", [None, 16])
@pytest.mark.parametrize(
    ("fill", "attrs", "encoding"),
    [
        (-9999, {"_FillValue": -9999}, {}),
        (-9999, {"missing_value": [-1, -9999]}, {}),
        (0, {"nodatavals": (0, 0, 0)}, {}),
        (np.nan, {}, {"_FillValue": -9999}),
    ],
)
def test_the_fill_value_of_an_xarray_is_no_data(fill, attrs, encoding, chunks):
    pixels = PHOTO.astype(np.float32)
    pixels[WATER], pixels[COLLAR] = 0, fill
    scene = xarray.DataArray(np.moveaxis(pixels, -1, 0), dims=("band", "y", "x"), attrs=attrs)
    scene.encoding = encoding
    image = Source(scene.chunk(chunks) if chunks else scene, "image", 2, 0)
    assert_array_equal(image.read(whole(image.shape)).valid[0], ~COLLAR)


def test_nifti_is_scaled_and_has_its_channels_last(read_image):
    voxels = np.random.default_rng(0).normal(size=(4, 5, 6, 2))
    assert_allclose(read_image("a.nii.gz", voxels, dtype=np.int16), voxels, atol=1e-3)
    assert_array_equal(read_image("a.nii.gz", voxels[..., None, :]), voxels)
    assert_array_equal(read_image("a.nii.gz", voxels[..., :1]), voxels[..., 0])
    rgb = PHOTO.view([("R", "u1"), ("G", "u1"), ("B", "u1")])
    assert_array_equal(read_image("a.nii.gz", rgb), PHOTO[:, :, None])


def test_pickled_objects_in_npy_are_refused(read_image):
    with pytest.raises(ValueError, match=r"Could not read .*a.npy"):
        read_image("a.npy", np.array([{"masks": COLOURS}]))


@pytest.mark.parametrize(
    ("name", "options", "expected"),
    [
        ("a.nii.gz", {"affine": np.diag([3, 0.5, 0.25, 1])}, (3, 0.5, 0.25)),
        (
            "a.tif",
            {"imagej": True, "resolution": (4, 2), "metadata": {"axes": "ZYX", "spacing": 3}},
            (3, 0.5, 0.25),
        ),
        (
            "a.ome.tif",
            {
                "metadata": {
                    "axes": "ZYX",
                    **{"PhysicalSizeZ": 3, "PhysicalSizeY": 0.5},
                    **{"PhysicalSizeX": 250, "PhysicalSizeXUnit": "nm"},
                }
            },
            (3, 0.5, 0.25),
        ),
        ("a.tif", {}, None),
        ("a.npy", {}, None),
    ],
)
def test_the_spacing_follows_the_axes(tmp_path, name, options, expected):
    save(tmp_path / name, VOLUME, **options)
    X, _ = load_folder(tmp_path, None)
    assert_array_equal(X[0], VOLUME)
    assert X.spacing == expected


def test_volumes_that_differ_in_spacing_or_orientation_are_named(tmp_path):
    for name, affine in [("a", np.eye(4)), ("b", np.eye(4)), ("c", OBLIQUE)]:
        save(tmp_path / f"{name}.nii", VOLUME, affine=affine)
    X, _ = load_folder(tmp_path, None)
    with pytest.warns(UserWarning, match=r"spacing of .*c.nii"):
        assert X.spacing == (1, 1, 1)
    with pytest.warns(UserWarning, match=r"c.nii have another orientation"):
        X[2]


def test_a_geotiff_is_shown_as_a_plain_tiff_is(read_raster):
    assert_array_equal(read_raster(GREY, photometric="MINISWHITE"), 255 - GREY)
    inks = np.array(Image.fromarray(PHOTO).convert("CMYK"))
    assert_array_equal(read_raster(inks, photometric="CMYK"), PHOTO)


def test_the_scale_of_a_raster_applies_to_images_and_not_to_labels(tmp_path):
    counts = np.where(COLLAR[..., None], -9999, PHOTO.astype(np.int16))
    for path, scales, offsets in [
        (save_raster(tmp_path / "a.tif", counts, nodata=-9999), (0.5, 1, 2), (0, -3, 0)),
        (save_raster(tmp_path / "a_mask.tif", LABELS), (0.5,), (0,)),
    ]:
        with rasterio.open(path, "r+") as file:
            file.scales, file.offsets = scales, offsets
    (image,), (labels,) = load_folder(tmp_path, tmp_path)
    assert_array_equal(image.mask.all(axis=-1), COLLAR)
    assert_array_equal(image[~COLLAR], (PHOTO * (0.5, 1, 2) - (0, 3, 0))[~COLLAR])
    assert_array_equal(labels, LABELS)


@pytest.mark.parametrize("name", ["a.png", "a.tif", "a.nii", "a.bmp", "a.czi"])
def test_a_damaged_file_is_named_once(tmp_path, name):
    with pytest.raises(ValueError, match="Could not read") as caught:
        load_folder(save(tmp_path / name, b"no image"), None)[0][0]
    assert str(caught.value).count(name) == 1


def test_a_file_that_is_cut_short_is_refused_with_the_reason(read_image):
    pixels = np.random.default_rng(0).integers(999, size=PHOTO.shape, dtype=np.uint16)
    with pytest.raises(ValueError, match=r"a\.png as an image: band 1.*libpng"):
        read_image("a.png", imagecodecs.png_encode(pixels)[:3000])
