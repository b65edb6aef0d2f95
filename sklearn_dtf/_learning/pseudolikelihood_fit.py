"""``objective="pseudolikelihood"``: trees by information gain, then all weights jointly."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache

import numpy as np
from numpy.typing import NDArray

from .._graph.factors import FactorType, place_factors
from .._graph.unary import Unary
from .._model.fitted_field import Field, Inference
from .._model.upsampling import Upsampler
from .._runtime.progress import QUIET, Progress
from .._training_set.cell_sample import CellSample
from .._training_set.patches import count_cells
from .._training_set.training_set import Data
from .._trees.forest import Forest
from .._tuning.roughness import is_rough
from .._tuning.size import affordable_depth, check_size
from .._validation.offsets import Scope
from .boosting import Growth
from .factor_trees import grow_factor_tree, grow_forest
from .optimize import Vector, minimize
from .outcome import Outcome
from .pieces import Piece, choose_windows, loss_of_marginals
from .pseudolikelihood import PseudoLikelihood, factor_entries
from .settings import Settings

N_STEPS = {"mean_field": 20, "bp": 12, "gibbs": 0}
MAX_ITER = 200
TRIAL_ITER = 35
MAX_BP_TYPES = 8
"""With more factor types BP is slow, and its loops many."""
TRIAL_CELLS = 60_000
UNARY_SIGMAS = (0.03, 0.1, 0.3)
PAIRWISE_SIGMAS = (0.001, 0.003, 0.01, 0.05, 0.5, 5.0)


def settle_structure(data: Data, settings: Settings) -> Settings:
    """Fill in the neighbourhood and the trees' number and size."""
    source = data.source
    nearest = [np.stack([0 * row, row]) for row in np.eye(3, dtype=np.int32)[::-1][: source.ndim]]
    settings = settings.fill(scopes=tuple(nearest), symmetries=(0,))
    assert settings.scopes is not None
    order = max(map(len, settings.scopes), default=1)
    size = min(settings.n_samples(count_cells(data.patches)), count_cells(data.patches))
    settings = settings.fill(
        n_estimators=8 if source.ndim else 50,
        max_depth=12,
        min_samples_leaf=1 + size // 10_000,
        pairwise_depth=affordable_depth(7, source.n_classes, order),
    )
    check_size(settings, settings.scopes or (), source.n_classes, size)
    return settings


@dataclass(frozen=True)
class _Problem:
    """Grown trees, whose weights are yet to be fitted."""

    data: Data
    forest: Forest
    types: Sequence[FactorType]
    loss: PseudoLikelihood

    def fit(
        self, sigmas: tuple[float, float], start: Vector | None, max_iter: int, progress: Progress
    ) -> Vector:
        sigma = np.repeat([sigmas[0]] + [sigmas[1]] * len(self.types), self.loss.sizes)
        return minimize(self.loss, sigma, start, max_iter, progress)

    def field(self, weights: Vector, inference: Inference) -> Field:
        tables, *others = self.loss.tables(weights)
        owners, bias = np.zeros_like(self.forest.roots), np.zeros_like(tables[0])
        types = tuple(replace(kind, tables=t) for kind, t in zip(self.types, others, strict=True))
        unary = Unary(self.forest, tables, owners, 1.0, bias)
        return Field(self.data.featurizer, unary, types, inference, Upsampler())


def _grow(data: Data, settings: Settings, sample: CellSample) -> _Problem:
    source, patches = data.source, data.patches
    proposer = data.proposer(settings.textures is not False)
    assert settings.n_estimators and settings.max_depth and settings.min_samples_leaf
    scopes, depth = settings.scopes or (), settings.pairwise_depth or 0
    sample = replace(sample, weights=data.class_weighted(sample.weights, sample.labels))
    n_candidates = settings.n_candidates(256)
    growth = Growth(
        settings.n_estimators,
        settings.max_depth,
        settings.min_samples_leaf,
        n_candidates,
        settings.n_tried(n_candidates),
    )
    grown = grow_forest(sample, growth, proposer, source.rng, source.threads)
    forest = Forest.join([one.tree for one in grown])
    entries = [np.stack([one.leaves for one in grown], axis=1) + forest.roots]
    labels = [patch.labels for patch in patches]
    used = np.unique(sample.sites.patch).tolist()

    def grow(task: tuple[Scope, np.random.Generator]) -> tuple[FactorType, NDArray[np.int32]]:
        scope, rng = task
        min_leaf = 2 * growth.min_leaf
        tree = grow_factor_tree(scope, sample, labels, depth, min_leaf, proposer, rng, False)
        kind = FactorType(scope, tree, np.zeros(0, np.float32))
        leaves = {i: place_factors([kind], patches[i].integrals)[0].leaves for i in used}
        return kind, factor_entries(scope, len(tree), source.n_classes, sample, labels, leaves)

    factors = source.threads.map(grow, zip(scopes, source.rng.spawn(len(scopes)), strict=True))
    types = [kind for kind, _ in factors]
    loss = PseudoLikelihood(
        [forest, *(kind.tree for kind in types)],
        [1, *map(len, scopes)],
        entries + [own for _, own in factors],
        sample.labels,
        sample.weights,
        source.n_classes,
        sample.gather(data.priors) if data.priors else None,
        source.threads,
    )
    return _Problem(data, forest, types, loss)


def _draw(data: Data, settings: Settings, without: int | None = None) -> CellSample:
    sample = data.draw(settings.n_samples(count_cells(data.patches)))
    rows = np.flatnonzero(sample.folds != without)
    return sample.take(rows) if len(rows) else sample


def choose_priors(data: Data, settings: Settings) -> tuple[Settings, float]:
    """Fill in the priors and the inference, by the marginals that they give on a held-out fold.

    The pseudo-likelihood's own held-out value would not do: it is best when true neighbours are
    trusted blindly, which is when inference collapses. Return the held-out log loss too.
    """
    source, fold = data.source, data.folds[0]
    sample, rough = _draw(data, settings, without=fold), is_rough(data)
    # Labels that are not regions tend to follow from colours, and textures then only distract.
    first = settings.fill(textures=not rough)
    problem = _grow(data, first, sample)
    higher_order = any(len(kind.scope) > 2 for kind in problem.types)
    methods = ["gibbs"] if higher_order else ["bp", "mean_field"]
    if len(problem.types) > MAX_BP_TYPES and settings.inference != "bp":
        methods = methods[-1:]
    if settings.inference in methods:
        methods = [str(settings.inference)]
    weights = [data.class_weighted(p.weights, p.labels) * (p.folds == fold) for p in data.patches]
    budget = TRIAL_CELLS // (10 if higher_order else max(len(problem.types) // 4, 1))
    windows = choose_windows(weights, budget, source.rng)

    def score(problem: _Problem, vector: Vector, method: str) -> float:
        field = problem.field(vector, Inference(method, N_STEPS[method], 0))
        pieces = []
        for index, own in windows.items():
            patch = data.patches[index]
            energies = field.energies(patch.integrals, patch.prior)
            pieces += [Piece.cut(energies, patch, weights[index], window) for window in own]
        every = (piece.energies for piece in pieces)
        return loss_of_marginals(pieces, every, field.inference, source.threads) if pieces else 0.0

    trials: dict[tuple[float, float], tuple[float, Vector]] = {}

    def best() -> tuple[float, float]:
        return min(trials, key=lambda sigmas: trials[sigmas][0])

    def attempt(sigmas: tuple[float, float]) -> float:
        if sigmas not in trials:
            vector = problem.fit(sigmas, trials[best()][1] if trials else None, TRIAL_ITER, QUIET)
            trials[sigmas] = (score(problem, vector, methods[0]), vector)
            source.progress.say(f"sigmas {sigmas}: held-out loss {trials[sigmas][0]:.4f}")
        return trials[sigmas][0]

    pairwise = PAIRWISE_SIGMAS[:: -1 if rough else 1] if problem.types else (1.0,)
    for sigma in [settings.pairwise_sigma] if settings.pairwise_sigma else pairwise:
        if attempt((settings.unary_sigma or UNARY_SIGMAS[1], sigma)) > 1.2 * trials[best()][0]:
            break
    for sigma in [] if settings.unary_sigma else UNARY_SIGMAS:
        attempt((sigma, best()[1]))
    loss, vector = trials[best()]
    if settings.textures is None and rough:
        other = _grow(data, replace(first, textures=True), sample)
        its_vector = other.fit(best(), None, TRIAL_ITER, QUIET)
        if (its_loss := score(other, its_vector, methods[0])) < 0.8 * loss:
            first = replace(first, textures=True)
            problem, vector, loss = other, its_vector, its_loss
    others = [] if settings.inference else methods[1:]
    scores = {methods[0]: loss} | {method: score(problem, vector, method) for method in others}
    method = min(scores, key=scores.__getitem__)
    chosen = first.fill(unary_sigma=best()[0], pairwise_sigma=best()[1], inference=method)
    return chosen, scores[method]


def fit_pseudolikelihood(data: Data, settings: Settings) -> Outcome:
    settings = settle_structure(data, settings)
    if None in (settings.unary_sigma, settings.pairwise_sigma, settings.inference):
        settings, _ = choose_priors(data, settings)
    assert settings.unary_sigma and settings.pairwise_sigma and settings.inference
    sigmas, seed = (settings.unary_sigma, settings.pairwise_sigma), data.source.rng.integers(2**31)
    inference = Inference(settings.inference, N_STEPS[settings.inference], int(seed))

    @cache
    def fit(without: int | None) -> Field:
        problem = _grow(data, settings, _draw(data, settings, without))
        return problem.field(problem.fit(sigmas, None, MAX_ITER, data.source.progress), inference)

    def held_out(index: int) -> NDArray[np.float32]:
        patch = data.patches[index]
        return patch.by_fold(
            lambda fold: inference(fit(fold).energies(patch.integrals, patch.prior))
        )

    return Outcome(fit(None), settings, held_out, lambda: [fit(fold) for fold in data.folds])
