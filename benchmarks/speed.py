"""Our time beside each peer's, on the same data and threads, with the quality that each reached.

python benchmarks/speed.py DATA [--model MODEL] [--parts unary photograph ...]

MODEL is the default pipeline, as saved by labelmefacade.py; without it one is fitted.
"""

import argparse
from functools import partial
from typing import Any
from unittest import mock

import _datasets
import joblib
import numpy as np
import solvers
from _measuring import in_turns, timed
from _peers import ScikitImageForest, dense_crf, tune_crf
from _scoring import score_marginals, total
from sklearn.ensemble import RandomForestClassifier
from sklearn.pipeline import make_pipeline
from threadpoolctl import threadpool_limits

from sklearn_dtf import DecisionTreeField, IoUDecisionRule, PixelClassifier
from sklearn_dtf._learning.pseudolikelihood import RowLoss
from sklearn_dtf.metrics import mean_iou_score, pixel_accuracy_score

N_TREES, DEPTH, N_SAMPLES = 100, 10, 100_000


def report(work: str, ours: float, peer: float, quality: str) -> None:
    print(
        f"{work:34} ours {ours:8.4f} s  peer {peer:8.4f} s  {peer / ours:5.1f}x  {quality}",
        flush=True,
    )


def facades(options: Any, every: int) -> tuple[Any, ...]:
    X, y, X_test, y_test = _datasets.labelmefacade(options.data)
    return list(X), list(y), list(X_test[::every]), list(y_test[::every])


def unary(options: Any) -> None:
    X, y, X_test, y_test = facades(options, 40)
    common = {"stride": 4, "max_samples": N_SAMPLES, "n_jobs": 2, "random_state": 0}
    forest = RandomForestClassifier(N_TREES, max_depth=DEPTH, n_jobs=2)
    models = [
        DecisionTreeField(N_TREES, max_depth=DEPTH, offsets=[], **common),
        PixelClassifier(forest, **common),
    ]
    fitting = [timed(model.fit, X, y)[1] for model in models]
    # PixelClassifier computes its features on one thread, so both predict with one.
    models[0].n_jobs = models[1].estimator_.n_jobs = 1
    labels, predicting = in_turns([partial(model.predict, X_test) for model in models], 3)
    accuracies = [pixel_accuracy_score(y_test, own) for own in labels]
    quality = "accuracy {:.1%} against {:.1%}".format(*accuracies)
    quality += f"; {models[0].n_estimators_} trees kept"
    report("fit the unary model", *fitting, quality)
    report("predict with it", *predicting, quality)


def default_pipeline(options: Any, X: Any, y: Any) -> Any:
    if options.model:
        return joblib.load(options.model)
    return make_pipeline(DecisionTreeField(n_jobs=2, random_state=0), IoUDecisionRule()).fit(X, y)


def photograph(options: Any) -> None:
    X, y, X_test, y_test = facades(options, 106)
    pipeline = default_pipeline(options, X, y)
    pipeline[0].n_jobs = pipeline[1].n_jobs = 1
    peer = ScikitImageForest().fit(X[::4], y[::4])
    peer.model.n_jobs = 1

    def theirs() -> list[Any]:
        return [dense_crf(image, peer.marginals(image), (3, 2, 60)).argmax(-1) for image in X_test]

    labels, seconds = in_turns([partial(pipeline.predict, X_test), theirs], 1)
    quality = "mean IoU {:.1%} against {:.1%}".format(*(mean_iou_score(y_test, p) for p in labels))
    report("a new photograph to labels", *np.divide(seconds, len(X_test)), quality)


class Given:
    """Probabilities to refine, from a small unary model that has seen none of the images."""

    ignore = _datasets.STANFORD_VOID

    def __init__(self, X: Any, y: Any) -> None:
        settings = {"offsets": [], "max_samples": 50_000, "n_jobs": 2, "random_state": 0}
        model = DecisionTreeField(100, ignore_label=self.ignore, **settings).fit(X, y)
        self.predict_proba, self.classes_ = model.predict_proba, model.classes_

    def stacked(self, X: Any) -> list[Any]:
        return [np.dstack(pair) for pair in zip(X, self.predict_proba(X), strict=True)]


def refine(options: Any) -> None:
    X, y, X_test, y_test = (list(part) for part in _datasets.stanford(options.data, 1))
    given, X, y, X_test, y_test = Given(X[::4], y[::4]), X[1::4], y[1::4], X_test[::3], y_test[::3]
    field = DecisionTreeField(
        init="precomputed", ignore_label=given.ignore, n_jobs=2, random_state=0
    )
    field.fit(given.stacked(X), y).set_params(n_jobs=1)
    setting = tune_crf(given, X[::12], y[::12])
    pairs = list(zip(X_test, given.predict_proba(X_test), strict=True))
    ours = partial(field.predict_proba, given.stacked(X_test))
    marginals, seconds = in_turns([ours, lambda: [dense_crf(*pair, setting) for pair in pairs]], 3)
    scores = [total(score_marginals(own, y_test, given.classes_)).figures()[3] for own in marginals]
    quality = "mean IoU with the rule {:.1f}% against {:.1f}%".format(*scores)
    report("refine given probabilities", *np.divide(seconds, len(X_test)), quality)


def pseudolikelihood(options: Any) -> None:
    """On the last step of a real fit, and on the same with its rows drawn at random."""
    X, y, _, _ = facades(options, 845)
    settings = {"unary_sigma": 0.1, "pairwise_sigma": 0.01, "inference": "bp", "random_state": 0}
    field = DecisionTreeField(objective="pseudolikelihood", stride=8, n_jobs=2, **settings)
    with mock.patch.object(RowLoss, "__call__", autospec=True, side_effect=RowLoss.__call__) as spy:
        field.fit(X, y)
    loss, rows = spy.call_args.args
    entries, labels, weights = loss.sample
    scattered = np.random.default_rng(0).integers(len(rows), size=entries.shape, dtype=np.int32)
    print("{} variables in {} factors; {} rows of {} classes".format(*entries.shape, *rows.shape))
    compare_losses("pseudo-likelihood and gradient", rows, entries, labels, weights)
    compare_losses("the same, on random rows", rows, scattered, labels, weights)


def compare_losses(work: str, rows: Any, entries: Any, labels: Any, weights: Any) -> None:
    columns, by_class = entries.T.astype(np.intp, order="C"), rows.T.copy()
    every, n_rows = np.arange(len(labels)), len(rows)

    def in_numpy() -> tuple[float, Any]:
        energies = sum(by_class.take(column, axis=1) for column in columns)
        energies -= energies.min(axis=0)
        odds = np.exp(-energies)
        totals = odds.sum(axis=0)
        loss = (energies[labels, every] + np.log(totals)) @ weights
        residuals = odds * (-weights / totals)
        residuals[labels, every] += weights
        sums = [sum(np.bincount(c, own, n_rows) for c in columns) for own in np.float64(residuals)]
        return loss, np.transpose(sums)

    loss = RowLoss(entries, labels, weights, rows.shape)
    ((_, gradient), (_, expected)), seconds = in_turns([partial(loss, rows), in_numpy], 30)
    gap = np.abs(gradient - expected).max()
    report(work, *seconds, f"gradients differ by {gap:.0e}")


def inference(options: Any) -> None:
    result = solvers.potts_map()
    report("MAP on a Potts grid", result.ours, result.peer, result.quality)


def threads(options: Any) -> None:
    X, y, X_test, _ = facades(options, 20)
    fields = [DecisionTreeField(n_jobs=n, random_state=0) for n in (2, 1)]
    _, fitting = in_turns([partial(field.fit, X, y) for field in fields], 2)
    labels, predicting = in_turns([partial(field.predict, X_test) for field in fields], 5)
    same = all(map(np.array_equal, *labels))
    report("fit, two threads against one", *fitting, f"same labels: {same}")
    report("predict, two threads against one", *predicting, f"same labels: {same}")


def main() -> None:
    parts = {
        p.__name__: p for p in (unary, photograph, refine, pseudolikelihood, inference, threads)
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data")
    parser.add_argument("--model")
    parser.add_argument("--parts", nargs="+", choices=parts, default=list(parts))
    options = parser.parse_args()
    with threadpool_limits(1):
        for name in options.parts:
            parts[name](options)


if __name__ == "__main__":
    main()
