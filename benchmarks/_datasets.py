"""Readers of the public benchmark data, and simulated sparse labels.

Each reader takes the folder that holds all the data sets, and returns
``X_train, y_train, X_test, y_test``.
"""

from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from sklearn_dtf._images.lazy import LazySequence
from sklearn_dtf.datasets import load_folder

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
    X, y = load_folder(folder / "images", folder / "labels", palette=list(FACADE_COLOURS.values()))
    train, test = (_listed(X, folder / name) for name in ("train.txt", "test.txt"))
    return X[train], y[train], X[test], y[test]


def stanford(root: str | Path, fold: int) -> Split:
    """Stanford Background (Gould, Fulton and Koller, ICCV 2009): 572 and 143 images, lazy.

    ``fold``, from 1 to 5, is the one to test on.
    """
    if fold not in range(1, 6):
        raise ValueError(f"fold must be 1, 2, 3, 4 or 5, got {fold!r}.")
    folder = Path(root, "stanford_background")
    X, _ = load_folder(folder / "images", None)
    regions = [folder / "labels" / f"{path.stem}.regions.txt.gz" for path in X.paths]
    y = LazySequence(partial(_read_regions, regions), range(len(regions)))
    folds = [_listed(X, folder / "splits" / f"fold{number}.txt") for number in range(1, 6)]
    test = folds.pop(fold - 1)
    train = np.concatenate(folds)
    return X[train], y[train], X[test], y[test]


def isbi(root: str | Path) -> Split:
    """The ISBI 2012 EM challenge: lists of 20 and 10 slices; 0 is membrane, 255 interior."""
    X, y = map(list, load_folder(Path(root, "isbi2012", "image"), Path(root, "isbi2012", "label")))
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


def _listed(images: Any, listing: Path) -> list[int]:
    """Return the indices of the images that a text file names."""
    places = {path.stem: index for index, path in enumerate(images.paths)}
    return [places[Path(line).stem] for line in listing.read_text().split()]


def _read_regions(files: list[Path], index: int) -> NDArray[np.int8]:
    return np.loadtxt(files[index], dtype=np.int8)
