"""Tiny data and quick estimators, shared by the tests of the field and the pixel classifier."""

from functools import cache

import numpy as np
from sklearn.pipeline import make_pipeline
from sklearn.tree import DecisionTreeClassifier

from sklearn_dtf import DecisionTreeField, IoUDecisionRule, PixelClassifier
from sklearn_dtf._images.sequences import LazySequence

COLOURS = np.array([(60, 80, 130), (70, 170, 100), (200, 170, 70)])
FOUR = [(0, 1), (1, 0)]


def scenes(n, shape=(20, 24), seed=0, noise=20):
    """Return uint8 colour images of two boxes on a ground, and their labels 0, 1 and 2."""
    rng = np.random.default_rng(seed)
    y = np.zeros((n, *shape), np.uint8)
    for labels in y:
        for label, start in zip((1, 2), rng.permutation(2), strict=True):
            sides = np.maximum(np.array(shape) // (2 if len(shape) > 1 else 3), 1)
            corner = rng.integers(np.array(shape) - sides + 1)
            corner[-1] = start * (shape[-1] - sides[-1])
            labels[tuple(map(slice, corner, corner + sides))] = label
    X = COLOURS[y] + rng.normal(0, noise, (*y.shape, 3))
    X = X.clip(0, 255).astype(np.uint8)
    X.flags.writeable = y.flags.writeable = False
    return X, y


X, Y = scenes(4)
X_NEW, Y_NEW = scenes(2, seed=1)


def field(**params):
    quick = {"n_estimators": 12, "max_depth": 3, "unary_sigma": 1.0, "pairwise_sigma": 0.1}
    return DecisionTreeField(**{"offsets": FOUR, "random_state": 0, **quick, **params})


def likelihood_field(**params):
    quick = {"n_estimators": 2, "pairwise_depth": 1, "objective": "pseudolikelihood"}
    return field(**{"max_features": None, **quick, **params})


def classifier(**params):
    tree = DecisionTreeClassifier(max_depth=5, max_features=0.3)
    return PixelClassifier(**{"estimator": tree, "random_state": 0, **params})


def refiner(**params):
    # With few features to choose from, the tree would learn where four images have their boxes.
    return field(**{"init": DecisionTreeClassifier(max_depth=3, max_features=0.8), **params})


def with_rule(make):
    def pipeline(**params):
        shared = {name: params[name] for name in ("ignore_label", "classes") if name in params}
        return make_pipeline(make(**params), IoUDecisionRule(**shared))

    pipeline.__name__ = f"{make.__name__}_and_rule"
    return pipeline


ESTIMATORS = [field, likelihood_field, classifier]
MODELS = [*ESTIMATORS, refiner, with_rule(field), with_rule(classifier)]


@cache
def fitted(make):
    """Return a model that many tests share, and none may change."""
    return make().fit(X, Y)


def accuracy(predicted, truth):
    return np.mean(
        np.concatenate([np.ravel(p == t) for p, t in zip(predicted, truth, strict=True)])
    )


def lazy(items, reads=None):
    """Return a lazy sequence of the items, which notes each read in ``reads``."""
    return LazySequence(_Reader(items, [] if reads is None else reads), range(len(items)))


class _Reader:
    def __init__(self, items, reads):
        self.items, self.reads = items, reads

    def __call__(self, index):
        self.reads.append(index)
        return self.items[index]


def coarse_colours(image):
    """Stand in for a network: two sums of the channels, on a grid of half the size."""
    height, width = (n // 2 * 2 for n in image.shape[:2])
    blocks = image[:height, :width].reshape(height // 2, 2, width // 2, 2, -1).mean(axis=(1, 3))
    return np.dstack([blocks[..., 0] - blocks[..., -1], blocks.sum(axis=-1)])
