"""Learners on top of one another: their weights, and what they may do to given energies."""

from dataclasses import dataclass, replace

import numpy as np
import pytest
from _painting import paint, picture, regions, stroke_field

from sklearn_dtf._graph.unary import Unary
from sklearn_dtf._learning.learner import WEIGHTS, Term
from sklearn_dtf._training_set import situation
from sklearn_dtf._tuning import fit

TRUTH = np.array([regions((48, 48), seed) for seed in range(8)])
IMAGES = picture(TRUTH, noise=60)


@dataclass(frozen=True)
class Favours:
    """A learner that lowers the energy of the first class."""

    by: float

    def fit(self, data, base, run):
        return lambda fold: Unary.without_trees(1.0, -self.by * np.eye(data.n_classes)[0])


def with_term(monkeypatch, term):
    recipe_of = fit.marginal_recipe

    def longer(*arguments):
        recipe = recipe_of(*arguments)
        return replace(recipe, terms=(*recipe.terms[:-1], term, recipe.terms[-1]))

    monkeypatch.setattr(fit, "marginal_recipe", longer)


def test_a_new_learner_is_one_line_of_a_recipe(monkeypatch):
    with_term(monkeypatch, Term(Favours(30)))
    points = np.where(np.random.default_rng(0).random(TRUTH[0].shape) < 0.03, TRUTH[0], -1)
    with pytest.warns(UserWarning, match="learned nothing"):
        assert not stroke_field().fit(IMAGES[:1], [points]).predict(IMAGES[1:2]).any()


def test_a_learner_that_harms_held_out_labels_is_left_out(monkeypatch, capsys):
    with_term(monkeypatch, Term(Favours(30), 1.0, WEIGHTS))
    model = stroke_field(n_estimators=4, offsets=[], verbose=1).fit(IMAGES[:4], TRUTH[:4])
    assert "Favours: weight 0.00" in capsys.readouterr().out
    assert model.score(IMAGES[4:], TRUTH[4:]) > 0.85


def test_more_labels_never_do_much_worse_than_fewer(monkeypatch):
    monkeypatch.setattr(situation, "FEW_BLOCKS", 60)
    monkeypatch.setattr(situation, "MANY_BLOCKS", 130)
    labellings = [[paint(truth, n) for truth in TRUTH[:4]] for n in (1, 2, 3, 5, 10, 40)]
    scores, amounts = [], []
    for labels in [*labellings, TRUTH[:4]]:
        model = stroke_field(n_estimators=32, max_samples=5000).fit(IMAGES[:4], labels)
        scores.append(model.score(IMAGES[4:], TRUTH[4:]))
        amounts.append(situation.Situation(**model._state["situation"]).amount)
    assert (amounts[0], amounts[-1]) == (0, 1)
    assert any(0 < amount < 1 for amount in amounts)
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
