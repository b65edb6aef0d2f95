"""What every ``"auto"`` resolves to. All follows from the labels by fixed rules."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._features.channels import Channels, step_for
from .._features.image_features import relative_spacing
from .._features.principal import robust_moments
from .._inference.energies import ABSENT
from .._model.lattice import UNIT_STEP, Step, at_lattice_points, shifted
from .._trees.forest import MAX_DEPTH
from .._utils.params import Scope, read_offsets
from .crops import Preview
from .inputs import Inputs

MANY_BLOCKS = 8000
"""From so many blocks with a label, strokes and points are enough for the deeper learners. One
stroke crosses about six."""
HALF_TRUST_BLOCKS = 50
"""With so many, about ten strokes, the labels get half of their say against ``init``."""
DEFAULT_SAMPLES = 200_000

STRIDES = (16, 8, 4, 2)
MIN_SIDE = 48
"""A typical image keeps so many cells along a side; twice that with strokes or points."""
MAX_MEAN_LOSS, MAX_CLASS_LOSS = 0.08, 0.25
"""The share of a class's pixels that the stride may mislabel: on average, and for any class."""
ERROR_SHARE = 0.6
"""Nor may it mislabel more than this share of what a threshold would. Clean images so get a fine
lattice, since there the stride would make most of the errors."""
STRAY_PIXELS = 8
"""A class with fewer pixels has no shape to keep."""
REACH, VOLUME_REACH = 32, 12
"""In cells. It is doubled on a fine lattice, where the context would otherwise shrink."""
FINE_STRIDE = 4

MIN_IMAGES = 5
"""Fewer labelled images cannot show what carries over to new ones."""
NORMALIZING_GAIN = 1.5
"""Images are normalised if that parts the classes' colours so many times better."""
LEAST_RATIO = 0.01
"""Fisher ratios that differ by less differ by chance."""
MAX_RATIO = 20
PREVIEW_PIXELS = 5000
N_ZONES = 4
LEAST_POSITION_GAIN = 0.05
"""The position is a feature if the zone of an image, of ``N_ZONES`` on each axis, removes this
share of the impurity of its labels. With few images it must remove more: 2 over their number."""
ROUGH_SHARE = 0.75
"""Labels are not regions if a typical class has another class beside it so often."""

N_STAGES = 3
STAGE_PIXELS = 30_000
"""On fewer labelled pixels, a perceptron adds nothing to the trees."""
TREE_SIZES = {"strokes": (32, 20), "label maps": (400, 6), "paper": (8, 12)}
"""The number and the depth of the unary trees: random, boosted, and fitted jointly."""
N_TABLE_TREES = 50
"""The paper's recipe on a table, where no neighbours help."""
CELLS_PER_LEAF_CELL = 10_000
"""The least leaf grows by one cell for so many in the sample."""
CELLS_PER_PRECISION = 4000
"""The prior's precision grows by one for so many cells, so that it keeps its hold on the loss."""
PAPER_SIGMA = 0.1
PAIRWISE_DEPTHS = {"strokes": 3, "label maps": 3, "paper": 7}
AXIS_DISTANCES, DIAGONAL_DISTANCES = (1, 3, 7, 15), (2, 5)
MAX_BP_TYPES = 8
"""With more factor types, belief propagation is slow and its loops are many."""
COMFORTABLE_WEIGHTS = 100_000
MAX_WEIGHTS = 20_000_000
WEIGHT_COPIES = 30
"""L-BFGS keeps about so many copies of the weights that it fits: 5 GB at the limit."""


@dataclass(frozen=True)
class Layout:
    """The lattice, and the features on it."""

    stride: int
    reach: int
    position: bool
    normalize: bool
    max_samples: float
    context: bool
    """Whether there are feature maps that show the raw predictions."""


@dataclass(frozen=True)
class Settings:
    """The field's parameters, with every ``"auto"`` resolved."""

    recipe: str
    """``"strokes"`` for few labels, ``"label maps"`` for many, or ``"paper"``."""
    layout: Layout
    n_stages: int
    """The most perceptrons. A user's 1 also stands for none, where one would add nothing."""
    n_estimators: int
    max_depth: int
    min_samples_leaf: int
    max_features: Any
    unary_sigma: float
    scopes: tuple[Scope, ...]
    pairwise_depth: int
    pairwise_sigma: float | None
    """``None`` leaves it to the recipe."""
    inference: str
    is_rough: bool
    """Whether the labels are not regions."""
    keeps_stages: bool
    """Whether the user asked for ``n_stages``, so that none is left out."""
    shows_shares: bool
    """Whether the labels, times the class factors, are in proportion to the classes' areas."""
    trust: float
    """From 0 to 1, how far the labels may overrule ``init``."""
    holds_out: bool
    """Whether held-out marginals are wanted, for the next step of a pipeline."""
    l2_factor: float
    """How much tighter the user's ``unary_sigma`` makes the linear model's prior."""

    def unweighting(self, class_weights: NDArray[np.float64]) -> NDArray[np.float32]:
        """Return the energies that take class weights out again, if the labels show the shares."""
        shift = np.log(class_weights).astype(np.float32)
        return shift if self.shows_shares else np.zeros_like(shift)

    def n_candidates(self, usual: int) -> int:
        """Return how many tests are candidates at a time: at least as many as a node tries."""
        return max(usual, self.max_features) if isinstance(self.max_features, int) else usual

    def n_tried(self, n_candidates: int, default: int) -> int:
        """Return how many of so many candidate tests a node tries."""
        if isinstance(self.max_features, float):
            return max(int(self.max_features * n_candidates), 1)
        named = {
            "auto": default,
            "sqrt": math.isqrt(n_candidates),
            "log2": max(n_candidates.bit_length() - 1, 1),
            None: n_candidates,
        }
        return int(named.get(self.max_features, self.max_features))


def resolve_settings(
    params: Mapping[str, Any], inputs: Inputs, preview: Preview, holds_out: bool
) -> Settings:
    """Return the settings of a fit, given the field's checked parameters."""
    given = {
        name: value.item() if isinstance(value, np.generic) else value
        for name, value in params.items()
        if not (isinstance(value, str) and value == "auto")
    }
    scopes: tuple[Scope, ...] | None = None if inputs.ndim else ()
    if inputs.ndim and "offsets" in given:
        scopes = read_offsets(given["offsets"], inputs.ndim)
    order = max(map(len, scopes or ()), default=2)

    is_rough = inputs.style == "dense" and _is_rough(preview, inputs.n_classes)
    recipe = _choose_recipe(given, inputs, order, is_rough and scopes != ())
    has_raw = given["init"] is not None or inputs.features.extractor is not None
    layout = choose_layout(
        inputs,
        preview,
        stride=given.get("stride", 1 if scopes else None),  # Given offsets then count pixels.
        max_samples=given["max_samples"] or DEFAULT_SAMPLES,
        context=recipe == "label maps" or (recipe == "paper" and has_raw),
    )
    step = _step(inputs, layout.stride)
    if scopes is None:
        scopes = _nearest_scopes(inputs) if recipe == "paper" else _spread_scopes(inputs, step)
    n_cells = inputs.summary.n_labelled // int(step.prod())
    n_seen = min(n_cells, count_samples(layout.max_samples, n_cells))

    n_stages = given.get("n_stages", N_STAGES)
    needs_none = inputs.summary.n_labelled < STAGE_PIXELS or given["init"] is not None
    if not inputs.ndim or (needs_none and given.get("n_stages", 1) == 1):
        n_stages = 0
    n_trees, depth = TREE_SIZES[recipe]
    usual_sigma = 1 / math.sqrt(1 + n_seen / CELLS_PER_PRECISION)
    min_leaf = 1 if recipe == "strokes" else 1 + n_seen // CELLS_PER_LEAF_CELL
    inference = "mean_field"
    if recipe == "paper":
        n_trees = n_trees if inputs.ndim else N_TABLE_TREES
        usual_sigma = PAPER_SIGMA
        if order > 2:
            inference = "gibbs"
        elif len(scopes) <= MAX_BP_TYPES:
            inference = "bp"
    pairwise_depth = _affordable_depth(PAIRWISE_DEPTHS[recipe], inputs.n_classes, order)
    if recipe == "label maps" and inputs.style == "points":
        pairwise_depth = 0  # Scattered points show a tree no pair of labelled neighbours.
    unary_sigma = given.get("unary_sigma", usual_sigma)
    are_few_strokes = recipe == "strokes" and inputs.style == "strokes"
    trust = 1.0
    if given["init"] is not None and inputs.is_sparse:
        trust = inputs.summary.n_blocks / (inputs.summary.n_blocks + HALF_TRUST_BLOCKS)
    settings = Settings(
        recipe=recipe,
        layout=layout,
        n_stages=n_stages,
        n_estimators=given.get("n_estimators", n_trees),
        max_depth=min(given.get("max_depth", depth) or MAX_DEPTH, MAX_DEPTH),
        min_samples_leaf=given.get("min_samples_leaf", min_leaf),
        max_features=given.get("max_features", "auto"),
        unary_sigma=unary_sigma,
        scopes=scopes,
        pairwise_depth=given.get("pairwise_depth", pairwise_depth),
        pairwise_sigma=given.get("pairwise_sigma"),
        inference=given.get("inference", inference) if inputs.ndim else inference,
        is_rough=is_rough,
        keeps_stages="n_stages" in given,
        shows_shares=not are_few_strokes or given["class_prior"] is not None,
        trust=trust,
        holds_out=holds_out,
        l2_factor=1.0 if recipe == "paper" else (usual_sigma / unary_sigma) ** 2,
    )
    _check_size(settings, inputs.n_classes, n_seen)
    return settings


def choose_layout(
    inputs: Inputs, preview: Preview, stride: int | None, max_samples: float, context: bool
) -> Layout:
    """Return the lattice and the features; ``stride`` is the user's, or ``None``."""
    features = inputs.features
    if not inputs.ndim:
        return Layout(1, 0, False, False, max_samples, context)
    lengths = np.median(inputs.summary.shapes, axis=0) * _spacing(inputs)
    longest = np.sort(lengths[-inputs.ndim :])[-2:]  # A thin volume counts as slices.
    side = math.prod(longest) ** (1 / len(longest))
    stride = stride or _choose_stride(inputs, preview, side)

    reach = VOLUME_REACH if inputs.ndim > 2 else REACH
    if inputs.ndim <= 2 and stride < FINE_STRIDE and context and not inputs.is_sparse:
        reach *= 2
    reach = math.ceil(min(reach, side / stride / 2))
    n_images = len(inputs.summary.labelled_images)
    position = features.position
    if isinstance(position, str):
        position = n_images >= MIN_IMAGES and _has_many_labels(inputs)
        position = position and _classes_have_places(preview, n_images)
    normalize = features.normalize == "image"
    if features.normalize == "auto":
        normalize = n_images >= MIN_IMAGES and _exposure_varies(preview)
    return Layout(
        stride=int(stride),
        reach=reach if isinstance(features.reach, str) else int(features.reach),
        position=bool(position),
        normalize=normalize,
        max_samples=max_samples,
        context=context,
    )


def count_samples(max_samples: float, n_cells: float) -> int:
    """Return ``max_samples``, a number or a share of ``n_cells``, as a number."""
    if isinstance(max_samples, float):
        return max(round(max_samples * n_cells), 1)
    return int(max_samples)


def _choose_recipe(given: Mapping[str, Any], inputs: Inputs, order: int, is_rough: bool) -> str:
    """Return the recipe. Raise an error for parameters that no recipe can meet together."""
    inference, decoder = given.get("inference"), given["decoder"]
    if order > 2 and (inference in ("mean_field", "bp") or decoder == "trws"):
        raise ValueError(
            "Mean field, BP and TRW-S take only pairwise factors, but offsets has one of "
            "higher order. Use inference='gibbs', and decoder='mpm' or 'annealing'."
        )
    has_stages = inputs.ndim > 0 and given.get("n_stages", 1) > 1
    samples = inputs.ndim > 0 and (order > 2 or inference == "gibbs")
    decodes = inputs.ndim > 0 and decoder != "mpm"
    suits_paper = samples or decodes or (is_rough and not has_stages)
    objective = given.get("objective", "pseudolikelihood" if suits_paper else "marginal")
    if objective == "marginal" and samples:
        raise ValueError(
            "objective='marginal' is fitted through mean field or BP, on pairwise factors. For "
            "Gibbs sampling or factors of higher order, use objective='pseudolikelihood'."
        )
    if objective == "marginal":
        return "label maps" if has_stages or _has_many_labels(inputs) else "strokes"
    if has_stages:
        raise ValueError(
            "Only objective='marginal' has stages. Leave n_stages at 'auto' with "
            "pseudo-likelihood, Gibbs sampling, a MAP decoder or factors of higher order."
        )
    return "paper"


def _has_many_labels(inputs: Inputs) -> bool:
    return not inputs.is_sparse or inputs.summary.n_blocks >= MANY_BLOCKS


def _spacing(inputs: Inputs) -> Any:
    return relative_spacing(inputs.features.spacing, inputs.ndim)


def _step(inputs: Inputs, stride: int) -> Step:
    return step_for(stride, _spacing(inputs), inputs.ndim)


def _choose_stride(inputs: Inputs, preview: Preview, side: float) -> int:
    """Return the coarsest stride that keeps every class, and mislabels little of any.

    Strokes and points show no outlines to measure that on, so they get a stride of 2 at most.
    """

    def count(labels: Any) -> Any:
        return np.bincount(labels[labels != ABSENT], minlength=inputs.n_classes)

    sizes = sum(count(labels) for _, labels in preview)
    has_shape = sizes >= min(STRAY_PIXELS, max(np.max(sizes), 1))
    for stride in (2,) if inputs.is_sparse else STRIDES:
        if side < stride * MIN_SIDE * (2 if inputs.is_sparse else 1):
            continue
        step, kept, lost = _step(inputs, stride), 0, 0
        for _, labels in preview:
            cells = at_lattice_points(labels, step)
            pixels = cells[np.ix_(*map(np.floor_divide, map(np.arange, labels.shape), step))]
            kept += count(cells)
            lost += count(labels[pixels != labels])
        shares = (lost / np.maximum(sizes, 1))[has_shape]
        if not np.array_equal(kept > 0, sizes > 0):
            continue
        if inputs.is_sparse:
            return stride
        is_small = np.all(shares <= MAX_CLASS_LOSS) and np.mean(shares) <= MAX_MEAN_LOSS
        if is_small and np.mean(shares) <= ERROR_SHARE * _threshold_error(preview):
            return stride
    return 1


def _threshold_error(preview: Preview) -> float:
    """Return about the share of the pixels that a threshold on a smoothed channel would mislabel.

    That is the error between two normal classes with the best channel's Fisher ratio.
    """
    colours, labels = [], []
    for crop, indices in preview:
        pixels = np.transpose(np.unravel_index(_some_labelled(indices), indices.shape))
        steps = np.diag(UNIT_STEP)[np.greater(indices.shape, 1)]
        around = [pixels, *(pixels + step for step in (*steps, *-steps))]
        inside = (places.clip(0, np.subtract(indices.shape, 1)) for places in around)
        colours.append(np.mean([crop.pixels[tuple(at.T)] for at in inside], 0, np.float64))
        labels.append(indices[tuple(pixels.T)])
    if not any(map(len, labels)):
        return 1.0
    ratio = fisher_ratios(np.nan_to_num(np.concatenate(colours)), np.concatenate(labels)).max()
    return math.erfc(math.sqrt(ratio / 2)) / 2


def _some_labelled(labels: NDArray[np.int32]) -> NDArray[np.intp]:
    """Return the flat indices of labelled pixels from all over a crop."""
    places = np.flatnonzero(labels != ABSENT)
    return places[:: len(places) // PREVIEW_PIXELS + 1]


def _exposure_varies(preview: Preview) -> bool:
    """Tell whether the classes' colours lie clearly further apart once images are normalised."""
    raw, normalized, labels = [], [], []
    for crop, indices in preview:
        places = _some_labelled(indices)
        assert crop.overview is not None
        if len(places) and len(crop.overview):
            mean, deviation = robust_moments(crop.overview, Channels.outlier_share)
            raw.append(crop.pixels[np.unravel_index(places, indices.shape)].astype(np.float64))
            normalized.append((raw[-1] - mean) / deviation)
            labels.append(indices.flat[places])
    if not labels:
        return False
    before, after = (
        fisher_ratios(np.concatenate(colours), np.concatenate(labels)).sum()
        for colours in (raw, normalized)
    )
    return bool(after > NORMALIZING_GAIN * before + LEAST_RATIO)


def fisher_ratios(features: Any, labels: Any) -> Any:
    """Return each column's variance between the classes over that within them, up to a limit."""
    groups = [features[labels == label] for label in np.unique(labels)]
    between = np.var([group.mean(axis=0) for group in groups], axis=0, dtype=np.float64)
    within = np.mean([group.var(axis=0) for group in groups], axis=0)
    bounded = within + (within + between) / MAX_RATIO
    return np.divide(between, bounded, out=np.zeros_like(between), where=bounded > 0)


def _classes_have_places(preview: Preview, n_images: int) -> bool:
    """Tell whether the classes lie in the same zones of different images."""
    n_classes = max(labels.max() for _, labels in preview) + 1
    counts = np.zeros((2, N_ZONES ** len(UNIT_STEP), max(n_classes, 1)))
    for number, (crop, labels) in enumerate(preview):
        places = _some_labelled(labels)
        pixels = np.transpose(np.unravel_index(places, labels.shape))
        zones = (pixels + [part.start for part in crop.window]) * N_ZONES // crop.extent
        zones = np.ravel_multi_index(tuple(zones.T), UNIT_STEP * N_ZONES)
        np.add.at(counts[number % 2], (zones, labels.flat[places]), 1)
    # Every class counts alike. One half of the crops gives the shares, and the other tests them.
    fitted, tested = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
    shares = fitted / np.maximum(fitted.sum(axis=1, keepdims=True), np.finfo(float).tiny)
    n_present = tested.sum()
    missed = np.sum(tested * (1 - shares))
    return bool(missed < (1 - max(2 / n_images, LEAST_POSITION_GAIN)) * (n_present - 1))


def _is_rough(preview: Preview, n_classes: int) -> bool:
    """Tell whether most classes seldom lie beside themselves.

    Only then is the pseudo-likelihood worth it. On regions, true neighbours give a label away.
    """
    pairs, unequal = np.zeros((2, n_classes))
    for _, labels in preview:
        for offset in np.diag(UNIT_STEP)[np.greater(labels.shape, 1)]:
            beside = shifted(labels, offset, ABSENT)
            both = (labels != ABSENT) & (beside != ABSENT)
            pairs += np.bincount(labels[both], minlength=n_classes)
            unequal += np.bincount(labels[both & (labels != beside)], minlength=n_classes)
    return bool(pairs.any() and np.mean(unequal[pairs > 0] / pairs[pairs > 0]) > ROUGH_SHARE)


def _nearest_scopes(inputs: Inputs) -> tuple[Scope, ...]:
    """Return a pair of neighbours along each axis."""
    return read_offsets(np.eye(inputs.ndim, dtype=int)[::-1], inputs.ndim)


def _spread_scopes(inputs: Inputs, step: Step) -> tuple[Scope, ...]:
    """Return pairs at growing distances, the nearest first, as far as the lattice has room."""
    ndim = inputs.ndim
    cell_size = (_spacing(inputs) * step)[-ndim:]
    room = (np.median(inputs.summary.shapes, axis=0) / step / 2)[-ndim:]
    axes = np.eye(ndim, dtype=int)[::-1]
    reaches = [(distance, axis) for axis in axes for distance in AXIS_DISTANCES]
    if ndim > 1:
        diagonals = axes[1] + axes[0], axes[1] - axes[0]
        reaches += [(distance, way) for distance in DIAGONAL_DISTANCES for way in diagonals]
    offsets = []
    for distance, direction in sorted(reaches, key=lambda reach: reach[0]):
        in_cells = np.maximum(np.rint(distance * cell_size.min() / cell_size), 1).astype(int)
        offset = tuple((direction * in_cells).tolist())
        if (np.abs(offset) <= room).all() and offset not in offsets:
            offsets.append(offset)
    return read_offsets(offsets, ndim)


def _affordable_depth(depth: int, n_classes: int, order: int) -> int:
    """Lower ``depth`` until one factor type has a comfortable number of weights."""
    while depth and 2 ** (depth + 1) * n_classes**order > COMFORTABLE_WEIGHTS:
        depth -= 1
    return depth


def _check_size(settings: Settings, n_classes: int, n_cells: int) -> None:
    """Refuse a model whose weights would not fit in memory, before any is fitted."""

    def n_nodes(depth: int, min_leaf: int) -> int:
        return min(2 ** (depth + 1) - 1, 2 * (n_cells // min_leaf) + 1)

    table_sizes = sum(n_classes ** len(scope) for scope in settings.scopes)
    in_factors = n_nodes(settings.pairwise_depth, 1) * table_sizes
    in_tree = n_nodes(settings.max_depth, settings.min_samples_leaf) * n_classes
    in_unary = settings.n_estimators * in_tree
    # Only the paper's recipe fits the unary weights jointly. The others just store them.
    cost = in_factors + (in_unary if settings.recipe == "paper" else in_unary // WEIGHT_COPIES)
    if cost > MAX_WEIGHTS:
        raise ValueError(
            f"This model could have {in_factors + in_unary:,} weights ({in_factors:,} in factors "
            f"between cells, for {n_classes} classes), which would not fit in memory; the limit "
            f"is {MAX_WEIGHTS:,} fitted jointly. Use fewer or lower-order offsets, or lower "
            "pairwise_depth, max_depth or n_estimators."
        )
