"""Separate objects in four kinds of micrograph, from strokes and from six numbered maps.

    python benchmarks/objects.py DATA [--rows otsu strokes maps unet] [--sets NAME ...]

The score is the F1 of the objects in six new images, at an IoU of 0.5. The strokes are those of the
cautious painter on three images, after eight rounds of corrections. The U-Net learns the same three
classes as the segmenter, for the processor time that the segmenter's fit took.
"""

import argparse
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from _painter import VOID, corrected, first_strokes, off_outlines
from PIL import Image
from scipy import ndimage
from skimage.filters import threshold_otsu

from sklearn_dtf import DecisionTreeField
from sklearn_dtf.metrics import object_f1_score
from sklearn_dtf.objects import ObjectSegmenter, split_objects
from sklearn_dtf.objects._watershed import cores_and_rims, join_cores_and_rims

ROWS = ("otsu", "strokes", "maps", "unet")
PAINTED_IMAGES = (0, 2, 4)
N_ROUNDS = 8

Find = Callable[[Any], Any]
"""From an image to its numbered objects."""


def load(folder: Path) -> tuple[list[Any], list[Any]]:
    images, labels = (sorted((folder / part).iterdir()) for part in ("images", "labels"))
    return [np.asarray(Image.open(p)) for p in images], [np.asarray(Image.open(p)) for p in labels]


def by_threshold(image: Any) -> Any:
    """Take objects to be bright in a grey image, and dark in a stained one."""
    grey = ndimage.gaussian_filter(-image.mean(axis=2) if image.ndim == 3 else 1.0 * image, 1)
    return split_objects(grey > threshold_otsu(grey))


def from_strokes(X: list[Any], y: list[Any], field: DecisionTreeField) -> Find:
    rng = np.random.default_rng(field.random_state)
    images = [X[index] for index in PAINTED_IMAGES]
    truths = [off_outlines((y[index] > 0).astype(np.int8)) for index in PAINTED_IMAGES]
    strokes = [first_strokes(truth, rng) for truth in truths]
    field.set_params(ignore_label=VOID).fit(images, strokes)
    for _ in range(N_ROUNDS):
        shown = field.predict(images)
        strokes = [corrected(*maps, rng) for maps in zip(strokes, truths, shown, strict=True)]
        field.fit(images, strokes)
    return lambda image: split_objects(field.predict([image])[0] == 1)


def from_maps(X: list[Any], y: list[Any], field: DecisionTreeField) -> Find:
    model = ObjectSegmenter(field).fit(X, y)
    return lambda image: model.predict([image])[0]


def by_unet(X: list[Any], y: list[Any], seconds: float, seed: int) -> Find:
    import _unet

    classes = [cores_and_rims(objects, None) for objects in y]
    predict_proba = _unet.fit(X, classes, seconds, seed=seed)
    return lambda image: join_cores_and_rims(predict_proba(image))


def measure(folder: Path, rows: list[str], features: str | None, seed: int) -> dict[str, Any]:
    """Return each row's F1 in percent, and the processor time of its training."""
    (X, y), (X_test, y_test) = load(folder / "train"), load(folder / "test")
    results: dict[str, Any] = {}

    def new_field() -> DecisionTreeField:
        return DecisionTreeField(features=features, random_state=seed)

    # The maps come first, so that their time includes the network's pass over the images.
    learners = {
        "maps": lambda: from_maps(X, y, new_field()),
        "unet": lambda: by_unet(X, y, results["maps"][1], seed),
        "strokes": lambda: from_strokes(X, y, new_field()),
        "otsu": lambda: by_threshold,
    }
    for row in [row for row in learners if row in rows]:
        start = time.process_time()
        find = learners[row]()
        seconds = time.process_time() - start
        results[row] = 100 * object_f1_score(y_test, list(map(find, X_test))), seconds
    return results


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path, help="the folder that holds objects/")
    parser.add_argument("--rows", nargs="+", choices=ROWS, default=list(ROWS))
    parser.add_argument("--sets", nargs="+")
    parser.add_argument("--filters", action="store_true", help="do without the network")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    if "unet" in options.rows and "maps" not in options.rows:
        parser.error("the row unet takes its time from the row maps")
    root, features = options.data / "objects", None if options.filters else "pretrained"
    print(f"{'F1 (CPU, s)':12}", *(f"{row:>12}" for row in options.rows))
    table = []
    for name in options.sets or sorted(path.name for path in root.iterdir() if path.is_dir()):
        results = measure(root / name, options.rows, features, options.seed)
        table.append([results[row] for row in options.rows])
        _print(name, table[-1])
    _print("mean", np.mean(table, axis=0))


def _print(name: str, results: Any) -> None:
    print(
        f"{name:12}", *(f"{score:6.1f} ({seconds:3.0f})" for score, seconds in results), flush=True
    )


if __name__ == "__main__":
    main()
