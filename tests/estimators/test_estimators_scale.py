"""Images that are too large for memory, and batches that are too long for it."""

import signal
import sys
import weakref

import dask.array as da
import joblib
import numpy as np
import pytest
import zarr
from _estimators import (
    X_NEW,
    X,
    Y,
    accuracy,
    classifier,
    coarse_colours,
    field,
    fitted,
    lazy,
    likelihood_field,
    refiner,
    scenes,
    with_rule,
)
from distributed import Client, LocalCluster
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.model_selection import GridSearchCV, KFold

from sklearn_dtf import ImageFeatures
from sklearn_dtf._images.lazy import LazySequence
from sklearn_dtf._prediction import tiling

STRIP, STRIP_LABELS = (np.hstack(list(part))[:, :-1] for part in scenes(20, seed=5))


class Watched:
    """An array on disk, which notes the number of pixels in each read."""

    def __init__(self, array):
        self.array, self.shape, self.dtype, self.reads = array, array.shape, array.dtype, []

    def __getitem__(self, window):
        part = self.array[window]
        self.reads.append(part.shape[0] * part.shape[1])
        return part


@pytest.fixture
def small_tiles(monkeypatch):
    monkeypatch.setattr(tiling, "TILE_BYTES", 3_500_000)


TILED = {
    "field": field,
    "stride": lambda: field(stride=2, offsets="auto"),
    "position": lambda: field(features=ImageFeatures(position=True)),
    "normalize": lambda: field(features=ImageFeatures(normalize="image")),
    "trws": lambda: likelihood_field(decoder="trws"),
    "classifier": classifier,
    "cascade": lambda: field(init=field(stride=3), stride=2),
}


@pytest.mark.parametrize("make", TILED.values(), ids=TILED)
def test_tiles_agree_with_the_whole_image(make, monkeypatch):
    model = make().fit(X, Y)
    image = np.ma.array(np.vstack([STRIP, STRIP[::-1]] * 2), mask=False)
    image[30:50, 100:300] = np.ma.masked
    known = np.ma.array(np.ones(image.shape[:2], int), mask=image.data[..., 0] % 64 > 0)
    whole = model.predict([image], known=[known])[0]
    monkeypatch.setattr(tiling, "TILE_BYTES", 6_000_000)
    watched = Watched(image)
    tiled = model.set_params(n_jobs=2).predict([watched], known=[known])[0]
    assert sum(size > 5000 for size in watched.reads) > 1
    assert_array_equal(tiled.mask, whole.mask)
    assert (tiled == whole).mean() >= 0.999


def test_an_init_reads_tiles_too(small_tiles):
    watched = Watched(np.hstack([STRIP] * 2))
    assert accuracy(fitted(refiner).predict([watched]), [np.hstack([STRIP_LABELS] * 2)]) > 0.85
    assert max(watched.reads) < watched.array[..., 0].size / 2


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


@pytest.mark.parametrize("make", [field, refiner])
def test_dask_arrays_stay_lazy(make, small_tiles):
    reads = []

    def note(block):
        reads.append(block.shape)
        return np.ma.masked_greater(block, 230)

    image = da.from_array(STRIP, chunks=(20, 150, 3)).map_blocks(note, meta=STRIP[:0, :0])
    marginals, labels = fitted(make).predict_proba([image])[0], fitted(make).predict(image[None])
    assert reads == []
    assert marginals.npartitions > 1
    expected = fitted(make).predict_proba([note(STRIP)])[0]
    assert_array_equal(marginals.compute().mask, expected.mask)
    assert np.mean(labels.compute()[0] == expected.argmax(axis=-1)) >= 0.999


def test_a_pipeline_is_fitted_on_dask_arrays():
    images, labels = da.from_array(X, chunks=(1, 10, 24, 3)), da.from_array(Y, chunks=2)
    model = with_rule(field)().fit(images, labels)
    assert_array_equal(model.predict(images), with_rule(field)().fit(X, Y).predict(X))


def test_on_a_cluster(small_tiles, tmp_path):
    settings = {"threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    search = GridSearchCV(field(), {"max_depth": [1, 3]}, cv=KFold(2), error_score="raise")
    with (
        LocalCluster(n_workers=2, local_directory=tmp_path, **settings) as cluster,
        Client(cluster),
    ):
        labels = fitted(field).predict(da.from_array(STRIP[None], chunks=100)).compute()
        with joblib.parallel_config(backend="dask"):
            scores = search.set_params(n_jobs=2).fit(X, Y).cv_results_["mean_test_score"]
    assert_array_equal(labels, fitted(field).predict([STRIP]))
    assert_array_equal(scores, search.set_params(n_jobs=1).fit(X, Y).cv_results_["mean_test_score"])


@pytest.mark.parametrize("make", [field, refiner])
def test_fit_reads_only_the_windows_with_labels(make):
    image, labels = np.zeros((2000, 2400, 3), np.uint8), np.full((2000, 2400), 255, np.uint8)
    for index, (row, column) in enumerate([(0, 0), (900, 1500), (1980, 2376), (1500, 100)]):
        window = np.s_[row : row + 20, column : column + 24]
        image[window], labels[window] = X[index], Y[index]
    watched = Watched(image)
    model = make(ignore_label=255, stride=1).fit([watched], [labels])
    assert sum(watched.reads) < 0.15 * labels.size
    assert model.score(X, Y) > 0.8


def test_held_out_marginals_of_an_image_in_many_tiles(small_tiles):
    labels = np.ma.array(STRIP_LABELS, copy=True)
    labels[:, 200:] = np.ma.masked
    marginals = field(stride=2).fit_transform([STRIP], [labels])[0]
    for part in (np.s_[:, :200], np.s_[:, 200:]):
        assert np.mean(marginals[part].argmax(axis=-1) == STRIP_LABELS[part]) > 0.85


def test_marginals_of_a_lazy_sequence_are_lazy():
    reads = []
    marginals = fitted(field).predict_proba(lazy(X, reads))
    chosen = marginals[np.array([3, 1]), ...]
    assert (marginals.shape, chosen.shape, reads) == ((4,), (2,), [])
    assert_array_equal(chosen[1], fitted(field).predict_proba(X)[1])
    assert reads == [1]
    assert type(field().fit_transform(lazy(X), Y)) is type(marginals)


def test_a_pipeline_holds_only_a_few_images_and_marginals(monkeypatch):
    alive, most = {"images": weakref.WeakValueDictionary()}, {}
    alive["marginals"], run = weakref.WeakValueDictionary(), tiling.Tiler.run

    def note(kind, array):
        alive[kind][id(array)] = array
        most[kind] = max(most.get(kind, 0), len(alive[kind]))
        return array

    monkeypatch.setattr(tiling.Tiler, "run", lambda *args: note("marginals", run(*args).copy()))
    images = LazySequence(lambda index: note("images", X[index % 4].copy()), range(40))
    model = with_rule(field)(max_samples=2000).fit(images, [*Y] * 10)
    assert accuracy(model.predict(images), [*Y] * 10) > 0.9
    assert most["images"] < 20
    assert most["marginals"] < 6


@pytest.mark.skipif(sys.platform == "win32", reason="needs an interval timer")
@pytest.mark.parametrize("n_jobs", [1, 2])
def test_ctrl_c_ends_a_long_fit_and_leaves_the_model(n_jobs):
    model = field(n_jobs=n_jobs, features=ImageFeatures(extractor=coarse_colours)).fit(X, Y)
    expected = model.predict_proba(X_NEW)
    earlier = signal.signal(signal.SIGVTALRM, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            signal.setitimer(signal.ITIMER_VIRTUAL, 0.3)
            model.set_params(n_estimators=2000).fit(*scenes(20, (64, 64), noise=80))
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        signal.signal(signal.SIGVTALRM, earlier)
    assert_array_equal(model.predict_proba(X_NEW), expected)
