"""The course of a fit: read patches, settle what is ``"auto"``, fit by the objective."""

from dataclasses import replace

import numpy as np

from .._features.integral_features import n_context_planes
from .._learning.marginal_fit import fit_marginal
from .._learning.outcome import Outcome
from .._learning.pseudolikelihood_fit import choose_priors, fit_pseudolikelihood, settle_structure
from .._learning.settings import Settings
from .._learning.unary_fit import UnaryFit, choose_sigma, choose_symmetries, fit_unary, settle_trees
from .._model.probabilities import mean_log_loss, softmin
from .._training_set.inputs import Source
from .._training_set.training_set import Data, load_data
from .roughness import is_rough
from .upsampler_search import choose_upsampler

STRIDE_SHARE = 0.6
"""The stride's own mistakes may be at most this share of the model's."""
POSITION_LEAD = 1.03
"""Position also lets trees memorise a sequence of similar images, so it must clearly help."""
PSEUDOLIKELIHOOD_LEAD = 0.6
"""The pilot of the marginal objective has no pairwise terms, so it must be beaten clearly."""


def fit_field(source: Source, given: Settings, refines: bool) -> tuple[Data, Outcome]:
    """Fit a field; ``refines`` says that the images come with probabilities."""
    has_prior = refines or source.extractor is not None
    n_context = n_context_planes(source.n_classes) if has_prior else 0
    settings = source.settle_features(given)
    data = load_data(source, settings, n_context)
    pilot = None
    if given.objective != "pseudolikelihood" and _needs_pilot(source, given):
        pilot = _pilot(data, settings)
    if pilot is not None and given.stride is None:
        fine = [s for s, loss in source.stride_losses.items() if loss <= STRIDE_SHARE * pilot.error]
        if max(fine) != settings.stride:
            del data, pilot
            settings = source.settle_features(given.fill(stride=max(fine)))
            data = load_data(source, settings, n_context)
            pilot = _pilot(data, settings)
    joined = settings.scopes is None or len(settings.scopes) > 0
    if pilot is not None and settings.objective is None and joined and is_rough(data):
        settings = _try_pseudolikelihood(data, settings, pilot)

    if settings.objective == "pseudolikelihood":
        outcome = fit_pseudolikelihood(data, settings)
    else:
        if pilot is not None and given.position is None and settings.position:
            without = _pilot(replace(data, position=False), settings)
            if without.boosted.loss < POSITION_LEAD * pilot.boosted.loss:
                data.position, pilot, settings = False, without, replace(settings, position=False)
        if pilot is not None and settings.symmetries is None:
            settings = settings.fill(symmetries=choose_symmetries(data, pilot))
        settings = settle_trees(data, settings.fill(objective="marginal", symmetries=(0,)))
        if pilot is not None and settings.unary_sigma is None:
            settings = settings.fill(unary_sigma=choose_sigma(data, settings, pilot))
        outcome = fit_marginal(data, settings)
        upsampler = outcome.settings.upsampler or choose_upsampler(data, outcome.held_out)
        field = replace(outcome.field, upsampler=upsampler)
        outcome = Outcome(field, outcome.settings.fill(upsampler=upsampler), outcome.held_out)
    return data, outcome


def _needs_pilot(source: Source, given: Settings) -> bool:
    open_choices = (given.objective, given.stride, given.symmetries, given.unary_sigma)
    return source.n_classes > 1 and None in open_choices


def _pilot(data: Data, settings: Settings) -> UnaryFit:
    plain = replace(settings, symmetries=(0,))
    pilot = fit_unary(data, settle_trees(data, plain), pilot=True)
    data.source.progress.say(
        f"pilot at stride {settings.stride}: held-out loss {pilot.boosted.loss:.3f}, "
        f"mean class error {pilot.error:.3f}"
    )
    return pilot


def _try_pseudolikelihood(data: Data, settings: Settings, pilot: UnaryFit) -> Settings:
    trial = settle_structure(data, settings.fill(objective="pseudolikelihood"))
    trial, loss = choose_priors(data, trial)
    held_out = pilot.sample.folds == data.folds[0]
    labels = pilot.sample.labels[held_out]
    shift = np.log(pilot.sample.emphasis / data.source.class_factors)
    weights = pilot.sample.weights[held_out] * np.exp(-shift)[labels]
    probabilities = softmin(pilot.boosted.energies[held_out] + shift)
    rival = mean_log_loss(probabilities, labels, weights) if weights.any() else 0.0
    data.source.progress.say(f"held-out loss {loss:.4f} by pseudo-likelihood, {rival:.4f} without")
    return trial if loss < PSEUDOLIKELIHOOD_LEAD * rival else settings
