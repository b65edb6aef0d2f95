"""Generated pictures, and strokes on them. An unpainted pixel is -1."""

import numpy as np
from scipy import ndimage

from sklearn_dtf import DecisionTreeField

COLOURS = np.array([(60, 80, 130), (70, 170, 100), (200, 170, 70), (230, 40, 50)])


def smooth_noise(rng, shape, sigma):
    values = ndimage.gaussian_filter(rng.normal(size=shape), sigma)
    return values / values.std()


def regions(shape, seed=0, n_classes=3, sigma=8):
    """Return a label map of round regions, in which the classes have about equal shares."""
    rng = np.random.default_rng(seed)
    fields = [smooth_noise(rng, shape, sigma) for _ in range(n_classes)]
    return np.argmax([own - own.mean() for own in fields], axis=0)


def picture(truth, noise=15, seed=0):
    """Return a colour for each class, under noise."""
    colours = COLOURS[truth] + np.random.default_rng(seed).normal(0, noise, (*truth.shape, 3))
    return colours.clip(0, 255).astype(np.uint8)


def paint(truth, n_strokes=3, length=15, seed=0):
    """Return strokes along the last axis, so many for each class, away from the boundaries."""
    rng, painted = np.random.default_rng(seed), np.full(truth.shape, -1)
    for label in np.unique(truth):
        inner = ndimage.binary_erosion(truth == label, iterations=2)
        for *row, column in rng.choice(np.argwhere(inner), n_strokes):
            line = (*row, slice(max(column - length // 2, 0), column + length // 2 + 1))
            painted[line][inner[line]] = label
    return painted


def stroke_field(**params):
    return DecisionTreeField(**{"ignore_label": -1, "random_state": 0, **params})


def iou(found, wanted):
    return np.sum(found & wanted) / np.sum(found | wanted)
