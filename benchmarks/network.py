"""The field on a frozen DINOv2-small, beside a linear model and a tuned dense CRF.

    python benchmarks/network.py DATA --cache DIR [--sets stanford1 labelmefacade]

The network's maps are kept in the cache, so each is computed once for all rows.
"""

import argparse
from typing import Any

import numpy as np
from _datasets import VOID
from _dense_sets import SETS, load, pipeline
from _measuring import cpu_timed
from _peers import LinearOnNetwork
from _scoring import score_model, total
from _tuned_peers import Tuned, best_pilot, without_and_with_crf
from threadpoolctl import threadpool_limits

from sklearn_dtf import ImageFeatures
from sklearn_dtf._features.image_features import cached_extractor
from sklearn_dtf.extractors import PretrainedExtractor

PENALTIES = [{"C": 1e-4}, {"C": 1e-3}, {"C": 1e-2}]


def network_features(cache: str) -> tuple[ImageFeatures, Any]:
    """Return the field's features, and the same cached extractor for the peers."""
    features = ImageFeatures(extractor=PretrainedExtractor(), memory=cache)
    extractor = cached_extractor(features)
    return features, lambda image: extractor(np.array(image))


def compare(root: str, name: str, cache: str, every: int) -> None:
    X, y, X_test, y_test = load(root, name)
    X_test, y_test = X_test[::every], y_test[::every]
    features, extractor = network_features(cache)
    seconds = sum(cpu_timed(extractor, image)[1] for part in (X, X_test) for image in part)
    print(f"{name:14} the network's maps: {seconds:.0f} s, which no fit below includes", flush=True)

    def field() -> list[Tuned]:
        model, rule = pipeline(y, features=features).fit(X, y)
        return [Tuned(model.predict_proba, rule, f"stride {model.stride_}")]

    def linear() -> list[Tuned]:
        pilot = best_pilot(LinearOnNetwork(extractor, VOID), PENALTIES, X, y)
        return [peer for _, peer in without_and_with_crf(pilot, X, y, str(pilot.settings))]

    for fit in (field, linear):
        models, seconds = cpu_timed(fit)
        for model in models:
            scores = total(score_model(model.predict_proba, model.rule, X_test, y_test))
            print(f"{name:14} {fit.__name__:7} {scores}   fit {seconds:.0f} s   {model.choices}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data")
    parser.add_argument("--cache", required=True)
    parser.add_argument("--sets", nargs="+", choices=SETS, default=["stanford1"])
    parser.add_argument("--every", type=int, default=1, help="score every so many test images")
    options = parser.parse_args()
    print("accuracy / mean IoU, in percent")
    with threadpool_limits(1):
        for name in options.sets:
            compare(options.data, name, options.cache, options.every)


if __name__ == "__main__":
    main()
