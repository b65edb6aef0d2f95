"""Quality from strokes, scribbles and polygons, beside the simple ways.

python benchmarks/strokes.py DATA [--sets grabcut1 acdc ...] [--rows field peers] [--seeds 3]
"""

import argparse
from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import _datasets
import _stroke_peers as peers
import numpy as np
from _datasets import VOID, Split
from sklearn.pipeline import make_pipeline

from sklearn_dtf import DecisionTreeField, IoUDecisionRule
from sklearn_dtf.metrics import pixel_confusion_matrix

CUT = np.s_[:600, :600]


def field(X: Any, y: Any, X_test: Any, seed: int, features: Any = None) -> dict[str, list[Any]]:
    model = DecisionTreeField(features=features, ignore_label=VOID, random_state=seed)
    pipeline = make_pipeline(model, IoUDecisionRule(ignore_label=VOID)).fit(X, y)
    return {
        (row := features or "field"): model.predict(X_test),
        f"{row} and rule": pipeline.predict(X_test),
    }


def cut_out(X: Any, y: Any, X_test: Any, seed: int, features: Any = None) -> dict[str, list[Any]]:
    model = DecisionTreeField(features=features, ignore_label=VOID, spread=1, random_state=seed)
    return {f"{features or 'field'}, spread=1": model.fit(X, y).predict(X_test, known=y)}


def photographs(effort: int, root: str, seed: int) -> Iterator[Split]:
    for own in zip(*_datasets.grabcut(root, effort), strict=True):
        yield tuple([part] for part in own)


def whole(reader: Any, root: str, seed: int) -> Iterator[Split]:
    yield reader(root)


def traced(reader: Any, n_images: int, root: str, seed: int) -> Iterator[Split]:
    """Strokes along the classes' middles on evenly spaced images; as many others are scored."""
    X, y, X_test, y_test = (
        [own[i][CUT] for i in np.linspace(0, len(own) - 1, n_images).astype(int)]
        for own in reader(root)
    )
    rng = np.random.default_rng(seed)
    yield X, [_datasets.trace_strokes(labels, rng) for labels in y], X_test, y_test


def membranes(root: str) -> Split:
    X, y, X_test, y_test = _datasets.isbi(root)
    return X, list(np.int8(np.array(y) > 0)), X_test, list(np.int8(np.array(y_test) > 0))


class Job(NamedTuple):
    splits: Callable[[str, int], Iterator[Split]]
    field: Any
    peers: list[Any]
    scored: slice = np.s_[:]
    """The classes whose IoU is averaged."""


JOBS = {
    "grabcut1": Job(partial(photographs, 1), cut_out, [peers.walker, peers.on_filters], np.s_[1:]),
    "grabcut2": Job(partial(photographs, 2), cut_out, [peers.walker, peers.on_filters], np.s_[1:]),
    "acdc": Job(partial(whole, _datasets.acdc), field, [peers.unet]),
    "landsat": Job(partial(whole, _datasets.landsat), field, [peers.on_bands, peers.on_filters]),
    "isbi": Job(partial(traced, membranes, 3), field, [peers.on_filters]),
    "stare": Job(partial(traced, _datasets.stare, 3), field, [peers.on_filters]),
    "dubai": Job(partial(traced, _datasets.dubai, 5), field, [peers.on_filters]),
}


def score(truth: list[Any], maps: list[Any], scored: slice) -> tuple[float, float]:
    """Return the accuracy and the mean IoU, in percent."""
    confusion = pixel_confusion_matrix(truth, maps, ignore_label=VOID)
    right = np.diag(confusion)
    ious = right / (confusion.sum(axis=0) + confusion.sum(axis=1) - right)
    return 100 * right.sum() / confusion.sum(), 100 * ious[scored].mean()


def run(name: str, options: Any) -> None:
    job, rows = JOBS[name], defaultdict(list)
    methods = [job.field] * ("field" in options.rows) + job.peers * ("peers" in options.rows)
    methods += [partial(job.field, features="pretrained")] * ("pretrained" in options.rows)
    for seed in range(options.seeds):
        for X, y, X_test, y_test in job.splits(options.data, seed):
            for method in methods:
                for row, maps in method(X, y, X_test, seed).items():
                    rows[row].append(score(y_test, maps, job.scored))
    for row, scores in rows.items():
        accuracy, iou = np.reshape(scores, (options.seeds, -1, 2)).T
        print(
            f"{name:9} {row:30} accuracy {accuracy.mean():5.2f}   IoU {iou.mean():5.2f}"
            f"   least {iou.min():5.2f}   by seed {iou.mean(axis=0).round(1)}",
            flush=True,
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data")
    parser.add_argument("--sets", nargs="+", choices=JOBS, default=list(JOBS))
    parser.add_argument(
        "--rows", nargs="+", choices=["field", "pretrained", "peers"], default=["field", "peers"]
    )
    parser.add_argument("--seeds", type=int, default=3)
    options = parser.parse_args()
    for name in options.sets:
        run(name, options)


if __name__ == "__main__":
    main()
