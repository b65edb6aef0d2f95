"""``load_folder`` on files as people have them."""

import pickle
import sys

import imagecodecs
import numpy as np
import pytest
import tifffile
from _writing import save
from numpy.testing import assert_array_equal
from PIL import Image, ImageOps
from sklearn.model_selection import train_test_split

from sklearn_dtf.datasets import load_folder

RNG = np.random.default_rng(0)
IMAGE = RNG.integers(0, 256, (6, 9, 3), dtype=np.uint8)
LABELS = RNG.integers(0, 3, (6, 9), dtype=np.uint8)
BANDS = RNG.integers(33000, 33040, (6, 9, 7), dtype=np.uint16)
COLOURS = np.array([(0, 0, 0), (128, 0, 0), (0, 128, 255)], dtype=np.uint8)


def indexed(labels):
    image = Image.fromarray(labels)
    image.putpalette(COLOURS.tobytes())
    return image


def exif(orientation):
    tags = Image.Exif()
    tags[274] = orientation
    return tags


def no_data(text):
    return [(42113, "s", 0, text, True)]


@pytest.fixture
def folders(tmp_path):
    """Return a function that writes files of the given names, and loads them."""

    def load(images, masks):
        for folder, names, content in [("images", images, IMAGE), ("masks", masks, LABELS)]:
            for name in names:
                save(tmp_path / folder / name, content)
        return load_folder(tmp_path / "images", tmp_path / "masks")

    return load


@pytest.fixture
def read_mask(tmp_path):
    def read(name, content, palette=None, **options):
        save(tmp_path / "images" / "a.png", IMAGE)
        save(tmp_path / "masks" / name, content, **options)
        return load_folder(tmp_path / "images", tmp_path / "masks", palette=palette)[1][0]

    return read


def names(sequence):
    return [path.name for path in sequence.paths]


def test_files_are_paired_by_name_in_natural_order(folders, tmp_path):
    for stray in ["._img1.png", ".DS_Store", "Thumbs.db", "notes.txt", "img2.tif.aux.xml"]:
        save(tmp_path / "images" / stray, b"not an image")
    (tmp_path / "images" / "old.png").mkdir()
    X, y = folders(
        ["img10.JPG", "img2.tif", "IMG1.png", "img3.jpeg", "é.bmp"],
        ["img10_mask.png", "img2.png", "img1-GT.tif", "img3.jpeg.png", "label_é.png"],
    )
    assert names(X) == ["IMG1.png", "img2.tif", "img3.jpeg", "img10.JPG", "é.bmp"]
    assert names(y) == ["img1-GT.tif", "img2.png", "img3.jpeg.png", "img10_mask.png", "label_é.png"]
    assert [image.shape for image in X] == [IMAGE.shape] * 5
    assert_array_equal(list(y), [LABELS] * 5)


def test_an_image_may_be_called_mask(folders):
    X, y = folders(["face.png", "face_mask.png"], ["face.png", "face_mask.png"])
    assert names(X) == names(y) == ["face.png", "face_mask.png"]


def test_one_folder_holds_both(tmp_path):
    save(tmp_path / "a.png", IMAGE)
    save(tmp_path / "a_mask.png", LABELS)
    X, y = load_folder(str(tmp_path), str(tmp_path))
    assert_array_equal(list(X), [IMAGE])
    assert_array_equal(list(y), [LABELS])


@pytest.mark.parametrize(
    ("images", "masks", "message"),
    [
        (["a.png", "b.png"], ["a.png"], "no mask: b.png"),
        (["a.png"], ["a.png", "c_mask.png"], "no image: c_mask.png"),
        (["a.png", "a.jpg"], ["a.png"], "a.jpg and a.png both"),
        (["a.png"], ["a.png", "a_mask.png"], "a.png and a_mask.png both"),
    ],
)
def test_missing_and_double_partners_are_named(folders, images, masks, message):
    with pytest.raises(ValueError, match=message):
        folders(images, masks)


def test_missing_and_empty_folders_are_named(tmp_path):
    with pytest.raises(FileNotFoundError, match="nowhere"):
        load_folder(tmp_path / "nowhere", None)
    with pytest.raises(ValueError, match="no image files"):
        load_folder(tmp_path, None)


def test_nothing_is_read_until_indexed(folders, tmp_path):
    X, y = folders(["a.png", "b.png", "c.tif"], ["a.png", "b.png", "c.png"])
    for path in X.paths:
        path.write_bytes(path.read_bytes()[:60])
    X_train, _, y_train, _ = train_test_split(X, y, test_size=1, shuffle=False)
    assert names(X_train) == names(y_train) == ["a.png", "b.png"]
    for index, path in enumerate(X.paths):
        with pytest.raises(ValueError, match=f"Could not read .*{path.name}"):
            X[index]


def test_sequences_survive_pickling_and_a_change_of_directory(tmp_path, monkeypatch):
    save(tmp_path / "a.png", IMAGE)
    save(tmp_path / "a_mask.png", COLOURS[LABELS])
    monkeypatch.chdir(tmp_path)
    saved = pickle.dumps(load_folder(".", ".", palette=COLOURS))
    monkeypatch.chdir(tmp_path.parent)
    X, y = pickle.loads(saved)
    assert_array_equal(X[-1], IMAGE)
    assert_array_equal(y[:1][0], LABELS)


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        (IMAGE, IMAGE),
        (np.dstack([IMAGE, LABELS]), np.dstack([IMAGE, LABELS])),
        (BANDS[..., 0], BANDS[..., 0]),
        (imagecodecs.png_encode(BANDS[..., :3].copy()), BANDS[..., :3]),
        (indexed(LABELS), COLOURS[LABELS]),
    ],
    ids=["RGB", "RGBA", "16-bit grey", "16-bit colour", "palette"],
)
def test_png_images_keep_their_values(read_image, content, expected):
    assert_array_equal(read_image("a.png", content), expected, strict=True)


@pytest.mark.parametrize(
    ("content", "options"),
    [
        (BANDS, {"planarconfig": "contig", "compression": "lzw"}),
        (BANDS, {"planarconfig": "contig", "byteorder": ">", "tile": (16, 16)}),
        (BANDS.transpose(2, 0, 1), {"planarconfig": "separate"}),
        (BANDS.transpose(2, 0, 1), {"imagej": True, "metadata": {"axes": "CYX"}}),
        (BANDS, {}),
    ],
)
def test_tiff_bands_come_last(read_image, content, options):
    assert_array_equal(read_image("a.tif", content, **options), BANDS, strict=True)


def test_appended_tiff_pages_are_a_volume(tmp_path):
    volume = BANDS.transpose(2, 0, 1)
    for page in volume:
        tifffile.imwrite(tmp_path / "a.tif", page, append=True)
    assert_array_equal(load_folder(tmp_path, None)[0][0], volume)


@pytest.mark.parametrize(
    ("dtype", "value", "text"),
    [
        (np.uint16, 0, "0"),
        (np.int32, -9999, "-9999"),
        (np.float32, np.nan, "nan"),
        (np.float32, -9999.9, "-9999.9"),
        (np.float32, np.finfo(np.float32).min, "-3.40282e+38"),
    ],
)
def test_tiff_no_data_is_masked(read_image, dtype, value, text):
    scene = BANDS.astype(dtype)
    scene[LABELS == 0] = value
    image = read_image("a.tif", scene, planarconfig="contig", extratags=no_data(text))
    assert_array_equal(image.mask, np.dstack([LABELS == 0] * 7))
    assert_array_equal(image.data, scene)


@pytest.mark.parametrize(
    ("name", "content", "expected"),
    [
        ("a.png", indexed(LABELS), LABELS),
        ("a.png", LABELS > 0, LABELS > 0),
        ("a.png", (LABELS > 0) * np.uint8(255), (LABELS > 0) * np.uint8(255)),
        ("a.png", BANDS[..., 0], BANDS[..., 0]),
        ("a.png", np.dstack([LABELS] * 3), LABELS),
        ("a.png", np.dstack([LABELS, np.full_like(LABELS, 255)]), LABELS),
        ("a.tif", LABELS.astype(np.int16) - 1, LABELS.astype(np.int16) - 1),
    ],
    ids=["palette", "1-bit", "0 and 255", "16-bit", "grey as RGB", "grey and alpha", "signed"],
)
def test_masks_give_their_values(read_mask, name, content, expected):
    labels = read_mask(name, content)
    assert_array_equal(labels, expected, strict=True)
    assert labels.tobytes() == expected.tobytes()


@pytest.mark.parametrize(
    "content",
    [
        COLOURS[LABELS],
        indexed(LABELS),
        imagecodecs.png_encode(COLOURS[LABELS] * np.uint16(257)),
        imagecodecs.png_encode(COLOURS[LABELS].astype(np.uint16)),
    ],
    ids=["RGB", "palette", "16-bit scaled", "16-bit unscaled"],
)
def test_a_palette_turns_colours_into_labels(read_mask, content):
    assert_array_equal(read_mask("a.png", content, COLOURS.tolist()), LABELS, strict=True)
    palette = {(0, 128, 255): "sky", (0, 0, 0): "land", (128, 0, 0): "land"}
    assert_array_equal(read_mask("a.png", content, palette), np.where(LABELS == 2, "sky", "land"))


def test_a_palette_tiff_with_no_data(read_mask):
    table = np.zeros((3, 256), dtype=np.uint16)
    table[:, :3] = COLOURS.T * np.uint16(257)
    options = {"colormap": table, "extratags": no_data("0")}
    assert_array_equal(read_mask("a.tif", LABELS, **options).filled(9), np.array([9, 1, 2])[LABELS])
    labels = read_mask("a.tif", LABELS, COLOURS[1:], **options)
    assert_array_equal(labels.filled(9), np.array([9, 0, 1])[LABELS])


def test_transparent_pixels_are_unlabelled(read_mask):
    strokes = np.dstack([COLOURS[LABELS], (LABELS > 0) * np.uint8(255)])
    labels = read_mask("a.png", strokes, COLOURS[1:])
    assert_array_equal(labels.filled(9), np.array([9, 0, 1])[LABELS])


@pytest.mark.parametrize(
    ("name", "content", "palette", "message"),
    [
        ("a.png", COLOURS[LABELS], None, r"a.png is a colour mask.*\(0, 128, 255\).*palette="),
        ("a.png", COLOURS[LABELS], COLOURS[:2], r"a.png .* not in palette: \(0, 128, 255\)\."),
        ("a.png", BANDS[..., 0], COLOURS, "a.png has 1 channel.* of uint16"),
        ("a.jpg", LABELS, None, "a.jpg is a JPEG"),
    ],
)
def test_masks_that_would_be_misread_are_refused(read_mask, name, content, palette, message):
    with pytest.raises(ValueError, match=message):
        read_mask(name, content, palette)


@pytest.mark.parametrize(
    "palette",
    [
        {"sky": (0, 0, 255)},
        {(0, 0, 0): 0, (1, 1, 1): "sky"},
        [(0, 0, 0), (0, 0, 0)],
        [(0, 0, 0), (0, 0)],
        [(0, 0, 256)],
        [(0, 0.5, 1)],
        [],
        3,
    ],
)
def test_a_bad_palette_is_refused_at_once(tmp_path, palette):
    with pytest.raises(ValueError, match="palette must be"):
        load_folder(tmp_path, tmp_path, palette=palette)


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("mask_is_tagged", [False, True])
def test_image_and_mask_agree_under_exif_rotation(tmp_path, orientation, mask_is_tagged):
    save(tmp_path / "a.jpg", IMAGE, exif=exif(orientation))
    with Image.open(tmp_path / "a.jpg") as file:
        stored, upright = np.array(file), np.array(ImageOps.exif_transpose(file))
    if mask_is_tagged:
        save(tmp_path / "a_mask.png", stored[..., 0], exif=exif(orientation))
    else:
        save(tmp_path / "a_mask.png", upright[..., 0])
    X, y = load_folder(tmp_path, tmp_path)
    assert_array_equal(X[0], upright)
    assert_array_equal(y[0], upright[..., 0])


def test_a_mask_drawn_on_the_stored_pixels_is_turned_too(tmp_path):
    save(tmp_path / "a.tif", IMAGE, extratags=[(274, "H", 1, 6, True)])
    save(tmp_path / "a_mask.png", IMAGE[..., 0])
    X, y = load_folder(tmp_path, tmp_path)
    assert_array_equal(X[0], np.rot90(IMAGE, -1))
    with pytest.warns(UserWarning, match="without the EXIF rotation"):
        assert_array_equal(y[0], X[0][..., 0])


def test_the_error_without_the_libraries_names_the_extra(read_image, monkeypatch):
    monkeypatch.setitem(sys.modules, "tifffile", None)
    with pytest.raises(ImportError, match='extra "image"'):
        read_image("a.tif", IMAGE)
