"""Random scenes, tests and trees, and slow ways to read them."""

import numpy as np

from sklearn_dtf._features.cell_blocks import CellBlocks
from sklearn_dtf._features.integral_features import IntegralFeatures
from sklearn_dtf._features.integrals import N_KNOTS
from sklearn_dtf._features.split_tests import TEST_SIZE
from sklearn_dtf._fit.training_set import Sample
from sklearn_dtf._trees.candidates import Sites
from sklearn_dtf._trees.forest import Forest, tree_from_splits
from sklearn_dtf._utils.padding import padded_rows

HALF_RANGE = 16384
KNOTS = np.linspace(-HALF_RANGE, HALF_RANGE, N_KNOTS, dtype=np.float32)
"""Under these knots, a feature map of integers is held as it is."""
N_MAPS = 3


def random_scene(rng, shape, masked=False):
    """Return a scene, and its feature maps."""
    maps = rng.integers(-HALF_RANGE, HALF_RANGE, (N_MAPS, *shape)).astype(np.float32)
    valid = rng.random(shape) < 0.7 if masked else None
    scene = IntegralFeatures.blank(N_MAPS, valid, np.zeros((*shape, 1), np.float32), np.ones(3))
    for index, feature_map in enumerate(maps):
        scene.write(index, feature_map, KNOTS)
    return scene, maps


def random_tests(rng, n, reach):
    boxes = np.empty((n, 2, 8), np.int32)
    boxes[..., 0] = rng.integers(N_MAPS, size=(n, 2))
    boxes[:, 0, 1], boxes[:, 1, 1] = rng.choice([-1, 1], n), rng.integers(-1, 2, n)
    reaches = rng.integers(reach + 1, size=(n, 2, 1, 3))
    boxes[..., 2:] = np.sort(rng.integers(-reaches, reaches + 1, (n, 2, 2, 3)), 2).reshape(n, 2, 6)
    tests = np.empty((n, TEST_SIZE), np.int32)
    tests[:, :-1], tests[:, -1] = boxes.reshape(n, 16), rng.integers(2, size=n)
    return tests


def all_cells(shape):
    return np.ascontiguousarray(np.argwhere(np.ones(shape)), np.int32)


def slow_responses(maps, valid, test):
    """Return one test's response at every cell."""
    shape = maps.shape[1:]
    valid = np.ones(shape, bool) if valid is None else valid
    responses = np.zeros(shape)
    for cell in np.ndindex(shape):
        for feature_map, sign, *corners in test[:-1].reshape(2, 8):
            low, high = np.clip(np.reshape(corners, (2, 3)) + cell, 0, np.subtract(shape, 1))
            box = tuple(map(slice, low, high + 1))
            values = maps[feature_map][box][valid[box]]
            responses[cell] += sign * values.mean(dtype=float) if values.size else 0
    return np.abs(responses) if test[-1] else responses


def random_tree(rng, max_depth, reach=3, splitting=0.7):
    """Return a tree with leaves at several depths."""
    left, depths = [], [0]
    while len(left) < len(depths):
        node = len(left)
        splits = depths[node] < max_depth and (node == 0 or rng.random() < splitting)
        left.append(len(depths) if splits else node)
        depths += [depths[node] + 1] * (2 * splits)
    n, left = len(left), np.array(left, np.int32)
    threshold = np.float32(np.where(left == np.arange(n), np.inf, rng.normal(500, 2000, n)))
    tests, gain = random_tests(rng, n, reach), np.ones(n, np.float32)
    return tree_from_splits(tests, np.arange(n), threshold, left, gain, max(depths))


def random_forest(rng, max_depths, reach=3, splitting=0.7):
    return Forest.join([random_tree(rng, depth, reach, splitting) for depth in max_depths])


def sum_tables(forest, scene, tables, *threads):
    totals = np.zeros((*scene.shape, tables.shape[1]), np.float32)
    rows = totals.reshape(-1, tables.shape[1])
    forest.add_tables(CellBlocks(scene), padded_rows(tables), rows, *threads)
    return totals


def slow_path(forest, tree, responses):
    """Return the nodes that a cell with the given ``(n_tests,)`` responses passes."""
    path = [forest.roots[tree]]
    while forest.left[node := path[-1]] != node:
        path.append(forest.left[node] + (responses[forest.test[node]] > forest.threshold[node]))
    return path


def sample_of(scene, labels, folds=0):
    """Return every cell of a scene as a sample."""
    cells, labels = all_cells(scene.shape), np.int32(labels).ravel()
    zeros, ones = np.zeros(len(cells), np.intp), np.ones(len(cells), np.float32)
    sites, folds = Sites([scene], zeros, cells), np.int8(zeros + np.ravel(folds))
    return Sample(sites, labels, ones, folds, labels.max() + 1)
