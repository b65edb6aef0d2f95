"""Readers of the public benchmark data, and simulated sparse labels.

Each reader takes the folder that holds all the data sets, and returns
``X_train, y_train, X_test, y_test``.
"""

from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from scipy import ndimage

from sklearn_dtf._data.lazy import LazySequence

Split = tuple[Any, Any, Any, Any]

FACADE_COLOURS = {
    "various": (0, 0, 0),
    "building": (128, 0, 0),
    "car": (128, 0, 128),
    "door": (128, 128, 0),
    "pavement": (128, 128, 128),
    "road": (128, 64, 0),
    "sky": (0, 128, 128),
    "vegetation": (0, 128, 0),
    "window": (0, 0, 128),
}
FACADE_CLASSES = list(FACADE_COLOURS)
STANFORD_CLASSES = ["sky", "tree", "road", "grass", "water", "building", "mountain", "foreground"]
STANFORD_VOID = -1

STROKES_PER_CLASS = 8
STROKE_LENGTH = 40
STROKE_MARGIN = 2


def snakes(root: str | Path) -> Split:
    """Snakes (Nowozin et al., ICCV 2011): lists of 200 and 100 tiny images."""
    with np.load(Path(root, "snakes.npz")) as arrays:

        def part(prefix: str) -> list[NDArray[np.uint8]]:
            return [arrays[key] for key in sorted(arrays.files) if key.startswith(prefix)]

        return part("train_image"), part("train_labels"), part("test_image"), part("test_labels")


def labelmefacade(root: str | Path) -> Split:
    """LabelMeFacade (Fröhlich, Rodner and Denzler, ICPR 2010): 100 and 845 images, lazy."""
    folder = Path(root, "labelmefacade")

    def part(listing: str) -> tuple[LazySequence, LazySequence]:
        names = [Path(line).stem for line in (folder / listing).read_text().split()]
        return (
            _lazy(_read_image, [folder / "images" / f"{name}.jpg" for name in names]),
            _lazy(_read_facade_mask, [folder / "labels" / f"{name}.png" for name in names]),
        )

    return *part("train.txt"), *part("test.txt")


def stanford(root: str | Path, fold: int) -> Split:
    """Stanford Background (Gould, Fulton and Koller, ICCV 2009): 572 and 143 images, lazy.

    ``fold``, from 1 to 5, is the one to test on.
    """
    if fold not in range(1, 6):
        raise ValueError(f"fold must be 1, 2, 3, 4 or 5, got {fold!r}.")
    folder = Path(root, "stanford_background")

    def part(folds: list[int]) -> tuple[LazySequence, LazySequence]:
        listings = [folder / "splits" / f"fold{number}.txt" for number in folds]
        names = [name for listing in listings for name in listing.read_text().split()]
        return (
            _lazy(_read_image, [folder / "images" / f"{name}.jpg" for name in names]),
            _lazy(_read_regions, [folder / "labels" / f"{name}.regions.txt.gz" for name in names]),
        )

    return *part([other for other in range(1, 6) if other != fold]), *part([fold])


def isbi(root: str | Path) -> Split:
    """The ISBI 2012 EM challenge: lists of 20 and 10 slices; 0 is membrane, 255 interior."""
    X, y = (
        [_read_image(Path(root, "isbi2012", kind, f"{number}.png")) for number in range(30)]
        for kind in ("image", "label")
    )
    return X[:20], y[:20], X[20:], y[20:]


def simulate_strokes(
    label_map: NDArray[Any], rng: np.random.Generator, ignore: Any = None
) -> np.ma.MaskedArray:
    """Mask all but simulated brush strokes.

    Each class gets 8 straight lines of 40 pixels, one pixel wide, centred on random points of its
    interior and clipped to it. The interior is what two erosions of the region leave.
    """
    painted = np.zeros(label_map.shape, dtype=bool)
    along = np.arange(STROKE_LENGTH) - STROKE_LENGTH // 2
    for label in np.unique(label_map):
        interior = ndimage.binary_erosion(label_map == label, iterations=STROKE_MARGIN)
        if label == ignore or not interior.any():
            continue
        for centre in rng.choice(np.argwhere(interior), STROKES_PER_CLASS):
            angle = rng.uniform(0, np.pi)
            line = np.rint(centre + np.outer(along, [np.sin(angle), np.cos(angle)])).astype(int)
            rows, columns = line[((line >= 0) & (line < label_map.shape)).all(axis=1)].T
            painted[rows, columns] |= interior[rows, columns]
    return np.ma.masked_array(label_map, ~painted, copy=True)


def sparse_labels(
    label_map: NDArray[Any], fraction: float, rng: np.random.Generator
) -> np.ma.MaskedArray:
    """Mask all but ``fraction`` of the pixels, chosen at random."""
    hidden = np.ones(label_map.shape, dtype=bool)
    hidden.flat[rng.choice(hidden.size, round(fraction * hidden.size), replace=False)] = False
    return np.ma.masked_array(label_map, hidden, copy=True)


def _lazy(read: Any, paths: list[Path]) -> LazySequence:
    return LazySequence(partial(_read_one, read, paths), range(len(paths)))


def _read_one(read: Any, paths: list[Path], index: int) -> NDArray[Any]:
    return read(paths[index])


def _read_image(path: Path) -> NDArray[np.uint8]:
    with Image.open(path) as image:
        return np.array(image)


def _read_facade_mask(path: Path) -> NDArray[np.uint8]:
    packed = _read_image(path).view("<u4")[..., 0] & 0xFFFFFF
    table = np.zeros(1 << 24, dtype=np.uint8)
    table[np.array(list(FACADE_COLOURS.values())) @ [1, 1 << 8, 1 << 16]] = range(1, 10)
    found = table[packed]
    if not found.all():
        raise ValueError(f"{path} has a colour that is not one of LabelMeFacade's.")
    return found - 1


def _read_regions(path: Path) -> NDArray[np.int8]:
    return np.loadtxt(path, dtype=np.int8)
