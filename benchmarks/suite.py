"""Twelve kinds of work, each from strokes with corrections and from six full label maps.

    python benchmarks/suite.py DATA [--rows pretrained filters forest] [--jobs cautious dense]

A simulated painter paints three images and corrects them eight times. The cautious painter keeps
off outlines, as people do, and the exact one paints right up to them. The scores are the mean IoU
of ``argmax`` on six new images, after 0, 2 and 8 rounds, and after one fit on six label maps.
"""

import argparse
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from _painter import VOID, corrected, first_strokes, off_outlines
from PIL import Image

from sklearn_dtf import DecisionTreeField
from sklearn_dtf.metrics import mean_iou_score

PAINTED_IMAGES = (0, 2, 4)
SCORED_ROUNDS = (0, 2, 8)
TOLERATED_FALL = 2.0

Predict = Callable[[Sequence[Any]], Sequence[Any]]
Learn = Callable[[Sequence[Any], Sequence[Any], int], Predict]
"""From images, their labels and a seed, to what labels images."""


@dataclass(frozen=True)
class DataSet:
    X: list[Any]
    y: list[Any]
    X_test: list[Any]
    y_test: list[Any]

    @classmethod
    def load(cls, folder: Path, label_type: type = np.int8) -> "DataSet":
        """Read a set. As ``int8``, the label 255 becomes ``VOID``."""
        parts = []
        for split in ("train", "test"):
            paths = sorted((folder / split / "images").iterdir())
            labels = (Image.open(folder / split / "labels" / f"{path.stem}.png") for path in paths)
            parts.append([np.asarray(Image.open(path)) for path in paths])
            parts.append([np.asarray(picture).astype(label_type) for picture in labels])
        return cls(*parts)

    @property
    def classes(self) -> Any:
        return np.setdiff1d(np.concatenate([np.unique(labels) for labels in self.y_test]), VOID)

    def score(self, predict: Predict) -> float:
        labels = predict(self.X_test)
        return 100 * mean_iou_score(self.y_test, labels, labels=self.classes, ignore_label=VOID)


def field(X: Sequence[Any], y: Sequence[Any], seed: int, **params: Any) -> Predict:
    return DecisionTreeField(ignore_label=VOID, random_state=seed, **params).fit(X, y).predict


def peer(name: str) -> Learn:
    import _suite_peers

    return _suite_peers.PEERS[name]()


ROWS: dict[str, Callable[[], Learn]] = {
    "pretrained": lambda: partial(field, features="pretrained"),
    "filters": lambda: field,
    "forest": partial(peer, "forest"),
    "threshold": partial(peer, "threshold"),
    "convpaint-rebuilt": partial(peer, "vgg"),
    "convpaint-dinov2-rebuilt": partial(peer, "dinov2"),
}


def from_strokes(
    data: DataSet,
    learn: Learn,
    seed: int,
    rounds: Sequence[int] = SCORED_ROUNDS,
    cautious: bool = True,
) -> list[float]:
    """Return the score after each of ``rounds`` of corrections."""
    rng, scores = np.random.default_rng(seed), []
    X = [data.X[index] for index in PAINTED_IMAGES]
    paintable = [data.y[index] for index in PAINTED_IMAGES]
    if cautious:
        paintable = list(map(off_outlines, paintable))
    strokes = [first_strokes(truth, rng) for truth in paintable]
    for done in range(max(rounds) + 1):
        predict = learn(X, strokes, seed)
        if done in rounds:
            scores.append(data.score(predict))
        if done < max(rounds):
            seen = zip(strokes, paintable, predict(X), strict=True)
            strokes = [corrected(*of_image, rng) for of_image in seen]
    return scores


def from_maps(data: DataSet, learn: Learn, seed: int) -> list[float]:
    return [data.score(learn(data.X, data.y, seed))]


def painted_nuclei(root: Path, learn: Learn, seed: int) -> float:
    """Return the nuclei's IoU on whole frames, from strokes that keep off their outlines."""
    data = DataSet.load(root / "painted_nuclei", np.int32)
    strokes = [np.int8([VOID, 1, 0])[painted] for painted in data.y]
    truth = [np.int8(objects > 0) for objects in data.y_test]
    return 100 * mean_iou_score(truth, learn(data.X, strokes, seed)(data.X_test), labels=[1])


JOBS = {
    "cautious": from_strokes,
    "exact": partial(from_strokes, cautious=False),
    "dense": from_maps,
}


def run(root: Path, row: str, job: str, names: Sequence[str], seeds: Sequence[int]) -> Any:
    """Print a table, and return its ``(n_sets, n_seeds, n_columns)`` scores."""
    columns = ["maps"] if job == "dense" else [f"round {done}" for done in SCORED_ROUNDS]
    print(f"{row + ', ' + job:26}", *(f"{name:>8}" for name in [*columns, "CPU, s"]))
    table = []
    for name in names:
        data, learn, start = DataSet.load(root / "suite" / name), ROWS[row](), time.process_time()
        if row == "threshold" and len(data.classes) > 2:
            continue
        table.append([JOBS[job](data, learn, seed) for seed in seeds])
        scores = np.mean(table[-1], axis=0)
        note = "corrections harmed" if scores[-1] < scores[0] - TOLERATED_FALL else ""
        _print(name, [*scores, time.process_time() - start], note)
    _print("mean", np.mean(table, axis=(0, 1)))
    _print("range over the seeds", np.ptp(np.mean(table, axis=0), axis=0))
    return np.array(table)


def set_names(root: Path) -> list[str]:
    return sorted(path.name for path in (root / "suite").iterdir() if path.is_dir())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path, help="the folder that holds suite/ and painted_nuclei/")
    parser.add_argument("--rows", nargs="+", choices=ROWS, default=["pretrained", "filters"])
    parser.add_argument("--sets", nargs="+")
    parser.add_argument("--jobs", nargs="+", choices=[*JOBS, "nuclei"], default=[*JOBS, "nuclei"])
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2])
    options = parser.parse_args()
    for row in options.rows:
        for job in options.jobs:
            if job == "nuclei":
                scores = [painted_nuclei(options.data, ROWS[row](), seed) for seed in options.seeds]
                _print(f"{row}, painted nuclei", scores)
            else:
                run(options.data, row, job, options.sets or set_names(options.data), options.seeds)


def _print(name: str, values: Any, note: str = "") -> None:
    print(f"  {name:24}", *(f"{value:8.1f}" for value in values), note, flush=True)


if __name__ == "__main__":
    main()
