"""The time of the IoU rule over that of its peers, on generated marginals and one thread.

    python benchmarks/rule_speed.py

The exit status is 1 if a ratio is over its limit.
"""

import sys
import tracemalloc
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from _measuring import in_turns
from numpy.typing import NDArray
from scipy.special import softmax
from threadpoolctl import threadpool_limits

from sklearn_dtf import IoUDecisionRule

LOGITS = [(8, 2, 512, 512), (2, 19, 512, 512), (1, 150, 200, 250)]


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
    chosen = proba[np.arange(len(labels)), labels]
    hit, area = (np.bincount(labels, w, proba.shape[1]) for w in (chosen, None))
    return float(np.mean(hit / (proba.sum(axis=0, dtype=float) + area - hit)))


def compare(title: str, ours: Callable[[], Any], peer: Callable[[], Any], limit: float) -> bool:
    _, (seconds, peer_seconds) = in_turns([ours, peer], 3)
    ratio = seconds / peer_seconds
    print(f"{title:62} {seconds:6.3f} s / {peer_seconds:6.3f} s = {ratio:5.2f}", flush=True)
    return ratio <= limit


def beside_numpy() -> list[bool]:
    """On 20 million pixels of 9 classes."""
    proba = marginals(20_000_000, 9)
    drawn = np.random.default_rng(0).random((len(proba), 1), dtype=np.float32)
    y = (proba[:, :-1].cumsum(axis=1) < drawn).sum(axis=1, dtype=np.uint8).reshape(80, 500, 500)
    proba = proba.reshape(*y.shape, -1)

    def one_by_one() -> Any:
        streamed = IoUDecisionRule()
        for image, labels in zip(proba, y, strict=True):
            streamed.partial_fit([image], [labels])
        return streamed.coef_

    rule, argmax = IoUDecisionRule(), partial(np.argmax, proba, -1)
    tracemalloc.start()
    size = rule.fit_transform(proba).nbytes
    extra = (tracemalloc.get_traced_memory()[1] - size) / proba.nbytes
    tracemalloc.stop()
    print(f"Memory besides the result: {extra:.1%} of the input")
    return [
        extra < 0.1,
        compare("fit and transform / np.argmax", partial(rule.fit_transform, proba), argmax, 1.5),
        compare("the same with labels", partial(rule.fit_transform, proba, y), argmax, 3),
        compare("partial_fit on each image / fit", one_by_one, partial(rule.fit, proba, y), 3),
    ]


def beside_torch() -> list[bool]:
    """On a network's logits. PyTorch's ``max`` gives the same labels as ``argmax``, and faster."""
    import torch

    torch.set_num_threads(1)
    met = []
    for shape in LOGITS:
        logits = 3 * torch.randn(shape, generator=torch.Generator().manual_seed(0))
        rule = IoUDecisionRule(input="logits", class_axis=1).fit(logits)
        ours = partial(rule.predict, logits)
        met.append(
            compare(f"predict on {shape} / torch.argmax", ours, partial(logits.argmax, 1), 1)
        )
        compare(f"predict on {shape} / torch.max", ours, partial(logits.max, 1), np.inf)
    return met


def beside_xcolumns() -> list[bool]:
    """On 50,000 pixels, beside block coordinate ascent on the same objective."""
    from xcolumns.block_coordinate import predict_using_bc_with_0approx
    from xcolumns.metrics import binary_jaccard_score_on_conf_matrix

    def theirs(proba: NDArray[Any]) -> NDArray[Any]:
        return predict_using_bc_with_0approx(
            proba, binary_jaccard_score_on_conf_matrix, 1, init_y_pred="top", skip_tn=True, seed=0
        ).argmax(axis=1)

    proba = marginals(50_000, 9).astype(np.float64)
    theirs(proba[:100])  # Whatever it compiles is not timed.
    calls = [partial(IoUDecisionRule(scope="batch").transform, proba), partial(theirs, proba)]
    decisions, (seconds, their_seconds) = in_turns(calls, 1)
    ours, peer = (round(believed_iou(proba, labels), 7) for labels in decisions)
    print(
        f"scope='batch' reaches {ours} in {seconds:.3f} s; xcolumns {peer} in {their_seconds:.1f} s"
    )
    return [ours >= peer, seconds < their_seconds]


def main() -> int:
    with threadpool_limits(1):
        return int(not all([*beside_numpy(), *beside_torch(), *beside_xcolumns()]))


if __name__ == "__main__":
    sys.exit(main())
