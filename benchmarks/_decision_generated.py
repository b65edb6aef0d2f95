"""The parts of ``decision.py`` that need no data set. Each tells whether its target is met."""

import tracemalloc
from functools import partial
from typing import Any

import numpy as np
from _measuring import least_time
from numpy.typing import NDArray
from scipy import ndimage
from scipy.special import softmax

from sklearn_dtf import IoUDecisionRule
from sklearn_dtf._decision.simplex import para_simplex
from sklearn_dtf.metrics import mean_iou_score

PRUNINGS = (0.0, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.99, 0.999, 0.9999, 0.99999)


def marginals(n: int, n_classes: int, rarest: float | None = None) -> NDArray[np.float32]:
    """Return the posteriors of classes with falling shares, seen through Gaussian noise."""
    rng, signal = np.random.default_rng(0), 2.5
    shares = 1 / np.arange(1, n_classes + 1) ** 1.5
    if rarest is not None:
        shares[-1] = shares[:-1].sum() * rarest / (1 - rarest)
    proba = np.empty((n, n_classes), dtype=np.float32)
    for part in np.array_split(proba, 1 + proba.size // 2**22):
        evidence = rng.standard_normal(part.shape, dtype=np.float32)
        truth = rng.choice(n_classes, len(part), p=shares / shares.sum())
        evidence[np.arange(len(part)), truth] += signal
        part[:] = softmax(signal * evidence + np.log(shares, dtype=np.float32), axis=1)
    return proba


def believed_iou(proba: NDArray[Any], labels: NDArray[Any]) -> float:
    """Compute the paper's objective (9) for anyone's labels."""
    own = proba[np.arange(len(labels)), labels]
    hit, area = (np.bincount(labels, w, proba.shape[1]) for w in (own, None))
    return float(np.mean(hit / (proba.sum(axis=0, dtype=float) + area - hit)))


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


def speed() -> bool:
    """Fit and transform beside np.argmax, on 20 million pixels of 9 classes."""
    proba = marginals(20_000_000, 9)
    drawn = np.random.default_rng(0).random((len(proba), 1), dtype=np.float32)
    y = (proba[:, :-1].cumsum(axis=1) < drawn).sum(axis=1, dtype=np.uint8).reshape(80, 500, 500)
    proba = proba.reshape(*y.shape, -1)
    calls = [
        partial(np.argmax, proba, -1),
        partial(IoUDecisionRule().fit_transform, proba),
        partial(IoUDecisionRule().fit_transform, proba, y),
    ]
    argmax, rule, labelled = np.median([[least_time(f)[1] for f in calls] for _ in range(5)], 0)
    tracemalloc.start()
    labels = IoUDecisionRule().fit(proba).transform(proba)
    extra = (tracemalloc.get_traced_memory()[1] - labels.nbytes) / proba.nbytes
    tracemalloc.stop()
    print(f"np.argmax {argmax:.2f} s, fit and transform {rule:.2f} s: {rule / argmax:.2f} times")
    print(f"with labels {labelled:.2f} s: {labelled / argmax:.2f} times")
    print(f"extra memory besides the result: {extra:.1%} of the input")
    return rule <= 1.5 * argmax and labelled <= 3 * argmax and extra < 0.1


def beside_xcolumns() -> bool:
    """The same objective by xcolumns' block coordinate ascent."""
    from xcolumns.block_coordinate import predict_using_bc_with_0approx
    from xcolumns.metrics import binary_jaccard_score_on_conf_matrix

    def theirs(proba: NDArray[Any]) -> NDArray[Any]:
        return predict_using_bc_with_0approx(
            proba, binary_jaccard_score_on_conf_matrix, 1, init_y_pred="top", skip_tn=True, seed=0
        ).argmax(axis=1)

    proba = marginals(50_000, 9).astype(np.float64)
    theirs(proba[:100])  # Whatever it compiles is not timed.
    labels, their_time = least_time(partial(theirs, proba))
    their_score, is_met = believed_iou(proba, labels), True
    print(f"xcolumns: {their_score:.7f} in {their_time:.2f} s")
    for method in ("frank_wolfe", "greedy"):
        rule = IoUDecisionRule(method, scope="batch")
        labels, seconds = least_time(partial(rule.transform, proba), 3)
        score = believed_iou(proba, labels)
        print(f"{method}: {score:.7f} in {seconds:.3f} s, {their_time / seconds:.0f} times as fast")
        is_met &= round(score, 7) >= round(their_score, 7) and seconds < their_time
    return is_met


def beside_rankseg() -> bool:
    """Per-image scores on generated scenes, each of which lacks some of eight classes."""
    rng, signal, n_classes = np.random.default_rng(0), 2.5, 8
    prior, proba, truth = np.linspace(1, -1, n_classes), [], []
    for _ in range(80):
        layout, noise = (
            ndimage.gaussian_filter(rng.normal(size=(128, 128, n_classes)), (width, width, 0))
            for width in (12, 3)
        )
        truth.append((layout / layout.std() + prior + 1.5 * rng.normal(size=n_classes)).argmax(-1))
        evidence = signal * np.eye(n_classes)[truth[-1]] + noise / noise.std()
        proba.append(softmax(signal * evidence + prior, axis=-1).astype(np.float32))
    return compare_per_image(proba[:40], truth[:40], proba[40:], truth[40:])


def compare_per_image(seen: list[Any], y_seen: list[Any], new: list[Any], y: list[Any]) -> bool:
    """Tune the rule and rankseg's pruning on the same images, and score both on the new ones."""
    import torch
    from rankseg import RankSEG

    torch.set_num_threads(1)
    seen_tensors, new_tensors = (
        [torch.from_numpy(np.moveaxis(p, -1, 0).copy())[None] for p in part] for part in (seen, new)
    )

    def theirs(pruning: float, tensors: list[Any]) -> list[Any]:
        peer = RankSEG(metric="iou", pruning_prob=pruning)
        return [peer.predict(tensor)[0].numpy() for tensor in tensors]

    score = partial(mean_iou_score, scope="image", ignore_label=-1)
    pruning, their_fit = least_time(
        lambda: max(PRUNINGS, key=lambda tried: score(y_seen, theirs(tried, seen_tensors)))
    )
    their_labels, their_time = least_time(partial(theirs, pruning, new_tensors))
    rule = IoUDecisionRule(scope="image", ignore_label=-1)
    unfitted = score(y, rule.transform(new))
    _, our_fit = least_time(partial(rule.fit, seen, y_seen))
    labels, seconds = least_time(partial(rule.transform, new))
    argmax, other, ours = (
        score(y, own) for own in ([p.argmax(-1) for p in new], their_labels, labels)
    )
    print(f"  argmax {argmax:.2%}, the rule without labels {unfitted:.2%}")
    print(f"  rankseg at its default pruning {score(y, theirs(0.5, new_tensors)):.2%}")
    print(f"  rankseg {other:.2%} in {their_time:.2f} s, tuned to {pruning} in {their_fit:.2f} s")
    print(f"  the rule {ours:.2%} in {seconds:.2f} s, fitted in {our_fit:.2f} s", flush=True)
    return ours >= other and seconds < their_time
