"""A fixed part of the suite, against recorded floors. It fails if a score lies under its floor.

    python benchmarks/guard.py DATA [--cripple invariants]

With ``--cripple``, one family of features is replaced by zeros, and the guard must fail.
"""

import argparse
import sys
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np
from joblib import Parallel, delayed
from suite import JOBS, ROWS, DataSet, painted_nuclei

from sklearn_dtf._features.invariants import Invariants
from sklearn_dtf._features.regions import Regions
from sklearn_dtf._features.textures import Textures
from sklearn_dtf.extractors._patch_grid import WindowReader

ROUNDS = (0, 2)
FLOORS: dict[tuple[str, str, str], tuple[float, ...]] = {
    ("filters", "blood", "dense"): (86.5,),
    ("pretrained", "hearts", "dense"): (71.0,),
    ("pretrained", "hearts", "exact"): (60.0, 63.0),
    ("pretrained", "facades", "exact"): (41.0, 41.0),
    ("filters", "retinas", "exact"): (65.5, 72.0),
    ("filters", "cracks", "exact"): (55.0, 57.5),
    ("filters", "dic_cells", "exact"): (67.5, 67.0),
    ("filters", "blood", "exact"): (65.0, 78.5),
    ("pretrained", "blood", "cautious"): (86.0, 87.5),
    ("pretrained", "membranes", "cautious"): (59.0, 62.0),
    ("filters", "fluorescence", "cautious"): (87.5, 85.0),
    ("filters", "retinas", "cautious"): (74.0, 72.0),
    ("pretrained", "painted_nuclei", "painted"): (80.0,),
    ("filters", "painted_nuclei", "painted"): (80.0,),
}
"""Mean IoU with seed 0, about two points under what was measured; three or four after corrections,
since other processors round differently, and the painter then corrects other places."""
FAMILIES = {"invariants": Invariants, "textures": Textures, "regions": Regions}


def crippled(name: str) -> Any:
    if name == "network":
        read = WindowReader._read
        return mock.patch.object(WindowReader, "_read", lambda *given: 0 * read(*given))
    feature_maps = FAMILIES[name].feature_maps

    def zeros(*given: Any) -> Iterator[Any]:
        return map(np.zeros_like, feature_maps(*given))

    return mock.patch.object(FAMILIES[name], "feature_maps", zeros)


def score(root: Path, row: str, name: str, job: str, cripple: str | None) -> list[float]:
    learn = ROWS[row]()
    with ExitStack() as stack:
        if cripple:
            stack.enter_context(crippled(cripple))
        if job == "painted":
            return [painted_nuclei(root, learn, 0)]
        rounds = {} if job == "dense" else {"rounds": ROUNDS}
        return JOBS[job](DataSet.load(root / "suite" / name), learn, 0, **rounds)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path, help="the folder that holds suite/")
    parser.add_argument("--cripple", choices=[*FAMILIES, "network"])
    options = parser.parse_args()
    if not (suite := options.data / "suite").is_dir():
        print(f"The quality guard did NOT run: its data, {suite}, is absent.")
        return
    tasks = (delayed(score)(options.data, *case, options.cripple) for case in FLOORS)
    n_failed = 0
    for case, scores in zip(FLOORS, Parallel(2, return_as="generator")(tasks), strict=True):
        n_failed += (failed := bool(np.less(scores, FLOORS[case]).any()))
        verdict = "UNDER" if failed else "over"
        print(
            f"{' '.join(case):36} {np.round(scores, 1)} {verdict} {list(FLOORS[case])}", flush=True
        )
    if n_failed:
        sys.exit(f"{n_failed} of {len(FLOORS)} cases are under their floors.")


if __name__ == "__main__":
    main()
