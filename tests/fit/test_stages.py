"""Stages: heads that see the marginals of the last, and the trees on top of them."""

import copy
import pickle
from functools import cache

import numpy as np
import pytest
import skops.io
from _estimators import X_NEW, Y_NEW, X, Y, field, likelihood_field
from _large import Watched
from _painting import picture, regions
from numpy.testing import assert_array_equal

from sklearn_dtf import DecisionTreeField, ImageFeatures
from sklearn_dtf._model import tiling
from sklearn_dtf.datasets import make_shapes

TRUTH = np.array([regions((64, 64), seed, sigma=6) for seed in range(14)])
IMAGES = picture(TRUTH, noise=110)
NEW = IMAGES[10:], TRUTH[10:]


def staged(**params):
    quick = {"n_estimators": 8, "max_samples": 12_000, "offsets": [], "stride": 1}
    return DecisionTreeField(**{"random_state": 0, **quick, **params})


@cache
def with_stages(n_stages):
    model = staged(n_stages=n_stages)
    return model, model.fit_transform(IMAGES[:10], TRUTH[:10])


def test_each_stage_is_kept_and_adds_weights():
    models = [with_stages(n)[0] for n in (1, 2)]
    assert [model.n_stages_ for model in models] == [1, 2]
    assert models[0].n_weights_ < models[1].n_weights_
    assert min(model.score(*NEW) for model in models) > 0.8


def test_a_second_stage_pools_what_the_first_has_found():
    """One noisy channel shows the class. Others take up the principal components, so that no
    feature map smooths it."""
    rng = np.random.default_rng(0)
    y = np.array([regions((64, 64), seed, 2, sigma=2) for seed in range(12)])
    others = rng.normal(size=(*y.shape, 3)).repeat(3, axis=-1)
    images = np.concatenate([rng.normal(y, 0.7)[..., None], others], axis=-1)
    models = [staged(n_stages=n, n_estimators=1, max_depth=1) for n in (1, 2)]
    errors = [1 - m.fit(images[:9], y[:9]).score(images[9:], y[9:]) for m in models]
    assert errors[1] < 0.8 * errors[0]


def test_the_number_of_stages_is_chosen_where_labels_are_many():
    model = staged().fit(IMAGES[:10], TRUTH[:10])
    assert 1 <= model.n_stages_ <= 3
    assert model.score(*NEW) > max(with_stages(n)[0].score(*NEW) for n in (1, 2)) - 0.015
    assert field().fit(X, Y).n_stages_ == 1


def test_held_out_marginals_and_the_validation_score_tell_what_new_images_get():
    model, held_out = with_stages(2)
    actual, marginals = model.score(*NEW), model.predict_proba(NEW[0])
    assert np.mean(held_out.argmax(axis=-1) == TRUTH[:10]) == pytest.approx(actual, abs=0.03)
    assert marginals.max(axis=-1).mean() == pytest.approx(actual, abs=0.03)


def test_stages_do_not_leak_labels_that_are_noise():
    noise = np.random.default_rng(0).integers(2, size=Y.shape)
    held_out = field(n_stages=3, offsets=[]).fit_transform(X, noise)
    assert np.mean(held_out.argmax(axis=-1) == noise) == pytest.approx(0.5, abs=0.05)


def test_threads_change_no_bit():
    model, held_out = with_stages(2)
    threaded = staged(n_stages=2, n_jobs=3)
    assert_array_equal(threaded.fit_transform(IMAGES[:10], TRUTH[:10]), held_out)
    assert_array_equal(threaded.predict_proba(NEW[0][:1]), model.predict_proba(NEW[0][:1]))


def test_stages_are_saved_as_plain_arrays():
    model = with_stages(2)[0]
    saved = skops.io.dumps(model)
    trusted = skops.io.get_untrusted_types(file=None, data=saved)
    assert trusted == ["sklearn_dtf._field.DecisionTreeField"]
    for loaded in (pickle.loads(pickle.dumps(model)), skops.io.loads(saved, trusted)):
        assert_array_equal(loaded.predict_proba(NEW[0]), model.predict_proba(NEW[0]))


def test_tiles_agree_with_the_whole_image(monkeypatch):
    model, image = copy.copy(with_stages(2)[0]), np.hstack(list(IMAGES))
    whole = model.predict([image])[0]
    monkeypatch.setattr(tiling, "TILE_BYTES", 25_000_000)
    tiled = model.predict([watched := Watched(image)])[0]
    assert sum(size > 5000 for size in watched.reads) > 2
    assert np.mean(tiled == whole) >= 0.998


@pytest.mark.parametrize(
    ("shape", "params"),
    [
        ((600,), {}),
        ((10, 24, 24), {"features": ImageFeatures(spacing=(2, 1, 1))}),
        ((48, 48), {"stride": 2, "offsets": "auto"}),
        ((48, 48), {"init": field()}),
    ],
    ids=["chain", "volume", "stride", "init"],
)
def test_stages_work_on_every_kind_of_lattice(shape, params):
    y = np.array([regions(shape, seed, sigma=6) for seed in range(5)])
    images = np.ma.array(picture(y, noise=40), mask=False)
    images[..., :3, :] = np.ma.masked
    model = staged(n_stages=2, spatial_ndim=len(shape), **params).fit(images[:4], y[:4])
    assert model.n_stages_ == 2
    assert np.mean(model.predict(images[4:]) == y[4:]) > 0.85


def test_what_has_no_stages_has_one_or_says_so():
    assert likelihood_field().fit(X, Y).n_stages_ == 1
    assert field(n_stages=3).fit(X_NEW.reshape(-1, 3), Y_NEW.ravel()).n_stages_ == 1
    for params in ({"objective": "pseudolikelihood"}, {"decoder": "trws"}):
        with pytest.raises(ValueError, match="Only objective='marginal' has stages"):
            field(n_stages=2, **params).fit(X, Y)


def test_boosting_ends_when_held_out_labels_gain_no_more():
    X, y = make_shapes(8, shape=(96, 96), noise=0.3, random_state=0)
    model = DecisionTreeField(5000, stride=2, offsets=[], n_stages=1, random_state=0).fit(X, y)
    assert model.n_estimators_ < 1000


def coarse_brightness(image):
    return np.atleast_3d(image)[::4, ::4].mean(axis=-1)


def test_an_extractor_of_few_features_leaves_the_maps_of_marginals_in_place():
    model = staged(n_stages=2, features=ImageFeatures(extractor=coarse_brightness))
    model.fit(IMAGES[:10], TRUTH[:10])
    believed = model.predict_proba(NEW[0]).max(axis=-1).mean()
    assert model.score(*NEW) > with_stages(2)[0].score(*NEW) - 0.02
    assert believed == pytest.approx(np.mean(model.predict(NEW[0]) == NEW[1]), abs=0.03)
