"""The three scopes, each as a stream of chunks and their decisions."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import groupby
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._utils.progress import QUIET
from .._utils.threads import Threads
from .fitting import Learned
from .input.chunks import Chunk, for_many_passes
from .input.conversion import sampled_indices, yes_or_no
from .input.marginals import Marginals
from .joint import decide_jointly
from .objective import Classes, Floats, Labels, Pixels, Rule
from .output import Decided
from .passes import decide
from .presence import Profile, decide_image, is_present, kept_classes
from .solver import BASELINES, Solver, summarize


@dataclass(frozen=True)
class Decider:
    """Marginals, and all that says how to decide them."""

    marginals: Marginals
    solver: Solver
    learned: Learned

    def decisions(self, n_jobs: int | None) -> Iterator[Decided]:
        marginals, rule, progress = self.marginals, self.learned.rule, self.solver.progress
        with Threads(n_jobs) as threads:
            if rule is not None and self.learned.presence is None:
                chunks = marginals.chunks(progress, "Deciding")
                yield from threads.imap(lambda chunk: (chunk, self._apply(rule, chunk)), chunks)
            elif marginals.by_image:
                images = groupby(
                    marginals.chunks(progress, "Deciding"), lambda chunk: chunk.first_image
                )
                quiet = replace(self, solver=replace(self.solver, progress=QUIET))
                for decided in threads.imap(quiet._together, (list(part) for _, part in images)):
                    yield from decided
            else:
                yield from self._together(marginals.keep())

    def read(self, chunk: Chunk) -> Pixels:
        """Return the probabilities of a chunk, corrected as `fit` has learned."""
        multilabel = self.marginals.kind == "multilabel"
        return Pixels(self.learned.correct(self.marginals.read(chunk), multilabel))

    def _apply(self, rule: Rule, chunk: Chunk) -> NDArray[Any]:
        proba = self.read(chunk).proba
        if self.marginals.kind == "multilabel":
            return rule.coef[:, None] * proba + rule.intercept[:, None] > 0
        return decide(proba, *rule)

    def _together(self, chunks: Sequence[Chunk]) -> Iterator[Decided]:
        """Optimise the pixels of ``chunks`` for their pooled score."""
        if self.learned.presence is not None:
            labels = self._among_present(chunks, self.learned.presence)
        elif self.marginals.kind == "multilabel":
            labels = self._channels(chunks)
        else:
            labels = self._classes(chunks)
        return zip(chunks, labels, strict=True)

    def _among_present(self, chunks: Sequence[Chunk], presence: Floats) -> list[NDArray[Any]]:
        """Decide among the classes that a learned model finds in the uncorrected probabilities."""
        classes, rule = self.marginals.classes, self.learned.rule
        parts = for_many_passes(lambda chunk: Pixels(self.marginals.read(chunk)), chunks)
        sample, mass = summarize(parts, len(classes))
        profile = Profile(parts, sample)
        kept = is_present(profile.features(), presence) | (profile.peak >= 1)
        if self.marginals.kind != "multilabel":
            kept = kept_classes(kept, self.solver.objective(mass, classes))
        if rule is not None:
            return [self._apply(rule.keeping(kept), chunk) for chunk in chunks]
        return self._solve(for_many_passes(self.read, chunks), classes, kept)

    def _classes(self, chunks: Sequence[Chunk]) -> list[NDArray[Any]]:
        classes, by_image = self.marginals.classes, self.marginals.by_image
        parts = for_many_passes(self.read, chunks)
        labels = self._solve(parts, classes)
        if self.marginals.kind != "samples" or self.solver.method in BASELINES:
            return labels
        samples = for_many_passes(lambda chunk: sampled_indices(chunk, classes), chunks)
        objective = self.solver.objective(np.sum([part.mass() for part in parts], axis=0), classes)
        return decide_jointly(samples, parts, labels, objective, drop_classes=by_image)

    def _channels(self, chunks: Sequence[Chunk]) -> list[NDArray[Any]]:
        parts = for_many_passes(self.read, chunks)
        decisions = [np.zeros(pixels.proba.shape, dtype=bool) for pixels in parts]
        for k in range(len(self.marginals.classes)):
            labels = self._solve([Pixels(yes_or_no(pixels.proba[k])) for pixels in parts], None)
            for decision, said in zip(decisions, labels, strict=True):
                decision[k] = said
        return decisions

    def _solve(
        self, parts: Sequence[Pixels], classes: NDArray[Any] | None, kept: Classes | None = None
    ) -> list[Labels]:
        """Return the labels among ``classes``, or for None the "no" or "yes" of a channel."""
        sample, mass = summarize(parts, 2 if classes is None else len(classes))
        if not mass.any():
            return [np.empty(0, dtype=np.int16)] * len(parts)
        objective = self.solver.objective(mass, classes)
        is_searched = self.solver.method not in BASELINES and self.marginals.kind != "samples"
        if kept is not None:
            objective = replace(objective, allowed=kept_classes(kept, objective))
        elif self.marginals.by_image and is_searched:
            return decide_image(parts, sample, objective, self.solver)
        return self.solver.labels(parts, sample, objective)
