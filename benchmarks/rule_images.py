"""The IoU rule on images, beside argmax and tuned peers: pooled, and for each image.

    python benchmarks/rule_images.py DATA [--cache DIR]

The rule and its peers are tuned on the same held-out marginals, and scored on other images. The
exit status is 1 if the rule with labels is behind argmax or a peer by more than is tolerated.
"""

import argparse
import sys
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import _datasets
import joblib
import numpy as np
from _datasets import VOID
from _measuring import least_time
from numpy.typing import NDArray
from sklearn.ensemble import RandomForestClassifier

from sklearn_dtf import IoUDecisionRule, PixelClassifier
from sklearn_dtf.metrics import dice_score, mean_iou_score

LAG_BEHIND_ARGMAX = 0.2
LAG_BEHIND_BIASES = {"iou": 0.5, "dice": 0.4}
NETWORK_SECONDS = {"dubai": 60, "hippocampus": 20}
PIXEL_STEPS = {"labelmefacade": 4, "stanford": 2}
MOST_HELD_OUT = 150
PRUNINGS = (0.0, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.99, 0.999, 0.9999, 0.99999)

Marginals = list[list[Any]]
"""Held-out marginals of training images, and their labels; then those of the test images."""


def parse_arguments(description: str) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=description.splitlines()[0])
    parser.add_argument("data", type=Path, help="the folder of the public data sets")
    parser.add_argument("--cache", type=Path, help="keep the models' marginals here")
    return parser.parse_args()


def cached(cache: Path | None, name: str, compute: Callable[[], Marginals]) -> Marginals:
    if cache is None:
        return compute()
    path = cache / f"{name}.joblib"
    if not path.exists():
        cache.mkdir(parents=True, exist_ok=True)
        joblib.dump(compute(), path)
    return joblib.load(path)


def shrunk(image: NDArray[Any], step: int) -> NDArray[Any]:
    """Return the middle pixel of each block of ``step`` x ``step``."""
    rows, columns = (np.minimum(np.arange(0, n, step) + step // 2, n - 1) for n in image.shape[:2])
    return image[np.ix_(rows, columns)]


def vessel_marginals(data: Path) -> Iterator[tuple[str, Marginals]]:
    """Yield those of STARE's published models: the even test images, then the odd ones."""
    y = _datasets.stare(data)[3]
    for folder in sorted((data / "stare" / "probabilities").iterdir()):
        vessels = [picture / np.float32(255) for picture in _datasets._pictures(folder, "L")]
        proba = [np.dstack([1 - p, p]) for p in vessels]
        yield f"stare {folder.name}", [proba[::2], y[::2], proba[1::2], y[1::2]]


def network_marginals(data: Path, name: str, balanced: bool) -> Marginals:
    """Return a U-Net's, which does not see every third training image."""
    import _unet

    def halved(images: Any) -> list[Any]:
        return [shrunk(image, 2) if name == "dubai" else image for image in images]

    X, y, X_test, y_test = map(halved, getattr(_datasets, name)(data))
    seen = [[part[i] for i in range(len(X)) if i % 3] for part in (X, y)]
    network = _unet.fit(*seen, NETWORK_SECONDS[name], normalize=name != "dubai", balanced=balanced)
    return list(map(halved, (map(network, X[::3]), y[::3], map(network, X_test), y_test)))


def photographs(data: Path, name: str) -> list[Any]:
    """Return Stanford's first fold, or LabelMeFacade with every eighth test image."""
    if name == "stanford":
        return list(_datasets.stanford(data, 1))
    X, y, X_test, y_test = _datasets.labelmefacade(data)
    return [X, y, X_test[::8], y_test[::8]]


def forest_marginals(data: Path, name: str) -> Marginals:
    X, y, X_test, y_test = photographs(data, name)
    forest = RandomForestClassifier(16, max_depth=14, min_samples_leaf=16, max_samples=0.5)
    void = VOID if name == "stanford" else None
    model = PixelClassifier(forest, ignore_label=void, n_jobs=-1, random_state=0)
    some = np.s_[:: -(-len(X) // MOST_HELD_OUT)]
    parts = model.fit_transform(X, y)[some], y[some], model.predict_proba(X_test), y_test
    return [[shrunk(image, PIXEL_STEPS[name]) for image in part] for part in parts]


def tuned_factors(proba: list[Any], y: list[Any], metric: str) -> NDArray[np.float32]:
    """Return the exponential of each class's bias, by a coordinate search on ever finer grids."""
    p = np.concatenate([image[labels != VOID] for image, labels in zip(proba, y, strict=True)])
    truth = np.concatenate([labels[labels != VOID] for labels in y]).astype(np.intp)
    every, n = 1 + len(p) // 200_000, p.shape[1]
    p, truth, biases = p[::every], truth[::every], np.zeros(n, np.float32)

    def score(tried: NDArray[np.float32]) -> float:
        said = (p * np.exp(tried)).argmax(axis=1)
        counts = np.bincount(truth * n + said, minlength=n * n).reshape(n, n)
        iou = np.diag(counts) / (counts.sum(axis=0) + counts.sum(axis=1) - np.diag(counts))
        return iou[1] if metric == "dice" else iou.mean()  # One class's Dice rises with its IoU.

    for step in (0.8, 0.4, 0.2, 0.1, 0.05):
        for move in step * np.eye(n, dtype=np.float32):
            biases = max((biases + k * move for k in (0, 1, -1, 2, -2, 3, -3)), key=score)
    return np.exp(biases)


def pooled(title: str, marginals: Marginals, metric: str = "iou") -> bool:
    """Print the mean IoU, or for ``"dice"`` the second class's Dice, beside tuned biases."""
    seen, y_seen, new, y = marginals
    factors = tuned_factors(seen, y_seen, metric)
    rule = IoUDecisionRule(metric=metric, ignore_label=VOID)
    decisions = [
        [p.argmax(axis=-1) for p in new],
        [(p * factors).argmax(axis=-1) for p in new],
        rule.fit(seen).predict(new),
        rule.fit(seen, y_seen).predict(new),
    ]
    score = partial(dice_score, labels=[1]) if metric == "dice" else mean_iou_score
    scores = [score(y, labels, ignore_label=VOID) for labels in decisions]
    return report(title, scores, LAG_BEHIND_BIASES[metric])


def each_image(title: str, marginals: Marginals) -> bool:
    """Print the mean of the images' mean IoU, beside rankseg with its pruning tuned."""
    import torch
    from rankseg import RankSEG

    def rankseg(pruning: float, proba: list[Any]) -> list[Any]:
        peer = RankSEG(metric="iou", pruning_prob=pruning)
        batches = (torch.from_numpy(np.moveaxis(p, -1, 0).copy())[None] for p in proba)
        return [peer.predict(batch)[0].numpy() for batch in batches]

    torch.set_num_threads(1)
    seen, y_seen, new, y = marginals
    score = partial(mean_iou_score, scope="image", ignore_label=VOID)
    pruning = max(PRUNINGS, key=lambda tried: score(y_seen, rankseg(tried, seen)))
    theirs, their_seconds = least_time(partial(rankseg, pruning, new))
    rule = IoUDecisionRule(scope="image", ignore_label=VOID)
    without_labels = rule.predict(new)
    ours, seconds = least_time(partial(rule.fit(seen, y_seen).predict, new))
    decisions = [[p.argmax(axis=-1) for p in new], theirs, without_labels, ours]
    note = f"in {seconds:.1f} s; rankseg {their_seconds:.1f} s"
    return (
        report(title, [score(y, labels) for labels in decisions], 0, note)
        and seconds < their_seconds
    )


def report(title: str, scores: list[float], lag: float, note: str = "") -> bool:
    argmax, peer, _, ours = percents = [100 * score for score in scores]
    print(f"{title:22}", *(f"{score:9.2f}" for score in percents), note, flush=True)
    return ours >= max(argmax - LAG_BEHIND_ARGMAX, peer - lag)


def main() -> int:
    arguments = parse_arguments(__doc__)
    data, cache = arguments.data, arguments.cache
    columns = [f"{column:>9}" for column in ("argmax", "peer", "no labels", "labels")]
    print(f"{'Pooled':22}", *columns)
    met = [pooled(title, marginals, "dice") for title, marginals in vessel_marginals(data)]
    for name in NETWORK_SECONDS:
        for loss in ("plain", "balanced"):
            compute = partial(network_marginals, data, name, loss == "balanced")
            met.append(pooled(f"{name} {loss}", cached(cache, f"{name}-{loss}", compute)))
    forests = {
        name: cached(cache, name, partial(forest_marginals, data, name)) for name in PIXEL_STEPS
    }
    met += [pooled(name, marginals) for name, marginals in forests.items()]
    print(f"{'Each image':22}", *columns)
    met += [each_image(name, marginals) for name, marginals in forests.items()]
    return int(not all(met))


if __name__ == "__main__":
    sys.exit(main())
