"""How the field answers to strokes: how fast, how obediently, and how steadily.

python benchmarks/strokes_response.py DATA [--parts refit cut points steadiness]
"""

import argparse
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any

import _datasets
import numpy as np
from _datasets import VOID
from _measuring import cpu_timed, in_turns
from _peers import basic_features
from _stroke_peers import on_bands, walk
from scipy import ndimage
from skimage.future import fit_segmenter, predict_segmenter
from sklearn.ensemble import RandomForestClassifier
from strokes import JOBS, cut_out

from sklearn_dtf import DecisionTreeField
from sklearn_dtf.datasets import load_scene

ROUNDS = 5


def new_field() -> DecisionTreeField:
    return DecisionTreeField(ignore_label=VOID, warm_start=True, random_state=0)


def compare(what: str, peer: str, ours: Any, theirs: Any, rounds: int = ROUNDS) -> None:
    own, other = in_turns([ours, theirs], rounds)[1]
    print(f"{what}: {own:.2f} s, {peer} {other:.2f} s, ratio {own / other:.2f}", flush=True)


def refit(root: str) -> None:
    """Scikit-image's filters are computed beforehand, and timed on their own."""
    X, y, _, _ = next(JOBS["isbi"].splits(root, 0))
    field, features = new_field().fit(X[:1], y[:1]), basic_features(X[0])

    def peer(forest: Any) -> Any:
        return predict_segmenter(features, fit_segmenter(y[0] + 1, features, forest))

    for name, forest in {
        "a forest of 50 trees": RandomForestClassifier(50),
        "its example's forest": RandomForestClassifier(50, max_depth=10, max_samples=0.05),
    }.items():
        compare(
            "refit and predict, 512 x 512",
            f"scikit-image with {name}",
            lambda: field.fit(X[:1], y[:1]).predict(X[:1]),
            partial(peer, forest),
        )
    print(f"scikit-image's filters: {cpu_timed(basic_features, X[0])[1]:.2f} s")


def cut(root: str) -> None:
    X, y = (own[::4] for own in _datasets.grabcut(root, 1)[:2])
    pairs = list(zip(X, y, strict=True))
    compare(
        f"fit and predict with spread=1, {len(X)} photographs",
        "random_walker",
        lambda: [cut_out([image], [strokes], [image], 0) for image, strokes in pairs],
        lambda: [walk(*pair) for pair in pairs],
        rounds=1,
    )


def points(root: str) -> None:
    folder = Path(root, "landsat")
    bands = [folder / f"lsat7_2000_{band}0.tif" for band in range(1, 6)]
    X, y = load_scene(bands, folder / "landsat96_points.shp", column="id")
    y = [np.ma.filled(own.astype(np.int8), VOID) for own in y]
    compare(
        f"fit and predict, {np.sum(y[0] != VOID)} points",
        "a forest on the bands",
        lambda: new_field().fit(X, y).predict(X),
        lambda: on_bands(X, y, X, 0),
    )


def steadiness(root: str) -> None:
    """Add the longest of eight strokes traced on one class of the result, and fit again."""
    for name, n_trees in product(("isbi", "stare", "dubai"), ("auto", 256)):
        obeyed, changed = [], []
        X, y, _, _ = next(JOBS[name].splits(root, 0))
        for seed, (image, strokes) in enumerate(zip(X, y, strict=True)):
            field, rng = new_field().set_params(n_estimators=n_trees), np.random.default_rng(seed)
            before = field.fit([image], [strokes]).predict([image])[0]
            label = rng.choice(np.unique(before))
            traced = _datasets.trace_strokes(np.where(before == label, label, VOID), rng)
            parts = ndimage.label((traced != VOID) & (strokes == VOID), np.ones((3, 3)))[0]
            more = np.where(parts == np.bincount(parts[parts > 0]).argmax(), label, strokes)
            after = field.fit([image], [more]).predict([image])[0]
            obeyed.append(np.mean(after[more != VOID] == more[more != VOID]))
            changed.append(np.mean(after != before))
        print(
            f"{name}, {field.n_estimators_} trees: at least {min(obeyed):.1%} as painted; "
            f"an agreeing stroke changes {np.mean(changed):.1%} of the map, "
            f"at most {max(changed):.1%}"
        )


def main() -> None:
    parts = {part.__name__: part for part in (refit, cut, points, steadiness)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data")
    parser.add_argument("--parts", nargs="+", choices=parts, default=list(parts))
    options = parser.parse_args()
    for name in options.parts:
        parts[name](options.data)


if __name__ == "__main__":
    main()
