"""The parts of ``decision.py`` in which ``fit`` has labels. Each tells whether its target is met.

The rule and its peers are tuned on the same held-out marginals, and scored on other images.
"""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import product
from typing import Any

import _datasets
import numpy as np
from _decision_generated import compare_per_image
from _decision_photographs import STEPS, Study, shrunk
from numpy.typing import NDArray

from sklearn_dtf import DecisionTreeField, IoUDecisionRule
from sklearn_dtf.metrics import dice_score, mean_iou_score

VOID = _datasets.VOID
NETWORK_SECONDS = {"dubai": 60, "hippocampus": 20}
COLUMNS = "argmax", "tuned biases", "without labels", "with labels", "held-out gain"
POOLED = " ".join([f"{'Mean IoU':20}", *(f"{column:>15}" for column in COLUMNS)])


def vessels(study: Study) -> bool:
    """Four published networks on STARE: fit on every second image, and score the others."""
    y, is_met = np.stack(_datasets.stare(study.data)[3]), True
    print("Vessel Dice   half  threshold 0.5  tuned threshold  without labels  with labels")
    for folder in sorted((study.data / "stare" / "probabilities").iterdir()):
        proba = np.stack(_datasets._pictures(folder, "L")) / np.float32(255)
        for half in (0, 1):
            seen, new = np.s_[half::2], np.s_[1 - half :: 2]
            rule = IoUDecisionRule(input="foreground", metric="dice", ignore_label=VOID)
            decisions = [
                proba[new] > 0.5,
                proba[new] >= tuned_threshold(proba[seen], y[seen]),
                rule.fit(proba[seen]).predict(proba[new]),
                rule.fit(proba[seen], y[seen]).predict(proba[new]),
            ]
            scores = [
                100 * dice_score(y[new], own.astype(np.int8), ignore_label=VOID, labels=[1])
                for own in decisions
            ]
            print(f"{folder.name:12} {half:5}", *(f"{score:14.2f}" for score in scores))
            is_met &= scores[3] >= scores[1] - 0.4
    return is_met


def tuned_threshold(proba: NDArray[Any], y: NDArray[Any]) -> float:
    """Return the least probability to call foreground, for the best Dice."""
    levels, group = np.unique(-proba[y != VOID], return_inverse=True)
    hit, area = (np.bincount(group, weights).cumsum() for weights in (y[y != VOID], None))
    return -levels[np.argmax(hit / (area + hit[-1]))]


def networks(study: Study) -> bool:
    """U-Nets of several classes, trained with a plain and with a class-balanced loss."""
    print(POOLED)
    met = []
    for name, loss in product(NETWORK_SECONDS, ("plain", "balanced")):
        compute = partial(network_marginals, study, name, loss == "balanced")
        met.append(compare_pooled(f"{name} {loss}", study.once(f"{name}-{loss}", compute)))
    return all(met)


def compare_pooled(title: str, marginals: list[list[Any]]) -> bool:
    """Print a row of ``POOLED``."""
    seen, y_seen, new, y = marginals
    factors, rule = tuned_factors(seen, y_seen), IoUDecisionRule(ignore_label=VOID)
    decisions = [
        [p.argmax(axis=-1) for p in new],
        [(p * factors).argmax(axis=-1) for p in new],
        rule.fit(seen).predict(new),
        rule.fit(seen, y_seen).predict(new),
    ]
    scores = [100 * mean_iou_score(y, own, ignore_label=VOID) for own in decisions]
    figures = (f"{figure:15.2f}" for figure in (*scores, 100 * rule.validation_gain_))
    print(f"{title:20}", *figures, flush=True)
    return scores[3] >= max(scores[0] - 0.2, scores[1] - 0.5)


def network_marginals(study: Study, name: str, balanced: bool) -> list[list[Any]]:
    """Return marginals and labels: of the third of the training images held out, and the test's."""
    import _unet

    def halved(images: Any) -> list[Any]:
        return [shrunk(image, 2) if name == "dubai" else image for image in images]

    X, y, X_test, y_test = map(halved, getattr(_datasets, name)(study.data))
    own = [[part[i] for i in range(len(X)) if i % 3] for part in (X, y)]
    network = _unet.fit(*own, NETWORK_SECONDS[name], normalize=name != "dubai", balanced=balanced)
    return list(map(halved, (map(network, X[::3]), y[::3], map(network, X_test), y_test)))


def tuned_factors(proba: list[Any], y: list[Any]) -> NDArray[np.float32]:
    """Return the exponential of each class's bias, by a coordinate search on ever finer grids."""
    p = np.concatenate([own[labels != VOID] for own, labels in zip(proba, y, strict=True)])
    truth = np.concatenate([labels[labels != VOID] for labels in y]).astype(np.intp)
    every, n = 1 + len(p) // 200_000, p.shape[1]
    p, truth, biases = p[::every], truth[::every], np.zeros(n, np.float32)

    def score(tried: NDArray[np.float32]) -> float:
        said = (p * np.exp(tried)).argmax(axis=1)
        counts = np.bincount(truth * n + said, minlength=n * n).reshape(n, n)
        return np.mean(
            np.diag(counts) / (counts.sum(axis=0) + counts.sum(axis=1) - np.diag(counts))
        )

    for step in (0.8, 0.4, 0.2, 0.1, 0.05):
        for move in step * np.eye(n, dtype=np.float32):
            biases = max((biases + k * move for k in (0, 1, -1, 2, -2, 3, -3)), key=score)
    return np.exp(biases)


def pipelines(study: Study) -> bool:
    """The field and a forest on densely labelled photographs, pooled."""
    print(POOLED)
    return all([compare_pooled(*own) for own in photographs(study)])


def per_image(study: Study) -> bool:
    """The same marginals, each image for its own score, beside rankseg."""
    met = []
    for title, marginals in photographs(study):
        print(title)
        met.append(compare_per_image(*marginals))
    return all(met)


def photographs(study: Study) -> Iterator[tuple[str, list[list[Any]]]]:
    for name, kind in product(STEPS, study.models):
        yield f"{name} {kind}", study.marginals(name, kind)


def strokes(study: Study) -> bool:
    """Pipelines that are fitted on scribbles, polygons and traced strokes."""
    rng, is_met = np.random.default_rng(0), True

    def traced_stare(root: Any) -> list[Any]:
        X, y, X_test, y_test = _datasets.stare(root)
        return [X[:3], [_datasets.trace_strokes(own, rng) for own in y[:3]], X_test[:3], y_test[:3]]

    def marginals(read: Callable[[Any], Any]) -> list[Any]:
        X, y, X_test, y_test = read(study.data)
        field = DecisionTreeField(ignore_label=VOID, n_jobs=study.jobs, random_state=0)
        return [list(field.fit_transform(X, y)), y, list(field.predict_proba(X_test)), y_test]

    print("Mean IoU   argmax  calibration=None  default")
    for name, read in {
        "acdc": _datasets.acdc,
        "landsat": _datasets.landsat,
        "stare": traced_stare,
    }.items():
        seen, y, new, y_test = study.once(f"{name}-strokes", partial(marginals, read))
        scores = []
        for options in ({"method": "argmax"}, {"calibration": None}, {}):
            labels = IoUDecisionRule(ignore_label=VOID, **options).fit(seen, y).predict(new)
            scores.append(100 * mean_iou_score(y_test, labels, ignore_label=VOID))
        print(f"{name:8}", *(f"{score:10.2f}" for score in scores), flush=True)
        is_met &= scores[2] >= scores[0] - 0.2
    return is_met
