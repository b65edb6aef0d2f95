"""What each mechanism of the fit is worth: the scores with it turned off, beside those with it.

    python benchmarks/mechanisms.py DATA [--jobs strokes maps] [--off NAME ...] [--seeds 0 1]

The mechanisms for strokes are judged on the suite, under the cautious painter, with the network and
without. Every variant gets the strokes that the painter gave the default, so they differ by the
mechanism alone. Those for label maps are judged on the suite and on whole sets, which are large
enough to reach all of them.
"""

import argparse
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np
from _dense_sets import SETS, common_settings, load
from suite import DataSet, field, from_strokes, set_names

from sklearn_dtf import DecisionTreeField
from sklearn_dtf._fit import stroke_recipe

FILTERS, NETWORK = stroke_recipe.ON_FILTERS, stroke_recipe.WITH_EXTRACTOR
FOR_STROKES: dict[str, dict[str, Any]] = {
    "nothing": {},
    "snapping": {"stroke_recipe.N_SNAPS": 0},
    "the second snap": {"stroke_recipe.N_SNAPS": 1},
    "the shares of the area": {"outlines.FEW_CELLS": 0},
    "local colours": {"stroke_recipe.LocalColours": lambda radius: None},
    "contrast factors": {"pairwise.REWARD": 0},
    "the trees' vote": {
        "stroke_recipe.ON_FILTERS": replace(FILTERS, linear_weight=1, tree_weight=0),
        "stroke_recipe.WITH_EXTRACTOR": replace(NETWORK, tree_weight=0),
    },
    "the bounded loss": {"stroke_recipe.ROBUSTNESS": 0},
    "the narrow prior on colour": {"stroke_recipe.COLOUR_SCALE": 1},
}
FOR_MAPS: dict[str, dict[str, Any]] = {
    "nothing": {},
    "perceptrons": {"settings.STAGE_PIXELS": np.inf},
    "drift": {"networks.DRIFT": 0},
    "skipping sure cells": {"training_set.SURE": 0},
    "leaving out the linear model": {"label_map_recipe.MANY_IMAGES": np.inf},
    "boosted trees": {"boosting.LEARNING_RATE": 0},
    "pairwise factors": {"settings.AXIS_DISTANCES": (), "settings.DIAGONAL_DISTANCES": ()},
    "class weights": {"training_set.MAX_CLASS_WEIGHT": 1},
    "normalising and position": {"settings.MIN_IMAGES": np.inf},
}
"""By the name of a mechanism, the settings in ``sklearn_dtf._fit`` that turn it off."""


@contextmanager
def patched(settings: dict[str, Any]) -> Iterator[None]:
    with ExitStack() as stack:
        for name, value in settings.items():
            stack.enter_context(mock.patch(f"sklearn_dtf._fit.{name}", value))
        yield


def on_strokes(data: DataSet, features: Any, seed: int) -> Callable[[], float]:
    """Let the painter correct the default twice. Return what scores a fit to those strokes."""
    learn, fits = partial(field, features=features), []

    def noting(*given: Any) -> Any:
        fits.append(given)
        return learn(*given)

    from_strokes(data, noting, seed, rounds=[2])
    return lambda: data.score(learn(*fits[-1]))


def on_maps(data: DataSet, seed: int) -> Callable[[], float]:
    model = DecisionTreeField(**common_settings(data.y, seed))
    return lambda: data.score(model.fit(data.X, data.y).predict)


def compare(column: str, scorers: Iterator[Callable[[], float]], variants: dict[str, Any]) -> None:
    """Print the mean score of each variant, and how far it lies from that of the first."""
    scores = {name: [] for name in variants}
    for scorer in scorers:
        for name, settings in variants.items():
            with patched(settings):
                scores[name].append(scorer())
    for name, values in scores.items():
        changes = np.subtract(values, scores["nothing"])
        spread = f"from {changes.min():+5.1f} to {changes.max():+5.1f}"
        figures = f"{np.mean(values):5.1f} {changes.mean():+5.1f}, {spread}"
        print(f"{column:18} without {name:30} {figures}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path)
    parser.add_argument(
        "--jobs",
        nargs="+",
        default=["strokes", "maps", "stare", "dubai"],
        choices=["strokes", "maps", *SETS],
    )
    parser.add_argument("--off", nargs="+", default=[*FOR_STROKES, *FOR_MAPS])
    parser.add_argument("--seeds", nargs="+", type=int, default=[0])
    options = parser.parse_args()
    for_strokes, for_maps = (
        {name: table[name] for name in table if name in ("nothing", *options.off)}
        for table in (FOR_STROKES, FOR_MAPS)
    )
    suite = [DataSet.load(options.data / "suite" / name) for name in set_names(options.data)]
    cases = [(data, seed) for data in suite for seed in options.seeds]
    for job in options.jobs:
        if job == "strokes":
            for features in ("pretrained", None):
                scorers = (on_strokes(data, features, seed) for data, seed in cases)
                compare(f"strokes, {features or 'filters'}", scorers, for_strokes)
        elif job == "maps":
            compare("maps of the suite", (on_maps(*case) for case in cases), for_maps)
        else:
            whole = DataSet(*map(list, load(options.data, job)))
            compare(job, (on_maps(whole, seed) for seed in options.seeds), for_maps)


if __name__ == "__main__":
    main()
