"""Every kind of model that can be saved, and the results by which a loaded one is compared.

It uses only released names, so that the release of a format can write that format's models.
"""

import copy
from functools import partial

import numpy as np
from scipy.ndimage import maximum_filter, minimum_filter
from scipy.special import softmax
from sklearn.linear_model import LogisticRegression

from sklearn_dtf import DecisionTreeField, ImageFeatures, IoUDecisionRule, PixelClassifier
from sklearn_dtf.datasets import make_shapes
from sklearn_dtf.extractors import PretrainedExtractor

FOUR = [(0, 1), (1, 0)]


def halved(image):
    """Stand in for a network. Saved models name this function, so it must stay as it is."""
    blocks = np.asarray(image, np.float32)[::2, ::2]
    return np.dstack([blocks[..., 0] - blocks[..., -1], blocks.sum(axis=-1)])


def _shapes():
    X, y = make_shapes(10, shape=(24, 28), random_state=0)
    return X[:8], y[:8], X[8:, 1:, 1:], y[8:, 1:, 1:]


def _noisy_logits(y, seed):
    noise = np.random.default_rng(seed).normal(size=(*y.shape, 4))
    return (2 * np.eye(4)[y] + noise).astype(np.float32)


def _on_shapes(n_estimators=8, **params):
    return DecisionTreeField(n_estimators, random_state=0, **params), *_shapes()


def _likelihood(**params):
    quick = {"max_depth": 4, "pairwise_depth": 2, "unary_sigma": 0.3, "pairwise_sigma": 0.02}
    return _on_shapes(2, objective="pseudolikelihood", **{"offsets": FOUR, **quick, **params})


def _sparse(style):
    field, X, y, *new = _on_shapes(ignore_label=255)
    rows, chance = np.indices(y.shape)[1], np.random.default_rng(0).random(y.shape)
    inside = (y == np.roll(y, 1, axis=2)) & (y == np.roll(y, -1, axis=2))
    painted = (rows % 6 == 3) & inside if style == "strokes" else chance < 0.05
    return field, X, np.where(painted, y, 255), *new


def _precomputed():
    field, X, y, X_new, y_new = _on_shapes(init="precomputed", offsets=FOUR, stride=2)
    X, X_new = (
        np.concatenate([images, softmax(_noisy_logits(labels, 0), axis=-1)], axis=-1, dtype="f4")
        for images, labels in ((X, y), (X_new, y_new))
    )
    return field, X, y, X_new, y_new


def _volume():
    features = ImageFeatures(spacing=(2, 1, 1), normalize="image")
    field, X, y, X_new, y_new = _on_shapes(spatial_ndim=3, features=features, pairwise_depth=1)
    return field, X.reshape(2, 4, 24, 28, -1), y.reshape(2, 4, 24, 28), X_new[None], y_new[None]


def _chain():
    field, X, y, X_new, y_new = _on_shapes(spatial_ndim=1, pairwise_depth=1)
    return field, X[:, 12], y[:, 12], X_new[:, 12], y_new[:, 12]


def _table():
    field, X, y, X_new, y_new = _on_shapes()
    return field, X[:, 12].reshape(-1, 3), y[:, 12].ravel(), X_new[0, 12], y_new[0, 12]


FIELDS = {
    "default": partial(_on_shapes, "auto", max_depth=2),
    "strokes": partial(_sparse, "strokes"),
    "points": partial(_sparse, "points"),
    "marginal by bp": partial(_on_shapes, inference="bp", offsets=FOUR, stride=2),
    "likelihood by mean field": partial(_likelihood, inference="mean_field"),
    "likelihood by bp": partial(_likelihood, inference="bp", decoder="trws"),
    "likelihood by gibbs": partial(_likelihood, inference="gibbs", decoder="annealing"),
    "order 3": partial(_likelihood, offsets=[(0, 1), ((0, 1), (1, 0))]),
    "cascade": partial(_on_shapes, init=DecisionTreeField(4, offsets=[]), offsets=FOUR),
    "precomputed": _precomputed,
    "extractor": partial(_on_shapes, features=ImageFeatures(extractor=halved), offsets=FOUR),
    "volume": _volume,
    "chain": _chain,
    "table": _table,
}


def _larger(n_images=10, rows=None, **params):
    """Return enough labels for stages; with ``rows``, strokes along every so many rows."""
    X, y = make_shapes(n_images + 1, shape=(64, 64), noise=0.3, random_state=0)
    painted = y[1:]
    if rows:
        inside = (painted == np.roll(painted, 2, axis=2)) & (
            painted == np.roll(painted, -2, axis=2)
        )
        painted = np.where(inside & (np.arange(64)[:, None] % rows == 3), painted, 255)
    field = DecisionTreeField(12, max_depth=3, ignore_label=255, random_state=0, **params)
    return field, X[1:], painted, X[:1, 1:40], y[:1, 1:40]


def _classifier(make=_on_shapes, **params):
    linear = LogisticRegression(solver="newton-cholesky", C=1e-6)
    return PixelClassifier(linear, random_state=0, **params), *make()[1:]


FIELDS_SINCE_FORMAT_2 = {
    "stages": partial(_larger, n_stages=2, stride=2, offsets=FOUR),
    "coarse lattice": partial(_larger, stride=4, pairwise_depth=1),
    "many strokes": partial(_larger, 60, rows=8, label_style="strokes", offsets=FOUR),
    "normalised": partial(_on_shapes, features=ImageFeatures(normalize="image"), offsets=FOUR),
    "pretrained": partial(
        _on_shapes, features=ImageFeatures(extractor=PretrainedExtractor()), offsets=FOUR
    ),
    "classifier": _classifier,
    "classifier on an extractor": partial(_classifier, features=ImageFeatures(extractor=halved)),
    "classifier on a table": partial(_classifier, _table),
}


def _rule(**params):
    _, y, _, y_new = _shapes()
    X, X_new = (_noisy_logits(labels, 1) for labels in (y[:3], y_new))
    rule = IoUDecisionRule(random_state=0, **params)
    if rule.input == "foreground":
        return rule, softmax(X, axis=-1)[..., 0], y[:3] == 0, softmax(X_new, axis=-1)[..., 0]
    if rule.input == "multilabel":
        return rule, softmax(X, axis=-1), np.eye(4, dtype=int)[y[:3]], softmax(X_new, axis=-1)
    return rule, X, y[:3], X_new


RULES = {
    f"rule {scope} {calibration}": partial(
        _rule, input="logits", scope=scope, calibration=calibration
    )
    for scope in ("fitted", "batch", "image")
    for calibration in (None, "temperature", "sigmoid")
} | {
    "rule greedy": partial(_rule, method="greedy", input="logits", metric="dice"),
    "rule foreground": partial(_rule, input="foreground"),
    "rule multilabel": partial(_rule, input="multilabel", calibration="sigmoid"),
}


def _painted(n_classes=4, convert=np.asarray, **params):
    """Return two images with strokes that keep off the outlines, and a field with no settings."""
    X, y = make_shapes(3, shape=(42, 56), random_state=1)
    X, y = convert(X), np.minimum(y, n_classes - 1)
    inside = minimum_filter(y, (1, 3, 3)) == maximum_filter(y, (1, 3, 3))
    strokes = np.where(inside & (np.arange(42)[:, None] % 5 == 2), y, 255)
    field = DecisionTreeField(ignore_label=255, label_style="strokes", random_state=0, **params)
    return field, X[1:], strokes[1:], X[:1, :28, :30], y[:1, :28, :30]


def _grey_16_bit(X):
    return (20 * X.sum(axis=-1, dtype=np.uint16) + 300).astype(np.uint16)


FIELDS_SINCE_FORMAT_3 = {
    "painted": _painted,
    "painted, two classes in 16 bits": partial(_painted, 2, _grey_16_bit),
    "painted, pretrained": partial(_painted, features="pretrained"),
}


def _rule_on_many(**params):
    """Return marginals that overrate one class, of images that each lack some classes."""
    _, y = make_shapes(24, shape=(16, 16), random_state=0)
    y = np.where(y == np.arange(24)[:, None, None] % 4, 0, y)
    X = softmax(_noisy_logits(y, 2) + np.float32([0, 1.5, 0, -0.5]), axis=-1)
    rule = IoUDecisionRule(random_state=0, **params)
    truth = np.eye(4, dtype=int)[y] if rule.input == "multilabel" else y
    return rule, X[4:], truth[4:], X[:4]


RULES_SINCE_FORMAT_3 = {
    "rule corrected by labels": _rule_on_many,
    "rule of learned presence": partial(_rule_on_many, scope="image"),
    "multilabel rule of learned presence": partial(
        _rule_on_many, scope="image", input="multilabel"
    ),
}
ALL_FIELDS = FIELDS | FIELDS_SINCE_FORMAT_2 | FIELDS_SINCE_FORMAT_3
ALL_RULES = RULES | RULES_SINCE_FORMAT_3


def field_results(model, X, y):
    results = {"marginals": model.predict_proba(X), "labels": model.predict(X)}
    # Some pixels of one row are known, and those of one class wrongly, as after a correction.
    unknown = np.indices(y.shape)[-1] % 9 > 2
    if model.spatial_ndim_ > 1:
        unknown |= np.indices(y.shape)[-2] != 10
    known = np.ma.array(np.where(y == 1, 0, y), mask=unknown)
    results["known"] = model.predict_proba(X, known=known)
    if isinstance(model, DecisionTreeField):
        results["energy"] = model.energy(X, y)
        results["spread"] = copy.copy(model).set_params(spread=1).predict_proba(X, known=known)
    return results


def rule_results(rule, X):
    return {"labels": rule.predict(X), "believed": rule.believed_score(X)}
