"""Every format gives what was written, whether it is read whole or by window."""

import warnings

import numpy as np
import pytest
import tifffile
from _writing import save, save_raster
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from sklearn_dtf.datasets import _reading
from sklearn_dtf.datasets._label_files import read_labels

ANY, PLAIN, BYTES = ["u1", "u2", "i2", "f4"], ["u1", "u2"], ["u1"]
GREY, COLOUR, BANDS = [()], [(), (3,)], [(), (2,), (3,), (5,)]


def pages(name, axes, **options):
    """Return a writer of channels as the pages of a TIFF."""

    def write(folder, pixels):
        planes = np.moveaxis(np.atleast_3d(pixels), -1, 0)
        metadata = {"axes": axes}
        return save(folder / name, planes, photometric="minisblack", metadata=metadata, **options)

    return write


def samples(**options):
    def write(folder, pixels):
        layout = {"planarconfig": "contig"} if pixels.ndim == 3 else {}
        return save(folder / "a.tif", pixels, photometric="minisblack", **layout | options)

    return write


def pyramid(folder, pixels):
    options = {"tile": (16, 16), "photometric": "rgb" if pixels.ndim == 3 else "minisblack"}
    with tifffile.TiffWriter(folder / "a.ome.tif") as file:
        file.write(pixels, subifds=1, **options)
        file.write(pixels[::2, ::2], subfiletype=1, **options)
    return folder / "a.ome.tif"


def picture(name, **options):
    return lambda folder, pixels: save(folder / name, pixels, **options)


def raster(name, **options):
    return lambda folder, pixels: save_raster(folder / name, pixels, **options)


def band_files(folder, pixels):
    planes = np.moveaxis(np.atleast_3d(pixels), -1, 0)
    return [save_raster(folder / f"{n}.tif", plane) for n, plane in enumerate(planes)]


def text(folder, pixels):
    np.savetxt(folder / "a.csv.gz", pixels, delimiter=",")
    return folder / "a.csv.gz"


FORMATS = {
    "TIFF in one piece": (samples(), ANY, BANDS),
    "TIFF, big-endian": (samples(byteorder=">"), ANY, BANDS),
    "TIFF in strips": (samples(compression="lzw", rowsperstrip=3), ANY, BANDS),
    "BigTIFF in tiles": (samples(compression="zstd", tile=(16, 16), bigtiff=True), ANY, BANDS),
    "ImageJ": (pages("a.tif", "CYX", imagej=True, byteorder=">"), ["u1", "u2", "f4"], BANDS),
    "ImageJ, one directory": (pages("a.tif", "CYX", imagej=True, truncate=True), PLAIN, BANDS),
    "OME": (pages("a.ome.tif", "CYX", compression="zlib"), ANY, BANDS),
    "OME pyramid": (pyramid, PLAIN, COLOUR),
    "GeoTIFF by band": (raster("a.tif", interleave="band", compress="deflate"), ANY, BANDS),
    "COG": (raster("a.tif", driver="COG"), ANY, BANDS),
    "band files": (band_files, ANY, BANDS),
    "ERDAS": (raster("a.img", driver="HFA"), ANY, BANDS),
    "ENVI": (raster("a.dat", driver="ENVI"), ANY, BANDS),
    "JPEG 2000": (raster("a.jp2", driver="JP2OpenJPEG", quality=100, reversible=1), PLAIN, COLOUR),
    "PNG": (picture("a.png"), BYTES, COLOUR),
    "PNG of 16 bits": (raster("a.png", driver="PNG"), ["u2"], COLOUR),
    "BMP": (picture("a.bmp"), BYTES, COLOUR),
    "PPM": (picture("a.ppm"), BYTES, COLOUR),
    "WebP": (picture("a.webp", lossless=True), BYTES, [(3,)]),
    "NIfTI": (picture("a.nii"), ANY, BANDS),
    "NIfTI, packed": (picture("a.nii.gz"), ANY, BANDS),
    "NumPy": (picture("a.npy"), ANY, BANDS),
    "text": (text, ["f8"], GREY),
}


def assert_same(lazy, small, window):
    part = lazy[window].compute()
    assert_array_equal(np.ma.getmaskarray(part), np.ma.getmaskarray(small[window]))
    assert_array_equal(np.ma.filled(part, 0), np.ma.filled(small[window], 0), strict=True)
    assert lazy.dtype == small.dtype


@pytest.mark.parametrize(("write", "dtypes", "tails"), FORMATS.values(), ids=FORMATS)
@settings(max_examples=6, deadline=None, derandomize=True)
@given(data=st.data())
def test_any_format_reads_the_same_small_and_large(tmp_path_factory, write, dtypes, tails, data):
    size = data.draw(st.tuples(st.integers(5, 40), st.integers(5, 40)))
    shape, dtype = size + data.draw(st.sampled_from(tails)), data.draw(st.sampled_from(dtypes))
    pixels = np.random.default_rng(size).integers(1, 250, shape).astype(dtype)
    if pixels.dtype.kind == "f":
        pixels[2, 1:4] = np.nan
    files = write(tmp_path_factory.mktemp("sizes"), pixels)
    small = _reading.read_image(_reading.open_image(files))
    assert_array_equal(np.ma.filled(small, np.nan), pixels, strict=True)
    with pytest.MonkeyPatch.context() as patch, warnings.catch_warnings():
        warnings.simplefilter("error", UserWarning)
        patch.setattr(_reading, "MOST_PIXELS_IN_MEMORY", 1)
        patch.setattr(_reading, "CHUNK_PIXELS", 400)
        large = _reading.read_image(_reading.open_image(files))
        assert_same(large, small, ...)
        assert_same(large, small, tuple(data.draw(st.slices(n)) for n in size))


@pytest.mark.parametrize("name", sorted(FORMATS.keys() - {"WebP", "band files"}))
def test_any_mask_reads_the_same_small_and_large(tmp_path, name):
    write, dtypes, _ = FORMATS[name]
    labels = np.indices((20, 30))[1] // 10
    path = write(tmp_path, labels.astype(dtypes[0]))
    small = read_labels(path, lazy=False).values
    assert_array_equal(small, labels)
    assert_same(read_labels(path, lazy=True).values, small, ...)


@pytest.mark.parametrize("background", [7, 300, -1])
def test_the_background_fills_a_mask_small_and_large(tmp_path, background):
    labels = np.uint8(np.indices((20, 30))[1] // 10)
    path = save_raster(tmp_path / "a.tif", labels, nodata=0)
    for lazy in (False, True):
        found = read_labels(path, lazy=lazy, background=background)
        assert found.found == {background, 1, 2}
        assert_array_equal(found.values, np.where(labels, labels.astype(int), background))
