"""Readers of the public benchmark data, and simulated sparse labels.

Each reader takes the folder that holds all the data sets, and returns
``X_train, y_train, X_test, y_test``.
"""

from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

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
DUBAI_COLOURS = {
    "land": (132, 41, 246),
    "water": (226, 169, 41),
    "building": (60, 16, 152),
    "vegetation": (254, 221, 58),
    "road": (110, 193, 228),
}
VOID = STANFORD_VOID = -1

STROKES_PER_CLASS = 8
STROKE_LENGTH = 40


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
    """Stanford Background (Gould, Fulton and Koller, ICCV 2009): 572 and 143 lazy images.

    ``fold``, from 1 to 5, is the one to test on.
    """
    if fold not in range(1, 6):
        raise ValueError(f"fold must be 1, 2, 3, 4 or 5, got {fold!r}.")
    folder = Path(root, "stanford_background")
    X, _ = load_folder(folder / "images", None)
    regions = [folder / "labels" / f"{path.stem}.regions.txt.gz" for path in X.paths]
    folds = [_listed(X, folder / "splits" / f"fold{number}.txt") for number in range(1, 6)]
    test = folds.pop(fold - 1)
    train = np.concatenate(folds)
    y_train, y_test = (
        [np.loadtxt(regions[index], dtype=np.int8) for index in part] for part in (train, test)
    )
    return X[train], y_train, X[test], y_test


def isbi(root: str | Path) -> Split:
    """The ISBI 2012 EM challenge: lists of 20 and 10 slices; 0 is membrane, 255 interior."""
    X, y = map(list, load_folder(Path(root, "isbi2012", "image"), Path(root, "isbi2012", "label")))
    return X[:20], y[:20], X[20:], y[20:]


def stare(root: str | Path) -> Split:
    """STARE (Hoover et al., 2000): 10 and 10 retinas; 1 is vessel, and outside the view is void."""

    def part(name: str) -> tuple[list[Any], list[Any]]:
        folder = Path(root, "stare", name)
        vessels, views = (_pictures(folder / own, "L") for own in ("labels", "view"))
        y = [np.where(v > 127, t > 127, np.int8(VOID)) for t, v in zip(vessels, views, strict=True)]
        return _pictures(folder / "images", "RGB"), y

    return *part("train"), *part("test")


def dubai(root: str | Path) -> Split:
    """Aerial tiles of Dubai (Humans in the Loop, with MBRSC): 30 and 15 images."""
    X, y = [], []
    for tile in sorted(Path(root, "dubai").iterdir()):
        X += _pictures(tile / "images", "RGB")
        for mask in _pictures(tile / "masks", "RGB"):
            y.append(np.full(mask.shape[:2], VOID, np.int8))
            for label, colour in enumerate(DUBAI_COLOURS.values()):
                y[-1][(mask == colour).all(axis=-1)] = label
    return _divided(X, y, [index % 9 >= 6 for index in range(len(X))])


def hippocampus(root: str | Path) -> Split:
    """The Medical Segmentation Decathlon's (Antonelli et al., 2022): 40 and 20 MRI volumes."""
    import nibabel

    X, y = (
        [nibabel.load(path).get_fdata(dtype=np.float32) for path in sorted(folder.iterdir())]
        for folder in (Path(root, "hippocampus", name) for name in ("images", "labels"))
    )
    return _divided(X, [own.astype(np.int8) for own in y], np.arange(len(X)) >= 40)


def acdc(root: str | Path) -> Split:
    """Slices of hearts (Bernard et al., 2018), to train on scribbles (Valvano et al., 2021)."""
    X, y, tests = [], [], []
    for index, path in enumerate(sorted(Path(root, "acdc_scribbles").iterdir())):
        with np.load(path) as stack:
            labels = stack["label" if index % 3 == 2 else "scribble"].astype(np.int8)
            X += list(stack["image"])
        y += list(np.where(labels == 4, VOID, labels))
        tests += [index % 3 == 2] * len(labels)
    return _divided(X, y, tests)


def grabcut(root: str | Path, effort: int) -> Split:
    """Photographs (Rother et al., 2004), each to be labelled from its own scribbles; 1 is object.

    Those of ``effort`` 1 are by Gulshan et al., 2010, and of 2 by Andrade and Carrera, 2015.
    """
    folder = Path(root, "grabcut")
    X, scribbles = _pictures(folder / "images", "RGB"), _pictures(folder / f"scribbles{effort}")
    truth = [np.int8([0, VOID, 1])[own // 127] for own in _pictures(folder / "labels", "L")]
    return X, [np.int8([VOID, 1, 0])[own] for own in scribbles], X, truth


def landsat(root: str | Path) -> Split:
    """One scene of the GRASS GIS North Carolina data: training polygons, and a land-cover map."""
    import rasterio

    def read(name: str) -> Any:
        with rasterio.open(Path(root, "landsat", f"{name}.tif")) as file:
            return file.read(1, masked=True)

    scene = np.ma.stack([read(f"lsat7_2000_{band}0") for band in range(1, 6)], axis=-1)
    no_data = np.ma.getmaskarray(scene).any(axis=-1)
    polygons, truth = (
        np.where(no_data, VOID, read(name).filled(VOID)).astype(np.int8)
        for name in ("landsat96_labelled_pixels", "strata")
    )
    return [scene], [polygons], [scene], [truth]


def trace_strokes(label_map: NDArray[Any], rng: np.random.Generator) -> NDArray[np.int16]:
    """Return 8 strokes of up to 40 pixels for each class, along the middle of its regions."""
    from skimage.morphology import skeletonize

    painted = np.full(label_map.shape, VOID, np.int16)
    for label in np.setdiff1d(label_map, [VOID]):
        middle = np.argwhere(skeletonize(label_map == label))
        free = set(map(tuple, middle.tolist()))
        for row, column in rng.choice(middle, STROKES_PER_CLASS).tolist():
            for _ in range(STROKE_LENGTH):
                painted[row, column] = label
                free.discard((row, column))
                around = [(row + down - 1, column + right - 1) for down, right in np.ndindex(3, 3)]
                onward = [pixel for pixel in around if pixel in free]
                if not onward:
                    break
                row, column = onward[rng.integers(len(onward))]
    return painted


def sparse_labels(
    label_map: NDArray[Any], fraction: float, rng: np.random.Generator
) -> np.ma.MaskedArray:
    """Mask all but ``fraction`` of the pixels, chosen at random."""
    hidden = np.ones(label_map.shape, dtype=bool)
    hidden.flat[rng.choice(hidden.size, round(fraction * hidden.size), replace=False)] = False
    return np.ma.masked_array(label_map, hidden, copy=True)


def _pictures(folder: Path, mode: str | None = None) -> list[NDArray[np.uint8]]:
    opened = map(Image.open, sorted(folder.iterdir()))
    return [np.asarray(picture.convert(mode) if mode else picture) for picture in opened]


def _divided(X: list[Any], y: list[Any], tests: Any) -> Split:
    train, test = np.flatnonzero(np.logical_not(tests)), np.flatnonzero(tests)
    return [X[i] for i in train], [y[i] for i in train], [X[i] for i in test], [y[i] for i in test]


def _listed(images: Any, listing: Path) -> list[int]:
    """Return the indices of the images that a text file names."""
    places = {path.stem: index for index, path in enumerate(images.paths)}
    return [places[Path(line).stem] for line in listing.read_text().split()]
