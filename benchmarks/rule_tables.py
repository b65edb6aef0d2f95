"""TunedIoUClassifierCV on tables of pixels from the suite, beside its forest and a tuned threshold.

    python benchmarks/rule_tables.py DATA

A row is a random pixel, described by scikit-image's filters. Folds hold out whole training images,
and the score is the macro F1 on pixels of the test images. The exit status is 1 if the mean gain
is under 2 points, or the threshold is over half a point ahead.
"""

import argparse
import sys
from pathlib import Path
from typing import Any

import numpy as np
from _datasets import VOID
from skimage.feature import multiscale_basic_features
from sklearn.ensemble import RandomForestClassifier
from sklearn.metrics import f1_score
from sklearn.model_selection import GroupKFold, TunedThresholdClassifierCV
from suite import DataSet

from sklearn_dtf import IoUDecisionRule
from sklearn_dtf.model_selection import TunedIoUClassifierCV

TRAINING_ROWS, TEST_ROWS = 1000, 4000  # of each image
LEAST_MEAN_GAIN, TOLERATED_LAG = 2.0, 0.5


def table(images: list[Any], maps: list[Any], n_rows: int) -> list[Any]:
    """Return the features, the label and the image of ``n_rows`` labelled pixels of each image."""
    rng, parts = np.random.default_rng(0), []
    for number, (image, labels) in enumerate(zip(images, maps, strict=True)):
        features = multiscale_basic_features(image, channel_axis=-1 if image.ndim > 2 else None)
        pixels = tuple(rng.permutation(np.argwhere(labels != VOID))[:n_rows].T)
        parts.append((features[pixels], labels[pixels], np.full(len(pixels[0]), number)))
    return [np.concatenate(column) for column in zip(*parts, strict=True)]


def scores(data: DataSet) -> list[float]:
    """Return the scores of the forest, our classifier, and for two classes scikit-learn's."""
    X, y, groups = table(data.X, data.y, TRAINING_ROWS)
    X_test, y_test, _ = table(data.X_test, data.y_test, TEST_ROWS)
    forest = RandomForestClassifier(30, min_samples_leaf=5, random_state=0)
    folds = list(GroupKFold(3).split(X, y, groups))
    ours = TunedIoUClassifierCV(forest, IoUDecisionRule(metric="dice"), cv=folds).fit(X, y)
    models = [ours.estimator_, ours]
    if len(ours.classes_) == 2:
        models.append(TunedThresholdClassifierCV(forest, scoring="f1_macro", cv=folds).fit(X, y))
    found = [100 * f1_score(y_test, model.predict(X_test), average="macro") for model in models]
    return [*found, np.nan][:3]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path, help="the folder of the public data sets")
    print(f"{'Macro F1':14} {'forest':>9} {'ours':>9} {'threshold':>9}")
    rows = []
    for folder in sorted(filter(Path.is_dir, (parser.parse_args().data / "suite").iterdir())):
        rows.append(scores(DataSet.load(folder)))
        print(f"{folder.name:14}", *(f"{score:9.1f}" for score in rows[-1]), flush=True)
    forest, ours, threshold = np.transpose(rows)
    gain, lag = np.mean(ours - forest), np.nanmean(threshold - ours)
    print(
        f"Mean gain over the forest: {gain:.2f}; lag behind the threshold on two classes: {lag:.2f}"
    )
    return int(gain < LEAST_MEAN_GAIN or lag > TOLERATED_LAG)


if __name__ == "__main__":
    sys.exit(main())
