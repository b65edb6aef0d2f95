"""The three scopes, each as a stream of blocks and their decisions.

Decisions are class indices of shape (n_pixels,), or booleans of shape (n_channels, n_pixels) for
multilabel input.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._images.lazy import LazySequence
from .._runtime.progress import QUIET, Progress
from .._runtime.threads import Threads
from .input.chunks import TILES_HELD, VALUES_PER_TILE, Tile
from .input.conversion import Block, yes_or_no
from .input.marginals import Marginals
from .joint import decide_jointly
from .objective import Chunk, Floats, Rule, affine_rule
from .passes import decide
from .presence import decide_image, keeping, kept_classes, present_in
from .solver import BASELINES, Solver, summarize

Decided = tuple[Block, NDArray[Any]]


def tracked(marginals: Marginals, progress: Progress, task: str) -> Iterator[Tile]:
    """Yield the tiles, and report on each image."""
    images = progress.track(range(len(marginals)), len(marginals), task)
    reached = -1
    for tile in marginals.tiles():
        while progress.verbose and reached < marginals.image_of(tile):
            reached = next(images)
        yield tile
    if progress.verbose:
        list(images)


def each_pixel(
    marginals: Marginals, rule: Rule, threads: Threads, progress: Progress = QUIET
) -> Iterator[Decided]:
    def decide_tile(tile: Tile) -> Decided:
        block = marginals.read(tile)
        return block, _apply(rule, block, marginals)

    return threads.imap(decide_tile, tracked(marginals, progress, "Deciding"))


def each_image(
    marginals: Marginals,
    solver: Solver,
    threads: Threads,
    presence: Floats | None = None,
    rule: Rule | None = None,
) -> Iterator[Decided]:
    """Decide each image alone. A learned ``presence`` may come with a ``rule`` for its pixels."""
    quiet = replace(solver, progress=QUIET)

    def decide_one(tiles: Sequence[Tile]) -> Iterator[Decided]:
        if presence is None:
            return together(marginals, tiles, quiet)
        blocks = blocks_of(marginals, tiles)
        return zip(blocks, _among_present(blocks, marginals, quiet, presence, rule), strict=True)

    images = solver.progress.track(marginals.images(), len(marginals), "Deciding")
    for decided in threads.imap(decide_one, images):
        yield from decided


def together(marginals: Marginals, tiles: Sequence[Tile], solver: Solver) -> Iterator[Decided]:
    """Optimise the pixels of ``tiles`` for their pooled score."""
    blocks = blocks_of(marginals, tiles)
    decide_all = _channels if marginals.kind == "multilabel" else _classes
    return zip(blocks, decide_all(blocks, marginals, solver), strict=True)


def blocks_of(marginals: Marginals, tiles: Sequence[Tile]) -> Sequence[Block]:
    """Return the blocks for many passes: held if they are few, and otherwise converted in each."""
    blocks = LazySequence(lambda i: marginals.read(tiles[i]), range(len(tiles)))
    return list(blocks) if _are_few(tiles) else blocks


def chunks_of(blocks: Sequence[Block]) -> Sequence[Chunk]:
    return LazySequence(lambda i: Chunk(blocks[i].proba), range(len(blocks)))


def _apply(rule: Rule, block: Block, marginals: Marginals) -> NDArray[Any]:
    if marginals.kind == "multilabel":
        return rule.coef[:, None] * block.proba + rule.intercept[:, None] > 0
    return decide(block.proba, *rule)


def _among_present(
    blocks: Sequence[Block],
    marginals: Marginals,
    solver: Solver,
    presence: Floats,
    rule: Rule | None,
) -> list[NDArray[Any]]:
    assert marginals.classes is not None
    chunks = chunks_of(blocks)
    summary = summarize(chunks)
    if summary is None:
        rule = affine_rule(np.ones(len(marginals.classes)))
        return [_apply(rule, block, marginals) for block in blocks]
    sample, mass = summary
    kept = present_in(chunks, sample, presence)
    if marginals.kind != "multilabel":
        objective = solver.objective(mass, marginals.classes)
        kept = kept_classes(kept, objective)
        if rule is None:
            return solver.labels(chunks, sample, replace(objective, allowed=kept))
    assert rule is not None
    return [_apply(keeping(rule, kept), block, marginals) for block in blocks]


def _are_few(tiles: Sequence[Tile]) -> bool:
    size = 0
    for tile in tiles:
        size += tile.values.size
        if size > TILES_HELD * VALUES_PER_TILE:
            return False
    return True


def _classes(blocks: Sequence[Block], marginals: Marginals, solver: Solver) -> list[NDArray[Any]]:
    assert marginals.classes is not None
    chunks = chunks_of(blocks)
    summary = summarize(chunks)
    if summary is None:
        return [np.empty(0, dtype=np.int16)] * len(blocks)
    sample, mass = summary
    objective = solver.objective(mass, marginals.classes)
    if solver.method in BASELINES:
        return solver.labels(chunks, sample, objective)
    if marginals.kind == "samples":
        labels = solver.labels(chunks, sample, objective)
        return decide_jointly(blocks, labels, objective, drop_classes=marginals.by_image)
    if marginals.by_image:
        return decide_image(chunks, sample, objective, solver)
    return solver.labels(chunks, sample, objective)


def _channels(blocks: Sequence[Block], marginals: Marginals, solver: Solver) -> list[NDArray[Any]]:
    assert marginals.classes is not None
    decisions = [np.zeros(block.proba.shape, dtype=bool) for block in blocks]
    for k in range(len(marginals.classes)):
        chunks = [Chunk(yes_or_no(block.proba[k])) for block in blocks]
        summary = summarize(chunks)
        if summary is None:
            break
        sample, mass = summary
        objective = solver.channel_objective(mass)
        if marginals.by_image and solver.method not in BASELINES:
            labels = decide_image(chunks, sample, objective, solver)
        else:
            labels = solver.labels(chunks, sample, objective)
        for decision, part in zip(decisions, labels, strict=True):
            decision[k] = part
    return decisions
