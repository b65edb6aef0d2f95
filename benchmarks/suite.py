"""Twelve kinds of work, each from strokes with corrections and from six full label maps.

    python benchmarks/suite.py DATA [--rows filters pretrained forest] [--sets NAME ...]

A simulated painter paints three images and corrects them eight times. The scores are the mean IoU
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
from _painter import VOID, corrected, first_strokes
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
    def load(cls, folder: Path) -> "DataSet":
        parts = []
        for split in ("train", "test"):
            paths = sorted((folder / split / "images").iterdir())
            labels = (Image.open(folder / split / "labels" / f"{path.stem}.png") for path in paths)
            parts.append([np.asarray(Image.open(path)) for path in paths])
            parts.append([np.asarray(own).astype(np.int8) for own in labels])  # 255 becomes VOID.
        return cls(*parts)

    def score(self, predict: Predict) -> float:
        present = np.setdiff1d(np.concatenate([np.unique(own) for own in self.y_test]), VOID)
        labels = predict(self.X_test)
        return 100 * mean_iou_score(self.y_test, labels, labels=present, ignore_label=VOID)


def field(X: Sequence[Any], y: Sequence[Any], seed: int, **params: Any) -> Predict:
    return DecisionTreeField(ignore_label=VOID, random_state=seed, **params).fit(X, y).predict


def peer(name: str) -> Learn:
    import _suite_peers

    return _suite_peers.PEERS[name]()


ROWS: dict[str, Callable[[], Learn]] = {
    "filters": lambda: field,
    "pretrained": lambda: partial(field, features="pretrained"),
    "filters-unary": lambda: partial(field, offsets=[]),
    "pretrained-unary": lambda: partial(field, features="pretrained", offsets=[]),
    "forest": partial(peer, "forest"),
    "convpaint-rebuilt": partial(peer, "vgg"),
    "convpaint-dinov2-rebuilt": partial(peer, "dinov2"),
}


def from_strokes(
    data: DataSet, learn: Learn, seed: int, rounds: Sequence[int] = SCORED_ROUNDS
) -> list[float]:
    """Return the score after each of ``rounds`` of corrections."""
    rng, scores = np.random.default_rng(seed), []
    X, truths = ([own[index] for index in PAINTED_IMAGES] for own in (data.X, data.y))
    strokes = [first_strokes(truth, rng) for truth in truths]
    for done in range(max(rounds) + 1):
        predict = learn(X, strokes, seed)
        if done in rounds:
            scores.append(data.score(predict))
        if done < max(rounds):
            strokes = [
                corrected(*own, rng) for own in zip(strokes, truths, predict(X), strict=True)
            ]
    return scores


def from_maps(data: DataSet, learn: Learn, seed: int) -> list[float]:
    return [data.score(learn(data.X, data.y, seed))]


JOBS = {"strokes": from_strokes, "dense": from_maps}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path, help="the folder that holds suite/")
    parser.add_argument("--rows", nargs="+", choices=ROWS, default=["filters", "forest"])
    parser.add_argument("--sets", nargs="+")
    parser.add_argument("--jobs", nargs="+", choices=JOBS, default=list(JOBS))
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2])
    options = parser.parse_args()
    suite = options.data / "suite"
    names = options.sets or sorted(path.name for path in suite.iterdir() if path.is_dir())
    columns = [f"round {done}" for done in SCORED_ROUNDS if "strokes" in options.jobs]
    columns += ["dense"] * ("dense" in options.jobs)
    jobs = [job for name, job in JOBS.items() if name in options.jobs]
    for row in options.rows:
        print(f"{row:26}", *(f"{name:>8}" for name in [*columns, "CPU, s"]))
        table = []
        for name in names:
            data, learn, start = DataSet.load(suite / name), ROWS[row](), time.process_time()
            table.append([np.hstack([job(data, learn, s) for job in jobs]) for s in options.seeds])
            scores = np.mean(table[-1], axis=0)
            fell = "strokes" in options.jobs and scores[2] < scores[0] - TOLERATED_FALL
            _print(name, [*scores, time.process_time() - start], "corrections harmed" * bool(fell))
        _print("mean", np.mean(table, axis=(0, 1)))
        _print("range over the seeds", np.ptp(np.mean(table, axis=0), axis=0))


def _print(name: str, values: Any, note: str = "") -> None:
    print(f"  {name:24}", *(f"{value:8.1f}" for value in values), note, flush=True)


if __name__ == "__main__":
    main()
