"""Assigning the labelled regions of label maps to folds, and showing the maps fold by fold."""

import math
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage, sparse

from ._images.image import load_masked, three_axes
from ._images.label_maps import merge_classes
from ._images.label_style import count_contacts, no_contacts, style_of
from ._images.sequences import LazySequence, load
from ._model.lattice import blocks
from ._utils.folds import balanced_folds
from ._utils.labels import distinct_labels, read_labels

BLOCKS_PER_FOLD = 4
"""Enough to balance the classes, while a block stays large against the objects in it."""
NEVER, NO_LABEL = -1, -2
"""In place of a fold: a region that is never held out, and a pixel outside all regions."""


class View(NamedTuple):
    """What is shown of an image's labels: all, or those that one split trains or tests on."""

    image: int
    part: Literal["all", "train", "test"] = "all"
    split: int = 0

    def number(self, n_images: int) -> int:
        """Return the view as an index, the only thing that scikit-learn's ``cv`` can hold.

        Whole images come first, so a fit on the first ``n_images`` sees each once.
        """
        block = {"all": 0, "train": 2 * self.split + 1, "test": 2 * self.split + 2}[self.part]
        return block * n_images + self.image

    @classmethod
    def numbered(cls, number: int, n_images: int) -> Self:
        """Undo `number`."""
        block, image = divmod(int(number), n_images)
        return (
            cls(image, "train" if block % 2 else "test", (block - 1) // 2) if block else cls(image)
        )


def _read_numbered(read: Callable[[View], Any], n_images: int, number: int) -> Any:
    return read(View.numbered(number, n_images))


class Views(LazySequence):
    """A sequence of ``n`` whole items, which also answers to the numbers of their other `View`s.

    Unless ``lazy``, a subset is a list.
    """

    def __init__(self, read: Callable[[View], Any], n: int, lazy: bool) -> None:
        super().__init__(partial(_read_numbered, read, n), range(n))
        self.lazy = lazy

    def __getitem__(self, key: Any) -> Any:
        if isinstance(key, tuple) and len(key) == 2 and key[1] is Ellipsis:
            key = key[0]
        chosen = np.asarray(key)
        if chosen.dtype.kind not in "iu" or (chosen < 0).any():
            chosen = self._indices[key]
        if chosen.ndim == 0:
            return self._read(int(chosen))
        subset = LazySequence(self._read, chosen)
        return subset if self.lazy else list(subset)


@dataclass(frozen=True)
class Runs:
    """The numbers of one image's regions, -1 outside them, as runs of pixels: they are small."""

    regions: NDArray[np.int32]
    lengths: NDArray[np.intp]
    labels: NDArray[Any]
    """The label of each run that is in a region."""

    @classmethod
    def of(cls, values: NDArray[Any], labelled: NDArray[np.bool_], n_blocks: int | None) -> Self:
        """Find the strokes, polygons or points of a label map, or cut it into ``n_blocks``."""
        regions = np.full(values.shape, -1, np.int32)
        for box in ndimage.find_objects(labelled.view(np.uint8)):
            regions[box] = _connected(values[box], labelled[box])
            if n_blocks is not None:
                regions[box] = _in_blocks(regions[box], n_blocks)
        flat, labels = regions.ravel(), values.ravel()
        changes = (flat[1:] != flat[:-1]) | ((labels[1:] != labels[:-1]) & (flat[1:] >= 0))
        starts = np.flatnonzero(np.concatenate([[True], changes]))
        lengths = np.diff(starts, append=flat.size)
        return cls(flat[starts], lengths, labels[starts[flat[starts] >= 0]])

    def counts(self, classes: NDArray[Any]) -> NDArray[np.intp]:
        """Return the ``(n_regions, n_classes)`` numbers of pixels."""
        inside = self.regions >= 0
        entries = (self.regions[inside], np.searchsorted(classes, self.labels))
        shape = (self.regions.max() + 1, len(classes))
        return sparse.coo_array((self.lengths[inside], entries), shape).toarray()


def _connected(values: NDArray[Any], labelled: NDArray[np.bool_]) -> NDArray[np.int32]:
    """Number the connected parts of each class from 0; pixels that touch at a corner are joined."""
    regions, total = np.full(values.shape, -1, np.int32), 0
    for label in distinct_labels(values[labelled]):
        of_class = labelled & (values == label)
        numbers, count = ndimage.label(of_class, np.ones((3, 3, 3)))
        regions[of_class] = numbers[of_class] + (total - 1)
        total += count
    return regions


def _in_blocks(regions: NDArray[np.int32], n_blocks: int) -> NDArray[np.int32]:
    """Number blocks in place of regions. One that is smaller than a block goes whole into one."""
    size = math.ceil(regions.size / n_blocks)
    block = np.empty_like(regions)
    for number, window in enumerate(blocks(regions.shape, np.ones(3, np.int32), size)):
        block[window] = number
    inside = regions >= 0
    region, place = regions[inside], block[inside]
    shared = sparse.csr_array((np.ones(len(region), np.int32), (region, place)))
    home = np.asarray(shared.argmax(axis=1)).ravel()
    block[inside] = np.where((np.bincount(region) < size)[region], home[region], place)
    block[~inside] = -1
    return block


def assign_to_folds(
    counts: NDArray[Any], n_folds: int, rng: np.random.RandomState
) -> NDArray[np.intp]:
    """Return the fold of each region, given the ``(n_regions, n_classes)`` numbers of pixels.

    A region without which some training set would lack a class gets ``NEVER``.
    """
    present = counts > 0
    is_alone = present[:, present.sum(axis=0) == 1].any(axis=1)
    is_free = present.any(axis=1) & ~is_alone
    folds = np.full(len(counts), NEVER)
    folds[is_free] = balanced_folds(counts[is_free], n_folds, rng)
    for of_class in present.T:
        if np.ptp(folds[of_class]) == 0:
            folds[of_class.argmax()] = NEVER
    return folds


@dataclass(frozen=True)
class RegionFolds:
    """Label maps, and the fold of each of their runs of pixels."""

    y: Any
    n_folds: int
    folds: Sequence[NDArray[np.int32]]
    lengths: Sequence[NDArray[np.intp]]

    @classmethod
    def of(
        cls,
        y: Any,
        n_images: int,
        n_folds: int,
        ignore_label: Any,
        label_style: str,
        rng: np.random.RandomState,
    ) -> Self:
        def read(index: int) -> tuple[NDArray[Any], NDArray[np.bool_]]:
            labels, name = load_masked(y[index]), f"label map {index} of y"
            if not 1 <= labels.ndim - (labels.shape[3:] == (1,)) <= 3:
                raise ValueError(
                    f"The {name} has shape {labels.shape}; expected one label for each pixel. For "
                    "the rows of a table, use scikit-learn's GroupKFold."
                )
            shape = three_axes([n for n in labels.shape if n != 1])
            return read_labels(labels.reshape(shape), ignore_label, name)

        n_labelled, contacts = 0, no_contacts()
        for values, labelled in map(read, range(n_images)):
            n_labelled += bool(labelled.any())
            contacts += count_contacts(values, labelled)
        if not n_labelled:
            raise ValueError("y has no labelled pixel: all are masked or equal to ignore_label.")
        n_blocks = 1 if n_labelled >= n_folds else math.ceil(BLOCKS_PER_FOLD * n_folds / n_labelled)
        is_dense, classes, images = style_of(contacts, label_style) == "dense", None, []
        for index in range(n_images):
            values, labelled = read(index)
            classes = merge_classes(classes, values[labelled], f"label map {index} of y")
            images.append(Runs.of(values, labelled, n_blocks if is_dense else None))
        assert classes is not None
        by_image = [runs.counts(classes) for runs in images]
        counts = np.concatenate(by_image)
        assigned = assign_to_folds(counts, n_folds, rng)
        _check_tested(counts, assigned, classes, n_folds)
        parts = np.split(assigned, np.cumsum([len(part) for part in by_image])[:-1])
        folds = [
            np.append(part, NO_LABEL).astype(np.int32)[runs.regions]
            for part, runs in zip(parts, images, strict=True)
        ]
        return cls(y, n_folds, folds, [runs.lengths for runs in images])

    def _shown(self, view: View) -> NDArray[np.bool_]:
        """Return which of an image's runs a view shows."""
        if view.split >= self.n_folds:
            raise IndexError(f"There is no item {view.number(len(self.folds))}.")
        folds = self.folds[view.image]
        labelled, held_out = folds != NO_LABEL, folds == view.split
        return {"all": labelled, "train": labelled & ~held_out, "test": held_out}[view.part]

    def labels(self, view: View) -> NDArray[Any]:
        """Return the user's labels under the view's mask."""
        values = np.ma.getdata(load(self.y[view.image]))
        mask = np.repeat(~self._shown(view), self.lengths[view.image])
        return np.ma.MaskedArray(values, mask.reshape(values.shape))

    def splits(self) -> list[tuple[NDArray[np.intp], NDArray[np.intp]]]:
        """Return the numbers of the views to train and to test on; none lacks labels."""
        n = len(self.folds)

        def numbers(part: Literal["train", "test"], split: int) -> NDArray[np.intp]:
            views = (View(image, part, split) for image in range(n))
            return np.array([view.number(n) for view in views if self._shown(view).any()], np.intp)

        return [(numbers("train", k), numbers("test", k)) for k in range(self.n_folds)]


def _check_tested(
    counts: NDArray[Any], folds: NDArray[np.intp], classes: NDArray[Any], n_folds: int
) -> None:
    n_used = len(np.unique(folds[folds != NEVER]))
    if n_used < n_folds:
        raise ValueError(
            f"n_splits={n_folds}, but only {n_used} labelled regions can be held out without "
            "taking a class's last one from training. Label more separate strokes or polygons, "
            "or lower n_splits."
        )
    untested = classes[~counts[folds != NEVER].any(axis=0)]
    if len(untested):
        warnings.warn(
            f"The classes {untested.tolist()} have one labelled region each, so they are always "
            "trained on and never tested. Label a second region of each.",
            stacklevel=4,
        )
