"""Labelled images that are generated on the spot."""

import math
from numbers import Integral, Real
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.utils import check_random_state, check_scalar

SNAKE_LENGTH = 10
SNAKE_GROUND = (0, 0, 255)
SNAKE_STEPS = np.array([(-1, 0), (0, 1), (1, 0), (0, -1)])
SNAKE_COLOURS = np.array([(255, 0, 0), (255, 255, 0), (0, 255, 0), (0, 255, 255)])

GROUND, BOX, DISC, SPOT, LOOK_ALIKE = range(5)
GROUND_COLOUR = np.array((0.28, 0.36, 0.50))
GREEN, YELLOW, RED = (0.24, 0.66, 0.42), (0.80, 0.70, 0.26), (0.90, 0.24, 0.36)
# In the order of painting: kind, how many, colour, opacities, radii as shares of the image's side.
SHAPES = [
    (BOX, 2, GREEN, (0.7, 1.0), (0.10, 0.22)),
    (DISC, 2, YELLOW, (0.7, 1.0), (0.10, 0.19)),
    (LOOK_ALIKE, 3, RED, (0.4, 0.85), (0.035, 0.055)),
    (SPOT, 2, RED, (0.6, 1.0), (0.035, 0.055)),
]
# An object of the same radius fills more of a chain, and less of a volume, than of an image.
SIZE_BY_NDIM = {1: 0.3, 2: 1.0, 3: 1.7}


def make_snakes(
    n_images: int = 100, *, random_state: Any = None
) -> tuple[list[NDArray[np.uint8]], list[NDArray[np.uint8]]]:
    """Generate the Snakes task, in which a label depends on cells far away.

    Each image shows one snake of ten cells, with a margin of one blue cell. The colour of a cell
    tells where the next one lies: red up, yellow right, green down, cyan left. Its label is its
    place along the snake. The task is that of Nowozin et al., "Decision Tree Fields", ICCV 2011.

    Parameters
    ----------
    n_images : int, default=100
        The number of images.
    random_state : int, RandomState or None, default=None
        Pass an integer for the same images at every call.

    Returns
    -------
    X : list of ndarray of shape (height, width, 3), uint8
        Colour images of various sizes.
    y : list of ndarray of shape (height, width), uint8
        The labels: 0 for the background, 1 to 10 along the snake.

    Examples
    --------
    >>> from sklearn_dtf.datasets import make_snakes
    >>> X, y = make_snakes(5, random_state=0)
    >>> sorted(y[0][y[0] > 0].tolist())
    [1, 2, 3, 4, 5, 6, 7, 8, 9, 10]
    """
    check_scalar(n_images, "n_images", Integral, min_val=1)
    rng = check_random_state(random_state)
    X, y = zip(*(_snake(rng) for _ in range(n_images)), strict=True)
    return list(X), list(y)


def make_shapes(
    n_images: int = 20,
    *,
    shape: tuple[int, ...] = (96, 96),
    noise: float = 0.15,
    random_state: Any = None,
) -> tuple[NDArray[np.uint8], NDArray[np.uint8]]:
    """Generate noisy colour scenes of boxes, discs and a few small spots.

    One pixel says little about its class, so its neighbours help. The spots are rare, and each
    scene also has look-alikes, paler on average, that count as background. No model can tell them
    all apart, so the most probable label misses many spots.

    Parameters
    ----------
    n_images : int, default=20
        The number of images.
    shape : tuple of int, default=(96, 96)
        The size of each; three numbers give volumes, and one gives chains. The objects grow with
        it.
    noise : float, default=0.15
        The standard deviation of each pixel's noise, as a share of the range from black to white.
    random_state : int, RandomState or None, default=None
        Pass an integer for the same images at every call.

    Returns
    -------
    X : ndarray of shape ``(n_images, *shape, 3)``, uint8
        The colour images.
    y : ndarray of shape ``(n_images, *shape)``, uint8
        The labels: 0 background, 1 green box, 2 yellow disc, 3 red spot.

    Examples
    --------
    >>> from sklearn_dtf.datasets import make_shapes
    >>> X, y = make_shapes(5, random_state=0)
    >>> X.shape, y.shape
    ((5, 96, 96, 3), (5, 96, 96))
    """
    check_scalar(n_images, "n_images", Integral, min_val=1)
    if not (isinstance(noise, Real) and 0 <= noise < math.inf):
        raise ValueError(f"noise must be a finite number, 0 or more, got {noise!r}.")
    sides = np.asarray(shape)
    if sides.shape not in ((1,), (2,), (3,)) or sides.dtype.kind not in "ui" or sides.min() < 1:
        raise ValueError(
            f"shape must be one to three positive integers, such as (96, 96), got {shape!r}."
        )
    rng = check_random_state(random_state)
    X = np.empty((n_images, *shape, 3), dtype=np.uint8)
    y = np.empty((n_images, *shape), dtype=np.uint8)
    for index in range(n_images):
        colours, y[index] = _scene(tuple(shape), rng)
        colours += noise * rng.standard_normal(colours.shape)
        X[index] = np.rint(255 * colours.clip(0, 1))
    return X, y


def _snake(rng: np.random.RandomState) -> tuple[NDArray[np.uint8], NDArray[np.uint8]]:
    while True:
        # Turns are left, none or right. The last cell also points somewhere: to a free cell.
        headings = (rng.randint(4) + rng.randint(-1, 2, SNAKE_LENGTH).cumsum()) % 4
        walk = np.vstack([(0, 0), SNAKE_STEPS[headings].cumsum(axis=0)])
        if len(set(map(tuple, walk))) == len(walk):
            break
    cells = walk[:-1] - walk[:-1].min(axis=0) + 1
    labels = np.zeros(cells.max(axis=0) + 2, dtype=np.uint8)
    labels[tuple(cells.T)] = range(1, SNAKE_LENGTH + 1)
    image = np.full((*labels.shape, 3), SNAKE_GROUND, dtype=np.uint8)
    image[tuple(cells.T)] = SNAKE_COLOURS[headings]
    return image, labels


def _scene(
    shape: tuple[int, ...], rng: np.random.RandomState
) -> tuple[NDArray[np.float64], NDArray[np.uint8]]:
    side = math.prod(shape) ** (1 / len(shape)) * SIZE_BY_NDIM[len(shape)]
    axes = np.indices(shape, sparse=True)
    labels = np.full(shape, GROUND, dtype=np.uint8)
    colours = np.full((*shape, 3), GROUND_COLOUR)
    for kind, count, colour, opacities, radii in SHAPES:
        for _ in range(count):
            centre = (rng.uniform(0.1, 0.9, len(shape)) * shape).astype(int)
            radius = np.maximum(side * rng.uniform(*radii, len(shape)), 1)
            away = np.broadcast_arrays(*(abs(a - c) for a, c in zip(axes, centre, strict=True)))
            if kind == BOX:
                inside = np.all([a <= r for a, r in zip(away, radius, strict=True)], axis=0)
            else:
                inside = sum(a**2 for a in away) <= radius[0] ** 2
            labels[inside] = GROUND if kind == LOOK_ALIKE else kind
            colours[inside] = GROUND_COLOUR + rng.uniform(*opacities) * (colour - GROUND_COLOUR)
    return colours, labels
