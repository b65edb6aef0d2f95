"""No class is lost to the stride or to the memory budget, and a useless fit says so."""

import numpy as np
import pytest
from _painting import iou, paint, picture, regions, stroke_field

from sklearn_dtf._fit import loading


def with_rare_class(kind, seed, side=120):
    """Return two wide classes, and a third that lies off every coarser lattice's points."""
    rng, truth = np.random.default_rng(seed), np.indices((side, side))[1] // (side // 2)
    if kind == "line":
        truth[2 * rng.integers(side // 2) + seed % 2, 20:-20] = 2
    else:
        truth[tuple(rng.integers(side, size=(2, 60)))] = 2
    return truth


@pytest.mark.parametrize("kind", ["line", "single pixels"])
def test_a_thin_class_keeps_a_stride_that_shows_it(kind):
    y = [with_rare_class(kind, seed) for seed in range(3)]
    X = [picture(truth, 8) for truth in y]
    model = stroke_field(n_estimators=16, max_samples=8000, offsets=[]).fit(X[:2], y[:2])
    assert iou(model.predict(X[2:])[0] == 2, y[2] == 2) > 0.8


def test_wide_classes_whose_boundaries_drown_in_noise_get_a_coarse_stride():
    y = [regions((128, 128), seed, sigma=25) for seed in range(2)]
    model = stroke_field(n_estimators=16, max_samples=4000, offsets=[])
    assert model.fit([picture(truth, noise=150) for truth in y], y).stride_ > 1


@pytest.mark.filterwarnings("error")
def test_a_stroke_on_a_thin_line_in_a_large_image_finds_the_line():
    truth = with_rare_class("line", 0, side=300)
    image, painted = picture(truth, 8), paint(np.indices(truth.shape)[1] // 150, 6, 30)
    painted[truth == 2] = np.where(np.arange(260) < 100, 2, -1)
    labels = stroke_field().fit([image], [painted]).predict([image])[0]
    assert np.mean(labels[truth == 2] == 2) > 0.8
    assert np.mean(labels == truth) > 0.95


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("rare_image", [0, 11, 23])
def test_a_class_in_one_image_is_learned_although_few_images_fit_in_memory(rare_image, monkeypatch):
    monkeypatch.setattr(loading, "MIN_BYTES", 0)
    y = np.array([regions((48, 48), seed, 2) for seed in range(24)])
    y[rare_image, 10:26, 10:26] = 2
    kept, choose = [], loading.choose_tiles
    monkeypatch.setattr(
        loading, "choose_tiles", lambda *args: (kept.append(len(args[1])), choose(*args))[1]
    )
    model = stroke_field(n_estimators=16, max_samples=1500, offsets=[]).fit(picture(y), y)
    assert 0 < max(kept) < 8
    new = y[rare_image, ::-1]
    assert iou(model.predict([picture(new, seed=1)])[0] == 2, new == 2) > 0.7


def test_a_class_that_lies_only_where_there_is_no_data_is_named():
    truth = regions((48, 48))
    image = np.ma.array(picture(truth), mask=np.dstack([truth == 2] * 3))
    with pytest.warns(UserWarning, match=r"classes \[2\] have no cell"):
        stroke_field().fit([image], [paint(truth)])


@pytest.mark.parametrize("style", ["dense", "strokes"])
def test_a_fit_that_learns_nothing_says_so(style):
    truth = (np.random.default_rng(0).random((48, 48)) < 0.3).astype(int)
    labels = truth if style == "dense" else paint(regions((48, 48), n_classes=2))
    with pytest.warns(UserWarning, match="learned nothing"):
        stroke_field(n_estimators=8, offsets=[]).fit([np.zeros((48, 48))], [labels])


def test_clean_images_get_a_stride_that_keeps_their_outlines():
    y = [regions((200, 200), seed, 2, sigma=6) for seed in range(3)]
    X = [picture(truth, noise=12) for truth in y]
    model = stroke_field(n_estimators=8, max_samples=8000, offsets=[]).fit(X[:2], y[:2])
    assert model.stride_ == 1
    assert iou(model.predict(X[2:])[0] == 1, y[2] == 1) > 0.99
