"""The field on a frozen DINOv2-small, beside a linear model and a tuned dense CRF.

    python benchmarks/network.py DATA --cache DIR [--sets stanford1 labelmefacade]

The network's maps are kept in the cache, so each is computed once for all rows.
"""

import argparse
from functools import partial
from typing import Any

import numpy as np
from _measuring import timed
from _peers import N_JOBS, LinearOnNetwork, dense_crf, split_for_tuning, tune_crf
from _scoring import score_marginals, score_pipeline, total
from quality import load
from sklearn.pipeline import make_pipeline

from sklearn_dtf import DecisionTreeField, ImageFeatures, IoUDecisionRule
from sklearn_dtf._features.image_features import cached_extractor
from sklearn_dtf._images.lazy import LazySequence
from sklearn_dtf.extractors import PretrainedExtractor

TEST_EVERY = {"stanford1": 1, "labelmefacade": 8}
N_FOLDS = 3


def network_features(cache: str) -> tuple[ImageFeatures, Any]:
    """Return the field's features, and the same cached extractor for the peers."""
    features = ImageFeatures(extractor=PretrainedExtractor(), memory=cache)
    extractor = cached_extractor(features)
    return features, lambda image: extractor(np.array(image))


def with_probabilities(X: Any, peers: list[LinearOnNetwork], index: int) -> Any:
    image = X[index]
    return np.dstack([image, peers[index % len(peers)].marginals(image)])


def compare(root: str, name: str, cache: str) -> None:
    (X, y, X_test, y_test), ignore = load(root, name)
    X_test, y_test = list(X_test[:: TEST_EVERY[name]]), list(y_test[:: TEST_EVERY[name]])
    X, y = list(X), list(y)
    features, extractor = network_features(cache)

    def report(row: str, scores: Any, seconds: float) -> None:
        print(f"{name:14} {row:22} {total(scores)}   fit {seconds:4.0f} s", flush=True)

    def field_row(row: str, images: Any, test_images: Any, **settings: Any) -> None:
        field = DecisionTreeField(ignore_label=ignore, n_jobs=N_JOBS, random_state=0, **settings)
        pipeline = make_pipeline(field, IoUDecisionRule(ignore_label=ignore, n_jobs=N_JOBS))
        seconds = timed(pipeline.fit, images, y)[1]
        report(row, score_pipeline(pipeline, test_images, y_test), seconds)

    field_row("field", X, X_test, features=features)

    *train, X_tune, y_tune = split_for_tuning(X, y, 8)
    peer, seconds = timed(LinearOnNetwork(extractor, ignore).fit, *train)
    marginals = peer.predict_proba(X_test)
    report("linear", score_marginals(marginals, y_test, peer.classes_), seconds)
    setting, tuning = timed(tune_crf, peer, X_tune, y_tune)
    marginals = [dense_crf(*pair, setting) for pair in zip(X_test, marginals, strict=True)]
    report(
        "linear + dense CRF", score_marginals(marginals, y_test, peer.classes_), seconds + tuning
    )
    del marginals

    # Each training image gets its probabilities from a linear model that has not seen it.
    held_out = []
    for fold in range(N_FOLDS):
        others = [i for i in range(len(X)) if i % N_FOLDS != fold]
        peer_of_fold = LinearOnNetwork(extractor, ignore)
        held_out.append(peer_of_fold.fit([X[i] for i in others], [y[i] for i in others]))
    field_row(
        "linear + precomputed",
        LazySequence(partial(with_probabilities, X, held_out), range(len(X))),
        LazySequence(partial(with_probabilities, X_test, [peer]), range(len(X_test))),
        init="precomputed",
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data")
    parser.add_argument("--cache", required=True)
    parser.add_argument("--sets", nargs="+", choices=TEST_EVERY, default=list(TEST_EVERY))
    options = parser.parse_args()
    print("accuracy / mean IoU, in percent")
    for name in options.sets:
        compare(options.data, name, options.cache)


if __name__ == "__main__":
    main()
