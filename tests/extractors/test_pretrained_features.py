"""``features="pretrained"`` in the estimators."""

import pickle

import numpy as np
import pytest
import skops.io
from _painting import paint, picture, regions, stroke_field
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression

from sklearn_dtf import ImageFeatures, PixelClassifier
from sklearn_dtf._model import tiling
from sklearn_dtf._utils.array_cache import CACHE, ArrayCache
from sklearn_dtf.extractors import PretrainedExtractor, _pretrained
from sklearn_dtf.extractors._backbone import DEFAULT_REVISION
from sklearn_dtf.extractors._patch_grid import WindowReader

pretrained = pytest.mark.pretrained
TRUTH = [regions((42, 56), seed, 2, sigma=10) for seed in range(3)]
IMAGES = [picture(truth, 10, seed) for seed, truth in enumerate(TRUTH)]
STROKES = [paint(truth, 4) for truth in TRUTH[:2]]


def unzoomed(**params):
    return ImageFeatures(extractor=PretrainedExtractor(scale=1, depths=(1, 2)), **params)


@pytest.fixture
def passes(monkeypatch):
    """The shapes of the pixels that the network is shown, starting with an empty cache."""
    shapes, compute = [], WindowReader._compute
    CACHE.clear()
    monkeypatch.setattr(
        WindowReader, "_compute", lambda *a: (shapes.append(a[1].shape[:2]), compute(*a))[1]
    )
    return shapes


@given(st.lists(st.tuples(st.integers(0, 5), st.integers(1, 60))))
def test_the_cache_keeps_what_was_used_last_within_its_bytes(requests):
    cache, expected = ArrayCache(100), {}
    for key, size in requests:
        found = cache.get(str(key), lambda size=size: np.zeros(size, np.uint8))
        expected[key] = expected.pop(key, size)
        assert len(found) == expected[key]
        while sum(expected.values()) > 100:
            del expected[next(iter(expected))]
        assert cache.n_bytes == sum(expected.values())


@pretrained
def test_the_model_records_its_network_and_is_saved_without_weights_or_features():
    model = stroke_field(features="pretrained").fit(IMAGES[:2], STROKES)
    extractor = model.features_.extractor
    assert model.features == clone(model).features == "pretrained"
    assert (extractor.revision_, extractor.depths) == (DEFAULT_REVISION, (3, 6, 9, 12))
    assert model.score(IMAGES[2:], TRUTH[2:]) > 0.85
    saved, archived = pickle.dumps(model), skops.io.dumps(model)
    assert len(saved) < 1_500_000
    expected = model.predict_proba(IMAGES[2:])
    CACHE.clear()
    for copy in (pickle.loads(saved), skops.io.loads(archived, trusted=[type(model)])):
        assert_array_equal(copy.predict_proba(IMAGES[2:]), expected)


@pretrained
def test_an_image_is_shown_to_the_network_once(passes):
    model = stroke_field(features=unzoomed())
    model.fit(IMAGES[:2], STROKES).predict(IMAGES)
    more = [paint(truth, 6, seed=1) for truth in TRUTH[:2]]
    clone(model).fit_transform([image.copy() for image in IMAGES[:2]], more)
    assert len(passes) == len(IMAGES)


@pretrained
def test_one_more_image_like_the_others_costs_one_pass(passes):
    images = [IMAGES[0].astype(np.uint16), (IMAGES[1] * 1.25).astype(np.uint16)[:, :50]]
    strokes = [STROKES[0], STROKES[1][:, :50]]
    features = ImageFeatures(extractor=PretrainedExtractor(depths=[1]))
    alone = [stroke_field(features=features).fit([images[i]], [strokes[i]]) for i in range(2)]
    first, second = (model.features_.extractor.value_range for model in alone)
    assert first != second
    passes.clear()
    both = stroke_field(features=features).fit(images, strokes)
    assert both.features_.extractor.value_range == first
    assert passes == [images[1].shape[:2]]


@pretrained
@pytest.mark.parametrize("unlike", ["brighter", "larger"])
def test_an_image_unlike_the_first_is_neither_clipped_nor_shown_at_its_zoom(unlike):
    images, strokes = [image.astype(np.uint16) for image in IMAGES[:2]], list(STROKES)
    if unlike == "brighter":
        images[1] = images[1] * 4
    else:
        images[1], strokes[1] = np.tile(images[1], (8, 8, 1)), np.tile(strokes[1], (8, 8))
    features = ImageFeatures(extractor=PretrainedExtractor(depths=[1]))
    extractor = stroke_field(features=features).fit(images, strokes).features_.extractor
    assert min(extractor.value_range[1]) >= np.percentile(images[1], 99)
    assert (extractor.scale < 2.4) == (unlike == "larger")


@pretrained
def test_the_zoom_is_that_of_the_fit_whatever_the_size_of_a_new_image():
    model = stroke_field(features=ImageFeatures(extractor=PretrainedExtractor(depths=[1])))
    labeller = model.fit(IMAGES[:2], STROKES)._labeller()

    def patches_to_a_cell(image):
        crop = model._images([image])[0].read(
            (slice(0, 1), *map(slice, (0, 0), image.shape)), False
        )
        return labeller.featurizer.view(crop, labeller.source).integrals.extracted.scale

    assert model.features_.extractor.scale > 2
    wide = np.tile(IMAGES[2], (1, 4, 1))
    assert_allclose(patches_to_a_cell(wide), patches_to_a_cell(IMAGES[2]), rtol=0.05)


@pretrained
def test_tiles_agree_with_the_whole_image_and_share_its_windows(monkeypatch, passes):
    monkeypatch.setattr(_pretrained, "WINDOW", 5)
    monkeypatch.setattr(_pretrained, "OVERLAP", 2)
    model = stroke_field(features=unzoomed()).fit(IMAGES[:2], STROKES)
    image = picture(regions((42, 900), 5, 2, sigma=10))
    whole, n_passes = model.predict_proba([image])[0], len(passes)
    monkeypatch.setattr(tiling, "TILE_BYTES", 15_000_000)
    assert len(model._marginals_job([image]).tiler.tiles((1, 42, 900))) > 1
    assert np.abs(model.predict_proba([image])[0] - whole).mean() < 0.002
    assert len(passes) == n_passes


def with_no_data(image):
    return np.ma.array(image, mask=np.broadcast_to(np.arange(56)[:, None] < 5, image.shape))


KINDS = {
    "grey": lambda image: image[..., 1],
    "16-bit": lambda image: 30_000 + 3 * image[..., 1].astype(np.uint16),
    "float": lambda image: image * 1e-6 - 1,
    "bands": lambda image: image.repeat(3, axis=2).astype(np.int16),
    "no data": with_no_data,
}


@pretrained
@pytest.mark.parametrize("convert", KINDS.values(), ids=KINDS)
def test_every_kind_of_image(convert):
    images = list(map(convert, IMAGES))
    model = stroke_field(features=unzoomed()).fit(images[:2], STROKES)
    assert np.mean(model.predict(images[2:])[0] == TRUTH[2]) > 0.85


@pretrained
def test_a_volume_is_shown_in_slices_across_its_thickest_voxels(passes):
    truth = regions((28, 5, 42), 0, 2)
    model = stroke_field(
        n_estimators=8, features=unzoomed(spacing=(1, 4, 1)), spatial_ndim=3, offsets=[]
    )
    assert model.fit([picture(truth)], [truth]).score([picture(truth)], [truth]) > 0.9
    assert set(passes) == {(28, 42)}


@pretrained
def test_threads_change_no_bit():
    results = []
    for n_jobs in (1, 3):
        CACHE.clear()
        model = stroke_field(features=unzoomed(), n_jobs=n_jobs).fit(IMAGES[:2], STROKES)
        results.append(model.predict_proba(IMAGES))
    assert_array_equal(*results)


@pretrained
def test_a_pixel_classifier_takes_it_too():
    model = PixelClassifier(LogisticRegression(tol=0.1), features="pretrained")
    assert model.fit(IMAGES[:2], TRUTH[:2]).score(IMAGES[2:], TRUTH[2:]) > 0.85
    assert model.features_.extractor.depths == (3, 6, 9, 12)


def test_a_table_and_a_misspelt_name_are_refused():
    with pytest.raises(ValueError, match="X is a table"):
        stroke_field(features="pretrained").fit(np.eye(4), [0, 1, 0, 1])
    with pytest.raises(ValueError, match="'pretrained'"):
        stroke_field(features="pre-trained").fit(IMAGES[:2], STROKES)
