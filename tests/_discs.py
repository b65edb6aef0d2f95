"""Two bright discs in noise: the images of the tests of the command and of the widget."""

import numpy as np
import PIL.Image

SHAPE = (48, 64)
ROWS, COLUMNS = np.indices(SHAPE)
RADII = np.array([np.hypot(ROWS - 24, COLUMNS - centre) for centre in (16, 48)])
LEFT, RIGHT = RADII < 10
TRUTH = np.where(LEFT | RIGHT, 1, 2).astype(np.uint8)
STROKES = np.select([(RADII[0] < 8) & (ROWS % 4 == 0), (TRUTH == 2) & (ROWS % 9 == 2)], [1, 2])
STROKES = STROKES.astype(np.uint8)


def discs(seed=0, shape=SHAPE):
    """Return the discs on the last two axes of ``shape``."""
    noise = np.random.default_rng(seed).normal(0, 12, shape)
    return (np.where(TRUTH == 1, 180, 70) + noise).clip(0, 255).astype(np.uint8)


def fading_discs(seed):
    """Return the discs, of which the right one is grey and fades into what is around it."""
    return (discs(seed) - RIGHT * np.clip(3 * (COLUMNS - 38), 0, 60)).astype(np.uint8)


def shows_the_discs(labels):
    """Is most of each disc right, and most of the rest? How well edges are drawn is not asked."""
    parts = *(RADII < 7), RADII.min(axis=0) > 13
    return all(np.mean((labels == TRUTH)[..., part]) > 0.6 for part in parts)


def write_discs(folder, *names, pixels=None):
    """Write a picture for each name, of ``pixels`` or else of the discs, and return the folder."""
    for seed, name in enumerate(names, 1):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        PIL.Image.fromarray(discs(seed) if pixels is None else pixels).save(folder / name)
    return folder


def read_picture(path):
    with PIL.Image.open(path) as picture:
        return np.array(picture)
