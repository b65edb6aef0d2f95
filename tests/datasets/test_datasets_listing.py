"""No image of a folder is passed over in silence, and nothing else is taken for one."""

import unicodedata
from pathlib import Path

import numpy as np
import pytest
from _writing import PHOTO, save, save_raster
from hypothesis import given
from hypothesis import strategies as st

from sklearn_dtf._images.description import description_of
from sklearn_dtf.datasets import load_folder
from sklearn_dtf.datasets._files import (
    ImageReader,
    band_endings,
    find_images,
    join_bands,
    stem_of,
)

pytestmark = pytest.mark.filterwarnings("error::UserWarning")

GREY = np.random.default_rng(0).integers(0, 256, (32, 48), dtype=np.uint8)


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write(*names, pixels=GREY):
    for name in names:
        save(Path(name), pixels)


def relative(paths):
    return [path.relative_to(Path.cwd()).as_posix() for path in paths]


def found(source):
    return relative(load_folder(source, None)[0].paths)


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("in", ["in/a.png", "in/day2/a.PNG", "in/day2/late/b.tif", "in/day10/c.png"]),
        ("in/**", ["in/a.png", "in/day2/a.PNG", "in/day2/late/b.tif", "in/day10/c.png"]),
        ("in/**/*.png", ["in/a.png", "in/day2/a.PNG", "in/day10/c.png"]),
        ("in/**/b.tif", ["in/day2/late/b.tif"]),
        ("in/day*/*.png", ["in/day2/a.PNG", "in/day10/c.png"]),
        ("in/*", ["in/a.png"]),
    ],
)
def test_subfolders_are_searched_but_not_those_of_programs(source, expected):
    write("in/a.png", "in/day10/c.png", "in/day2/a.PNG", "in/day2/late/b.tif")
    write("in/._a.png", "in/.cache/x.png", "in/__MACOSX/x.png", "in/sklearn-dtf/strokes/a.png.tif")
    write("in/out/a.tif", "in/out/probabilities/a.tif")
    Path("in/out/.sklearn-dtf").mkdir()
    assert found(source) == expected
    assert found("in/out") == ["in/out/a.tif"]


def test_a_link_to_a_parent_is_not_followed():
    write("in/day/a.png", "elsewhere/b.png")
    try:
        Path("in/day/back").symlink_to(Path("in").absolute())
        Path("in/more").symlink_to(Path("elsewhere").absolute())
    except OSError:
        pytest.skip("needs the right to make links")
    assert found("in") == ["in/day/a.png", "in/more/b.png"]


@pytest.mark.parametrize(
    ("name", "told"), [("b.exr", "b.exr.*pattern"), ("day/b.czi", "b.czi.*bfconvert")]
)
def test_a_file_of_another_format_is_named(name, told):
    write("in/a.png")
    for other in ("a.pgw", "a.png.aux.xml", "notes.docx", "Thumbs.db", "LICENSE"):
        Path("in", other).touch()
    assert found("in") == ["in/a.png"]
    save(Path("in", name), b"")
    with pytest.warns(UserWarning, match=told):
        assert found("in") == ["in/a.png"]


@pytest.mark.parametrize(
    ("image", "mask"),
    [
        ("a_jpg.rf.0ab.jpg", "a_jpg.rf.0ab_mask.png"),
        ("a.tif", "a_cp_masks.png"),
        ("a_img.tif", "a_masks.tif"),
        ("a.png", "masks/a.png"),
        ("tile/images/a.png", "tile/labels/a.png"),
    ],
)
def test_a_mask_beside_its_picture_is_no_image(image, mask):
    write(f"in/{image}", f"copies/{image}")
    write(f"in/{mask}", pixels=GREY > 99)
    with pytest.warns(UserWarning, match=f"left out: {Path(mask).name}.*masks"):
        assert found("in") == [f"in/{image}"]
    assert found(f"in/{mask}") == [f"in/{mask}"]
    for images in ("in", "copies"):
        X, y = load_folder(images, "in")
        assert relative([*X.paths, *y.paths]) == [f"{images}/{image}", f"in/{mask}"]


def test_images_of_one_name_get_the_masks_of_their_own_subfolders():
    for day in (1, 2):
        write(f"images/day{day}/a.png", f"masks/day{day}/a_mask.png", pixels=0 * GREY + day)
    X, y = load_folder("images", "masks")
    assert [image[0, 0] for image in X] == [labels[0, 0] for labels in y] == [1, 2]
    write("flat/a.png")
    with pytest.raises(ValueError, match=r"no image: a\.png"):
        load_folder("images", "flat", partial=True)


@pytest.mark.parametrize("pattern", ["images", "images/*ö*.png"])
def test_a_name_from_macos_is_the_same_name(pattern):
    write(unicodedata.normalize("NFD", "images/größe.png"))
    write(unicodedata.normalize("NFC", "masks/größe.png"))
    assert len(load_folder(pattern, "masks")[1]) == 1


def test_a_file_for_each_class_is_refused_with_its_remedy():
    write("images/a.png", "masks/a/liver.png", "masks/a/spleen.png")
    with pytest.raises(ValueError, match=r"liver\.png.*each class.*merge"):
        load_folder("images", "masks")


def test_files_that_are_numbered_by_band_are_one_image():
    write("in/x_B1.tif", "in/x_B2.tif", "in/y_B1.tif", "in/y_B2.tif")
    write("masks/x.png", "masks/y.png", "drawn.png", pixels=GREY > 99)
    assert [image.shape[-1] for image in load_folder("in", "masks")[0]] == [2, 2]
    assert load_folder("in/x_*", "drawn.png")[0][0].shape[-1] == 2
    with pytest.raises(ValueError, match=r"no image: drawn\.png"):
        load_folder("in", "drawn.png", partial=True)


WORDS = st.text("abB012", min_size=1, max_size=3)


@given(
    st.lists(WORDS, min_size=1, max_size=3, unique_by=str.lower),
    st.lists(WORDS, min_size=2, max_size=4, unique_by=str.lower),
    st.randoms(),
)
def test_bands_are_joined_in_the_order_of_training(scenes, bands, random):
    endings = band_endings(tuple(Path(f"first_scene_{band}.tif") for band in bands))
    images = {tuple(Path(f"{scene}_{band}.tif") for band in bands) for scene in scenes}
    files = [(path,) for image in sorted(images) for path in image]
    random.shuffle(files)
    joined = join_bands(files, endings, len(bands))
    assert set(joined) == images
    assert sorted(map(stem_of, joined)) == sorted(scenes)


def test_bands_of_other_names_are_joined_only_if_they_are_a_map():
    write("pictures/a.png", "pictures/b.png", "pictures/c.png")
    assert len(join_bands(find_images("pictures"), [], 3)) == 3
    Path("map").mkdir()
    for band in range(3):
        save_raster(Path(f"map/{band}.tif"), PHOTO[..., band])
    with pytest.warns(UserWarning, match="in this order: 0.tif, 1.tif, 2.tif"):
        (files,) = join_bands(find_images("map"), [], 3)
    np.testing.assert_array_equal(ImageReader(files).read(), PHOTO)


@pytest.mark.parametrize(
    ("given_size", "spacing"),
    [(None, (3, 0.5, 0.5)), (((200,), "nm"), (3000, 200, 200)), (((4, 2, 1), "um"), (4, 2, 1))],
)
def test_a_given_pixel_size_overrules_the_file(given_size, spacing):
    metadata = {"axes": "ZYX", "spacing": 3, "unit": "um"}
    save(Path("a.tif"), np.stack([GREY] * 5), imagej=True, resolution=(2, 2), metadata=metadata)
    layout = ImageReader((Path("a.tif"),), pixel_size=given_size).layout
    assert layout.spacing == pytest.approx(spacing)
    with pytest.raises(ValueError, match=r"2 sides, but a\.tif has 3 axes"):
        ImageReader((Path("a.tif"),), pixel_size=((1, 1), "um"))


@pytest.mark.parametrize(("given_size", "microns"), [(None, 0.5), (((200,), "nm"), 0.2)])
def test_pages_that_are_taken_for_channels_keep_their_pixel_size(given_size, microns):
    resolution = {"resolution": (20_000, 20_000), "resolutionunit": "CENTIMETER"}
    path = save(Path("a.tif"), np.stack([GREY] * 5), photometric="minisblack", **resolution)
    image = ImageReader((path,), channel_axis=0, pixel_size=given_size).read()
    assert image.shape == (*GREY.shape, 5)
    assert description_of(image).pixel_size == pytest.approx((microns, microns))
