"""What one pass over the marginals and their labels leaves to learn from."""

import warnings
from dataclasses import dataclass
from itertools import groupby
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import linear_sum_assignment
from scipy.sparse import coo_array

from .._images.label_style import no_contacts, style_of
from .._images.named_columns import notes_of
from .._persistence.state import require
from .._runtime.threads import Threads
from .._validation.labels import UNLABELLED
from .correction import FEWEST_GROUPS, FEWEST_PIXELS
from .input.aligned import Aligned
from .input.chunks import Place
from .input.conversion import Block
from .input.marginals import Marginals
from .learned_presence import RECORD, record
from .objective import Floats
from .sample import Sample, capacity_for
from .scopes import blocks_of, chunks_of, tracked
from .solver import Solver

LABELLED_VALUES = 1 << 20

# After `fit`, the samples stay for a later `partial_fit`, but small enough to save with the model.
VALUES_KEPT_BY_FIT = 1 << 18


@dataclass
class Evidence:
    """A sample of all pixels, and one of the labelled pixels with their labels and places."""

    pixels: Sample
    labelled: Sample
    multilabel: bool
    contacts: Floats  # how the labelled pixels lie, as `style_of` reads it
    records: list[Floats]  # of the latest labelled images, for scope="image"
    n_images: int = 0  # of earlier calls
    label_style: str = "auto"  # as given to the field that made the latest marginals

    @classmethod
    def resume(cls, plain: Any, n_classes: int, multilabel: bool) -> "Evidence":
        """Return what ``to_plain`` saved, or a fresh start for None."""
        capacities = capacity_for(n_classes), LABELLED_VALUES // n_classes
        pixels, labelled = (Sample(capacity, np.zeros(n_classes)) for capacity in capacities)
        if plain is None:
            return cls(pixels, labelled, multilabel, no_contacts(), [])
        require(isinstance(plain, list) and len(plain) == 3, "its sample of pixels is missing")
        for sample, saved, n_arrays in zip((pixels, labelled), plain, (2, 4), strict=False):
            require(_is_intact(saved, n_classes, n_arrays), "its sample does not fit its classes")
            sample.mass, sample.total = np.array(saved["mass"], dtype=float), saved["total"]
            sample.n_seen = saved["n_seen"]
            if saved["part"]:
                sample.parts = [tuple(map(np.ascontiguousarray, saved["part"]))]
        rest = plain[2]
        require(
            isinstance(rest, dict)
            and rest.keys() == {"contacts", "records", "n_images"}
            and np.shape(rest["records"])[1:] in ((), (n_classes, RECORD)),
            "its records of images do not fit its classes",
        )
        contacts = no_contacts() + rest["contacts"]
        return cls(pixels, labelled, multilabel, contacts, list(rest["records"]), rest["n_images"])

    def gather(
        self,
        marginals: Marginals,
        y: Aligned | None,
        weight: Aligned | None,
        ignore_label: Any,
        solver: Solver,
        threads: Threads,
    ) -> None:
        """Add every pixel; and if the marginals are read ``by_image``, each image's record."""
        classes = marginals.classes
        assert classes is not None
        tiles = tracked(marginals, solver.progress, "Reading marginals")
        read = threads.imap(lambda tile: (tile, marginals.read(tile)), tiles)
        for image, parts in groupby(read, lambda part: marginals.image_of(part[0])):
            image_tiles, truth = [], []
            for tile, block in parts:
                labels = None
                if y is not None:
                    labels = y.indices(block, classes, ignore_label)
                    y.note_style(block.place, ignore_label)
                weights = None if weight is None else weight.weights(block)
                self._add(block, labels, weights)
                if marginals.by_image and labels is not None:
                    image_tiles.append(tile)
                    truth.append(
                        labels if weights is None else np.where(weights, labels, UNLABELLED)
                    )
            if image_tiles:
                chunks = chunks_of(blocks_of(marginals, image_tiles))
                self._keep(record(chunks, truth, self.n_images + image, solver.metric))
        self.n_images += len(marginals)
        if y is not None:
            self.contacts += y.contacts
            self.label_style = notes_of(marginals.X).label_style

    def _add(self, block: Block, labels: NDArray[np.int16] | None, weights: Floats | None) -> None:
        proba = block.proba.astype(np.float32, copy=False)
        self.pixels.add(proba, weights)
        if labels is None:
            return
        known = (labels != UNLABELLED).all(axis=0) if self.multilabel else labels != UNLABELLED
        if not known.all():
            weights = np.where(known, 1.0 if weights is None else weights, 0.0)
        places = _places(block.place, self.n_images)
        places = places if block.has_data is None else places[block.has_data]
        self.labelled.add(proba, weights, labels, places)

    def _keep(self, found: Floats | None) -> None:
        if found is not None:
            self.records.append(found)
            del self.records[: -max(VALUES_KEPT_BY_FIT // found.size, 32)]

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
        return sample.n_seen >= FEWEST_GROUPS * FEWEST_PIXELS * n_classes

    def check(self, classes: NDArray[Any]) -> None:
        """Refuse to go on without pixels, and warn of columns that do not match the labels."""
        if self.pixels.whole() is None:
            raise ValueError(
                "X has no pixels to fit on: it is empty, or every pixel is masked, or all sample "
                "weights are zero."
            )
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
                stacklevel=4,
            )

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


def _places(place: Place, n_before: int) -> Floats:
    """Return the place of each pixel of a tile, as `Labelled` defines it."""
    places = np.full((1,) * len(place.shape), float(n_before + (place.item or 0)))
    ranges = [np.arange(a, a + n) for a, n in zip(place.start[:2], place.shape, strict=False)]
    sizes = place.whole[:1] if place.item is not None else (1, *place.whole[1:2])
    for axis, size in enumerate(sizes[: len(ranges)]):
        places = places + (ranges[axis] / size).reshape((-1,) + (1,) * (places.ndim - axis - 1))
    return np.broadcast_to(places, place.shape).ravel()


def _is_intact(saved: Any, n_classes: int, n_arrays: int) -> bool:
    if not isinstance(saved, dict) or saved.keys() != {"part", "mass", "total", "n_seen"}:
        return False
    if np.shape(saved["mass"]) != (n_classes,):
        return False
    if not saved["part"]:
        return True
    if len(saved["part"]) != n_arrays:
        return False
    proba, weights, *others = map(np.asarray, saved["part"])
    return (
        (proba.dtype, weights.dtype) == (np.float32, np.float64)
        and proba.shape == (n_classes, *weights.shape)
        and bool(np.isfinite(proba).all() and (weights > 0).all())
        and all(a.shape[-1:] == weights.shape and np.isfinite(a).all() for a in others)
        and all(0 <= a.min() <= a.max() < max(n_classes, 2) for a in others[:1])
    )
