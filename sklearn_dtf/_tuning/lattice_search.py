"""The choices for which images are read again: the stride, and whether each is normalised."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from .._features.pyramid import Gridded
from .._graph.probabilities import softmin
from .._images.image import whole
from .._learning.unary_fit import UnaryFit
from .._training_set.patches import class_counts
from .bench import Bench
from .held_out_score import class_ious, confusion
from .loading import Loader
from .settings import Settings
from .stride import MIN_SIDE, STRIDES
from .unary_course import run_pilot

STRIDE_SHARE = 0.6
"""The stride's own mistakes may be at most this share of the model's."""
COARSENING_LOSS = 0.0015
"""The IoU that a coarser stride may cost: on average, and twenty times as much in any class."""
COARSENED_CELLS = 600_000
NORMALIZING_LEAD = 0.95
"""Normalising ties a pixel's label to all that its image shows, so it must clearly help."""


@dataclass(frozen=True)
class Trial:
    bench: Bench
    settings: Settings
    pilot: UnaryFit | None


def choose_lattice(loader: Loader, given: Settings, has_priors: bool, pilots: bool) -> Trial:
    """Return the training set on the best lattice. Only one is in memory at a time."""

    def attempt(**choices: object) -> Trial:
        settings = loader.settle(given.fill(**choices))
        bench = loader.load(settings, has_priors)
        return Trial(bench, settings, run_pilot(bench, settings) if pilots else None)

    trial = attempt()
    if given.stride is None and (stride := _better_stride(loader, trial)) != trial.settings.stride:
        del trial
        trial = attempt(stride=stride)
    if trial.pilot is None or given.normalize is not None or not loader.has_many_images:
        return trial
    if loader.extractor is not None:
        return trial
    stride, plain_loss = trial.settings.stride or 1, trial.pilot.boosted.loss
    del trial
    trial = attempt(stride=stride, normalize=True)
    if trial.pilot is not None and trial.pilot.boosted.loss < NORMALIZING_LEAD * plain_loss:
        return trial
    del trial
    return attempt(stride=stride)


def _better_stride(loader: Loader, trial: Trial) -> int:
    data, pilot, stride = trial.bench.data, trial.pilot, trial.settings.stride or 1
    if (
        not class_counts(data.patches, data.n_classes)
        .sum(0)[loader.inputs.summary.counts > 0]
        .all()
    ):
        return 1
    if pilot is None or not loader.preset.shows_shapes:
        return stride
    fine = max(s for s, loss in loader.strides.items() if loss <= STRIDE_SHARE * pilot.error)
    if stride > 1:
        return fine
    coarser = [s for s in STRIDES if stride < s <= loader.side / MIN_SIDE]
    return _coarsest(trial.bench, pilot, coarser) or stride


def _coarsest(bench: Bench, pilot: UnaryFit, strides: list[int]) -> int | None:
    """Return the last stride on whose lattice the pilot's held-out marginals lose nothing.

    Detail in the labels that the images do not show, such as noise, is not worth the finest
    lattice. The pilot sees less detail than the whole model, so it is asked about no other.
    """
    data, channels = bench.data, bench.data.featurizer.channels
    fold = int(pilot.unary.owners[0])
    patches = [patch for patch in data.patches if (patch.folds == fold).any()]
    if not strides or not patches:
        return None
    patches = patches[:: -(-sum(patch.labels.size for patch in patches) // COARSENED_CELLS)]
    steps = [np.maximum(channels.step_for(s) // channels.step, 1) for s in strides]
    member = pilot.unary.member(fold).scaled(1, -np.log(pilot.sample.emphasis) / 2)

    def count(index: int) -> list[NDArray[np.float64]]:
        patch = patches[index]
        used = (patch.weights > 0) & (patch.folds == fold)
        marginals = np.moveaxis(softmin(member.apply(patch.integrals, patch.prior)), -1, 0)
        grid = (1, 1, 1), whole(patch.labels.shape), tuple(channels.cell_size.tolist())
        planes = [Gridded(own, *grid) for own in marginals]
        versions = [planes, [plane.blurred(1.0, 1.0) for plane in planes]]
        for step in steps:
            versions.append(planes := [plane.on(tuple(step.tolist())) for plane in planes])
        found = (np.argmax([p.on(grid[0]).values[used] for p in own], axis=0) for own in versions)
        return [confusion(patch.labels[used], f, patch.weights[used], len(planes)) for f in found]

    counts = np.sum(bench.run.threads.map(count, range(len(patches))), axis=0)
    if not counts[0].any(axis=1)[np.unique(pilot.sample.labels)].all():
        return None  # These cells lack a class, and that may be the thin one.
    # Coarsening also averages the pilot's noise away, which the whole model does on any lattice.
    plain, blurred, *others = map(class_ious, counts)
    losses = max(plain, blurred, key=np.mean) - np.array(others)
    bench.run.progress.say(f"strides {strides} would lose an IoU of {losses.mean(1).round(4)}")
    harmless = (losses.mean(axis=1) < COARSENING_LOSS) & (losses.max(axis=1) < 20 * COARSENING_LOSS)
    return [None, *strides][int(np.cumprod(harmless).sum())]
