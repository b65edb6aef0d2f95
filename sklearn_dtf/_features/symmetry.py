"""Mirror images without copies: a test is mirrored instead of the image."""

from collections.abc import Sequence

import numpy as np

from .channels import Channels
from .family import FLIPS, SWAP
from .split_tests import HIGH, LOW, PLANE, SIGN, Tests, boxes_of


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
    for bit in (SWAP, *FLIPS):
        if not symmetry & bit:
            continue
        # The planes after the channels' own, such as marginals, are their own mirror images.
        n_later = max(boxes[..., PLANE].max(initial=0) + 1 - len(channels.names), 0)
        shifts, signs = np.array(channels.mirrored(bit) + [(0, 1)] * n_later).T
        boxes[..., SIGN] *= signs[boxes[..., PLANE]]
        boxes[..., PLANE] += shifts[boxes[..., PLANE]]
        low, high = boxes[..., LOW].copy(), boxes[..., HIGH].copy()
        if bit == SWAP:
            boxes[..., LOW], boxes[..., HIGH] = low[..., [0, 2, 1]], high[..., [0, 2, 1]]
        else:
            flipped = np.array(FLIPS) == bit
            boxes[..., LOW] = np.where(flipped, -high, low)
            boxes[..., HIGH] = np.where(flipped, -low, high)
    return mirrored
