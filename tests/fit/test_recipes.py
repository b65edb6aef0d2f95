"""Learners on top of one another: their weights, and what they may do to given energies."""

import numpy as np
import pytest
from _painting import paint, picture, regions, stroke_field

from sklearn_dtf._fit import label_map_recipe, settings
from sklearn_dtf._model.unary import Unary

TRUTH = np.array([regions((48, 48), seed) for seed in range(8)])
IMAGES = picture(TRUTH, noise=60)


def test_a_learner_that_harms_held_out_labels_is_left_out(monkeypatch, capsys):
    def favours_one_class(data, settings, run):
        return Unary.without_trees(1.0, -30 * np.eye(data.n_classes)[0])

    monkeypatch.setattr(label_map_recipe, "fit_boosted_trees", favours_one_class)
    model = stroke_field(offsets=[], verbose=1).fit(IMAGES[:4], TRUTH[:4])
    assert "boosted trees: weight 0.00" in capsys.readouterr().out
    assert model.score(IMAGES[4:], TRUTH[4:]) > 0.85


def test_more_labels_never_do_much_worse_than_fewer(monkeypatch):
    monkeypatch.setattr(settings, "MANY_BLOCKS", 100)
    labellings = [[paint(truth, n) for truth in TRUTH[:4]] for n in (1, 2, 3, 5, 10, 40)]
    scores, is_boosted = [], []
    for labels in [*labellings, TRUTH[:4]]:
        model = stroke_field(n_estimators=32, max_samples=5000).fit(IMAGES[:4], labels)
        scores.append(model.score(IMAGES[4:], TRUTH[4:]))
        is_boosted.append(model.max_depth_ == settings.TREE_SIZES["label maps"][1])
    assert (is_boosted[0], is_boosted[-2]) == (False, True)
    assert (scores >= np.maximum.accumulate(scores) - 0.02).all(), scores


def with_network(truth, believed, certainty):
    """Return noise, and the probabilities of a network that finds the labels ``believed``."""
    probabilities = (1 - certainty) / 3 + certainty * np.eye(3)[believed]
    return np.dstack([np.random.default_rng(truth.sum()).normal(truth, 4), probabilities])


@pytest.mark.parametrize("certainty", [0.4, 0.99])
@pytest.mark.parametrize("labels", ["clicks", "strokes", "one class", "where it is wrong"])
def test_few_labels_do_not_throw_away_a_right_network(labels, certainty):
    truth, believed = TRUTH[0], TRUTH[0].copy()
    painted = paint(truth, 2, 9 if labels == "strokes" else 1)
    if labels == "one class":
        painted[painted > 0] = -1
    if labels == "where it is wrong":
        believed[painted >= 0] = (truth[painted >= 0] + 1) % 3
    model = stroke_field(init="precomputed", classes=[0, 1, 2])
    model.fit([with_network(truth, believed, certainty)], [painted])
    assert model.score([with_network(TRUTH[1], TRUTH[1], certainty)], TRUTH[1:2]) > 0.9


def test_many_strokes_overrule_a_wrong_network():
    def image(index):
        return np.dstack([picture(TRUTH[index]), 0.01 + 0.97 * np.eye(3)[TRUTH[index - 1]]])

    model = stroke_field(init="precomputed").fit([*map(image, range(4))], [*map(paint, TRUTH[:4])])
    assert model.score([image(5)], TRUTH[5:6]) > 0.85


@pytest.mark.parametrize("length", [1, 15])
def test_strokes_of_one_class_get_a_message(length):
    painted = np.where(paint(TRUTH[0], 3, length) == 2, 2, -1)
    with pytest.warns(UserWarning, match=r"Only one class, 2, is painted.*background"):
        stroke_field().fit(IMAGES[:1], [painted])


@pytest.mark.parametrize("seed", range(2))
def test_a_few_images_teach_a_clear_rule_between_classes(seed):
    """Two boxes look the same, and the first class always lies above the second."""
    rng, y = np.random.default_rng(seed), np.zeros((5, 24, 16, 12), int)
    for labels, row in zip(y, [4, 2, 3, 2, 4], strict=True):
        labels[row : row + 6, 4:11, 3:9], labels[row + 12 : row + 18, 4:11, 3:9] = 1, 2
    X = rng.normal(100.0 * (y > 0), 5)
    model = stroke_field(n_estimators=8, spatial_ndim=3).fit(X[:4], y[:4])
    assert np.mean((model.predict(X[4:]) == y[4:])[y[4:] > 0]) > 0.9


def test_inference_can_be_changed_on_a_fitted_field():
    model = stroke_field(n_estimators=4, pairwise_sigma=0.5).fit(IMAGES[:2], TRUTH[:2])
    before = model.predict_proba(IMAGES[2:3])
    changed = model.set_params(inference="bp").predict_proba(IMAGES[2:3])
    assert not np.allclose(changed, before, atol=1e-3)
    assert np.mean(changed.argmax(axis=-1) == before.argmax(axis=-1)) > 0.9
    assert np.array_equal(model.set_params(inference="auto").predict_proba(IMAGES[2:3]), before)


@pytest.mark.parametrize("n_strokes", [None, 3])
def test_images_are_normalised_only_if_their_exposure_varies(n_strokes):
    labels = [paint(truth, n_strokes) for truth in TRUTH] if n_strokes else TRUTH
    gains = np.geomspace(0.2, 5, len(TRUTH))[:, None, None, None]
    model = stroke_field(n_estimators=4, offsets=[])
    assert model.fit(picture(TRUTH), labels).normalize_ is None
    assert model.fit(gains * picture(TRUTH), labels).normalize_ == "image"


def test_the_position_is_a_feature_only_if_the_classes_have_their_places():
    model = stroke_field(n_estimators=4, offsets=[])
    assert not model.fit(IMAGES, TRUTH).position_
    bands = np.broadcast_to(np.arange(48)[:, None] // 16, TRUTH.shape)
    assert model.fit(IMAGES, bands).position_
    assert model.score(IMAGES, bands) > 0.95
