"""Few labels: from one click for each class to many strokes, and corrections."""

import numpy as np
import pytest
from _painting import paint, picture, regions, smooth_noise, stroke_field
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import ndimage
from sklearn.ensemble import RandomForestClassifier

from sklearn_dtf._fit import settings as fit_settings

TRUTH = regions((96, 96))


def score_of_forest(image, painted, truth):
    forest = RandomForestClassifier(30, random_state=0)
    forest.fit(image[painted >= 0], painted[painted >= 0])
    return forest.score(image.reshape(-1, 3), truth.ravel())


@pytest.mark.parametrize("style", ["strokes", "points"])
@pytest.mark.parametrize("many_blocks", [1, 10**6], ids=["many", "few"])
def test_both_recipes_learn_and_give_held_out_marginals(many_blocks, style, monkeypatch):
    monkeypatch.setattr(fit_settings, "MANY_BLOCKS", many_blocks)
    chosen = np.random.default_rng(0).random(TRUTH.shape) < 0.04
    painted = paint(TRUTH, 10) if style == "strokes" else np.where(chosen, TRUTH, -1)
    model, new = stroke_field(n_estimators=24), regions((64, 64), seed=1)
    held_out = model.fit_transform([picture(TRUTH)], [painted])[0]
    assert model.label_style_ == style
    assert np.mean(held_out.argmax(axis=-1) == TRUTH) > 0.85
    assert model.score([picture(new)], [new]) > 0.85
    assert 0 < model.n_estimators_ <= 24


@pytest.mark.filterwarnings("error")
@settings(max_examples=8)
@given(st.integers(0, 1000), st.sampled_from([(64, 64), (16, 24, 24)]), st.integers(2, 4))
def test_one_click_for_each_class_is_obeyed_and_reaches_beyond_itself(seed, shape, n_classes):
    truth = regions(shape, seed, n_classes)
    image, painted = picture(truth, noise=8), paint(truth, 1, 1, seed)
    assert (painted >= 0).sum() == n_classes
    model = stroke_field(spatial_ndim=len(shape), random_state=seed).fit([image], [painted])
    labels = model.predict([image])[0]
    assert (labels == painted)[painted >= 0].all()
    assert all(np.mean(labels[truth == label] == label) > 0.05 for label in range(n_classes))


@pytest.mark.parametrize("shape", [(64, 64), (16, 24, 24)], ids=["image", "volume"])
def test_one_click_for_each_class_is_about_as_good_as_a_forest(shape):
    leads = []
    for seed in range(4):
        truth = regions(shape, seed, 2 + seed % 2)
        image, painted = picture(truth, noise=8), paint(truth, 1, 1, seed)
        model = stroke_field(spatial_ndim=len(shape), random_state=seed).fit([image], [painted])
        leads.append(model.score([image], [truth]) - score_of_forest(image, painted, truth))
    assert np.mean(leads) > -0.07


def test_strokes_beat_a_forest_on_the_colours_of_a_noisy_picture():
    image, painted = picture(TRUTH, noise=60), paint(TRUTH, 6)
    peer = score_of_forest(image, painted, TRUTH)
    assert stroke_field().fit([image], [painted]).score([image], [TRUTH]) > peer + 0.1


def test_strokes_tell_textures_of_one_colour_apart_in_any_direction():
    rng, (rows, columns) = np.random.default_rng(0), np.indices((96, 96))
    truth = (columns >= 48).astype(int)

    def image(angle):
        stripes = np.sin(0.8 * (np.cos(angle) * rows + np.sin(angle) * columns)) * 2**0.5
        return np.where(truth, stripes, rng.normal(size=truth.shape))

    model = stroke_field().fit([image(0)], [paint(truth, 4)])
    assert model.score([image(0)], [truth]) > 0.9
    assert model.score([image(0.8), image(np.pi / 2)], [truth] * 2) > 0.8


def hard_picture(seed):
    """Return a picture whose colours drift so far that a few strokes leave mistakes."""
    drift = smooth_noise(np.random.default_rng(seed), (*TRUTH.shape, 3), (10, 10, 0))
    return picture(TRUTH, 30, seed) + 45 * drift


@pytest.mark.parametrize("warm_start", [False, True])
@pytest.mark.parametrize("seed", range(3))
def test_after_a_refit_painted_pixels_come_out_as_painted(seed, warm_start):
    image, painted = hard_picture(seed), paint(TRUTH, 2, seed=seed)
    model = stroke_field(warm_start=warm_start)
    first = model.fit([image], [painted]).predict([image])[0]
    more = paint(TRUTH, 25, seed=9)
    corrections = (more >= 0) & (more != first)
    assert corrections.sum() > 15
    painted[corrections] = more[corrections]
    labels = model.fit([image], [painted]).predict([image])[0]
    assert np.mean((labels == painted)[painted >= 0]) >= 0.98
    assert np.mean(labels == TRUTH) > score_of_forest(image, painted, TRUTH)


def test_a_stroke_that_agrees_with_the_map_changes_little_of_it():
    image, painted = picture(TRUTH, noise=40), paint(TRUTH, 8)
    first, changes = stroke_field().fit([image], [painted]).predict([image])[0], []
    for label in range(3):
        free = ndimage.binary_erosion(label == TRUTH) & (painted < 0)
        strokes = ((paint(first, 1, seed=seed) == label) & free for seed in range(1, 20))
        stroke = next(stroke for stroke in strokes if stroke.any())
        labels = stroke_field().fit([image], [np.where(stroke, label, painted)]).predict([image])
        changes.append(np.mean(labels[0] != first))
    assert np.mean(changes) < 0.01
