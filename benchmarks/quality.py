"""Accuracy and mean IoU on dense labels: the field and its peers.

python benchmarks/quality.py DATA [--sets isbi ...] [--rows field ...] [--seeds 0 1 2]

Each fit runs in its own process, on one thread, and is scored on all the test images.
"""

import argparse
from typing import Any

import _tuned_peers
import joblib
import numpy as np
from _dense_sets import SETS, SMALL_SETS, load, model_path, pipeline
from _measuring import cpu_timed, in_own_process, peak_gigabytes
from _scoring import describe, score_model, total
from _tuned_peers import Tuned
from threadpoolctl import threadpool_limits

FIELDS: dict[str, dict[str, Any]] = {
    "field": {},
    "unary": {"offsets": []},
    "pretrained": {"features": "pretrained"},
}
PEERS = ["skimage", "boosting", "unet"]
UNET_SETTINGS = {name: {"normalize": name != "dubai"} for name in SMALL_SETS}
"""Medical images are standardised one by one. The sets not named here are upright photographs."""


def fit_field(options: Any, name: str, row: str, X: Any, y: Any, seed: int) -> Tuned:
    model = pipeline(y, seed, **FIELDS[row])
    field, rule = model.fit(X, y)
    if options.models and row == "field" and seed == 0:
        joblib.dump(model, model_path(options.models, name))
    choices = f"stride {field.stride_}, {field.n_stages_} stages, {field.n_estimators_} trees"
    return Tuned(field.predict_proba, rule, choices)


def fit(options: Any, name: str, row: str, X: Any, y: Any, seed: int) -> Tuned:
    if row == "skimage":
        return _tuned_peers.scikit_image(X, y, seed)
    if row == "boosting":
        return _tuned_peers.boosting(X, y, seed)
    if row == "unet":
        return _tuned_peers.unet(X, y, seed, **UNET_SETTINGS.get(name, {"upright": True}))
    return fit_field(options, name, row, X, y, seed)


def run(options: Any, name: str, row: str, seed: int) -> list[float]:
    X, y, X_test, y_test = load(options.data, name)
    X_test, y_test, predicting = X_test[:: options.every], y_test[:: options.every], []

    def predict_proba(images: list[Any]) -> list[Any]:
        marginals, seconds = cpu_timed(model.predict_proba, images)
        predicting.append(seconds)
        return marginals

    with threadpool_limits(1):
        model, seconds = cpu_timed(fit, options, name, row, X, y, seed)
        memory = peak_gigabytes()
        scores = total(score_model(predict_proba, model.rule, X_test, y_test))
    costs = f"fit {seconds:4.0f} s, {memory:.2f} GB   marginals {sum(predicting):5.1f} s"
    print(f"{name:13} {row:8} seed {seed}  {scores}   {costs}   {model.choices}", flush=True)
    return scores.figures()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data")
    parser.add_argument("--sets", nargs="+", choices=SETS, default=SMALL_SETS)
    parser.add_argument("--rows", nargs="+", choices=[*FIELDS, *PEERS], default=["field", *PEERS])
    parser.add_argument("--seeds", nargs="+", type=int, default=[0])
    parser.add_argument("--models", help="a folder to keep the default pipelines in, for speed.py")
    parser.add_argument("--every", type=int, default=1, help="score every so many test images")
    options = parser.parse_args()
    print("accuracy / mean IoU, in percent", flush=True)
    for name in options.sets:
        for row in options.rows:
            figures = [in_own_process(run, options, name, row, seed) for seed in options.seeds]
            if len(figures) > 1:
                for label, reduce in (("mean", np.mean), ("least", np.min), ("most", np.max)):
                    summary = describe(reduce(figures, axis=0))
                    print(f"{name:13} {row:8} {label:6}  {summary}", flush=True)


if __name__ == "__main__":
    main()
