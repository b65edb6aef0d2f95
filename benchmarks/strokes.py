"""Learning from simulated strokes: quality, drifting brightness, and the time of a warm refit.

python benchmarks/strokes.py DATA --cache DIR [--parts isbi stanford brightness refit]
"""

import argparse
from collections import defaultdict
from typing import Any

import _datasets
import numpy as np
from _measuring import timed
from _peers import N_JOBS, LinearOnNetwork, ScikitImageForest, basic_features
from _scoring import describe, score_marginals, score_pipeline, total
from scipy import ndimage
from skimage.future import fit_segmenter, predict_segmenter
from sklearn.ensemble import RandomForestClassifier
from sklearn.pipeline import make_pipeline

from sklearn_dtf import DecisionTreeField, ImageFeatures, IoUDecisionRule

N_DRAWS = 3
SLICES = (0, 9, 19)
MAJORITY_SIDE = 5


def stroked(X: Any, y: Any, chosen: Any, rng: Any, ignore: Any = None) -> tuple[Any, Any]:
    return [X[i] for i in chosen], [_datasets.simulate_strokes(y[i], rng, ignore) for i in chosen]


def pipeline(seed: int, ignore: Any = None, **settings: Any) -> Any:
    field = DecisionTreeField(ignore_label=ignore, n_jobs=N_JOBS, random_state=seed, **settings)
    return make_pipeline(field, IoUDecisionRule(ignore_label=ignore))


def report(name: str, rows: dict[str, list[Any]]) -> None:
    for row, draws in rows.items():
        figures = np.mean([total(scores).figures() for scores in draws], axis=0)
        print(f"{name:10} {row:26} {describe(figures)}", flush=True)


def majority(marginals: Any) -> Any:
    votes = np.eye(marginals.shape[-1], dtype=np.float32)[marginals.argmax(axis=-1)]
    return ndimage.uniform_filter(votes, (MAJORITY_SIDE, MAJORITY_SIDE, 0)).clip(0, 1)


def isbi(options: Any) -> None:
    X, y, X_test, y_test = _datasets.isbi(options.data)
    rows = defaultdict(list)
    for seed in range(N_DRAWS):
        train = stroked(X, y, SLICES, np.random.default_rng(seed))
        peer = ScikitImageForest().fit(*train)
        marginals = peer.predict_proba(X_test)
        rows["scikit-image forest"].append(score_marginals(marginals, y_test, peer.classes_))
        filtered = [majority(own) for own in marginals]
        rows["+ majority filter"].append(score_marginals(filtered, y_test, peer.classes_))
        rows["field"].append(score_pipeline(pipeline(seed).fit(*train), X_test, y_test))
        shares = np.mean([np.mean(y[i] == 0) for i in SLICES])
        informed = pipeline(seed, class_prior=[shares, 1 - shares]).fit(*train)
        rows["field with class_prior"].append(score_pipeline(informed, X_test, y_test))
    report("isbi", rows)


def stanford(options: Any) -> None:
    from network import network_features

    X, y, X_test, y_test = _datasets.stanford(options.data, 1)
    X_test, y_test, void = list(X_test), list(y_test), _datasets.STANFORD_VOID
    features, extractor = network_features(options.cache)
    rows = defaultdict(list)
    for seed in range(N_DRAWS):
        rng = np.random.default_rng(seed)
        train = stroked(X, y, rng.choice(len(X), 20, replace=False), rng, void)
        peer = LinearOnNetwork(extractor, void).fit(*train)
        rows["linear"].append(score_marginals(peer.predict_proba(X_test), y_test, peer.classes_))
        model = pipeline(seed, void, features=features).fit(*train)
        rows["field"].append(score_pipeline(model, X_test, y_test))
    report("stanford", rows)


def brightness(options: Any) -> None:
    X, y, X_test, y_test = _datasets.isbi(options.data)
    darkened = [np.uint8(np.round(0.7 * image)) for image in X_test]
    rows = defaultdict(list)
    for normalize in (None, "image"):
        model = pipeline(0, features=ImageFeatures(normalize=normalize))
        model.fit(*stroked(X, y, SLICES, np.random.default_rng(0)))
        for name, images in (("as they are", X_test), ("darkened", darkened)):
            rows[f"normalize={normalize}, {name}"].append(score_pipeline(model, images, y_test))
    report("isbi", rows)


def refit(options: Any) -> None:
    X, y, _, _ = _datasets.isbi(options.data)
    rng = np.random.default_rng(0)
    first, more = (_datasets.simulate_strokes(y[0], rng) for _ in range(2))
    labels = np.ma.array(y[0], mask=first.mask & more.mask)
    field = DecisionTreeField(warm_start=True, random_state=0).fit(X[:1], [first])
    features, canvas = basic_features(X[0]), np.where(labels.mask, 0, 1 + (y[0] > 0))

    def peer() -> Any:
        return predict_segmenter(
            features, fit_segmenter(canvas, features, RandomForestClassifier(50))
        )

    ours = min(timed(lambda: field.fit(X[:1], [labels]).predict(X[:1]))[1] for _ in range(5))
    theirs = min(timed(peer)[1] for _ in range(5))
    print(f"refit and predict, one thread: ours {ours:.2f} s, scikit-image {theirs:.2f} s")


def main() -> None:
    parts = {part.__name__: part for part in (isbi, stanford, brightness, refit)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data")
    parser.add_argument("--cache", help="where to keep the network's maps")
    parser.add_argument("--parts", nargs="+", choices=parts, default=list(parts))
    options = parser.parse_args()
    print("accuracy / mean IoU, in percent")
    for name in options.parts:
        parts[name](options)


if __name__ == "__main__":
    main()
