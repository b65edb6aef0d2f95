"""The IoU rule: the paper's experiments, its speed and memory, and its peers.

    python benchmarks/decision.py DATA [--part NAME ...] [--cache DIR]

Each part prints a table. The exit status is 1 if a target is missed.
"""

import argparse
import sys
from pathlib import Path

import _decision_generated as generated
import _decision_labelled as labelled
import _decision_photographs as photographs
from _decision_ablation import ablation
from threadpoolctl import threadpool_limits

GENERATED = {
    "approximation": generated.approximation,
    "simplex": generated.simplex,
    "optimality": generated.optimality,
    "speed": generated.speed,
    "xcolumns": generated.beside_xcolumns,
    "rankseg": generated.beside_rankseg,
}
ON_DATA = {
    "labelmefacade": photographs.labelmefacade,
    "stanford": photographs.stanford,
    "vessels": labelled.vessels,
    "networks": labelled.networks,
    "pipelines": labelled.pipelines,
    "strokes": labelled.strokes,
    "image": labelled.per_image,
    "ablation": ablation,
    "samples": photographs.joint_samples,
    "stream": photographs.stream,
}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path, help="the folder of the public data sets")
    parser.add_argument("--part", nargs="+", choices=[*GENERATED, *ON_DATA])
    parser.add_argument("--cache", type=Path, help="keep fitted models and marginals here")
    parser.add_argument("--folds", type=int, default=1, choices=range(1, 6), help="of Stanford")
    models = ["forest", "field"]
    parser.add_argument(
        "--models", nargs="+", choices=models, default=models, help="on photographs"
    )
    parser.add_argument("--limit", type=int, help="use this many images of each split, for a trial")
    parser.add_argument("--every", type=int, default=1, help="of LabelMeFacade's test images")
    parser.add_argument("--jobs", type=int, default=-1, help="threads for the models")
    arguments = parser.parse_args()
    names = ("data", "cache", "folds", "limit", "jobs", "models", "every")
    study = photographs.Study(*(getattr(arguments, name) for name in names))
    missed = []
    for name in arguments.part or [*GENERATED, *ON_DATA]:
        print(f"\n== {name}", flush=True)
        if name in GENERATED:
            with threadpool_limits(1):
                is_met = GENERATED[name]()
        else:
            is_met = ON_DATA[name](study)
        if not is_met:
            missed.append(name)
    print(f"\nTargets missed: {', '.join(missed) or 'none'}")
    return int(bool(missed))


if __name__ == "__main__":
    sys.exit(main())
