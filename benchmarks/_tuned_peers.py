"""The peers on dense labels, with the field's training data and its chance of tuning.

Like the field, a peer is chosen by pilot fits on 40,000 pixels, which are scored on held-out
training images, and is then fitted on 200,000 pixels of all of them. Its IoU rule is fitted on the
best pilot's held-out marginals and their labels.
"""

from collections.abc import Callable, Sequence
from copy import copy
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from _datasets import VOID
from _dense_sets import common_settings
from _peers import TRAINING_PIXELS, Peer, ScikitImageForest, dense_crf, tune_crf
from sklearn.base import clone

from sklearn_dtf import ImageFeatures, IoUDecisionRule, PixelClassifier
from sklearn_dtf.metrics import mean_iou_score

PILOT_PIXELS = 40_000
MAX_HELD_OUT = 32
CRF_IMAGES = 16
FORESTS = [{"max_depth": 10, "max_samples": 0.05}, {}, {"min_samples_leaf": 8}]
"""The forest of scikit-image's example on trainable segmentation, and two larger ones."""
STEPS = (4, 2, 1)
BOOSTED_TREES = 800
BOOSTING = {
    "learning_rate": 0.1,
    "colsample_bytree": 0.3,
    "reg_lambda": 10,
    "max_bin": 64,
    "n_jobs": 1,
}
BOOSTING_CHANGES = [{"features__normalize": "image"}, {"estimator__learning_rate": 0.2}]
"""Each is tried in turn, and kept if it helps."""
UNET_SECONDS = 120


@dataclass(frozen=True)
class Tuned:
    """A fitted peer: a function from a list of images to their marginals, and its rule."""

    predict_proba: Callable[[list[Any]], list[Any]]
    rule: IoUDecisionRule
    choices: str


def held_out(items: Sequence[Any]) -> tuple[list[Any], list[Any]]:
    """Return the items to fit a pilot on, and the quarter or less to score it on."""
    every = max(4, -(-len(items) // MAX_HELD_OUT))
    others = [items[i] for i in range(len(items)) if i % every != 1]
    return others, list(items[1::every])


def judge(marginals: list[Any], y: list[Any]) -> tuple[float, IoUDecisionRule]:
    """Return the rule for these marginals, after the mean IoU that it gives them."""
    rule = IoUDecisionRule(ignore_label=VOID, classes=np.arange(marginals[0].shape[-1]))
    rule.fit(marginals, y)
    return mean_iou_score(y, rule.predict(marginals), ignore_label=VOID), rule


def boosting(X: Any, y: Any, seed: int) -> Tuned:
    """XGBoost, on the box means and differences that our trees see."""
    from xgboost import XGBClassifier

    (X_pilot, X_held), (y_pilot, y_held) = held_out(X), held_out(y)
    n_classes = 1 + max(int(labels.max()) for labels in y)
    classifier = XGBClassifier(n_estimators=BOOSTED_TREES // n_classes, **BOOSTING)
    base = PixelClassifier(classifier, features=ImageFeatures(), **common_settings(y, seed))
    best, chosen = (-np.inf, None), {}
    for change in [{}, *BOOSTING_CHANGES]:
        pilot = clone(base).set_params(max_samples=PILOT_PIXELS, **chosen, **change)
        trial = judge(pilot.fit(X_pilot, y_pilot).predict_proba(X_held), y_held)
        if trial[0] > best[0]:
            best, chosen = trial, chosen | change
    model = base.set_params(max_samples=TRAINING_PIXELS, **chosen).fit(X, y)
    return Tuned(model.predict_proba, best[1], f"stride {model.stride_}, {chosen}")


class Pilot(NamedTuple):
    score: float
    peer: Peer
    settings: dict[str, Any]
    sample: list[Any]

    def completed(self) -> Peer:
        """Return the peer with these settings, fitted on the whole sample."""
        return copy(self.peer).fit_sample(self.sample, **self.settings)


def best_pilot(peer: Peer, grid: list[Any], X: Any, y: Any) -> Pilot:
    sample = peer.sample(X, y)
    train, test = held_out(sample)
    each = PILOT_PIXELS // len(train)
    train = [(rows[:each], labels[:each]) for rows, labels in train]

    def pilot(settings: dict[str, Any]) -> Pilot:
        fitted = copy(peer).fit_sample(train, **settings)
        marginals = [fitted.model.predict_proba(rows)[None] for rows, _ in test]
        score = judge(marginals, [labels[None] for _, labels in test])[0]
        return Pilot(score, fitted, settings, sample)

    return max(map(pilot, grid), key=lambda own: own.score)


def without_and_with_crf(pilot: Pilot, X: Any, y: Any, choices: str) -> list[tuple[float, Tuned]]:
    """Return the peer alone and with a tuned dense CRF, each with its held-out score."""
    peer, X_held, y_held = pilot.completed(), held_out(X)[1], held_out(y)[1]
    score, rule = judge(marginals := pilot.peer.predict_proba(X_held), y_held)
    every = -(-len(X_held) // CRF_IMAGES)
    crf = tune_crf(X_held[::every], marginals[::every], y_held[::every])
    crf_score, crf_rule = judge(smooth(X_held, marginals, crf), y_held)
    alone = Tuned(peer.predict_proba, rule, f"{choices}, no CRF")
    both = Tuned(lambda X: smooth(X, peer.predict_proba(X), crf), crf_rule, f"{choices}, CRF {crf}")
    return [(score, alone), (crf_score, both)]


def scikit_image(X: Any, y: Any, seed: int) -> Tuned:
    """Scikit-image's forest, at the resolution that suits it, as the field chooses its stride."""
    if y[0].ndim == 3:
        return scikit_image_on_volumes(X, y, seed)
    best = None
    for step in STEPS:
        pilot = best_pilot(ScikitImageForest(VOID, seed=seed, step=step), FORESTS, X, y)
        if best and pilot.score <= best.score:
            break
        best = pilot
    peers = without_and_with_crf(best, X, y, f"step {best.peer.step}, {best.settings}")
    return max(peers, key=lambda scored: scored[0])[1]


def scikit_image_on_volumes(X: Any, y: Any, seed: int) -> Tuned:
    def standardised(volumes: Any) -> list[Any]:
        return [(own - own.mean()) / own.std() for own in volumes]

    X = standardised(X)
    pilot = best_pilot(ScikitImageForest(VOID, 3, seed), FORESTS, X, y)
    rule = judge(pilot.peer.predict_proba(held_out(X)[1]), held_out(y)[1])[1]
    peer = pilot.completed()
    return Tuned(lambda X: peer.predict_proba(standardised(X)), rule, str(pilot.settings))


def smooth(X: list[Any], marginals: list[Any], setting: Any) -> list[Any]:
    return [dense_crf(*pair, setting) for pair in zip(X, marginals, strict=True)]


def unet(X: Any, y: Any, seed: int, **settings: bool) -> Tuned:
    """The U-Net spends all its time on all the images, so its rule is fitted on some of those."""
    import _unet

    network = _unet.fit(X, y, UNET_SECONDS, seed=seed, **settings)
    every = -(-len(X) // MAX_HELD_OUT)
    rule = judge([network(image) for image in X[::every]], list(y[::every]))[1]
    return Tuned(lambda X: [network(image) for image in X], rule, str(settings))
