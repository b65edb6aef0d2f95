"""Images that are too large for memory."""

import tracemalloc
from types import SimpleNamespace

import numpy as np
import pytest
from _estimators import (
    X,
    Y,
    accuracy,
    classifier,
    field,
    fitted,
    likelihood_field,
    refiner,
)
from _large import STRIP, STRIP_LABELS, Watched
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from sklearn_dtf import ImageFeatures
from sklearn_dtf._model import tiling
from sklearn_dtf._model.lattice import window_shape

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
    image = np.ma.array(
        np.block([[[STRIP], [STRIP[:, ::-1]]], [[STRIP[::-1]], [STRIP]]] * 2), mask=False
    )
    image[30:50, 100:300] = np.ma.masked
    known = np.ma.array(np.ones(image.shape[:2], int), mask=image.data[..., 0] % 64 > 0)
    whole = model.predict([image] * 2, known=[None, known])
    monkeypatch.setattr(tiling, "TILE_BYTES", 6_000_000)
    watched = Watched(image)
    tiled = model.set_params(n_jobs=2).predict([watched] * 2, known=[None, known])
    assert sum(size > 5000 for size in watched.reads) > 2
    assert_array_equal(tiled[1].mask, whole[1].mask)
    assert (tiled[0] == whole[0]).mean() >= 0.999
    # How far a correction reaches follows the contrast, which each tile measures for itself.
    assert (tiled[1] == whole[1]).mean() >= 0.995


def test_an_init_reads_tiles_too(small_tiles):
    watched = Watched(np.hstack([STRIP] * 2))
    assert accuracy(fitted(refiner).predict([watched]), [np.hstack([STRIP_LABELS] * 2)]) > 0.85
    assert max(watched.reads) < watched.array[..., 0].size / 2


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


def tiles_of(shape, margin, budget, monkeypatch):
    """Return the tiles of an image, for a budget in cells."""
    monkeypatch.setattr(tiling.Tiler, "_cell_bytes", lambda self: tiling.TILE_BYTES // budget)
    channels = SimpleNamespace(step=np.ones(3, np.int32))
    return tiling.Tiler(channels, np.array(margin), 0, np.arange(2)).tiles(shape)


@given(st.tuples(*[st.integers(1, 60)] * 3), st.integers(0, 9), st.integers(200, 50_000))
def test_the_cores_of_the_tiles_cover_each_pixel_once(shape, margin, budget):
    covered = np.zeros(shape, int)
    with pytest.MonkeyPatch.context() as patch:
        for tile in tiles_of(shape, [margin] * 3, budget, patch):
            covered[tile.core] += 1
    assert (covered == 1).all()


@pytest.mark.parametrize(
    ("budget", "most_cells", "most_overlap"),
    [
        (1_000_000, 1_000_000, 1.15),
        (40_000, 40_000, 2.2),
        (10_000, 18_000, 4.2),
        (500, 18_000, 4.2),
    ],
)
def test_tiles_outgrow_the_budget_only_to_save_work(budget, most_cells, most_overlap, monkeypatch):
    tiles = tiles_of((1, 2000, 2000), (0, 32, 32), budget, monkeypatch)
    sizes = [np.prod(window_shape(tile.window)) for tile in tiles]
    assert max(sizes) <= most_cells
    assert sum(sizes) / 2000**2 <= most_overlap


def test_tiles_of_a_scene_of_200_bands_are_small_and_overlap_little():
    bands = np.random.default_rng(0).normal(size=(3, 200)).astype(np.float32)
    model = field(offsets="auto", n_estimators=2, stride=1).fit(bands[Y[:2]], Y[:2])
    tiler = model._marginals_job(bands[Y[:1]]).tiler
    sizes = [np.prod(window_shape(tile.window)) for tile in tiler.tiles((1, 3000, 3000))]
    assert sum(sizes) < 2 * 3000**2
    image = bands[np.tile(Y[0], (6, 5))]
    tracemalloc.start()
    try:
        model.predict([image])
        peak = tracemalloc.get_traced_memory()[1] + image.nbytes
    finally:
        tracemalloc.stop()
    assert peak / image[..., 0].size * max(sizes) < 1.2 * tiling.TILE_BYTES


def shifted_down(image):
    return np.pad(image, [(90, 0), (0, 0)])[:-90, :, None]


def test_an_extractor_sees_beyond_the_seams_of_tiles(small_tiles):
    bars = np.random.default_rng(0).integers(2, size=900).repeat(10)
    image = np.tile(np.float32(bars)[:, None], 4)
    parts = np.split(image[:1200], 3)
    model = field(offsets=[], stride=1, features=ImageFeatures(extractor=shifted_down))
    model.fit(parts, [shifted_down(part)[..., 0] for part in parts])
    labels = model.predict([watched := Watched(image)])[0]
    assert sum(size > 500 for size in watched.reads) > 2
    assert_array_equal(labels, shifted_down(image)[..., 0])
