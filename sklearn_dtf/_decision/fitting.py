"""What ``fit`` makes of its evidence."""

import warnings
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._persistence.state import require
from .calibration_maps import calibrate, fit_calibration
from .correction import Correction, correct, shown_classes
from .evidence import Evidence
from .input.conversion import yes_or_no
from .learned_presence import FEWEST_IMAGES, PRIOR, choose_per_image, fit_presence
from .objective import Chunk, Floats, Objective, Rule, affine_rule
from .presence import N_FEATURES, Classes, Profile
from .sample import merge_ties
from .search import Labelled
from .solver import Solver

SEARCHED_PIXELS, SEARCHED_VALUES = 40_000, 1 << 18
"""The search gets the larger of the two. More pixels tell no more than the images allow."""
ABSENT_SCORE, FAINT_SCORE = 0.03, 0.1
"""The IoU that a class believes it could reach, as a share of a typical class's. Its threshold is
as low, so it would be predicted all over later images. Below the first it is taken to be absent. Up
to the second, an absent class and a rare one that the model hardly sees look alike without labels.
"""


@dataclass(frozen=True)
class Learned:
    """How to decide. Without a ``rule``, the pixels of each batch or image are solved together."""

    rule: Rule | None = None
    n_iter: int = 0
    calibration: Floats | None = None
    presence: Floats | None = None
    gain: float = np.nan


@dataclass(frozen=True)
class Problem:
    """One choice among classes: that of each pixel, or the yes or no of one multilabel channel."""

    solver: Solver
    pixels: Chunk
    objective: Objective
    labelled: Labelled | None

    def believed(self) -> tuple[Rule, int]:
        return self.solver.fitted_rule(self.pixels, self.objective)

    def find_absent_classes(self) -> tuple[Classes, Classes]:
        """Tell which classes are absent or nearly so, and which may be but nothing shows it."""
        profile = Profile([self.pixels], self.pixels)
        wins = profile.peak > 0.5
        score, typical = profile.score, np.median(profile.score[wins if wins.any() else ...])
        counted = self.objective.allowed & (self.objective.class_weight > 0)
        absent = counted & (score < ABSENT_SCORE * typical)
        faint = counted & (score < FAINT_SCORE * typical) & ~wins
        if self.labelled is None:
            return absent, faint & ~absent
        # Labels tell of a class only if they cover much of where it is believed to be.
        seen, hidden = Chunk(*self.labelled[:2]).mass(), ~shown_classes(self.labelled)
        true = np.bincount(self.labelled.labels, self.labelled.weights, len(seen))
        refuted = (seen > self.pixels.mass() / 2) & (true < ABSENT_SCORE * seen)
        return (absent | faint | (counted & refuted)) & hidden, np.zeros_like(faint)

    def without(self, absent: Classes) -> "Problem":
        """Return the problem in which ``absent`` classes win only where they have a majority."""
        allowed = self.objective.allowed & ~absent
        if not allowed.any():
            return self
        return replace(self, objective=replace(self.objective, allowed=allowed))

    def corrected(self, believed: Rule) -> Correction | None:
        return None if self.labelled is None else correct(self.labelled, believed, self.objective)


def learn(
    evidence: Evidence, solver: Solver, classes: NDArray[Any], scope: str, calibration: str | None
) -> Learned:
    """Return what the rule decides by, for its ``scope`` and ``calibration``."""
    if calibration == "auto":
        return _automatic(evidence, solver, classes, scope)
    mapping = None
    if calibration is not None:
        part = evidence.labelled.whole()
        if part is None:
            raise ValueError(
                f"calibration={calibration!r} is learned from labels, but y is missing or has no "
                "labelled pixel. Pass y to fit; one densely labelled patch is enough."
            )
        mapping = fit_calibration(calibration, *part[:3])
    if scope != "fitted":
        return Learned(calibration=mapping)
    problems = _problems(evidence, solver, classes, None, mapping)
    rules, n_iter = zip(*(problem.believed() for problem in problems), strict=True)
    return Learned(_joined(rules, evidence.multilabel), max(n_iter), mapping)


def _automatic(evidence: Evidence, solver: Solver, classes: NDArray[Any], scope: str) -> Learned:
    multilabel = evidence.multilabel
    part = evidence.labelled.whole(max(SEARCHED_PIXELS, SEARCHED_VALUES // len(classes)))
    if part is not None and not evidence.shows_shares():
        # The model has most likely learned these labels' shares too, and nothing shows the truth.
        return Learned(affine_rule(np.ones(len(classes)), -0.5 if multilabel else 0.0), 1)
    labelled = Labelled(*part) if part and evidence.is_enough(evidence.labelled) else None
    if scope != "fitted":
        if labelled is None:
            return Learned()
        solver = replace(solver, method="frank_wolfe", max_iter=None)  # As good, and the fastest.
    problems = _problems(evidence, solver, classes, labelled, None)
    unseen = np.array([problem.find_absent_classes() for problem in problems])
    absent, faint = unseen.swapaxes(0, 1) & evidence.is_enough(evidence.pixels)
    _warn_of_faint(classes[faint[:, 1] if multilabel else faint[0]])
    solved = map(Problem.believed, map(Problem.without, problems, absent))
    believed, n_iter = zip(*solved, strict=True)
    corrections = list(map(Problem.corrected, problems, believed))
    rules = [new.rule if new else rule for new, rule in zip(corrections, believed, strict=True)]
    gains = [correction.gain for correction in corrections if correction]
    pooled = Learned(
        _joined(rules, multilabel), max(n_iter), gain=float(np.mean(gains or [np.nan]))
    )
    if scope == "fitted":
        return pooled
    # Solving anew follows the shares of each batch, but only a fixed rule holds what labels showed.
    is_believed = all(new is None or new.believed > 0.5 for new in corrections)
    if scope == "batch":
        return replace(pooled, rule=None) if is_believed and not absent.any() else pooled
    records = np.array(evidence.records)
    if len(records) < FEWEST_IMAGES or not gains:
        if is_believed:
            return replace(pooled, rule=None)
        return replace(pooled, presence=np.r_[PRIOR, np.zeros(len(classes))])
    if multilabel:
        return replace(pooled, presence=fit_presence(records, np.ones(len(classes))))
    part, first = evidence.labelled.whole(), corrections[0]
    assert part is not None and first is not None
    best = choose_per_image(records, Labelled(*part), first, problems[0].objective, solver)
    return Learned(best.rule, pooled.n_iter, None, best.presence, best.gain)


def _warn_of_faint(classes: NDArray[Any]) -> None:
    if len(classes):
        warnings.warn(
            f"The classes {classes[:20].tolist()} are never more likely than not, and hardly seem "
            "to occur. The rule predicts them at low probabilities, which is wrong if they are "
            "absent from these images. Give fit labelled images, or images that have them.",
            UserWarning,
            stacklevel=6,
        )


def _problems(
    evidence: Evidence,
    solver: Solver,
    classes: NDArray[Any],
    labelled: Labelled | None,
    calibration: Floats | None,
) -> list[Problem]:
    part = evidence.pixels.whole()
    assert part is not None
    proba, weights = part
    if calibration is not None:
        proba = calibrate(proba, calibration, evidence.multilabel)
    problems = []
    for k in range(len(classes) if evidence.multilabel else 1):
        pixels = merge_ties(Chunk(yes_or_no(proba[k]) if evidence.multilabel else proba, weights))
        assert pixels.weights is not None
        unit, known = float(pixels.weights.min()), labelled
        if evidence.multilabel:
            objective = solver.channel_objective(pixels.mass(), unit)
            known = known and known._replace(
                proba=yes_or_no(known.proba[k]), labels=known.labels[k]
            )
        else:
            mass = evidence.pixels.mass if calibration is None else pixels.mass()
            objective = solver.objective(mass, classes, unit)
        problems.append(Problem(solver, pixels, objective, known))
    return problems


def _joined(rules: Any, multilabel: bool) -> Rule:
    """Return the one rule, or the thresholds of the channels' rules."""
    if not multilabel:
        return Rule(*rules[0])
    # "Yes" wins where coef[1] * p + intercept[1] > coef[0] * (1 - p) + intercept[0].
    coef, intercept = np.array(rules, dtype=float).transpose(1, 2, 0)
    threshold = (coef[0] + intercept[0] - intercept[1]) / coef.sum(axis=0)
    return affine_rule(np.ones(len(rules)), -threshold)


def check_fitted_arrays(state: dict[str, Any]) -> None:
    """Refuse attributes of a fitted rule that do not fit each other."""
    classes = state["classes_"]
    require(isinstance(classes, np.ndarray) and classes.ndim == 1, "classes_ is not a vector")
    require(len(classes) == state.get("n_features_in_"), "classes_ has not one label per column")
    require(("coef_" in state) == ("intercept_" in state), "coef_ or intercept_ is missing")
    n = len(classes)
    optional = {"calibration_": (2, n), "_presence": (N_FEATURES + n,)}
    for name, shape in ({"coef_": (n,), "intercept_": (n,)} | optional).items():
        if name in state and (name not in optional or state[name] is not None):
            array = np.asarray(state[name])
            is_finite = array.dtype.kind in "iuf" and np.isfinite(array).all()
            require(is_finite and array.shape == shape, f"{name} is not {shape} finite numbers")
