"""Accuracy and mean IoU of the field beside forests, boosting and a tuned dense CRF.

    python benchmarks/quality.py DATA [--sets labelmefacade ...] [--rows default ...] [--all-images]

Each row runs in its own process, with two threads.
"""

import argparse
from typing import Any

import _datasets
import numpy as np
from _measuring import in_own_process, peak_gigabytes, timed
from _peers import N_JOBS, ScikitImageForest, dense_crf, split_for_tuning, tune_crf
from _scoring import score_marginals, score_pipeline, total
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier
from sklearn.pipeline import make_pipeline

from sklearn_dtf import DecisionTreeField, ImageFeatures, IoUDecisionRule, PixelClassifier

SETS = ["snakes", "labelmefacade", "stanford1", "isbi", "isbi-sparse"]
MORE_SETS = ["stanford2", "stanford3", "stanford4", "stanford5", "isbi-volume"]
ROWS = ["skimage", "forest", "boosting", "unary", "mrf", "default", "best"]
EVERY = {"labelmefacade": 25, "stanford": 2}
"""The comparison uses every n-th test image."""
PEER_IMAGES = 100


def load(root: str, name: str) -> tuple[_datasets.Split, Any]:
    """Return the data and the label to ignore."""
    if name.startswith("stanford"):
        return _datasets.stanford(root, int(name[-1])), _datasets.STANFORD_VOID
    X, y, *test = getattr(_datasets, name.split("-")[0])(root)
    if name == "isbi-sparse":
        rng, slices = np.random.default_rng(0), (0, 9, 19)
        X, y = [X[i] for i in slices], [_datasets.sparse_labels(y[i], 0.01, rng) for i in slices]
    return (X, y, *test), None


def best_settings(name: str, common: dict[str, Any]) -> DecisionTreeField:
    if name == "snakes":
        return DecisionTreeField(
            objective="pseudolikelihood", pairwise_sigma=10.0, inference="bp", **common
        )
    first = DecisionTreeField(n_estimators=2000, max_samples=400_000, max_depth=7)
    return DecisionTreeField(init=first, max_samples=300_000, **common)


def model_for(row: str, name: str, ignore: Any) -> Any:
    common = {"ignore_label": ignore, "n_jobs": N_JOBS, "random_state": 0}
    if row == "forest":
        forest = RandomForestClassifier(50, min_samples_leaf=4, n_jobs=N_JOBS)
        return PixelClassifier(forest, max_samples=50_000, **common)
    if row == "boosting":
        boosting = HistGradientBoostingClassifier(max_features=0.3, l2_regularization=10)
        return PixelClassifier(boosting, max_samples=50_000, **common)
    if row == "best":
        return best_settings(name, common)
    settings = {"unary": {"offsets": []}, "mrf": {"pairwise_depth": 0}, "default": {}}[row]
    if name == "isbi-volume":
        settings |= {"spatial_ndim": 3, "features": ImageFeatures(spacing=(50, 4, 4))}
    return DecisionTreeField(**settings, **common)


def run(root: str, name: str, row: str, all_images: bool) -> list[str]:
    (X, y, X_test, y_test), ignore = load(root, name)
    if name == "isbi-volume":
        X, y, X_test, y_test = ([np.stack(part)] for part in (X, y, X_test, y_test))
    every = EVERY.get(name.rstrip("12345"), 1)
    X_some, y_some = list(X_test[::every]), list(y_test[::every])
    if row == "skimage":
        step = -(-len(X) // PEER_IMAGES)
        *train, X_tune, y_tune = split_for_tuning(X[::step], y[::step], min(len(X) // 3, 5))
        peer, seconds = timed(ScikitImageForest(ignore).fit, *train)
        setting, tuning = timed(tune_crf, peer, X_tune, y_tune)
        if len(X) < PEER_IMAGES // 2:
            peer, seconds = timed(ScikitImageForest(ignore).fit, X, y)
        memory, marginals = peak_gigabytes(), peer.predict_proba(X_some)
        smoothed = [dense_crf(*pair, setting) for pair in zip(X_some, marginals, strict=True)]
        results = {
            row: (score_marginals(marginals, y_some, peer.classes_), seconds),
            "+ dense CRF": (score_marginals(smoothed, y_some, peer.classes_), seconds + tuning),
        }
    elif row in ("forest", "boosting"):
        model, seconds = timed(model_for(row, name, ignore).fit, X, y)
        memory, marginals = peak_gigabytes(), model.predict_proba(X_some)
        results = {row: (score_marginals(marginals, y_some, model.classes_), seconds)}
    else:
        rule = IoUDecisionRule(ignore_label=ignore, n_jobs=N_JOBS)
        pipeline, seconds = timed(make_pipeline(model_for(row, name, ignore), rule).fit, X, y)
        memory = peak_gigabytes()
        if all_images and every > 1:
            scores = score_pipeline(pipeline, X_test, y_test)
            results = {row: (scores[::every], seconds), f"{row}, all": (scores, seconds)}
        else:
            results = {row: (score_pipeline(pipeline, X_some, y_some), seconds)}
    return [
        f"{name:14} {label:13} {total(scores)}   fit {seconds:4.0f} s   {memory:.1f} GB"
        for label, (scores, seconds) in results.items()
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data")
    parser.add_argument("--sets", nargs="+", choices=SETS + MORE_SETS, default=SETS)
    parser.add_argument("--rows", nargs="+", choices=ROWS, default=ROWS)
    parser.add_argument("--all-images", action="store_true", help="score fields on all test images")
    options = parser.parse_args()
    print("accuracy / mean IoU, in percent")
    for name in options.sets:
        for row in options.rows:
            lines = in_own_process(run, options.data, name, row, options.all_images)
            print(*lines, sep="\n", flush=True)


if __name__ == "__main__":
    main()
