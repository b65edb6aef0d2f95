"""Generated marginals, and the believed score written out plainly."""

import itertools

import numpy as np
from scipy import ndimage
from scipy.special import softmax


def noisy(shape, n_classes, seed=0, *, signal=2.0, shares=None):
    """Return calibrated marginals and their truth; later classes are rarer."""
    rng = np.random.default_rng(seed)
    shares = 1 / np.arange(1, n_classes + 1) ** 1.5 if shares is None else np.array(shares)
    y = rng.choice(n_classes, shape, p=shares / shares.sum())
    evidence = rng.standard_normal((*y.shape, n_classes)) + signal * np.eye(n_classes)[y]
    return softmax(signal * evidence + np.log(shares), axis=-1).astype(np.float32), y


def scenes(n_images, seed=0):
    """Return marginals and truth of 32 x 32 images, each of which lacks some of five classes."""
    rng = np.random.default_rng(seed)
    fields = ndimage.gaussian_filter(rng.normal(size=(2, n_images, 32, 32, 5)), (0, 0, 3, 3, 0))
    fields /= fields.std()
    y = (fields[0] + 2 * rng.normal(size=(n_images, 1, 1, 5))).argmax(axis=-1)
    return softmax(2.5 * np.eye(5)[y] + fields[1], axis=-1), y


def believed(p, labels, metric="iou", class_weight=None, weights=1.0):
    """Equation (9) of the paper, or its like for Dice."""
    p = np.asarray(p, dtype=float).reshape(-1, p.shape[-1])
    chosen = np.eye(p.shape[1])[np.ravel(labels)]
    weights = np.reshape(weights, (-1, 1))
    hit, both = (weights * p * chosen).sum(axis=0), (weights * (p + chosen)).sum(axis=0)
    return np.average(hit / (both - hit) if metric == "iou" else 2 * hit / both, None, class_weight)


def brute_force(p, **options):
    labelings = itertools.product(range(p.shape[1]), repeat=len(p))
    return max(believed(p, labels, **options) for labels in labelings)


class Counted:
    """A lazy sequence that counts how often each item is read."""

    def __init__(self, items):
        self.items, self.reads = items, np.zeros(len(items), dtype=int)

    def __len__(self):
        return len(self.items)

    def __getitem__(self, index):
        self.reads[index] += 1
        return self.items[index].copy()
