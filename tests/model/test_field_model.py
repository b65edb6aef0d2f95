"""The field's objectives, inference and decoders, as the estimator offers them."""

import itertools
from functools import cache

import numpy as np
import pytest
from _estimators import FOUR, X_NEW, Y_NEW, X, Y, field, fitted, likelihood_field, scenes
from numpy.testing import assert_allclose, assert_array_equal

from sklearn_dtf import DecisionTreeField, ImageFeatures

CORNER = ((0, 1), (1, 0))


@pytest.mark.parametrize(
    ("make", "inference"),
    [(field, "mean_field"), (field, "bp")]
    + [(likelihood_field, inference) for inference in ("mean_field", "bp", "gibbs")],
)
def test_every_inference_with_every_decoder(make, inference):
    model = make(inference=inference, stride=2).fit(X, Y)
    assert model.inference_ == inference
    marginals, known = model.predict_proba(X_NEW), np.ma.masked_not_equal(Y_NEW[::-1], 1)
    for decoder in ("mpm", "trws", "annealing"):
        model.set_params(decoder=decoder)
        assert model.score(X_NEW, Y_NEW) > 0.85
        assert_array_equal(model.predict(X_NEW[1:]), model.predict(X_NEW)[1:])
        assert (model.predict(X_NEW, known=known)[~known.mask] == 1).all()
        assert_array_equal(model.predict_proba(X_NEW), marginals)


@pytest.mark.parametrize(
    "params", [{"inference": "gibbs"}, {"decoder": "trws"}, {"offsets": [CORNER]}], ids=str
)
def test_what_needs_a_joint_distribution_is_fitted_by_pseudolikelihood(params):
    model = likelihood_field(objective="auto", **params).fit(X[:2], Y[:2])
    assert model.objective_ == "pseudolikelihood"


@pytest.mark.parametrize(
    "params",
    [
        {"objective": "marginal", "inference": "gibbs"},
        {"objective": "marginal", "offsets": [CORNER]},
        {"inference": "bp", "offsets": [CORNER]},
        {"decoder": "trws", "offsets": [CORNER]},
    ],
    ids=str,
)
def test_what_cannot_be_combined_says_what_can(params):
    with pytest.raises(
        ValueError, match=r"[uU]se (objective='pseudolikelihood'|inference='gibbs')"
    ):
        field(**params).fit(X, Y)


def test_too_many_weights_are_refused_with_the_count():
    window = tuple(itertools.product(range(4), range(4)))[1:]
    with pytest.raises(ValueError, match=r"\d+,\d{3},\d{3} weights"):
        field(offsets=[window]).fit(X, Y)


def test_every_choice_is_a_fitted_attribute_that_can_be_passed_back(capsys):
    model = DecisionTreeField(12, random_state=0, verbose=1).fit(X, Y)
    printed = capsys.readouterr().out
    names = [name for name, value in model.get_params().items() if value == "auto"]
    chosen = {name: getattr(model, f"{name}_") for name in names if name != "max_features"}
    assert len(chosen) >= 10
    assert all(value not in (None, "auto") for value in chosen.values())
    assert all(f"{name}_ = " in printed for name in chosen if name != "spatial_ndim")
    assert DecisionTreeField(12, random_state=0, **chosen).fit(X, Y).score(X_NEW, Y_NEW) > 0.9


def test_offsets_give_the_unary_model_the_mrf_and_the_field():
    unary = field(offsets=[]).fit(X, Y)
    mrf, full = (field(pairwise_depth=depth).fit(X, Y) for depth in (0, 2))
    assert (unary.offsets_, mrf.offsets_, mrf.stride_) == ([], FOUR, 1)
    known = np.ma.array(Y_NEW, mask=np.broadcast_to(np.arange(24) % 2, Y_NEW.shape))
    for model, spreads in ((unary, False), (mrf, True), (full, True)):
        change = model.predict_proba(X_NEW, known=known) - model.predict_proba(X_NEW)
        assert change[known.mask].any() == spreads


def test_feature_importances_find_the_channel():
    noise = np.random.default_rng(0).integers(256, size=X.shape)
    images = np.stack([noise[..., 0], X[..., 0], noise[..., 1]], axis=-1)
    importances = field().fit(images, Y == 2).feature_importances_
    assert importances.sum() == pytest.approx(1)
    assert importances.argmax() == 1


TINY = {
    "image": ((12, 12), (2, 3), FOUR, "gibbs"),
    "order 3": ((12, 12), (2, 3), [(0, 1), CORNER], "gibbs"),
    "chain": ((60,), (6,), [1], "bp"),
    "volume": ((6, 6, 6), (2, 2, 2), [(0, 0, 1), (0, 1, 0), (1, 0, 0)], "gibbs"),
}


@cache
def enumerated(case):
    """Return a field, an image small enough to try every labeling, and those with energies."""
    shape, tiny, offsets, inference = TINY[case]
    images, labels = scenes(3, shape, noise=120)
    params = {"spatial_ndim": len(shape), "inference": inference, "offsets": offsets}
    model = likelihood_field(unary_sigma=0.1, **params).fit(images, labels > 0)
    image = images[0][tuple(map(slice, tiny))]
    labelings = np.reshape(
        list(itertools.product([False, True], repeat=np.prod(tiny))), (-1, *tiny)
    )
    return model, image, labelings, model.energy([image] * len(labelings), labelings)


@pytest.mark.parametrize("case", TINY)
@pytest.mark.parametrize("with_known", [False, True])
def test_against_enumeration(case, with_known):
    model, image, labelings, energies = enumerated(case)
    known = np.ma.masked_all(labelings.shape[1:], bool)
    if with_known:
        known.flat[1] = not labelings[energies.argmin()].flat[1]
        agree = labelings.reshape(len(labelings), -1)[:, 1] == known.flat[1]
        labelings, energies = labelings[agree], energies[agree]
    exact = np.average(labelings, axis=0, weights=np.exp(energies.min() - energies))
    marginals = model.predict_proba([image], known=[known])[0]
    assert_allclose(marginals[..., 1], exact, atol=1e-3 if case == "chain" else 0.08)
    samples = model.sample([image], 600, known=[known])[0]
    assert_allclose(samples.mean(axis=0), exact, atol=0.1)
    for decoder in ["annealing"] if case == "order 3" else ["annealing", "trws"]:
        best = model.set_params(decoder=decoder).predict([image], known=[known])
        assert model.energy([image], best)[0] == pytest.approx(energies.min(), abs=1e-3)
    if case == "order 3":
        with pytest.raises(ValueError, match=r"(?i)annealing"):
            model.energy_bound([image])
    else:
        bound = model.energy_bound([image], known=[known])[0]
        assert energies.min() - 0.1 < bound < energies.min() + 1e-3


@pytest.mark.parametrize("stride", [1, 2])
def test_the_bound_is_tight_also_without_data_in_places(stride):
    model = likelihood_field(decoder="trws", stride=stride).fit(X, Y)
    images = np.ma.array(X_NEW, copy=True)
    images[:, 4:12, 4:20] = np.ma.masked
    bound, truth = model.energy_bound(images), model.energy(images, Y_NEW)
    assert (bound < truth + 1e-3).all()
    assert_allclose(truth, model.energy(images, np.ma.array(Y_NEW, mask=images.mask[..., 0])))
    if stride == 1:
        assert_allclose(model.energy(images, model.predict(images)), bound, atol=1)


def test_samples_have_the_form_of_the_batch_and_follow_the_seed():
    model = likelihood_field(stride=2).fit(X, np.array(["a", "b", "c"])[Y])
    samples = model.sample(X_NEW, 3, random_state=1)
    assert samples.shape == (2, 3, 20, 24)
    assert set(samples.ravel()) == {"a", "b", "c"}
    assert_array_equal(model.set_params(n_jobs=2).sample(list(X_NEW), 3, random_state=1), samples)
    assert (model.sample(X_NEW, 3, random_state=2) != samples).any()
    assert (samples[:, 0] != samples[:, 1]).any()
    hidden = np.ma.masked_greater(X_NEW, 220)
    assert_array_equal(model.sample(hidden, 2).mask[:, 1], hidden.mask.any(axis=-1))
    with pytest.raises(ValueError, match="n_samples"):
        model.sample(X_NEW, 0)


def test_whole_lattices_have_a_limit():
    huge = np.broadcast_to(np.uint8(0), (5000, 5000, 3))
    with pytest.raises(ValueError, match="25,000,000 lattice cells"):
        fitted(field).sample([huge])


@pytest.mark.parametrize("objective", ["marginal", "pseudolikelihood"])
@pytest.mark.parametrize(("shape", "spacing"), [((150,), None), ((6, 14, 16), (4, 1, 1))])
def test_chains_and_volumes(shape, spacing, objective):
    images, labels = scenes(5, shape)
    model = field(
        n_estimators=12 if objective == "marginal" else 3,
        max_features=None,
        offsets="auto",
        objective=objective,
        spatial_ndim=len(shape),
        stride=2,
        features=ImageFeatures(spacing=spacing),
    ).fit(images[:4], labels[:4])
    assert model.score(images[4:], labels[4:]) > 0.85
    assert all(len(offset) == len(shape) for offset in model.offsets_)


def test_thick_slices_are_not_merged_by_the_stride():
    labels = np.broadcast_to(
        np.random.default_rng(0).integers(2, size=(2, 12, 1, 1)), (2, 12, 8, 8)
    )
    model = field(offsets=[], spatial_ndim=3, stride=4, features=ImageFeatures(spacing=(4, 1, 1)))
    assert model.fit(labels[:1], labels[:1]).score(labels[1:], labels[1:]) == 1
    with pytest.raises(ValueError, match="spacing must be 3 positive"):
        model.set_params(features__spacing=(1, 1)).fit(labels, labels)


def test_labels_follow_edges_between_lattice_points():
    images, labels = scenes(6, (42, 46), noise=5)
    assert field(stride=4).fit(images[:4], labels[:4]).score(images[4:], labels[4:]) > 0.98
