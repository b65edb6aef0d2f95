"""The part of ``decision.py`` that switches each of the rule's heuristics off in turn."""

import warnings
from collections.abc import Iterator
from contextlib import nullcontext
from functools import partial
from typing import Any
from unittest.mock import patch

import _datasets
import numpy as np
from _decision_photographs import VOID, Study
from sklearn.ensemble import ExtraTreesClassifier

from sklearn_dtf import IoUDecisionRule, PixelClassifier
from sklearn_dtf._decision import correction, fitting, presence, scopes
from sklearn_dtf.metrics import mean_iou_score

UNLABELLED = 255
N_PHOTOGRAPHS = 100
POOLED = {
    "with labels": nullcontext(),
    "no blend": patch.object(correction, "bootstrap_shares", lambda _: correction.ONLY_SEARCHED),
}
UNFITTED = {
    "no labels": nullcontext(),
    "all classes kept": patch.object(
        scopes, "decide_image", lambda *problem: problem[-1].labels(*problem[:-1])
    ),
    "none doubtful": patch.object(presence, "DOUBTFUL_SCORE", 0),
}
FITTED = {
    "with labels": nullcontext(),
    "presence not learned": patch.object(fitting, "FEWEST_IMAGES", np.inf),
}


def ablation(study: Study) -> bool:
    """Gains over argmax on extra-trees' marginals of three classes or more."""
    pooled, per_image = [], []
    for name, (classes, *parts) in _problems(study):
        if len(classes) > 2:
            with warnings.catch_warnings(action="ignore", category=UserWarning):
                pooled.append(_gains(classes, *parts, "batch", POOLED))
                pooled.append(_gains(classes, *parts[2:], *parts[:2], "batch", POOLED))
                unfitted = _gains(classes, None, None, *parts[2:], "image", UNFITTED)
                per_image.append(unfitted + _gains(classes, *parts, "image", FITTED))
            print(f"{name:20} each image", *(f"{gain:6.1f}" for gain in per_image[-1]), flush=True)
    for title, names, rows in [
        ("Pooled", POOLED, pooled),
        ("Each image", [*UNFITTED, *FITTED], per_image),
    ]:
        print(f"{title}, {len(rows)} problems: mean gain, and losses of over half a point")
        for name, gains in zip(names, np.transpose(rows), strict=True):
            print(f"  {name:22} {gains.mean():5.2f} {np.sum(gains < -0.5):3}")
    return True  # A measurement without a target.


def _gains(
    classes: Any, seen: Any, y_seen: Any, new: Any, y: Any, scope: str, variants: dict[str, Any]
) -> list[float]:
    score = partial(mean_iou_score, y, ignore_label=UNLABELLED, scope=scope)
    argmax, gains = score([classes[p.argmax(axis=-1)] for p in new]), []
    for variant in variants.values():
        rule = IoUDecisionRule(classes=classes, ignore_label=UNLABELLED)
        rule.set_params(scope="image" if scope == "image" else "fitted")
        with variant:
            if seen is not None:
                rule.fit(seen, [np.where(np.isin(m, classes), m, UNLABELLED) for m in y_seen])
            gains.append(100 * (score(rule.predict(new)) - argmax))
    return gains


def _problems(study: Study) -> Iterator[tuple[str, Any]]:
    for folder in sorted(path for path in (study.data / "suite").iterdir() if path.is_dir()):
        parts = [f"{split}/{kind}" for split in ("train", "test") for kind in ("images", "labels")]
        data = [_datasets._pictures(folder / part) for part in parts]
        for weights in (None, "balanced"):
            trees = ExtraTreesClassifier(8, min_samples_leaf=10, class_weight=weights)
            name = f"{folder.name}-{weights or 'plain'}"
            yield name, study.once(f"ablation-{name}", partial(_marginals, trees, 10_000, *data))
    for name, step in [("stanford", 2), ("labelmefacade", 4)]:
        yield name, study.once(f"ablation-{name}", partial(_photographs, study, name, step))


def _photographs(study: Study, name: str, step: int) -> list[Any]:
    X, y, X_test, y_test = (
        [part[i][::step, ::step] for i in np.linspace(0, len(part) - 1, N_PHOTOGRAPHS).astype(int)]
        for part in study.split(name)
    )
    y, y_test = (
        [np.where(m == VOID[name], np.uint8(UNLABELLED), m.astype(np.uint8)) for m in maps]
        for maps in (y, y_test)
    )
    return _marginals(ExtraTreesClassifier(16, min_samples_leaf=5), 40_000, X, y, X_test, y_test)


def _marginals(trees: Any, n_cells: int, X: Any, y: Any, X_test: Any, y_test: Any) -> list[Any]:
    """Return the classes; then held-out and test marginals, with labels, at every second pixel."""
    model = PixelClassifier(
        trees, ignore_label=UNLABELLED, random_state=0, max_samples=n_cells, stride=2
    )
    parts = model.fit_transform(X, y), y, model.predict_proba(X_test), y_test
    return [model.classes_, *([image[::2, ::2].copy() for image in part] for part in parts)]
