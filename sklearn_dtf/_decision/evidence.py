"""What one pass over the marginals and their labels leaves to learn from."""

import warnings
from dataclasses import dataclass, replace
from itertools import groupby
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import linear_sum_assignment
from scipy.sparse import coo_array

from .._images.label_style import no_contacts, style_of
from .._images.named_columns import notes_of
from .._persistence.state import require
from .._utils.labels import UNLABELLED
from .._utils.threads import Threads
from .input.chunks import Chunk, for_many_passes
from .input.labels import label_contacts, pixel_weights, true_indices
from .input.marginals import Marginals
from .objective import Floats, Labels, Pixels
from .presence import RECORD, record
from .sample import Sample, capacity_for
from .solver import Solver

LABELLED_VALUES = 1 << 20
VALUES_KEPT_BY_FIT = 1 << 18
"""After `fit`, the samples stay for a later `partial_fit`, but small enough to be saved."""
FEWEST_PIXELS_PER_CLASS = 30
"""With fewer on average, the probabilities are taken as they are."""


@dataclass
class Evidence:
    """A sample of all pixels, and one of the labelled pixels with their labels and images."""

    pixels: Sample
    labelled: Sample
    multilabel: bool
    contacts: Floats  # how the labelled pixels lie, as `style_of` reads it
    records: tuple[Floats, ...] = ()  # of the latest labelled images, for scope="image"
    n_images: int = 0  # of earlier calls
    label_style: str = "auto"  # as given to the field that made the latest marginals

    @classmethod
    def resume(cls, plain: Any, n_classes: int, multilabel: bool) -> "Evidence":
        """Return what ``to_plain`` saved, or a fresh start for None."""
        pixels = Sample(capacity_for(n_classes), np.zeros(n_classes))
        labelled = Sample(LABELLED_VALUES // n_classes, np.zeros(n_classes))
        if plain is None:
            return cls(pixels, labelled, multilabel, no_contacts())
        require(isinstance(plain, list) and len(plain) == 3, "its sample of pixels is missing")
        pixels, labelled = _restored(pixels, plain[0], 2), _restored(labelled, plain[1], 4)
        rest = plain[2]
        require(
            isinstance(rest, dict)
            and rest.keys() == {"contacts", "records", "n_images"}
            and np.shape(rest["records"])[1:] in ((), (n_classes, RECORD)),
            "its records of images do not fit its classes",
        )
        contacts = no_contacts() + rest["contacts"]
        return cls(pixels, labelled, multilabel, contacts, tuple(rest["records"]), rest["n_images"])

    def to_plain(self, *, small: bool) -> list[dict[str, Any]]:
        capacity = VALUES_KEPT_BY_FIT // len(self.pixels.mass) if small else None
        samples = [
            {
                "part": list(sample.whole(capacity) or ()),
                "mass": sample.mass,
                "total": float(sample.total),
                "n_seen": sample.n_seen,
            }
            for sample in (self.pixels, self.labelled)
        ]
        records = np.array(self.records)
        return [
            *samples,
            {"contacts": self.contacts, "records": records, "n_images": self.n_images},
        ]

    def copy(self) -> "Evidence":
        return replace(self, pixels=replace(self.pixels), labelled=replace(self.labelled))

    def gather(
        self, marginals: Marginals, ignore_label: Any, solver: Solver, threads: Threads
    ) -> None:
        """Add every pixel; and if the marginals are read ``by_image``, each image's record."""
        chunks = marginals.chunks(solver.progress, "Reading marginals")
        read = threads.imap(lambda chunk: (chunk, marginals.read(chunk)), chunks)
        for image, of_image in groupby(read, lambda pair: pair[0].first_image):
            recorded, truth = [], []
            for chunk, proba in of_image:
                labels = self._add(chunk, proba, marginals, ignore_label)
                if marginals.by_image and labels is not None:
                    recorded.append(chunk)
                    truth.append(labels)
            if recorded:
                parts = for_many_passes(lambda chunk: Pixels(marginals.read(chunk)), recorded)
                self.records += record(parts, truth, self.n_images + image, solver.metric)
        most_records = max(VALUES_KEPT_BY_FIT // (RECORD * len(marginals.classes)), 32)
        self.records = self.records[-most_records:]
        self.n_images += len(marginals)
        if marginals.y is not None:
            self.contacts = self.contacts + label_contacts(marginals, ignore_label)
            self.label_style = notes_of(marginals.X).label_style
        if self.pixels.is_empty():
            raise ValueError(
                "X has no pixels to fit on: it is empty, or every pixel is masked, or all sample "
                "weights are zero."
            )

    def _add(
        self, chunk: Chunk, proba: NDArray[Any], marginals: Marginals, ignore_label: Any
    ) -> Labels | None:
        """Add a chunk to the samples, and return its labels; a pixel without weight has none."""
        proba, weights = proba.astype(np.float32, copy=False), pixel_weights(chunk)
        self.pixels.add(proba, weights)
        if chunk.y is None:
            return None
        labels = true_indices(chunk, marginals, ignore_label)
        if weights is not None:
            labels[..., weights == 0] = UNLABELLED
        is_labelled = np.atleast_2d(labels != UNLABELLED).all(axis=0)
        if not is_labelled.all():
            weights = np.where(is_labelled, 1.0 if weights is None else weights, 0.0)
        self.labelled.add(proba, weights, labels, chunk.images() + self.n_images)
        return labels

    def shows_shares(self) -> bool:
        """Tell whether labelled pixels were chosen without regard to their class."""
        style = style_of(self.contacts, self.label_style)
        if style != "points":
            return style == "dense"
        # Clicks are as scattered as random points, but the model believes otherwise of them.
        labelled, overall = (sample.mass / sample.total for sample in (self.labelled, self.pixels))
        chance = 3 * np.sqrt(np.abs(overall * (1 - overall)) / self.labelled.n_seen)
        return self.is_enough(self.labelled) and bool(
            (abs(labelled - overall) <= chance + overall / 10).all()
        )

    def is_enough(self, sample: Sample) -> bool:
        """Tell whether the sample has seen enough pixels to doubt the probabilities by."""
        n_classes = 2 if self.multilabel else len(sample.mass)
        return sample.n_seen >= FEWEST_PIXELS_PER_CLASS * n_classes

    def warn_of_column_order(self, classes: NDArray[Any]) -> None:
        """Warn if the labels fit the columns far better in another order."""
        part = self.labelled.whole()
        if part is None or self.multilabel or len(part[1]) < 50:
            return
        proba, weights, labels, _ = part
        believed = np.average(proba.max(axis=0), weights=weights)
        guessed = proba.argmax(axis=0)
        actual = np.average(guessed == labels, weights=weights)
        if actual >= min(believed - 0.25, 0.65 * believed):
            return
        # A model that is merely too sure of itself is no more often right in another order.
        confusion = coo_array((weights / weights.sum(), (labels, guessed))).toarray()
        if confusion[linear_sum_assignment(confusion, maximize=True)].sum() > actual + 0.1:
            warnings.warn(
                f"The argmax of X believes itself right on {believed:.0%} of the labelled pixels, "
                f"but is right on {actual:.0%}. Are the columns in the order "
                f"{classes[:20].tolist()}? If not, pass the label of each column as classes.",
                UserWarning,
                stacklevel=6,
            )


def _restored(empty: Sample, saved: Any, n_arrays: int) -> Sample:
    """Return the sample that was ``saved``, and refuse one that a kernel could not read."""
    n_classes, fault = len(empty.mass), "its sample does not fit its classes"
    require(isinstance(saved, dict) and saved.keys() == {"part", "mass", "total", "n_seen"}, fault)
    require(np.shape(saved["mass"]) == (n_classes,) and len(saved["part"]) in (0, n_arrays), fault)
    part = tuple(map(np.ascontiguousarray, saved["part"]))
    if part:
        proba, weights, *others = part
        require(
            (proba.dtype, weights.dtype) == (np.float32, np.float64)
            and proba.shape == (n_classes, *weights.shape)
            and (weights > 0).all()
            and all(
                array.shape[-1:] == weights.shape and np.isfinite(array).all() for array in part
            )
            and all(0 <= labels.min() <= labels.max() < max(n_classes, 2) for labels in others[:1]),
            fault,
        )
    mass = np.array(saved["mass"], dtype=float)
    return Sample(empty.capacity, mass, saved["total"], saved["n_seen"], (part,) if part else ())
