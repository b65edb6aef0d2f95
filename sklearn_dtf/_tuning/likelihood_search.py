"""``objective="pseudolikelihood"``: its structure, its priors, and its fit."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from .._graph.energies import ABSENT
from .._graph.lattice import shifted
from .._inference.methods import METHODS
from .._learning.boosting import TreeSize
from .._learning.learner import fit_stages
from .._learning.optimize import Vector
from .._learning.pieces import Piece, choose_windows, loss_of_marginals
from .._learning.pseudolikelihood_fit import GrownField, grow_field
from .._model.fitted_field import Field, Inference
from .._runtime.run import Run
from .._training_set.cell_sample import CellSample
from .._training_set.training_set import PROBE_CELLS, TrainingSet
from .held_out import Outcome
from .pilots import Pilot
from .recipes import first_terms
from .settings import Settings
from .size import affordable_depth, check_size

MAX_ITER, TRIAL_ITER = 200, 35
MAX_BP_TYPES = 8
"""With more factor types BP is slow, and its loops many."""
UNARY_SIGMAS = (0.03, 0.1, 0.3)
PAIRWISE_SIGMAS = (0.001, 0.003, 0.01, 0.05, 0.5, 5.0)
FINE_STEP = 2.5
"""The best pairwise prior moves with the unary one, and lies just short of where inference
collapses: the list above can step over it. So it is then moved by this factor, while the loss
falls."""


def is_rough(data: TrainingSet) -> bool:
    """Tell whether most classes seldom lie beside themselves, so that labels are not regions.

    On regions, true neighbours give a label away, and the pseudo-likelihood learns little else.
    """
    counts = np.zeros((2, data.n_classes))
    for patch in data.patches[:: len(data.patches) // 50 + 1] * (data.situation.style == "dense"):
        for offset in np.eye(3, dtype=np.int32):
            beside = shifted(patch.labels, offset, ABSENT)
            both = (patch.labels != ABSENT) & (beside != ABSENT)
            equal = np.asarray(patch.labels == beside, np.intp)
            np.add.at(counts, (equal[both], patch.labels[both]), 1)
    counts = counts[:, counts.any(axis=0)]
    return bool(counts.size and np.mean(counts[0] / counts.sum(axis=0)) > 0.5)


def try_pseudolikelihood(data: TrainingSet, settings: Settings, pilot: Pilot, run: Run) -> Settings:
    """Return the settings of the pseudo-likelihood if it is far better than the pilot, which has
    no pairwise terms."""
    trial = settle_structure(data, settings.fill(objective="pseudolikelihood"))
    (trial, loss), rival = choose_priors(data, trial, run), pilot.plain_loss(data)
    run.progress.say(f"held-out loss {loss:.4f} by pseudo-likelihood, {rival:.4f} without")
    return trial if loss < 0.6 * rival else settings


def settle_structure(data: TrainingSet, settings: Settings) -> Settings:
    """Fill in the neighbourhood and the trees' number and size."""
    ndim = data.situation.ndim
    nearest = [np.stack([0 * row, row]) for row in np.eye(3, dtype=np.int32)[::-1][:ndim]]
    settings = settings.fill(scopes=tuple(nearest), symmetries=(0,))
    assert settings.scopes is not None
    order = max(map(len, settings.scopes), default=1)
    size = data.n_seen
    settings = settings.fill(
        n_estimators=8 if ndim else 50,
        max_depth=12,
        min_samples_leaf=1 + size // 10_000,
        pairwise_depth=affordable_depth(7, data.n_classes, order),
    )
    check_size(settings, settings.scopes or (), data.n_classes, size)
    return settings


def _grow(data: TrainingSet, settings: Settings, sample: CellSample, run: Run) -> GrownField:
    assert settings.n_estimators and settings.max_depth and settings.min_samples_leaf
    n_candidates = settings.n_candidates(256)
    size = settings.n_estimators, settings.max_depth, settings.min_samples_leaf
    growth = TreeSize(*size, n_candidates, settings.n_tried(n_candidates))
    factors = settings.scopes or (), settings.pairwise_depth or 0
    data = replace(data, textures=settings.textures is not False)
    return grow_field(data, sample, growth, *factors, run)


def _draw(data: TrainingSet, without: int | None, run: Run) -> CellSample:
    sample = data.draw(data.n_samples, run.rng)
    return sample.take(sample.rows_without(without))


def choose_priors(data: TrainingSet, settings: Settings, run: Run) -> tuple[Settings, float]:
    """Fill in the priors and the inference, by the marginals that they give on a held-out fold.

    The pseudo-likelihood's own held-out value would not do: it is best when true neighbours are
    trusted blindly, which is when inference collapses. Return the held-out log loss too.
    """
    fold = data.folds[0]
    sample, rough = _draw(data, fold, run), is_rough(data)
    # Labels that are not regions tend to follow from colours, and textures then only distract.
    first = settings.fill(textures=not rough)
    problem = _grow(data, first, sample, run)
    higher_order = any(len(kind.scope) > 2 for kind in problem.types)
    methods = ["gibbs"] if higher_order else ["bp", "mean_field"]
    if len(problem.types) > MAX_BP_TYPES and settings.inference != "bp":
        methods = methods[-1:]
    if settings.inference in methods:
        methods = [str(settings.inference)]
    weights = [data.class_weighted(p.weights, p.labels) * (p.folds == fold) for p in data.patches]
    budget = 3 * PROBE_CELLS // (10 if higher_order else max(len(problem.types) // 4, 1))
    windows = choose_windows(weights, budget, run.rng)

    def score(problem: GrownField, vector: Vector, method: str) -> float:
        field = problem.field(vector, _converged(method, 0))
        pieces = []
        for index, own in windows.items():
            patch = data.patches[index]
            energies = field.energies(patch.integrals, patch.prior)
            pieces += [Piece.cut(energies, patch, weights[index], window) for window in own]
        every = (piece.energies for piece in pieces)
        return loss_of_marginals(pieces, every, field.inference, run.threads) if pieces else 0.0

    trials: dict[tuple[float, float], tuple[float, Vector]] = {}

    def best() -> tuple[float, float]:
        return min(trials, key=lambda sigmas: trials[sigmas][0])

    def attempt(sigmas: tuple[float, float]) -> float:
        if sigmas not in trials:
            vector = problem.fit(sigmas, trials[best()][1] if trials else None, TRIAL_ITER)
            trials[sigmas] = (score(problem, vector, methods[0]), vector)
            run.progress.say(f"sigmas {sigmas}: held-out loss {trials[sigmas][0]:.4f}")
        return trials[sigmas][0]

    pairwise = PAIRWISE_SIGMAS[:: -1 if rough else 1] if problem.types else (1.0,)
    for sigma in [settings.pairwise_sigma] if settings.pairwise_sigma else pairwise:
        if attempt((settings.unary_sigma or UNARY_SIGMAS[1], sigma)) > 1.2 * trials[best()][0]:
            break
    for sigma in [] if settings.unary_sigma else UNARY_SIGMAS:
        attempt((sigma, best()[1]))
    for step in (FINE_STEP, 1 / FINE_STEP) if problem.types and not settings.pairwise_sigma else ():
        while min(pairwise) <= (sigma := round(best()[1] * step, 4)) <= max(pairwise):
            to_beat = 0.998 * trials[best()][0]
            if attempt((best()[0], sigma)) >= to_beat:
                break
    loss, vector = trials[best()]
    if settings.textures is None and rough:
        other = _grow(data, replace(first, textures=True), sample, run)
        its_vector = other.fit(best(), None, TRIAL_ITER)
        if (its_loss := score(other, its_vector, methods[0])) < 0.8 * loss:
            first = replace(first, textures=True)
            problem, vector, loss = other, its_vector, its_loss
    others = [] if settings.inference else methods[1:]
    scores = {methods[0]: loss} | {method: score(problem, vector, method) for method in others}
    method = min(scores, key=scores.__getitem__)
    chosen = first.fill(unary_sigma=best()[0], pairwise_sigma=best()[1], inference=method)
    return chosen, scores[method]


def fit_pseudolikelihood(
    data: TrainingSet, settings: Settings, held_out: bool, run: Run
) -> Outcome:
    """Fit the field; with ``held_out``, also one without each fold."""
    if data.featurizer.reduction is not None:  # Trees see only a few of an extractor's features.
        data, _ = fit_stages(
            data, first_terms(data, replace(settings, unary_sigma=None)), data.folds, run
        )
    settings = settle_structure(data, settings)
    if None in (settings.unary_sigma, settings.pairwise_sigma, settings.inference):
        settings, _ = choose_priors(data, settings, run)
    elif settings.textures is None:
        settings = settings.fill(textures=not is_rough(data))
    assert settings.unary_sigma and settings.pairwise_sigma and settings.inference
    sigmas, seed = (settings.unary_sigma, settings.pairwise_sigma), run.rng.integers(2**31)
    inference = _converged(settings.inference, int(seed))

    def fit(without: int | None) -> Field:
        grown = _grow(data, settings, _draw(data, without, run), run)
        weights = grown.fit(sigmas, None, MAX_ITER, run.progress, warn=without is None)
        return grown.field(weights, inference)

    field = fit(None)
    members = {fold: fit(fold) for fold in data.folds if held_out}

    def marginals(index: int) -> NDArray[np.float32]:
        patch = data.patches[index]
        return patch.by_fold(
            lambda fold: inference(members.get(fold, field).energies(patch.integrals, patch.prior))
        )

    return Outcome(data, field, settings, marginals if held_out else None, np.nan)


def _converged(method: str, seed: int) -> Inference:
    return Inference(method, METHODS[method].converged_steps, seed)
