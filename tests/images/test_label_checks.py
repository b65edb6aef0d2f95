"""A mask whose unpainted area would become a class is noticed, and thin structures are not."""

import numpy as np
import pytest
from PIL import Image, ImageDraw

from sklearn_dtf._images.label_checks import check_plausible
from sklearn_dtf._images.label_maps import Targets

pytestmark = pytest.mark.filterwarnings("error::UserWarning")


def drawn(*lines, width=3, side=128):
    image = Image.new("L", (side, side))
    for label, points in lines:
        ImageDraw.Draw(image).line(points, label, width)
    return np.array(image)


def in_slices(axis):
    volume = np.zeros((12, 128, 128), np.uint8)
    volume[3], volume[8] = drawn(ZIGZAG), drawn(LOOP)
    return np.moveaxis(volume, 0, axis)


def tree(label, x):
    twigs = [(label, [(x - 25, y + 8), (x, y), (x + 25, y + 8)]) for y in range(10, 110, 16)]
    return [(label, [(x, 0), (x, 127)]), *twigs]


def points():
    labels = np.zeros((64, 64), int)
    labels[5::20, 5::20] = [1, 2, 3]
    return labels


def balls():
    distances = [np.linalg.norm(np.indices((32,) * 3) - c, axis=0) for c in (8, 22)]
    return (distances[0] < 5) + 2 * (distances[1] < 5)


ZIGZAG = (1, [(10, 10), (60, 25), (10, 40), (60, 55)])
LOOP = (2, [(70, 70), (120, 70), (120, 120), (70, 120), (70, 70)])
CANVASES = {
    "touching": [drawn(ZIGZAG, (2, [(35, 0), (35, 100)]))],
    "one class an image": [drawn(), *[drawn(ZIGZAG)] * 5, drawn(LOOP)],
    "thin diagonals": [drawn((1, [(0, 0), (60, 60)]), (2, [(127, 0), (70, 57)]), width=1)],
    "far from the middle": [drawn(ZIGZAG, LOOP, side=1500)],
    "points": [points()],
    **{f"slices across axis {axis}": [in_slices(axis)] for axis in range(3)},
}
DENSE = {
    "cracks of one class": [drawn(ZIGZAG)],
    "arteries and veins": [drawn(*tree(1, 30), *tree(2, 95), width=1)],
    "a net whose class changes": [
        drawn(*tree(1, 64), width=1) * (1 + np.indices((128, 128))[0] // 16 % 2)
    ],
    "boxes": [drawn((1, [(10, 20), (40, 20)]), (2, [(70, 90), (100, 90)]), width=20)],
    "organs": [balls()],
    "sheets in a volume": [np.stack([drawn(ZIGZAG, LOOP)] * 8)],
}


def check(maps, ignore_label=None):
    check_plausible(Targets(maps, len(maps), maps[0].ndim, ignore_label, None, "y"))


@pytest.mark.parametrize("name", CANVASES)
def test_strokes_on_a_canvas_are_noticed(name):
    with pytest.warns(UserWarning, match="ignore_label=0"):
        check(CANVASES[name])
    check(CANVASES[name], ignore_label=0)


@pytest.mark.parametrize("name", DENSE)
def test_dense_masks_raise_no_warning(name, recwarn):
    check(DENSE[name])
    assert not recwarn.list
