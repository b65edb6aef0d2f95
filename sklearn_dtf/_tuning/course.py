"""The course of a fit: read patches, settle what is ``"auto"``, fit by the objective."""

from dataclasses import replace

import numpy as np

from .._graph.probabilities import mean_log_loss, softmin
from .._learning.unary_fit import UnaryFit
from .._runtime.run import Run
from .._training_set.inputs import Inputs
from .bench import Bench, Outcome
from .held_out_score import warn_of_failure
from .lattice_search import choose_lattice
from .likelihood_course import choose_priors, fit_pseudolikelihood, settle_structure
from .loading import Loader
from .marginal_course import fit_marginal
from .roughness import is_rough
from .settings import Settings
from .stage_course import MIN_PIXELS, fit_stages
from .unary_course import choose_sigma, choose_symmetries, run_pilot
from .upsampler_search import choose_upsampler

POSITION_LEAD = 1.03
"""Position also lets trees memorise a sequence of similar images, so it must clearly help."""
PSEUDOLIKELIHOOD_LEAD = 0.6
"""The pilot of the marginal objective has no pairwise terms, so it must be beaten clearly."""


def fit_field(
    inputs: Inputs, given: Settings, refines: bool, held_out: bool, seed: int, run: Run
) -> tuple[Bench, Outcome]:
    """Fit a field. ``refines`` says that the images come with probabilities, ``held_out`` that
    held-out marginals are wanted; ``seed`` is for what must be drawn alike more than once."""
    loader = Loader(inputs, given, run, seed)
    learns = given.objective != "pseudolikelihood" and np.count_nonzero(inputs.summary.counts) > 1
    plenty = inputs.ndim and loader.capacity and inputs.summary.n_labelled >= MIN_PIXELS
    # On the energies of ``init`` or an extractor's head, trees alone do better than after a stage.
    has_priors = refines or bool(loader.extractor)
    staged = bool(learns and ((plenty and not has_priors) or (given.n_stages or 1) > 1))
    is_open = None in (given.objective, given.stride, given.symmetries, given.unary_sigma)
    pilots = bool(learns and is_open and loader.capacity)
    trial = choose_lattice(loader, given, has_priors or staged, pilots)
    bench, settings, pilot = trial.bench, trial.settings, trial.pilot
    del trial
    joined = settings.scopes is None or len(settings.scopes) > 0
    if pilot is not None and settings.objective is None and joined and is_rough(bench):
        settings = _try_pseudolikelihood(bench, settings, pilot)
    if settings.objective == "pseudolikelihood":
        return bench, fit_pseudolikelihood(bench, replace(settings, n_stages=1), held_out)

    if pilot is not None:
        settings = _settle_by_pilots(bench, settings, pilot, given.position is None)
    settings, doubt = settings.fill(objective="marginal", symmetries=(0,)), 0.0
    del pilot
    if staged:
        bench, doubt = fit_stages(bench, settings)
    settings = replace(settings, n_stages=max(len(bench.data.featurizer.stages), 1))
    outcome = fit_marginal(replace(bench, holds_out=held_out), settings, doubt)
    assert outcome.held_out is not None
    warn_of_failure(bench, outcome.counts, inputs.summary.counts > 0, inputs.summary.classes)
    upsampler = outcome.settings.upsampler or choose_upsampler(inputs, bench, outcome.held_out)
    field, settings = replace(outcome.field, upsampler=upsampler), outcome.settings
    return bench, replace(outcome, field=field, settings=settings.fill(upsampler=upsampler))


def _settle_by_pilots(
    bench: Bench, settings: Settings, pilot: UnaryFit, position_is_open: bool
) -> Settings:
    if position_is_open and settings.position:
        without = run_pilot(bench, replace(settings, position=False))
        if without.boosted.loss < POSITION_LEAD * pilot.boosted.loss:
            pilot, settings = without, replace(settings, position=False)
    if settings.symmetries is None:
        settings = settings.fill(symmetries=choose_symmetries(bench, pilot))
    if settings.unary_sigma is None:
        settings = settings.fill(unary_sigma=choose_sigma(bench, settings, pilot))
    return settings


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
