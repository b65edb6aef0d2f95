"""Writing to ``out``, and the fill value of masked labels."""

import copy
import time

import dask.array as da
import numpy as np
import pytest
import zarr
from _estimators import (
    X,
    Y,
    field,
    fitted,
)
from _large import STRIP, STRIP_LABELS
from numpy.testing import assert_allclose, assert_array_equal

from sklearn_dtf._utils.labels import with_fill_value


def test_from_a_memory_map_into_a_memory_map(small_tiles, tmp_path):
    np.save(tmp_path / "image.npy", STRIP)
    images = [np.load(tmp_path / "image.npy", mmap_mode="r")]
    out = [np.memmap(tmp_path / "out", np.float16, "w+", shape=STRIP.shape)]
    assert fitted(field).predict_proba(images, out=out) is out
    assert_allclose(out, fitted(field).predict_proba([STRIP]), atol=1e-3)


def test_out_keeps_its_values_where_there_is_no_data():
    images, out = np.ma.masked_greater(X, 220), np.full(Y.shape, -1, np.int8)
    fitted(field).predict(images, out=out)
    assert_array_equal(out, fitted(field).predict(images).astype(int).filled(-1))
    with pytest.raises(ValueError, match="can be written to"):
        fitted(field).predict(X, out=da.zeros(Y.shape))


def test_zarr_stacks(small_tiles):
    images, labels, weights = map(zarr.array, (X, Y, np.ones(Y.shape)))
    model = field().fit(images, labels, sample_weight=weights)
    assert_array_equal(model.predict_proba(images), fitted(field).predict_proba(X))
    assert model.score(images, labels) == model.score(X, Y)
    out = zarr.zeros((1, *STRIP_LABELS.shape), dtype="u1", chunks=(1, 16, 100))
    model.predict(zarr.array(STRIP[None]), out=out)
    assert_array_equal(out[:], model.predict([STRIP]))


class OneChunk:
    """A store that, like Zarr, rewrites a whole chunk to change a part, and gives copies."""

    def __init__(self, shape):
        self.array, self.shape, self.dtype = np.full(shape, 99), shape, np.dtype(int)

    def __getitem__(self, key):
        return self.array[key].copy()

    def __setitem__(self, key, values):
        chunk = self.array.copy()
        time.sleep(0.005)
        chunk[key] = values
        self.array = chunk


@pytest.mark.parametrize("n_jobs", [1, 3])
@pytest.mark.parametrize("images", [np.tile(X, (4, 1, 1, 1)), STRIP[None]], ids=["many", "large"])
def test_a_chunk_that_spans_images_or_tiles_loses_nothing(images, n_jobs, small_tiles):
    shape, model = images.shape[:3], copy.copy(fitted(field)).set_params(n_jobs=n_jobs)
    for out in (OneChunk(shape), zarr.full(shape, 99, chunks=shape, dtype="u1")):
        assert_array_equal(model.predict(images, out=out)[:], fitted(field).predict(images))


@pytest.mark.parametrize("fill_value", [255, -1])
@pytest.mark.parametrize("form", ["list", "stack", "out", "dask"])
@pytest.mark.parametrize("image", [X[0], STRIP], ids=["whole", "tiles"])
def test_masked_labels_fill_with_the_fill_value(image, form, fill_value, small_tiles):
    images = np.ma.array([image, image], mask=False)
    images[1, :3, -9:] = np.ma.masked
    expected = fitted(field).predict(images).astype(int).filled(fill_value)
    out = np.ma.zeros(expected.shape, np.int16) if form == "out" else None
    given = {"list": list(images), "dask": da.from_array(images, asarray=False)}.get(form, images)
    labels = copy.copy(fitted(field)).set_params(ignore_label=fill_value).predict(given, out=out)
    labels = labels.compute() if form == "dask" else labels
    assert_array_equal(labels[1].mask, expected[1] == fill_value)
    assert_array_equal([np.ma.filled(label_map) for label_map in labels], expected)
    assert_array_equal([np.asarray(label_map) for label_map in labels], expected)


@pytest.mark.parametrize(
    ("label", "fill_value"),
    [(True, 255), ("a", "void"), ("a", 255), (1, "void"), (1, np.nan), (np.uint8(1), 65535)],
)
def test_the_type_of_masked_labels_grows_to_hold_the_fill_value(label, fill_value):
    labels = with_fill_value(np.ma.array([label, label], mask=[False, True]), fill_value)
    np.testing.assert_equal(labels.filled().tolist(), [label, fill_value])
