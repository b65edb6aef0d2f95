"""Reading the crops around the labels, and computing their features."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache
from itertools import groupby

import numpy as np
from numpy.typing import NDArray

from .._features.channels import Channels, Compute, ComputedOnce, filter_bank, step_for
from .._features.context import Context
from .._features.extracted import N_COMPONENTS, CoarseMap, Projection, Reduction
from .._features.image_features import relative_spacing
from .._features.integral_features import IntegralFeatures
from .._features.map_source import MapSource
from .._inference.energies import ABSENT
from .._model.featurizer import Featurizer
from .._model.lattice import Tile, in_cells, pixels_of_cells
from .._utils.progress import Run
from .crops import (
    MAX_WHOLE_CELLS,
    N_PREVIEWS,
    NO_DATA,
    STROKE_MARGIN,
    Plan,
    Preview,
    TrainingCrop,
    choose_tiles,
    plan_tiles,
    planned_cells,
    read_tiles,
)
from .folds import assign_folds
from .inputs import Inputs
from .settings import Layout, count_samples
from .training_set import TrainingSet

BYTES_PER_SAMPLE = 6000
"""The memory for crops, for each cell that ``max_samples`` allows."""
MIN_BYTES = 2**28
ARRAYS_PER_CLASS = 8
"""A cell also holds about so many energies of each class: those of the folds, old and new."""
TILES_PER_TASK = 4
"""An image is opened once for so many tiles, and threads share out a large one."""
MEASURED_ENTRIES = 12_000
"""An extractor's principal components are measured on so many entries of its maps."""


def load_training_set(
    inputs: Inputs, layout: Layout, preview: Preview, source: MapSource | None, run: Run
) -> TrainingSet:
    """Return as many crops as fit in memory, with their features, labels and folds.

    ``source`` gives the extractor's maps, if there is one. The preview is emptied, to free it.
    """
    measured = [crop for crop, _ in preview]
    preview.clear()
    spacing = relative_spacing(inputs.features.spacing, inputs.ndim)
    channels = Channels.measure(measured, inputs.ndim, spacing, layout.normalize)
    families = filter_bank(channels, layout.stride, layout.position)
    step = step_for(layout.stride, spacing, inputs.ndim)
    channels = replace(channels, step=step, families=families)
    context = Context.for_classes(inputs.n_classes, inputs.ndim) if layout.context else None
    n_spare = (context.n_maps if context else 0) + (N_COMPONENTS if source else 0)
    plan, coverage = _plan_within_memory(inputs, layout, channels, n_spare, run)

    tasks = _tasks(plan)

    def read(number: int) -> Preview:
        return read_tiles(inputs, *tasks[number], layout.normalize)

    compute: Compute = Channels.compute
    is_small = sum(planned_cells(plan, step)) <= MAX_WHOLE_CELLS and len(plan) <= N_PREVIEWS
    if inputs.ndim and is_small:
        # The filters' ranges are then measured on the crops, which are read and filtered once.
        read, compute = cache(read), ComputedOnce()
        pixels = [crop for number in range(len(tasks)) for crop, _ in read(number)]
        measured = [crop for crop in pixels if crop.valid is None or crop.valid.any()] or measured
    featurizer = Featurizer(channels.with_knots(measured, run.threads, compute), context)
    del measured

    crops = _read_crops(inputs, featurizer, tasks, read, n_spare, compute, run)
    if source is not None:
        featurizer, crops = _add_extracted(inputs, featurizer, crops, source, run)
    folds = assign_folds(crops, inputs.n_classes, inputs.style, run.restarted().rng)
    n_cells = sum(np.count_nonzero(crop.weights) for crop in crops)
    mean_weight = sum(crop.weights.sum(dtype=np.float64) for crop in crops) / n_cells
    data = TrainingSet(
        featurizer=featurizer,
        crops=tuple(
            replace(crop, weights=np.asarray(crop.weights / mean_weight, np.float32), folds=fold)
            for crop, fold in zip(crops, folds, strict=True)
        ),
        layout=layout,
        style=inputs.style,
        n_samples=count_samples(layout.max_samples, n_cells / coverage),
        class_factors=inputs.class_factors,
        class_weights=np.ones(inputs.n_classes),
    )
    return data.with_raw(data.raw, run.threads)


def _plan_within_memory(
    inputs: Inputs, layout: Layout, channels: Channels, n_spare: int, run: Run
) -> tuple[Plan, float]:
    """Return a random choice of tiles that fits in memory, and its share of all with labels."""
    summary, step = inputs.summary, channels.step
    n_samples = count_samples(layout.max_samples, summary.n_labelled / step.prod())
    n_arrays = len(channels.names) + n_spare + ARRAYS_PER_CLASS * inputs.n_classes
    max_cells = max(BYTES_PER_SAMPLE * n_samples, MIN_BYTES) // (np.float32().nbytes * n_arrays)
    margin = np.ceil(max(layout.reach, STROKE_MARGIN) / channels.cell_size).astype(int)
    plan = plan_tiles(summary, step, margin, max_cells)
    order = run.restarted().rng.permutation(len(plan))
    sizes = np.cumsum(np.take(planned_cells(plan, step), order))
    n_kept = max(int(np.searchsorted(sizes, max_cells, side="right")), 1)
    chosen = choose_tiles(plan, order[:n_kept], summary, step, margin)
    return chosen, float(sizes[n_kept - 1] / sizes[-1])


def _tasks(plan: Plan) -> list[tuple[int, list[Tile]]]:
    """Return the tiles in small groups, each with the index of its image."""
    tasks = []
    for index, entries in groupby(plan, key=lambda entry: entry[0]):
        tiles = [tile for _, tile in entries]
        starts = range(0, len(tiles), TILES_PER_TASK)
        tasks += [(index, tiles[start : start + TILES_PER_TASK]) for start in starts]
    return tasks


def _read_crops(
    inputs: Inputs,
    featurizer: Featurizer,
    tasks: Sequence[tuple[int, list[Tile]]],
    read: Callable[[int], Preview],
    n_spare: int,
    compute: Compute,
    run: Run,
) -> list[TrainingCrop]:
    """Return the planned tiles that have a labelled cell, with room for ``n_spare`` more maps."""
    channels = featurizer.channels
    # Dividing by a power of two brings weights on any scale into float32, and rounds none.
    unit = 2.0 ** round(np.log2(inputs.summary.counts.sum()))

    def of_task(number: int) -> list[TrainingCrop]:
        index, tiles = tasks[number]
        label_map, crops = inputs.targets[index], []
        for tile, (crop, labels) in zip(tiles, read(number), strict=True):
            picks = pixels_of_cells(labels != ABSENT, channels.step)
            labels = labels[picks]
            given = np.where(labels == ABSENT, 0, label_map.weights(tile.window)[picks] / unit)
            weights = np.zeros(labels.shape, np.float32)
            core = in_cells(tile.inner, channels.step)
            weights[core] = given[core]
            if weights.any():
                integrals, _ = IntegralFeatures.build(channels, crop, n_spare, compute)
                one_fold = np.broadcast_to(np.int8(0), labels.shape)
                raw = featurizer.believed_energies(crop)
                crops.append(TrainingCrop(index, tile, integrals, labels, weights, one_fold, raw))
        return crops

    results = run.threads.imap(of_task, range(len(tasks)))
    results = run.progress.track(results, len(tasks), "reading images")
    crops = [crop for result in results for crop in result]
    if not crops:
        raise ValueError(NO_DATA)
    return crops


def _add_extracted(
    inputs: Inputs,
    featurizer: Featurizer,
    crops: Sequence[TrainingCrop],
    source: MapSource,
    run: Run,
) -> tuple[Featurizer, list[TrainingCrop]]:
    """Return the featurizer and the crops with the principal components of an extractor's maps."""
    channels = featurizer.channels
    margin = source.margin(channels) * channels.step

    def extract(crop: TrainingCrop, reduction: Reduction | None) -> CoarseMap:
        image, wanted = inputs.images[crop.image], crop.tile.window
        pixels = image.read(Tile.around(wanted, margin, image.shape).window, channels.normalize)
        return source(pixels, wanted, channels, reduction, run.threads).trimmed(crop.labels.shape)

    # The maps that are measured are kept, so that the extractor sees no crop twice.
    measured: dict[int, CoarseMap] = {}
    for index in range(0, len(crops), len(crops) // N_PREVIEWS + 1):
        if sum(coarse.n_entries for coarse in measured.values()) < 2 * MEASURED_ENTRIES:
            measured[index] = extract(crops[index], None)
    reduction = Reduction.principal(_some_rows(list(measured.values())), source.n_blocks)
    for index, coarse in measured.items():
        if source.is_cached:
            measured[index] = extract(crops[index], reduction)
        else:
            measured[index] = replace(coarse, values=reduction(coarse.values))
    components = Projection.principal(_some_rows(list(measured.values())))
    featurizer = replace(featurizer, reduction=reduction, components=components)

    extended = []
    for index, crop in enumerate(run.progress.track(crops, len(crops), "extracting features")):
        coarse = measured.get(index) or extract(crop, reduction)
        integrals = replace(crop.integrals, extracted=coarse)
        featurizer.show_components(integrals)
        extended.append(replace(crop, integrals=integrals))
    return featurizer, extended


def _some_rows(maps: Sequence[CoarseMap]) -> NDArray[np.float32]:
    """Return about ``MEASURED_ENTRIES`` rows of features from all over the maps."""
    widths = {coarse.values.shape[-1] for coarse in maps}
    if len(widths) > 1:
        raise ValueError(f"The extractor gave {sorted(widths)} features; expected one number.")
    every = sum(coarse.n_entries for coarse in maps) // MEASURED_ENTRIES + 1
    every |= 1  # An even step could meet the same columns in every row.
    return np.concatenate([coarse.values.reshape(coarse.n_entries, -1)[::every] for coarse in maps])
