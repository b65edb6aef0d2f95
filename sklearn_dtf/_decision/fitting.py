"""What ``fit`` learns from one pass over the marginals."""

import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._validation.labels import UNLABELLED, encode_labels, read_labels
from .._validation.state import require
from .calibration import calibrate, fit_calibration
from .input.aligned import Aligned
from .input.conversion import Block, yes_or_no
from .objective import Chunk, Floats, Rule, affine_rule
from .sample import Sample, capacity_for
from .solver import Solver

LABELLED_VALUES = 1 << 20

# After `fit`, the samples stay for a later `partial_fit`, but small enough to save with the model.
VALUES_KEPT_BY_FIT = 1 << 18


@dataclass
class Evidence:
    """A sample of all pixels, and one of the labelled pixels with their labels."""

    pixels: Sample
    labelled: Sample
    multilabel: bool

    @classmethod
    def resume(cls, plain: Any, n_classes: int, multilabel: bool) -> "Evidence":
        """Return what ``to_plain`` saved, or a fresh start for None."""
        capacities = capacity_for(n_classes), LABELLED_VALUES // n_classes
        pixels, labelled = (Sample(capacity, np.zeros(n_classes)) for capacity in capacities)
        if plain is not None:
            require(isinstance(plain, list) and len(plain) == 2, "its sample of pixels is missing")
            for sample, saved in zip((pixels, labelled), plain, strict=True):
                require(_is_intact(saved, n_classes), "its sample does not fit its classes")
                sample.mass, sample.total = np.array(saved["mass"], dtype=float), saved["total"]
                sample.n_seen = saved["n_seen"]
                if saved["part"]:
                    sample.parts = [tuple(map(np.ascontiguousarray, saved["part"]))]
        return cls(pixels, labelled, multilabel)

    def add(
        self,
        block: Block,
        y: Aligned | None,
        weight: Aligned | None,
        classes: NDArray[Any],
        ignore_label: Any,
    ) -> None:
        proba = block.proba.astype(np.float32, copy=False)
        weights = None if weight is None else weight.weights(block)
        self.pixels.add(proba, weights)
        if y is None:
            return
        name = block.place.name("y")
        values, labelled = read_labels(y.labels(block), ignore_label, name)
        labels = encode_labels(values, labelled, np.arange(2) if self.multilabel else classes, name)
        known = (labels != UNLABELLED).all(axis=1) if self.multilabel else labelled
        known_weights = np.where(known, 1.0 if weights is None else weights, 0.0)
        self.labelled.add(proba, known_weights, labels.T.astype(np.int16))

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
        proba, weights, labels = part
        believed = np.average(proba.max(axis=0), weights=weights)
        actual = np.average(proba.argmax(axis=0) == labels, weights=weights)
        if actual < min(believed - 0.25, 0.65 * believed):
            warnings.warn(
                f"The argmax of X believes itself right on {believed:.0%} of the labelled pixels, "
                f"but is right on {actual:.0%}. Are the columns in the order "
                f"{classes[:20].tolist()}? If not, pass the label of each column as classes.",
                UserWarning,
                stacklevel=4,
            )

    def calibration(self, name: str) -> Floats:
        part = self.labelled.whole()
        if part is None:
            raise ValueError(
                f"calibration={name!r} is learned from labels, but y is missing or has no labelled "
                "pixel. Pass y to fit; one densely labelled patch is enough."
            )
        return fit_calibration(name, *part)

    def rule(
        self, solver: Solver, classes: NDArray[Any], calibration: Floats | None
    ) -> tuple[Rule, int]:
        part = self.pixels.whole()
        assert part is not None
        proba, weights = part
        if calibration is not None:
            proba = calibrate(proba, calibration, self.multilabel)
        if not self.multilabel:
            mass = self.pixels.mass if calibration is None else None
            return solver.fitted_rule(Chunk(proba, weights), mass, classes)
        solved = [solver.fitted_rule(Chunk(yes_or_no(p), weights), None, None) for p in proba]
        # "Yes" wins where coef[1] * p + intercept[1] > coef[0] * (1 - p) + intercept[0].
        coef, intercept = np.array([rule for rule, _ in solved], dtype=float).transpose(1, 2, 0)
        threshold = (coef[0] + intercept[0] - intercept[1]) / coef.sum(axis=0)
        return affine_rule(np.ones(len(proba)), -threshold), max(n for _, n in solved)

    def to_plain(self, *, small: bool) -> list[dict[str, Any]]:
        capacity = VALUES_KEPT_BY_FIT // len(self.pixels.mass) if small else None
        return [
            {
                "part": list(sample.whole(capacity) or ()),
                "mass": sample.mass,
                "total": float(sample.total),
                "n_seen": sample.n_seen,
            }
            for sample in (self.pixels, self.labelled)
        ]


def check_fitted_arrays(state: dict[str, Any]) -> None:
    """Refuse attributes of a fitted rule that do not fit each other."""
    classes = state["classes_"]
    require(isinstance(classes, np.ndarray) and classes.ndim == 1, "classes_ is not a vector")
    require(len(classes) == state.get("n_features_in_"), "classes_ has not one label per column")
    require(("coef_" in state) == ("intercept_" in state), "coef_ or intercept_ is missing")
    for name, rows in [("coef_", ()), ("intercept_", ()), ("calibration_", (2,))]:
        if name in state and (rows == () or state[name] is not None):
            array, shape = np.asarray(state[name]), (*rows, len(classes))
            is_finite = array.dtype.kind in "iuf" and np.isfinite(array).all()
            require(is_finite and array.shape == shape, f"{name} is not {shape} finite numbers")


def _is_intact(saved: Any, n_classes: int) -> bool:
    if not isinstance(saved, dict) or saved.keys() != {"part", "mass", "total", "n_seen"}:
        return False
    if np.shape(saved["mass"]) != (n_classes,):
        return False
    if not saved["part"]:
        return True
    proba, weights, *labels = map(np.asarray, saved["part"])
    return (
        (proba.dtype, weights.dtype) == (np.float32, np.float64)
        and proba.shape == (n_classes, *weights.shape)
        and bool(np.isfinite(proba).all() and (weights > 0).all())
        and all(
            a.shape[-1:] == weights.shape and 0 <= a.min() <= a.max() < max(n_classes, 2)
            for a in labels
        )
    )
