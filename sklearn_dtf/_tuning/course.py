"""The course of a fit: read patches, settle what is ``"auto"``, fit by the objective."""

from dataclasses import replace

import numpy as np

from .._features.context import Context
from .._learning.unary_fit import UnaryFit
from .._model.probabilities import mean_log_loss, softmin
from .._runtime.run import Run
from .._training_set.inputs import Inputs
from .bench import Bench, Outcome
from .likelihood_course import choose_priors, fit_pseudolikelihood, settle_structure
from .loading import Loader
from .marginal_course import fit_marginal
from .roughness import is_rough
from .settings import Settings
from .unary_course import choose_sigma, choose_symmetries, run_pilot, settle_trees
from .upsampler_search import choose_upsampler

STRIDE_SHARE = 0.6
"""The stride's own mistakes may be at most this share of the model's."""
POSITION_LEAD = 1.03
"""Position also lets trees memorise a sequence of similar images, so it must clearly help."""
PSEUDOLIKELIHOOD_LEAD = 0.6
"""The pilot of the marginal objective has no pairwise terms, so it must be beaten clearly."""


def fit_field(
    inputs: Inputs, given: Settings, refines: bool, held_out: bool, seed: int, run: Run
) -> tuple[Bench, Outcome]:
    """Fit a field. ``refines`` says that the images come with probabilities, ``held_out`` that
    held-out marginals are wanted; ``seed`` is the pilots'."""
    loader = Loader(inputs, given, run)
    context = Context(inputs.n_classes) if refines or loader.extractor is not None else None
    settings = loader.settle(given)
    bench = Bench(loader.load(settings, context), loader.preset, run)
    pilot = None
    is_open = None in (given.objective, given.stride, given.symmetries, given.unary_sigma)
    if given.objective != "pseudolikelihood" and inputs.n_classes > 1 and is_open:
        pilot = run_pilot(bench, settings, seed)
    if pilot is not None and given.stride is None:
        fine = [s for s, loss in loader.strides.items() if loss <= STRIDE_SHARE * pilot.error]
        if max(fine) != settings.stride:
            del bench, pilot
            settings = loader.settle(given.fill(stride=max(fine)))
            bench = Bench(loader.load(settings, context), loader.preset, run)
            pilot = run_pilot(bench, settings, seed)
    joined = settings.scopes is None or len(settings.scopes) > 0
    if pilot is not None and settings.objective is None and joined and is_rough(bench):
        settings = _try_pseudolikelihood(bench, settings, pilot)
    if settings.objective == "pseudolikelihood":
        return bench, fit_pseudolikelihood(bench, settings, held_out)

    if pilot is not None and given.position is None and settings.position:
        without = run_pilot(bench, replace(settings, position=False), seed)
        if without.boosted.loss < POSITION_LEAD * pilot.boosted.loss:
            pilot, settings = without, replace(settings, position=False)
    if pilot is not None and settings.symmetries is None:
        settings = settings.fill(symmetries=choose_symmetries(bench, pilot))
    settings = settle_trees(bench, settings.fill(objective="marginal", symmetries=(0,)))
    if pilot is not None and settings.unary_sigma is None:
        settings = settings.fill(unary_sigma=choose_sigma(bench, settings, pilot, seed))
    outcome = fit_marginal(bench, settings)
    assert outcome.held_out is not None
    upsampler = outcome.settings.upsampler or choose_upsampler(inputs, bench, outcome.held_out)
    field = replace(outcome.field, upsampler=upsampler)
    return bench, Outcome(field, outcome.settings.fill(upsampler=upsampler), outcome.held_out)


def _try_pseudolikelihood(bench: Bench, settings: Settings, pilot: UnaryFit) -> Settings:
    trial = settle_structure(bench, settings.fill(objective="pseudolikelihood"))
    trial, loss = choose_priors(bench, trial)
    held_out = pilot.sample.folds == bench.data.folds[0]
    labels = pilot.sample.labels[held_out]
    shift = np.log(pilot.sample.emphasis / bench.data.class_factors)
    weights = pilot.sample.weights[held_out] * np.exp(-shift)[labels]
    probabilities = softmin(pilot.boosted.energies[held_out] + shift)
    rival = mean_log_loss(probabilities, labels, weights) if weights.any() else 0.0
    bench.run.progress.say(f"held-out loss {loss:.4f} by pseudo-likelihood, {rival:.4f} without")
    return trial if loss < PSEUDOLIKELIHOOD_LEAD * rival else settings
