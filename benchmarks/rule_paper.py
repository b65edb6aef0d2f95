"""The experiments of the paper on the IoU rule (Nowozin, CVPR 2014), and the default's optimality.

    python benchmarks/rule_paper.py DATA [--cache DIR]

The exit status is 1 if a result disagrees with the paper, or the default ends below greedy.
"""

import sys
from functools import partial
from pathlib import Path

import numpy as np
from _measuring import least_time
from rule_images import cached, forest_marginals, parse_arguments, photographs, shrunk
from rule_speed import believed_iou, marginals
from threadpoolctl import threadpool_limits

from sklearn_dtf import IoUDecisionRule
from sklearn_dtf._decision.simplex import para_simplex
from sklearn_dtf.metrics import mean_iou_score

STEP = 8
"""The paper decides on every eighth pixel of each axis, and scores at full resolution."""
METHODS = {
    "argmax": {"method": "argmax"},
    "inverse_weighted": {"method": "inverse_weighted"},
    "greedy": {"method": "greedy"},
    "konno, 2,000": {"method": "konno", "working_set_size": 2000, "random_state": 0},
    "konno": {"method": "konno", "random_state": 0},
    "frank_wolfe": {},
}


def labelmefacade(data: Path, cache: Path | None) -> bool:
    """Table 1: all test images are decided together, without labels."""
    name = "labelmefacade"
    proba = [shrunk(p, 2) for p in cached(cache, name, partial(forest_marginals, data, name))[2]]
    truth, believed = list(photographs(data, name)[3]), {}
    pixels = np.concatenate([p.reshape(-1, p.shape[-1]) for p in proba])
    print(f"{'Mean IoU':16}  believed  actual  seconds")
    for method, options in METHODS.items():
        rule = IoUDecisionRule(scope="batch", **options)
        labels, seconds = least_time(partial(rule.transform, proba))
        believed[method] = believed_iou(pixels, np.concatenate([image.ravel() for image in labels]))
        enlarged = [
            small.repeat(STEP, axis=0).repeat(STEP, axis=1)[: full.shape[0], : full.shape[1]]
            for small, full in zip(labels, truth, strict=True)
        ]
        actual = mean_iou_score(truth, enlarged)
        print(f"{method:16} {100 * believed[method]:9.2f} {100 * actual:7.2f} {seconds:8.2f}")
    return believed["greedy"] - believed["frank_wolfe"] <= 1e-5


def approximation() -> bool:
    """Figure 2: the error of E[S] / E[T] as an estimate of E[S / T]."""
    rng, step, n_draws = np.random.default_rng(0), 100, 100_000
    both, either = np.zeros((2, n_draws))
    sizes, errors = np.arange(step, 5001, step), []
    for p in rng.beta(0.2, 0.2, (len(sizes), step)).astype(np.float32):
        # With y and z drawn from p, both are 1 with chance p^2 and either with 1 - (1 - p)^2.
        draws = rng.random((n_draws, step), dtype=np.float32)
        both += np.count_nonzero(draws < p**2, axis=1)
        either += np.count_nonzero(draws < 1 - (1 - p) ** 2, axis=1)
        errors.append(abs(np.mean(both / either) - both.mean() / either.mean()))
    for index in (0, 4, 9, 49):
        print(f"n = {sizes[index]:4d}: error {errors[index]:.1e}")
    slope = np.polyfit(np.log(sizes[25:]), np.log(errors[25:]), 1)[0]
    print(f"slope over the second half: {slope:.2f} (the paper: -0.9954)")
    return abs(slope + 1) < 0.2


def simplex() -> bool:
    """Figure 4: the time of Algorithm 1 against the size of the working set."""
    rng, sizes, means = np.random.default_rng(0), [250, 500, 1000, 2000, 4000], []
    for n in sizes:
        runs = []
        for _ in range(10):
            p = rng.dirichlet(np.ones(3), n)
            columns = np.column_stack([p[:, 0], 1 - p[:, 0], -p[:, 1], p[:, 1] - 1])
            constant = np.array([0, p[:, 0].sum(), p[:, 1].sum(), n])
            (_, segments), seconds = least_time(partial(para_simplex, constant, columns))
            runs.append((segments, 1000 * seconds))
        segments, milliseconds = np.mean(runs, axis=0)
        means.append(milliseconds)
        print(f"n = {n:4d}: {segments:6.0f} segments, {milliseconds:6.2f} ms")
    slope = np.polyfit(np.log(sizes), np.log(means), 1)[0]
    print(f"time grows as n^{slope:.2f} (the paper: n^2)")
    return slope < 2.3


def optimality() -> bool:
    """How far the default method stays below greedy's objective."""
    worst = 0.0
    for name, n, n_classes, rarest in [
        ("2 classes", 2_000_000, 2, 0.05),
        ("9 classes", 2_000_000, 9, None),
        ("9 classes, one on 0.01%", 2_000_000, 9, 1e-4),
        ("150 classes", 1_000_000, 150, None),
    ]:
        proba = marginals(n, n_classes, rarest)
        target = believed_iou(proba, IoUDecisionRule("greedy").transform(proba))
        streamed = IoUDecisionRule()
        for part in np.array_split(proba, 10):
            streamed.partial_fit(part)
        decisions = {
            "argmax": proba.argmax(axis=1),
            "fitted": IoUDecisionRule().fit_transform(proba),
            "partial_fit": streamed.transform(proba),
            "batch": IoUDecisionRule(scope="batch").transform(proba),
        }
        gaps = {how: target - believed_iou(proba, labels) for how, labels in decisions.items()}
        print(f"{name}, {n} pixels: greedy {target:.6f}; below it:", end=" ")
        print(", ".join(f"{how} {gap:.1e}" for how, gap in gaps.items()), flush=True)
        worst = max(worst, gaps["fitted"], gaps["partial_fit"], gaps["batch"])
    return worst <= 1e-5


def main() -> int:
    arguments = parse_arguments(__doc__)
    met = [labelmefacade(arguments.data, arguments.cache)]
    with threadpool_limits(1):
        met += [approximation(), simplex(), optimality()]
    return int(not all(met))


if __name__ == "__main__":
    sys.exit(main())
