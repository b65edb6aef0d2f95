"""The way through a fit: read the patches, settle what is ``"auto"``, and follow a recipe."""

from dataclasses import replace
from functools import cache

import numpy as np
from numpy.typing import NDArray

from .._graph.energies import Energies
from .._graph.factors import place_factors
from .._learning.learner import fit_terms, out_of_fold
from .._learning.marginal_factors import MarginalFactors
from .._model.fitted_field import Field
from .._model.spreading import Spreader
from .._model.upsampling import Upsampler
from .._runtime.run import Run
from .._training_set.inputs import Inputs
from .._training_set.training_set import TrainingSet
from .held_out import Outcome, can_validate, confusion_of, mean_iou, warn_of_failure
from .layout_search import choose_layout
from .likelihood_search import fit_pseudolikelihood, is_rough, try_pseudolikelihood
from .pilots import Pilot
from .recipes import emphasised, marginal_recipe
from .settings import Settings
from .size import check_size
from .upsampler_search import choose_upsampler


def fit_field(inputs: Inputs, given: Settings, held_out: bool, run: Run) -> Outcome:
    """Fit a field; ``held_out`` says that held-out marginals are wanted of it."""
    situation, is_likelihood = inputs.situation, given.objective == "pseudolikelihood"
    is_open = None in (given.objective, given.stride, given.symmetries)
    pilots = situation.searches and is_open and not is_likelihood
    context = bool(situation.amount) or (given.n_stages or 1) > 1
    if is_likelihood:
        context = inputs.images.has_beliefs or inputs.features.extractor is not None
    data, settings, pilot = choose_layout(inputs, given, context, pilots, run)
    if (
        pilot is not None
        and settings.objective is None
        and settings.scopes != ()
        and is_rough(data)
    ):
        settings = try_pseudolikelihood(data, settings, pilot, run)
    if settings.objective == "pseudolikelihood":
        return fit_pseudolikelihood(data, replace(settings, n_stages=1), held_out, run)
    if pilot is not None and given.position is None and settings.position:
        without = Pilot.run(replace(data, position=False), settings, run)
        if not pilot.beats(without):
            pilot, settings = without, replace(settings, position=False)
    if settings.symmetries is None:
        settings = settings.fill(symmetries=pilot.symmetries(data, run) if pilot else (0,))
    del pilot
    data = replace(data, position=bool(settings.position), symmetries=settings.symmetries or (0,))
    return _fit_marginal(inputs, data, settings.fill(objective="marginal"), held_out, run)


def _fit_marginal(
    inputs: Inputs, data: TrainingSet, given: Settings, held_out: bool, run: Run
) -> Outcome:
    recipe = marginal_recipe(data := emphasised(data, given), given)
    settings, validates = recipe.settings, can_validate(data)
    check_size(settings, recipe.factors.scopes, data.n_classes, data.n_seen)
    needs_folds = held_out or validates or any(term.choices for term in recipe.terms)
    model = fit_terms(data, recipe.terms, data.folds * needs_folds, run)
    data, energies = replace(model.data, emphasis=np.ones(data.n_classes)), cache(model.on_patch)
    inference, pairwise = recipe.inference, recipe.factors.fit(data, energies, run)

    @cache
    def marginals(index: int) -> NDArray[np.float32]:
        unary = np.float32(pairwise.scale) * energies(index) + pairwise.bias
        return inference(
            Energies(unary, place_factors(pairwise.types, data.patches[index].integrals))
        )

    unary, upsampler = model.last(None).scaled(pairwise.scale, pairwise.bias), Upsampler()
    if isinstance(recipe.factors, MarginalFactors):
        counts = seen = confusion_of(data, marginals, run)
        upsampler = settings.upsampler or choose_upsampler(inputs, data, marginals, run)
    else:  # Without the factors, from a sample: that is quick where labels are few.
        probe = data.probe(run)
        counts = probe.confusion(out_of_fold(model.last, probe))
        seen = probe.confusion(unary.at(probe.sites, probe.prior))
    warn_of_failure(data, seen, inputs.summary)
    field = Field(data.featurizer, unary, pairwise.types, inference, upsampler, Spreader())
    n_stages = sum(own.is_perceptron for own in field.unaries)
    scopes = [kind.scope for kind in pairwise.types]
    settings = settings.fill(
        scopes=tuple(scopes), pairwise_sigma=pairwise.sigma, upsampler=upsampler
    )
    settings = replace(settings, n_stages=max(n_stages, 1))
    return Outcome(data, field, settings, marginals, mean_iou(counts) if validates else np.nan)
