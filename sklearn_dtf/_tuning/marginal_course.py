"""The marginal objective: pairwise weights fitted through inference, on held-out energies."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache

import numpy as np
from numpy.typing import NDArray

from .._graph.energies import ABSENT, Energies
from .._graph.factors import FactorType, place_factors
from .._inference.methods import METHODS
from .._learning.contrast_factors import contrast_factors
from .._learning.factor_trees import grow_factor_tree
from .._learning.marginal_loss import MarginalLoss, Weights
from .._learning.members import Members
from .._learning.optimize import Vector
from .._learning.pieces import Piece, choose_windows, loss_of_marginals
from .._model.fitted_field import Field, Inference
from .._model.spreading import Spreader
from .._model.upsampling import Upsampler
from .._training_set.training_set import TrainingSet
from .._trees.forest import Forest
from .._validation.offsets import Scope
from .bench import Bench, ByPatch, Outcome
from .held_out_score import class_ious, confusion_of_marginals, confusion_of_unary
from .settings import Settings
from .size import affordable_depth, check_size
from .unary_course import sample_size
from .unary_mixture import fit_unary_model, settle_sizes

TRIAL_EFFORT = 0.3
TRIAL_PIECES = 60
TREE_SAMPLES = 50_000
AXIS_DISTANCES = (1, 3, 7, 15)
DIAGONAL_DISTANCES = (2, 5)


def fit_marginal(bench: Bench, settings: Settings, doubt: float) -> Outcome:
    """Fit the trees, on the cells whose priors have so much doubt, and then the factors."""
    data, learned = bench.data, bench.preset.shows_boundaries and bench.capacity == 1
    depth = 0 if learned and not bench.preset.has_neighbours else 3
    settings = settle_sizes(bench, settings).fill(
        inference="mean_field", pairwise_depth=affordable_depth(depth, data.n_classes, 2)
    )
    assert settings.inference and settings.pairwise_depth is not None
    inference = Inference(settings.inference, METHODS[settings.inference].fitted_steps or 0, 0)
    scopes = _spread_scopes(data) if settings.scopes is None else settings.scopes
    check_size(settings, scopes, data.n_classes, sample_size(bench, settings))
    members = fit_unary_model(bench, settings, doubt)

    @cache
    def held_out(index: int) -> NDArray[np.float32]:
        return members.on_patch(data.patches[index])

    if learned:
        types, weights, settings = _fit_factors(bench, settings, scopes, held_out, inference)
    else:
        strength, by_contrast = settings.pairwise_sigma or 1.0, bool(settings.pairwise_depth)
        rng = np.random.default_rng(bench.seed)
        types = contrast_factors(data, scopes, strength, by_contrast, rng)
        weights = Weights(1.0, np.zeros(data.n_classes, np.float32), [t.tables for t in types])
        settings = settings.fill(pairwise_sigma=1.0)

    @cache
    def marginals(index: int) -> NDArray[np.float32]:
        energies = np.float32(weights.scale) * held_out(index) + weights.bias
        return inference(Energies(energies, place_factors(types, data.patches[index].integrals)))

    if learned:
        counts = seen = confusion_of_marginals(bench, marginals)
    else:
        counts, seen = (confusion_of_unary(bench, m) for m in (members, Members(members.whole, {})))
    score = float(class_ious(counts).mean()) if bench.can_validate else np.nan
    unary = members.whole.scaled(weights.scale, weights.bias)
    field = Field(data.featurizer, unary, tuple(types), inference, Upsampler(), Spreader())
    settings = settings.fill(scopes=tuple(kind.scope for kind in types))
    return Outcome(field, settings, marginals, seen, score)


def _spread_scopes(data: TrainingSet) -> list[Scope]:
    """Return pairs at growing distances, the nearest first, as far as the lattice has room."""
    size = data.featurizer.channels.cell_size
    axes = np.flatnonzero(np.isfinite(size))
    room = np.median([patch.labels.shape for patch in data.patches], axis=0) / 2
    reaches = [(d, np.eye(3)[axis]) for axis in axes[::-1] for d in AXIS_DISTANCES]
    if len(axes) > 1:
        reaches += [(d, np.array([0, 1, s])) for d in DIAGONAL_DISTANCES for s in (1, -1)]
    offsets = {}
    for distance, direction in sorted(reaches, key=lambda reach: reach[0]):
        offset = (direction * np.maximum(np.rint(distance / size), 1)).astype(np.int32)
        if (np.abs(offset) <= room).all():
            offsets[tuple(offset)] = np.stack([0 * offset, offset])
    return list(offsets.values())


def _fit_factors(
    bench: Bench,
    settings: Settings,
    scopes: Sequence[Scope],
    held_out: ByPatch,
    inference: Inference,
) -> tuple[list[FactorType], Weights, Settings]:
    data, run, patches = bench.data, bench.run, bench.data.patches
    weights = [data.class_weighted(patch.weights, patch.labels) for patch in patches]
    # The cost of a cell grows with the square of the number of classes.
    budget = settings.n_samples(sum(own.size for own in weights) / data.coverage)
    budget = max(int(budget * min(10 if scopes else 3, 1000 / data.n_classes**2)), 20_000)
    budget *= 2 if data.n_cells < 0.5 * sum(own.size for own in weights) else 1
    windows = choose_windows(weights, budget, run.rng)
    run.threads.map(held_out, windows)
    trees = _grow_trees(bench, settings, scopes, None if bench.preset.has_neighbours else held_out)
    types = [
        FactorType(s, tree, np.zeros(0, np.float32)) for s, tree in zip(scopes, trees, strict=True)
    ]

    def cut(index: int) -> list[Piece]:
        energies = Energies(held_out(index), place_factors(types, patches[index].integrals))
        return [Piece.cut(energies, patches[index], weights[index], w) for w in windows[index]]

    pieces = [piece for group in run.threads.imap(cut, windows) for piece in group]
    n_types, sigma, start = len(trees), settings.pairwise_sigma, None
    if trees and (sigma is None or settings.scopes is None):
        n_types, sigma, start = _choose(bench, settings, pieces, trees, inference)
    sigma = sigma or 1.0
    loss = MarginalLoss(pieces, trees[:n_types], inference, run.threads)
    fitted = loss.unpack(loss.fit(sigma, start, 1, run.rng, run.progress))
    types = [replace(kind, tables=own) for kind, own in zip(types, fitted.tables, strict=False)]
    return types, fitted, settings.fill(pairwise_sigma=sigma)


def _grow_trees(
    bench: Bench,
    settings: Settings,
    scopes: Sequence[Scope],
    guess: ByPatch | None,
) -> list[Forest]:
    """Grow the factors' trees. Where few neighbours are labelled, ``guess`` stands in for them."""
    if not scopes:
        return []
    data, run, depth = bench.data, bench.run, settings.pairwise_depth or 0
    labels = [patch.labels for patch in data.patches]
    if guess is not None:
        guessed = run.threads.map(lambda i: guess(i).argmin(axis=-1), range(len(labels)))
        labels = [np.where(own == ABSENT, g, own) for own, g in zip(labels, guessed, strict=True)]
    sample, proposer = data.draw(TREE_SAMPLES, run.rng), bench.proposer(settings)
    min_leaf = max(len(sample) // 500, 5)

    def grow(task: tuple[Scope, np.random.Generator]) -> Forest:
        return grow_factor_tree(task[0], sample, labels, depth, min_leaf, proposer, task[1], True)

    return run.threads.map(grow, zip(scopes, run.rng.spawn(len(scopes)), strict=True))


def _choose(
    bench: Bench,
    settings: Settings,
    pieces: Sequence[Piece],
    trees: Sequence[Forest],
    inference: Inference,
) -> tuple[int, float, Vector | None]:
    """Return how many factor types to keep, their prior, and weights to start from."""
    threads, say = bench.run.threads, bench.run.progress.say
    train = [piece for index, piece in enumerate(pieces) if index % 3 != 1]
    test = pieces[1::3][:: len(pieces) // (3 * TRIAL_PIECES) + 1] or pieces

    def trial(n_types: int, sigma: float, start: Vector | None) -> tuple[float, Vector]:
        loss = MarginalLoss(train, trees[:n_types], inference, threads)
        weights = loss.fit(sigma, start, TRIAL_EFFORT, bench.run.rng)
        score = loss_of_marginals(test, map(loss.unpack(weights).on, test), inference, threads)
        say(f"{n_types} factor types, pairwise_sigma={sigma:.3g}: held-out loss {score:.4f}")
        return score, weights

    total = sum(float(piece.weights.sum()) for piece in pieces)
    sigmas = np.array([3, 12, 48]) / np.sqrt(total)
    best: tuple[float, float, Vector | None] = (np.inf, 1.0, None)
    for sigma in [settings.pairwise_sigma] if settings.pairwise_sigma else sigmas.tolist():
        score, weights = trial(len(trees), sigma, None)
        if score >= best[0]:
            break
        best = (score, sigma, weights)
    if settings.scopes is None:
        n_nearest = min(bench.data.featurizer.channels.ndim, len(trees))
        for n_types in (0, n_nearest):
            # The comparison is noisy, and more neighbours seldom harm: fewer must win clearly.
            if trial(n_types, best[1], None)[0] < 0.98 * best[0]:
                return n_types, best[1], None
    return len(trees), best[1], best[2]
