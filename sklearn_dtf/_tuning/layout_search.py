"""The choices for which images are read again: the stride, and whether each is normalised."""

import math
from dataclasses import replace

from .._runtime.run import Run
from .._training_set.inputs import Inputs
from .._training_set.loading import Layout, Loader
from .._training_set.training_set import TrainingSet
from .pilots import Pilot
from .recipes import MIN_IMAGES
from .settings import Settings
from .stride import StrideLosses, sparse_stride, typical_side

REACH, VOLUME_REACH = 32, 12
"""In cells. Under a stride of 4, a field that learns from label maps has twice the reach."""


def choose_layout(
    inputs: Inputs, given: Settings, context: bool, pilots: bool, run: Run
) -> tuple[TrainingSet, Settings, Pilot | None]:
    """Return the training set on the best lattice. Only one is in memory at a time.

    The extractor is left out until the choices are made, so that it sees each image once.
    """
    loader, situation = Loader(inputs, bool(given.normalize), run), inputs.situation
    side, has_source = (
        typical_side(inputs.summary, loader.channels),
        bool(inputs.features.extractor),
    )
    n_images = sum(occupied.any() for occupied in inputs.summary.occupied)
    many_images = bool(n_images >= MIN_IMAGES and situation.amount)
    losses, first = None, given.stride or sparse_stride(side)
    if not inputs.ndim:
        given = replace(given, stride=1, reach=0, position=False, normalize=False)
    elif situation.style == "dense" and not given.stride:
        first = (losses := StrideLosses.measure(inputs, loader.channels, run.threads)).harmless()

    def attempt(
        stride: int, normalize: bool, extractor: bool
    ) -> tuple[TrainingSet, Settings, Pilot | None]:
        most = (
            VOLUME_REACH
            if inputs.ndim == 3
            else REACH * (2 if stride < 4 and context and not situation.is_sparse else 1)
        )
        reach = math.ceil(min(most, side / stride / 2))
        own = given.fill(stride=stride, reach=reach, position=many_images, normalize=normalize)
        assert own.stride and own.reach is not None
        planes = bool(own.position), bool(own.normalize), own.max_samples, context, extractor
        data = loader.load(Layout(own.stride, own.reach, *planes))
        return data, own, Pilot.run(data, own, run) if pilots else None

    tries_normalizing = pilots and many_images and given.normalize is None
    if not (tries_normalizing or (pilots and losses)):
        data, settings, pilot = attempt(first, False, True)
        if given.stride or first == 1 or data.counts[inputs.summary.counts > 0].all():
            return data, settings, pilot
        del data, pilot
        return attempt(1, False, True)
    other = attempt(first, True, False)[2] if tries_normalizing else None
    other = other and other.without_planes()
    data, settings, pilot = attempt(first, False, False)
    assert pilot is not None
    normalize, stride = bool(other and other.beats(pilot)), first
    if losses is not None:
        errors = (other if other and normalize else pilot).errors
        stride = losses.beside(errors / (1 + has_source), first)
    if not given.stride and not data.counts[inputs.summary.counts > 0].all():
        stride = 1
    if (stride, normalize, has_source) == (first, False, False):
        return data, settings, pilot
    del data, pilot
    return attempt(stride, normalize, True)
