"""The large neighbourhood search over pairs of classes: the paper's Algorithm 2."""

from collections.abc import Sequence

import numpy as np

from .._utils.progress import QUIET, Progress
from .objective import SCALE_AND_OVERLAP, Floats, Labels, Objective, Pixels, totals_of
from .simplex import improve_pair

PAPER_WORKING_SET = 2000
SMALLEST_WORKING_SET = 16
LARGEST_WORKING_SET = 10_000

# A working set of M pixels takes about M * M steps, so n pixels take n * M.
STEPS_PER_ITERATION = 20_000_000
STEPS_PER_CALL = 10_000_000


def automatic_size(n_pixels: int) -> int:
    """Return the largest working set that keeps an iteration short."""
    return int(np.clip(STEPS_PER_ITERATION // n_pixels, SMALLEST_WORKING_SET, PAPER_WORKING_SET))


def konno(
    parts: Sequence[Pixels],
    labels: list[Labels],
    objective: Objective,
    max_iter: int,
    working_set_size: int | None,
    random: np.random.Generator,
    progress: Progress = QUIET,
) -> int:
    """Improve ``labels``, and return the iterations made."""
    edges = np.cumsum([0, *map(len, labels)])
    size = min(working_set_size or automatic_size(edges[-1]), LARGEST_WORKING_SET)
    step = size * max(1, STEPS_PER_CALL // (size * max(size, 100)))
    classes = np.flatnonzero(objective.allowed)
    current = np.concatenate(labels)
    views = np.split(current, edges[1:-1])
    settled: set[frozenset[int]] = set()
    n_iter = 0
    for _ in progress.track(range(max_iter), max_iter, "Konno iterations"):
        n_iter += 1
        pairs = random.permutation(classes)[: len(classes) // 2 * 2].reshape(-1, 2)
        totals = totals_of(parts, views)
        beliefs, weights = _pair_beliefs(parts, views, pairs)
        for pair in pairs:
            # A certain pixel never gains by moving, but may tie when a class has no weight.
            members = np.flatnonzero(
                ((current == pair[0]) & (beliefs[0] < 1))
                | ((current == pair[1]) & (beliefs[1] < 1))
            )
            random.shuffle(members)
            ratios = _ratios(objective, totals, pair)
            settled.add(frozenset(pair))
            for start in range(0, len(members), step):
                some = members[start : start + step]
                columns = _columns(objective, beliefs[:, some], pair)
                if weights is not None:
                    columns *= weights[some, None]
                first = (current[some] == pair[0]).astype(np.uint8)
                improve_pair(ratios, columns, first, size)
                improved = np.where(first, *pair)
                if not np.array_equal(improved, current[some]):
                    current[some] = improved
                    settled.clear()
        if len(settled) == len(classes) * (len(classes) - 1) // 2:
            break
    labels[:] = views
    return n_iter


def _pair_beliefs(
    parts: Sequence[Pixels], labels: list[Labels], pairs: np.ndarray
) -> tuple[np.ndarray, Floats | None]:
    """Return each pixel's probability for both classes of the pair that its label is in."""
    beliefs, weights = [], []
    for pixels, said in zip(parts, labels, strict=True):
        pair_of = np.zeros((2, len(pixels.proba)), dtype=np.intp)
        pair_of[:, pairs[:, 0]] = pair_of[:, pairs[:, 1]] = pairs.T
        beliefs.append(pixels.proba.take(pair_of[:, said] * len(said) + np.arange(len(said))))
        if pixels.weights is not None:
            weights.append(pixels.weights)
    return np.concatenate(beliefs, axis=1), np.concatenate(weights) if weights else None


def _ratios(objective: Objective, totals: Floats, pair: np.ndarray) -> Floats:
    """Return the numerator and the denominator of both classes' scores."""
    scale, overlap = SCALE_AND_OVERLAP[objective.metric]
    hit, area = totals[:, pair]
    size = objective.mass[pair] + area - overlap * hit
    return np.column_stack([objective.weights[pair] * scale * hit, size]).ravel()


def _columns(objective: Objective, beliefs: np.ndarray, pair: np.ndarray) -> Floats:
    """Return ``(a, b, c, d)`` of Problem 7: what each pixel adds by taking the first class."""
    scale, overlap = SCALE_AND_OVERLAP[objective.metric]
    first, second = np.minimum(beliefs, 1).astype(np.float64)
    gain, loss = scale * objective.weights[pair]
    return np.column_stack(
        [gain * first, 1 - overlap * first, -loss * second, overlap * second - 1]
    )
