"""Mirror images without copies: a test is mirrored instead of the image.

A symmetry is a set of bits: 1, 2 and 4 flip the three axes, and 8 then swaps the last two.
"""

from collections.abc import Sequence

import numpy as np

from .channels import N_ORIENTATIONS, Channels
from .filters import N_TEXTURES
from .split_tests import HIGH, LOW, PLANE, SIGN, Tests, boxes_of

FLIPS = (1, 2, 4)
SWAP = 8


def candidates(channels: Channels) -> list[int]:
    """Return the single flips and swaps that make sense on the lattice."""
    size = channels.cell_size
    swappable = channels.ndim > 1 and size[1] == size[2]
    return [FLIPS[axis] for axis in range(3 - channels.ndim, 3)] + [SWAP] * int(swappable)


def combinations(generators: Sequence[int]) -> tuple[int, ...]:
    """Return every symmetry made of the given flips and swaps, the identity first."""
    allowed = sum(generators)
    return tuple(symmetry for symmetry in range(2 * SWAP) if symmetry & allowed == symmetry)


def mirror(tests: Tests, symmetry: int, channels: Channels) -> Tests:
    """Return the tests that give on an image what ``tests`` give on its mirror image."""
    mirrored = tests.copy()
    boxes = boxes_of(mirrored)
    names = channels.names()
    for bit in (SWAP, *FLIPS):
        if not symmetry & bit:
            continue
        planes = np.arange(max(len(names), boxes[..., PLANE].max(initial=0) + 1))
        signs = np.ones_like(planes)
        for plane, (kind, _, index) in enumerate(names):
            shift, signs[plane] = _mirror_plane(kind, index, bit)
            planes[plane] += shift
        boxes[..., SIGN] *= signs[boxes[..., PLANE]]
        boxes[..., PLANE] = planes[boxes[..., PLANE]]
        low, high = boxes[..., LOW].copy(), boxes[..., HIGH].copy()
        if bit == SWAP:
            boxes[..., LOW], boxes[..., HIGH] = low[..., [0, 2, 1]], high[..., [0, 2, 1]]
        else:
            flipped = np.array(FLIPS) == bit
            boxes[..., LOW] = np.where(flipped, -high, low)
            boxes[..., HIGH] = np.where(flipped, -low, high)
    return mirrored


def _mirror_plane(kind: str, index: int, bit: int) -> tuple[int, int]:
    """Return how many planes further on a plane's mirror image lies, and its sign."""
    if kind == "position":
        shift = (0, 1, -1)[index] if bit == SWAP else 0
        return shift, -1 if FLIPS[index] == bit else 1
    texture = {"texture": index % N_TEXTURES, "region": index - 1}.get(kind, 0)
    angle = texture - (N_TEXTURES - N_ORIENTATIONS)
    if not 0 <= angle < N_ORIENTATIONS or bit == FLIPS[0]:
        return 0, 1
    axis = N_ORIENTATIONS // 2 if bit == SWAP else 0
    return (axis - angle) % N_ORIENTATIONS - angle, 1
