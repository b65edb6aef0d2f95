"""A mask gives the labels that were painted, or the reason why it cannot."""

import gzip
import io
import struct
import zlib

import nibabel
import numpy as np
import pytest
import rasterio
import xarray
from _writing import COLLAR, COLOURS, LABELS, OBLIQUE, PHOTO, save, save_raster
from numpy.testing import assert_array_equal
from PIL import Image
from sklearn.dummy import DummyClassifier

from sklearn_dtf import PixelClassifier
from sklearn_dtf.datasets import load_folder, make_snakes
from sklearn_dtf.metrics import pixel_accuracy_score

pytestmark = pytest.mark.filterwarnings("error::UserWarning")

DISC = Image.fromarray(np.uint8(255) * (np.hypot(*(np.indices((150, 150)) - 70)) < 45))
VOLUME = np.random.default_rng(0).integers(3, size=(4, 5, 6), dtype=np.uint8)


@pytest.fixture
def read_mask(tmp_path):
    def read(name, content, palette=None, **options):
        save(tmp_path / "images" / "a.png", PHOTO)
        save(tmp_path / "masks" / name, content, **options)
        return load_folder(tmp_path / "images", tmp_path / "masks", palette=palette)[1][0]

    return read


def read_masks(folder, *masks, **options):
    for number, mask in enumerate(masks):
        save(folder / f"{number}.png", PHOTO)
        save(folder / f"{number}_mask.png", mask)
    return list(load_folder(folder, folder, **options)[1])


def indexed(labels, colours):
    image = Image.fromarray(labels.astype(np.uint8))
    image.putpalette(np.uint8(colours).tobytes())
    return image


def packed_png(labels, bits):
    def chunk(body):
        return struct.pack(">I", len(body) - 4) + body + struct.pack(">I", zlib.crc32(body))

    rows = np.packbits(np.unpackbits(labels[..., None], axis=-1)[..., -bits:].reshape(32, -1), 1)
    header = struct.pack(">IIBBBBB", *labels.shape[::-1], bits, 0, 0, 0, 0)
    data = zlib.compress(np.pad(rows, [(0, 0), (1, 0)]).tobytes())
    return b"\x89PNG\r\n\x1a\n" + b"".join(map(chunk, [b"IHDR" + header, b"IDAT" + data, b"IEND"]))


def once_a_jpeg(image):
    file = io.BytesIO()
    image.save(file, "JPEG")
    return np.array(Image.open(file))


@pytest.mark.parametrize("bits", [2, 4])
def test_packed_grey_gives_the_stored_labels_and_the_shown_colours(read_mask, bits):
    assert_array_equal(read_mask("a.png", packed_png(LABELS, bits)), LABELS, strict=True)
    greys = [[255 // (2**bits - 1) * label] * 3 for label in range(3)]
    assert_array_equal(read_mask("a.png", packed_png(LABELS, bits), greys), LABELS)


@pytest.mark.parametrize("mask", [indexed(LABELS, COLOURS), LABELS], ids=["palette", "grey"])
def test_a_transparent_value_is_unlabelled(read_mask, mask):
    assert_array_equal(read_mask("a.png", mask, transparency=1).mask, LABELS == 1)


@pytest.mark.parametrize(
    "masks",
    [
        [indexed(LABELS, COLOURS), indexed(2 - LABELS, COLOURS[::-1])],
        [indexed(LABELS * 0, COLOURS[:1]), *(indexed(LABELS > 0, COLOURS[[0, n]]) for n in (1, 2))],
        [LABELS > 0, np.uint8(255) * (LABELS > 0)],
    ],
    ids=["reordered", "trimmed", "one bit and eight"],
)
def test_masks_that_store_a_colour_differently_are_refused(tmp_path, masks):
    with pytest.raises(ValueError, match=r"differ in their palettes.*pass palette="):
        read_masks(tmp_path, *masks)
    read_masks(tmp_path, *masks, palette=[*COLOURS, (0, 0, 0), (255, 255, 255)])


def test_masks_that_agree_on_the_labels_they_use_pass(tmp_path):
    masks = [indexed(LABELS, COLOURS), indexed(LABELS > 0, COLOURS[:2]), LABELS]
    assert_array_equal(read_masks(tmp_path, *masks), [LABELS, LABELS > 0, LABELS])


@pytest.mark.parametrize("n_classes", [2, 3, 4, 6])
@pytest.mark.parametrize(
    ("name", "axis", "options"),
    [
        ("a.tif", 0, {"imagej": True, "metadata": {"axes": "CYX"}}),
        ("a.tif", 0, {"photometric": "minisblack"}),
        ("a.tif", -1, {"photometric": "minisblack", "planarconfig": "contig"}),
        ("a.npy", 0, {}),
        ("a.npy", -1, {}),
    ],
)
def test_a_channel_for_each_class(read_mask, n_classes, name, axis, options):
    labels = np.indices(LABELS.shape)[1] * n_classes // LABELS.shape[1]
    channels = np.moveaxis(np.eye(n_classes, dtype=np.uint8)[labels], -1, axis)
    assert_array_equal(np.ma.filled(read_mask(name, channels, **options), 9), labels)


def test_channels_with_gaps_or_overlaps_are_named(read_mask):
    options = {"imagej": True, "metadata": {"axes": "CYX"}}
    with pytest.warns(UserWarning, match="in none are taken as unlabelled"):
        labels = read_mask("a.tif", np.uint8([LABELS == 1, LABELS == 2]), **options)
    assert_array_equal(labels.filled(9), np.array([9, 0, 1])[LABELS])
    with pytest.raises(ValueError, match=r"one channel for each class.*argmax"):
        read_mask("a.tif", np.uint8([LABELS < 2, LABELS > 0]), **options)


@pytest.mark.parametrize("grey", [0 * LABELS, 255 * (LABELS == 1).astype(np.uint8)])
def test_opaque_black_is_not_a_fourth_class(read_mask, grey):
    assert_array_equal(read_mask("a.png", Image.fromarray(grey).convert("RGBA")), grey, strict=True)


@pytest.mark.parametrize(
    "mask",
    [
        DISC.resize((64, 64), Image.BILINEAR),
        DISC.resize((75, 75), Image.BOX),
        DISC.resize((700, 700), Image.BICUBIC),
        DISC.resize((100, 100), Image.LANCZOS),
        once_a_jpeg(DISC),
        DISC.point(lambda value: value // 28).resize((64, 64), Image.BILINEAR),
    ],
)
def test_a_smoothed_mask_is_refused(read_mask, mask):
    with pytest.raises(ValueError, match="only along edges"):
        read_mask("a.png", mask)


def test_thin_classes_are_not_taken_for_smoothing(read_mask):
    strokes = np.full_like(LABELS, 255)
    strokes[2:30:4, 5:40] = np.arange(7)[:, None]
    for labels in [strokes, *make_snakes(5, random_state=0)[1]]:
        assert_array_equal(read_mask("a.tif", labels), labels)


def test_lossy_and_inverted_tiff_masks_are_named(read_mask):
    with pytest.raises(ValueError, match="lossy"):
        read_mask("a.tif", LABELS, compression="jpeg")
    with pytest.warns(UserWarning, match="inverted"):
        assert_array_equal(read_mask("a.tif", LABELS, photometric="miniswhite"), LABELS)


def test_nifti_labels_are_whole_and_lie_on_their_image(tmp_path):
    save(tmp_path / "a.nii.gz", VOLUME, affine=OBLIQUE)
    mask = nibabel.Nifti1Image(VOLUME.astype(float), OBLIQUE, dtype=np.uint8)
    nibabel.save(mask.as_reoriented([[1, -1], [2, 1], [0, -1]]), tmp_path / "a_seg.nii.gz")
    assert_array_equal(load_folder(tmp_path, tmp_path)[1][0], VOLUME, strict=True)
    save(tmp_path / "a_seg.nii.gz", VOLUME)
    with pytest.warns(UserWarning, match="affine.*another grid"):
        assert_array_equal(load_folder(tmp_path, tmp_path)[1][0], VOLUME)


def test_a_georeferenced_mask_of_another_place_is_named(tmp_path):
    save_raster(tmp_path / "a.tif", PHOTO)
    save_raster(tmp_path / "a_mask.tif", LABELS, nodata=0)
    assert_array_equal(load_folder(tmp_path, tmp_path)[1][0].mask, LABELS == 0)
    shifted = rasterio.Affine(10, 0, 500_030, 0, -10, 4_000_000)
    save_raster(tmp_path / "a_mask.tif", LABELS, transform=shifted)
    with pytest.warns(UserWarning, match="georeferencing.*another grid"):
        load_folder(tmp_path, tmp_path)[1][0]


@pytest.mark.parametrize(
    ("name", "exact", "lossy"),
    [
        ("a.webp", {"lossless": True}, {}),
        ("a.jp2", {}, {"irreversible": True}),
        (
            "a.tif",
            {"compression": "webp", "compressionargs": {"lossless": True}},
            {"compression": "webp", "compressionargs": {"lossless": False, "level": 70}},
        ),
    ],
)
def test_a_compression_is_refused_only_where_it_is_lossy(read_mask, name, exact, lossy):
    grey = np.dstack([LABELS] * 3)
    assert_array_equal(read_mask(name, grey, **exact), LABELS)
    with pytest.raises(ValueError, match="lossy"):
        read_mask(name, grey, **lossy)


def test_a_mask_may_keep_its_one_band_first(read_mask):
    assert_array_equal(read_mask("a.npy", LABELS[None]), LABELS, strict=True)


@pytest.mark.parametrize(
    ("ending", "gap", "newline", "encoding"),
    [
        (".regions.txt.gz", " ", "\n", "ascii"),
        (".txt", "\t", "\r\n", "ascii"),
        (".CSV", ",", "\r\n", "utf-8-sig"),
        (".csv", ",0;", ";;\r\n", "utf-8-sig"),
        (".csv", ", ", ",\r", "ascii"),
        (".tsv", "\t", "\t\r\n\t\t\r\n", "ascii"),
    ],
)
def test_a_pattern_takes_labels_as_text(tmp_path, ending, gap, newline, encoding):
    labels = LABELS.astype(int) - 1
    text = "".join(gap.join(map(str, row)) + newline for row in labels).encode(encoding)
    save(tmp_path / "a.png", PHOTO)
    save(tmp_path / f"a{ending}", gzip.compress(text) if ending.endswith("gz") else text)
    y = load_folder(tmp_path, tmp_path / f"*{ending}")[1]
    assert_array_equal(y[0], labels.astype(np.int64), strict=True)
    assert len(load_folder(tmp_path, None)[0]) == 1


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (b"0 1\n1 0\n", "parted by commas"),
        (b"0,1\n,0\n", "convert"),
        ("0,1".encode("utf-16"), "UTF-8"),
        (b"0,1\n#N/A,0\n", "#N/A"),
        (b"", "empty"),
    ],
)
def test_text_that_is_no_matrix_is_named(tmp_path, text, cause):
    save(tmp_path / "a.png", PHOTO)
    save(tmp_path / "a.csv", text)
    with pytest.raises(ValueError, match=rf"a\.csv.*{cause}"):
        load_folder(tmp_path, tmp_path / "*.csv")[1][0]


def test_infinity_does_not_become_a_label(read_mask):
    assert np.isinf(read_mask("a.nii", np.where(COLLAR, np.inf, LABELS))[COLLAR]).all()


def test_the_fill_value_of_an_xarray_is_unlabelled():
    y = [xarray.DataArray(np.where(COLLAR, 255, LABELS), attrs={"_FillValue": 255})]
    assert PixelClassifier(DummyClassifier()).fit([PHOTO], y).classes_.tolist() == [0, 1, 2]
    assert pixel_accuracy_score(y, [LABELS]) == 1


@pytest.mark.parametrize("white", [np.uint8(255), np.uint16(65535)])
def test_1_in_some_masks_and_white_in_others_is_refused_unless_one_has_both(tmp_path, white):
    ones, whites = np.uint8(LABELS == 1), white * (LABELS == 2)
    with pytest.raises(
        ValueError, match=rf"0_mask.png holds the label 1.*1_mask.png holds {white}"
    ):
        read_masks(tmp_path, ones, whites)
    masks = [ones, whites, ones + whites]
    assert_array_equal(read_masks(tmp_path, *masks), masks)


def test_a_few_slivers_among_numbered_objects_are_not_taken_for_smoothing(read_mask):
    rows, columns = np.indices(LABELS.shape)
    objects = np.uint8(10 * (rows // 8 * 6 + columns // 8))
    for column in (8, 16, 24):
        objects[2:6, column] -= 5
    assert_array_equal(read_mask("a.png", objects), objects)
