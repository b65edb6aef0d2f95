"""Our time beside each peer's, on the same data. Both sides take turns in one process.

python benchmarks/speed.py DATA [--models DIR] [--parts unet photograph ...]

DIR holds the default pipelines that quality.py kept; without it they are fitted. Times are
processor time on one thread, except in the part "threads", which needs two idle cores.
"""

import argparse
from functools import partial
from typing import Any

import numpy as np
from _datasets import VOID
from _dense_sets import SMALL_SETS, common_settings, fitted_pipeline, load
from _measuring import cpu_timed, in_turns, timed
from _peers import ScikitImageForest, dense_crf, tune_crf
from _scoring import score_marginals, total
from _tuned_peers import FORESTS
from sklearn.ensemble import RandomForestClassifier
from threadpoolctl import threadpool_limits

from sklearn_dtf import DecisionTreeField, PixelClassifier
from sklearn_dtf.metrics import pixel_accuracy_score

N_TREES, DEPTH, N_SAMPLES = 100, 10, 100_000
N_TIMED = 8
CRF = (3, 2, 60)


def report(work: str, ours: float, peer: float, remark: str = "") -> None:
    times = f"ours {ours:8.4f} s  peer {peer:8.4f} s  peer / ours {peer / ours:5.2f}"
    print(f"{work:44} {times}  {remark}", flush=True)


def default_and_images(options: Any, name: str) -> tuple[Any, ...]:
    """Return the default pipeline, a few training images, their labels, and a few test images."""
    X, y, X_test, _ = load(options.data, name)
    model = fitted_pipeline(options.models, name, X, y)
    return model, list(X[:N_TIMED]), list(y[:N_TIMED]), list(X_test[:: len(X_test) // N_TIMED])


def race(work: str, model: Any, peer: Any, images: list[Any], rounds: int = 3) -> None:
    """Time the labels of each image: the pipeline's, and the argmax of the peer's marginals."""
    sides = [partial(model.predict, images), lambda: [peer(own).argmax(-1) for own in images]]
    seconds = in_turns(sides, rounds)[1]
    report(work, *np.divide(seconds, len(images)), f"stride {model[0].stride_}")


def unet(options: Any) -> None:
    """The U-Net's time does not depend on its weights, so a second of training is enough."""
    import _unet

    for name in [*SMALL_SETS, "labelmefacade"]:
        model, X, y, images = default_and_images(options, name)
        race(f"{name}, U-Net", model, _unet.fit(X, y, 1), images)


def photograph(options: Any) -> None:
    """The forest is that of scikit-image's example, whose depth, and so time, is fixed."""
    model, X, y, images = default_and_images(options, "labelmefacade")
    for where, step in (("every pixel", 1), ("our lattice", model[0].stride_)):
        peer = ScikitImageForest(VOID, step=step)
        peer.fit_sample(peer.sample(X, y), **FORESTS[0])
        race(f"scikit-image on {where}", model, peer.marginals, images, rounds=min(step, 3))
    race("the same, and a dense CRF", model, lambda x: dense_crf(x, peer.marginals(x), CRF), images)


def trees(options: Any) -> None:
    """Our unary model, head included, and a random forest, on the same features and cells."""
    X, y, X_test, y_test = load(options.data, "labelmefacade")
    X, y, X_test, y_test = list(X), list(y), list(X_test[::40]), list(y_test[::40])
    common = {"stride": 4, "max_samples": N_SAMPLES, **common_settings(y)}
    models = [
        DecisionTreeField(N_TREES, max_depth=DEPTH, offsets=[], **common),
        PixelClassifier(RandomForestClassifier(N_TREES, max_depth=DEPTH), **common),
    ]
    fitting = [cpu_timed(model.fit, X, y)[1] for model in models]
    labels, predicting = in_turns([partial(model.predict, X_test) for model in models], 2)
    accuracies = [pixel_accuracy_score(y_test, own) for own in labels]
    quality = "accuracy {:.1%} against {:.1%}".format(*accuracies)
    report("fit 100 trees", *fitting, quality)
    report("predict with them", *np.divide(predicting, len(X_test)))


def refine(options: Any) -> None:
    """A small unary model gives the probabilities; it has seen none of the images."""
    X, y, X_test, y_test = load(options.data, "stanford1")
    common = common_settings(y)
    given = DecisionTreeField(100, offsets=[], max_samples=50_000, **common).fit(X[::4], y[::4])
    X, y, X_test, y_test = list(X[1::4]), y[1::4], list(X_test), list(y_test)
    pairs, test_pairs = (
        list(zip(own, given.predict_proba(own), strict=True)) for own in (X, X_test)
    )
    field = DecisionTreeField(init="precomputed", **common).fit(list(map(np.dstack, pairs)), y)
    setting = tune_crf(*zip(*pairs[::12], strict=True), y[::12])
    ours = partial(field.predict_proba, list(map(np.dstack, test_pairs)))
    sides = [ours, lambda: [dense_crf(*pair, setting) for pair in test_pairs]]
    marginals, seconds = in_turns(sides, 1)
    marginals.append([own for _, own in test_pairs])
    scores = [total(score_marginals(own, y_test, given.classes_)).figures()[3] for own in marginals]
    quality = "mean IoU with the rule {:.1f} against {:.1f}, from {:.1f}".format(*scores)
    report("refine given probabilities", *np.divide(seconds, len(X_test)), quality)


def threads(options: Any) -> None:
    for name in ("isbi", "labelmefacade"):
        model, _, _, images = default_and_images(options, name)

        def predict(n_jobs: int, model: Any = model, images: Any = images[:N_TIMED]) -> Any:
            model[0].n_jobs = model[1].n_jobs = n_jobs
            return model.predict(images)

        labels, seconds = in_turns([partial(predict, 2), partial(predict, 1)], 7, timed)
        same = all(map(np.array_equal, *labels))
        report(f"{name}, two threads against one", *seconds, f"same labels: {same}")


def main() -> None:
    parts = {part.__name__: part for part in (unet, photograph, trees, refine, threads)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data")
    parser.add_argument("--models")
    parser.add_argument("--parts", nargs="+", choices=parts, default=list(parts))
    options = parser.parse_args()
    with threadpool_limits(1):
        for name in options.parts:
            parts[name](options)


if __name__ == "__main__":
    main()
