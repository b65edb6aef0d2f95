"""What the field can be trained from: other models, weights, strokes and extractors."""

import numpy as np
import pytest
from _estimators import (
    X_NEW,
    Y_NEW,
    X,
    Y,
    accuracy,
    classifier,
    coarse_colours,
    field,
    fitted,
    likelihood_field,
    scenes,
    with_rule,
)
from numpy.testing import assert_allclose, assert_array_equal
from scipy import ndimage
from sklearn.frozen import FrozenEstimator
from sklearn.tree import DecisionTreeClassifier

from sklearn_dtf import DecisionTreeField, ImageFeatures

both_objectives = pytest.mark.parametrize("make", [field, likelihood_field])


def blind(labels, seed=0):
    """Return images that say nothing, with noisy probabilities of the labels as last channels."""
    rng = np.random.default_rng(seed)
    odds = np.exp(1.5 * np.eye(3)[labels] + rng.normal(size=(*labels.shape, 3)))
    return np.concatenate([rng.random((*labels.shape, 1)), odds / odds.sum(-1, keepdims=True)], -1)


@both_objectives
def test_precomputed_probabilities_are_improved(make):
    model, new = make(init="precomputed").fit(blind(Y), Y), blind(Y_NEW, 1)
    assert model.score(new, Y_NEW) > accuracy(new[..., 1:].argmax(axis=-1), Y_NEW) + 0.05
    assert model.feature_importances_[1:].sum() > 0.5
    with pytest.raises(ValueError, match=r"image 0 must be probabilities.*softmax"):
        model.predict(np.log(new))
    with pytest.raises(ValueError, match="dstack"):
        model.fit(X, Y)


@pytest.mark.parametrize("stride", [1, 2])
def test_a_cascade_takes_over_the_settings_for_the_data(stride):
    images, labels = np.moveaxis(X, -1, 1), np.where(np.arange(24) == 0, 9, 2 * Y)
    first = field(stride=3)
    model = field(init=first, stride=stride, ignore_label=9, channel_axis=0)
    assert accuracy(model.fit_transform(images, labels).argmax(axis=-1), Y) > 0.85
    assert model.score(np.moveaxis(X_NEW, -1, 1), 2 * Y_NEW) > 0.85
    assert model.init_.classes_.tolist() == [0, 2, 4]
    assert not hasattr(first, "classes_")


def test_the_field_does_not_trust_an_init_that_memorises():
    noise = np.random.default_rng(0).integers(2, size=Y.shape)
    model = field(init=DecisionTreeClassifier(max_features=5)).fit(X, noise)
    assert model.init_.score(X, noise) > 0.95
    assert model.predict_proba(X_NEW).max(axis=-1).mean() < 0.7


def test_a_frozen_init_is_not_refitted_and_not_shared():
    first = classifier().fit(X_NEW, Y_NEW)
    model = field(init=FrozenEstimator(first)).fit(X, Y)
    assert_array_equal(model.init_.predict_proba(X), first.predict_proba(X))
    marginals = model.predict_proba(X)
    first.fit(X, Y > 0)
    assert_array_equal(model.predict_proba(X), marginals)
    with pytest.raises(ValueError, match="frozen init has the classes"):
        model.fit(X, Y)


@both_objectives
@pytest.mark.parametrize(
    ("params", "share"),
    [
        ({}, 0.25),
        ({"class_weight": "balanced"}, 0.5),
        ({"class_weight": {True: 9}}, 0.75),
        ({"class_prior": [0.4, 0.6]}, 0.6),
        ({"class_prior": {False: 9, True: 1}}, 0.1),
    ],
    ids=str,
)
def test_without_evidence_the_marginals_are_the_weighted_shares(make, params, share):
    labels = np.random.default_rng(0).random(Y.shape) < 0.25
    model = make(offsets=[], **params).fit(np.zeros(Y.shape), labels)
    assert model.predict_proba(np.zeros(Y.shape))[..., 1].mean() == pytest.approx(share, abs=0.04)


@pytest.mark.parametrize("make", [field, likelihood_field, classifier])
def test_a_weight_map_shifts_the_shares(make):
    labels = np.random.default_rng(0).random(Y.shape) < 0.25
    model = make().fit(np.zeros(Y.shape), labels, sample_weight=1 + 2 * labels)
    assert model.predict_proba(np.zeros(Y.shape))[..., 1].mean() == pytest.approx(0.5, abs=0.1)


@pytest.mark.parametrize("make", [field, likelihood_field, classifier])
@pytest.mark.parametrize("max_samples", [1, 400, 0.3])
def test_max_samples(make, max_samples):
    score = make(max_samples=max_samples).fit(X, Y).score(X_NEW, Y_NEW)
    assert score < 0.8 if max_samples == 1 else score > 0.85


SCENE, TRUTH = scenes(2, (48, 48), seed=3)


def strokes(truth, rows):
    """Return some rows of the truth, away from its boundaries."""
    inner = ndimage.minimum_filter(truth, (1, 5, 5)) == ndimage.maximum_filter(truth, (1, 5, 5))
    return np.ma.array(truth, mask=~(inner & np.isin(np.arange(truth.shape[1]), rows)[:, None]))


def one_stroke_a_class(truth):
    painted = np.ma.masked_all_like(truth)
    for label in range(3):
        depth = ndimage.distance_transform_edt(np.pad(truth[0] == label, 1))[1:-1, 1:-1]
        row, column = np.unravel_index(depth.argmax(), depth.shape)
        painted[0, row, column - 4 : column + 5] = label
    return painted


SPARSE = {
    "points": np.ma.array(TRUTH, mask=np.random.default_rng(0).random(TRUTH.shape) > 0.04)[:1],
    "strokes": strokes(TRUTH[:1], range(3, 48, 8)),
    "one stroke a class": one_stroke_a_class(TRUTH[:1]),
}


@pytest.mark.parametrize("labels", SPARSE.values(), ids=SPARSE)
@pytest.mark.parametrize("objective", ["auto", "pseudolikelihood"])
def test_sparse_labels_on_one_image(labels, objective):
    model = with_rule(DecisionTreeField)(objective=objective, random_state=0)
    if labels.count() > 50:
        model[0].set_params(n_estimators=24 if objective == "auto" else 4)
    assert accuracy(model.fit(SCENE[:1], labels).predict(SCENE), TRUTH) > 0.75
    assert model[0].position_ is False


def test_a_warm_start_keeps_the_choices_and_learns_the_new_labels(capsys):
    model = DecisionTreeField(16, warm_start=True, random_state=0, verbose=1)
    painted = SPARSE["strokes"]
    model.fit(SCENE[:1], np.ma.masked_equal(painted, 2))
    assert "held-out" in capsys.readouterr().out
    names = ("stride_", "offsets_", "unary_sigma_", "pairwise_sigma_", "objective_", "reach_")
    before = [getattr(model, name) for name in names]
    assert model.fit(SCENE[:1], painted).score(SCENE, TRUTH) > 0.85
    assert "held-out" not in capsys.readouterr().out
    assert [getattr(model, name) for name in names] == before


@pytest.mark.parametrize(
    "change",
    [{"stride": 2}, {"decoder": "trws"}, {"objective": "marginal"}, {"offsets": [(1, 1)]}],
    ids=str,
)
def test_a_warm_start_yields_to_new_parameters(change):
    model = likelihood_field(offsets=[((0, 1), (1, 0))], warm_start=True).fit(X[:2], Y[:2])
    model.set_params(offsets="auto").set_params(**change).fit(X[:2], Y[:2])
    assert model.score(X_NEW, Y_NEW) > 0.7
    assert all(getattr(model, f"{name}_", value) == value for name, value in change.items())


def test_normalize_undoes_a_drift_of_brightness():
    model = field(features=ImageFeatures(normalize="image")).fit(X, Y)
    assert model.score(X_NEW, Y_NEW) > 0.9
    for drifted in (0.7 * X_NEW + 5, X_NEW / 255):
        assert accuracy(model.predict(drifted), model.predict(X_NEW)) > 0.995


def test_position():
    images, _ = scenes(9, (12, 12), noise=500)
    top = np.broadcast_to(np.arange(12)[:, None] < 5, (9, 12, 12))
    scores = [
        field(offsets=[], features=ImageFeatures(position=position, reach=0))
        .fit(images[:8], top[:8])
        .score(images[8:], top[8:])
        for position in ("auto", False)
    ]
    assert scores[0] > 0.99 > scores[1]
    assert fitted(field).position_ is False


CALLS = []


def counted(image):
    CALLS.append(image.shape)
    return coarse_colours(image)


@pytest.mark.parametrize("make", [field, likelihood_field, classifier])
@pytest.mark.parametrize("method", ["fit", "fit_transform"])
def test_the_extractor_runs_once_an_image(make, method):
    CALLS.clear()
    model = make(features=ImageFeatures(extractor=counted))
    getattr(model, method)(X, Y)
    assert [X.shape[1:]] * len(X) == CALLS
    assert model.score(X_NEW, Y_NEW) > 0.85
    assert len(CALLS) == len(X) + len(X_NEW)


def test_memory_keeps_the_maps_between_fits(tmp_path):
    CALLS.clear()
    features = ImageFeatures(extractor=counted, memory=str(tmp_path))
    field(features=features).fit(X, Y)
    field(features=features, init=classifier(features=features)).fit(X, Y).predict(X)
    assert len(CALLS) == len(X)


def test_the_extractor_tells_what_the_pixels_do_not():
    def parity(image):
        return image[..., :1] % 2

    labels = X[..., 0] % 2
    model = field(features=ImageFeatures(extractor=parity), stride=1).fit(X, labels)
    assert model.score(X_NEW, X_NEW[..., 0] % 2) > 0.99
    with pytest.raises(ValueError, match="gave 2 features, but 1 in fit"):
        model.set_params(features__extractor=coarse_colours).predict(X_NEW)
    with pytest.raises(ValueError, match="fitted with an extractor"):
        model.set_params(features=None).predict(X_NEW)


def test_a_scene_of_many_bands_with_no_data_and_polygons():
    rng = np.random.default_rng(0)
    bands = (rng.normal(size=(3, 60))[TRUTH[0]] + rng.normal(size=(48, 48, 60))) * 300 + 5000
    bands[np.add.outer(range(48), range(48)) < 20] = -9999
    scene = np.ma.masked_equal(np.moveaxis(bands, -1, 0).astype(np.int16), -9999)
    polygons = strokes(TRUTH[:1], [*range(8, 14), *range(30, 36)]).filled(255)
    model = with_rule(field)(channel_axis=0, ignore_label=255).fit([scene], polygons)
    labels = model.predict([scene])[0]
    assert_array_equal(labels.mask, scene.mask[0])
    assert (labels == TRUTH[0]).mean() > 0.9
    assert_allclose(model[0].feature_importances_.sum(), 1)


def test_strokes_survive_a_drift_in_brightness_that_they_did_not_show():
    rng = np.random.default_rng(0)
    truth = np.tile(np.arange(96) % 16 < 6, (96, 1)).astype(int)
    image = 100 + 30 * truth + rng.normal(0, 5, truth.shape)
    painted = np.zeros(truth.shape, bool)
    painted[20:60, [18, 26, 35, 43, 50, 59, 67, 75]] = True
    drifting = image + np.linspace(-25, 25, 96)
    model = DecisionTreeField(random_state=0).fit([drifting], [np.ma.array(truth, mask=~painted)])
    assert model.score([drifting + 25], [truth]) > 0.85
