"""What the pseudo-likelihood's search settles."""

from sklearn_dtf import DecisionTreeField
from sklearn_dtf.datasets import make_snakes


def test_an_mrf_finds_a_prior_between_no_effect_and_collapse():
    X, y = make_snakes(200, random_state=0)
    common = {"objective": "pseudolikelihood", "inference": "bp", "random_state": 0}
    unary = DecisionTreeField(offsets=[], **common).fit(X[:100], y[:100])
    mrf = DecisionTreeField(pairwise_depth=0, **common).fit(X[:100], y[:100])
    assert 0.1 < mrf.pairwise_sigma_ < 2
    assert mrf.score(X[100:], y[100:]) > unary.score(X[100:], y[100:])


def test_given_priors_do_not_bring_textures_to_labels_that_are_not_regions(monkeypatch):
    X, y = make_snakes(20, random_state=0)
    given = {"unary_sigma": 0.3, "pairwise_sigma": 1.0, "inference": "bp"}
    model = DecisionTreeField(2, objective="pseudolikelihood", random_state=0, **given).fit(X, y)
    field = model._labeller().field
    names = field.featurizer.channels.names
    kinds = {names[feature_map].kind for feature_map in field.unary.forest.tests[:, 0]}
    assert kinds <= {"channel", "component"}


def test_labels_that_are_not_regions_get_the_papers_objective():
    X, y = make_snakes(20, random_state=0)
    assert DecisionTreeField(2, random_state=0).fit(X, y).objective_ == "pseudolikelihood"
    assert DecisionTreeField(2, random_state=0).fit(X, [m > 0 for m in y]).objective_ == "marginal"
