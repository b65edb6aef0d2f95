"""What the pseudo-likelihood's search settles."""

from sklearn_dtf import DecisionTreeField
from sklearn_dtf._tuning import likelihood_search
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
    grow, textures = likelihood_search._grow, []

    def noting(data, settings, sample, run):
        textures.append(settings.textures)
        return grow(data, settings, sample, run)

    monkeypatch.setattr(likelihood_search, "_grow", noting)
    given = {"unary_sigma": 0.3, "pairwise_sigma": 1.0, "inference": "bp"}
    DecisionTreeField(2, objective="pseudolikelihood", random_state=0, **given).fit(X, y)
    assert textures == [False]
