"""How many weights a model would have, counted before it is trained."""

from collections.abc import Sequence

from .._validation.offsets import Scope
from .settings import Settings

MAX_WEIGHTS = 20_000_000
"""L-BFGS keeps about 30 copies of the weights, in float64: 5 GB."""
COMFORTABLE_WEIGHTS = 100_000


def affordable_depth(depth: int, n_classes: int, order: int) -> int:
    """Lower ``depth`` until one factor type has a comfortable number of weights."""
    while depth and 2 ** (depth + 1) * n_classes**order > COMFORTABLE_WEIGHTS:
        depth -= 1
    return depth


def check_size(settings: Settings, scopes: Sequence[Scope], n_classes: int, n_cells: int) -> None:
    def nodes(depth: int | None, min_leaf: int) -> int:
        return min(2 ** ((depth or 0) + 1) - 1, 2 * (n_cells // min_leaf) + 1)

    count = nodes(settings.pairwise_depth, 1) * sum(n_classes ** len(scope) for scope in scopes)
    unary = nodes(settings.max_depth, settings.min_samples_leaf or 1) * n_classes
    unary *= settings.n_estimators or 1
    # Boosted weights are only stored, in float32.
    cost = count + (unary if settings.objective == "pseudolikelihood" else unary // 30)
    if cost > MAX_WEIGHTS:
        raise ValueError(
            f"This model could have {count + unary:,} weights ({count:,} in factors between cells, "
            f"for {n_classes} classes), which would not fit in memory; the limit is "
            f"{MAX_WEIGHTS:,} fitted jointly. Use fewer or lower-order offsets, or lower "
            "pairwise_depth, max_depth or n_estimators."
        )
