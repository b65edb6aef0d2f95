"""A scene from file to file: memory and time, beside the same model on arrays in memory.

python benchmarks/files.py [--side 10000] [--folder FOLDER]
"""

import argparse
import tempfile
import time
from pathlib import Path

import numpy as np
import pyogrio.raw
import rasterio
import shapely
from _measuring import in_own_process, peak_gigabytes
from scipy import ndimage

from sklearn_dtf import DecisionTreeField
from sklearn_dtf.datasets import load_scene, make_shapes, save_labels

TILE, COLLAR = 500, 40
NAMES = np.array(["ground", "box", "disc", "spot"], object)


def write_scene(folder: Path, side: int) -> np.ndarray:
    """Write one generated tile over and over, a file for each band; return the tile's labels."""
    (image,), (truth,) = make_shapes(1, shape=(TILE, TILE), random_state=0)
    place = {"crs": "EPSG:32633", "transform": rasterio.Affine(10, 0, 500_000, 0, -10, 4_000_000)}
    for band in range(3):
        strip = np.tile(1 + 40 * image[..., band].astype(np.uint16), side // TILE)
        strip[:, :COLLAR] = 0
        options = {"dtype": strip.dtype, "nodata": 0, "tiled": True, **place}
        with rasterio.open(folder / f"B{band}.tif", "w", "GTiff", side, side, 1, **options) as file:
            for top in range(0, side, TILE):
                file.write(strip, 1, window=((top, top + TILE), (0, side)))
    rng, boxes, names = np.random.default_rng(0), [], []
    for label, name in enumerate(NAMES):
        inside = np.argwhere(ndimage.binary_erosion(truth == label, np.ones((5, 5))))
        for row, column in rng.choice(inside, 10) + TILE * rng.integers(
            1, side // TILE, size=(10, 2)
        ):
            x, y = 500_005 + 10 * column, 3_999_995 - 10 * row
            boxes.append(shapely.box(x - 25, y - 25, x + 25, y + 25))
            names.append(name)
    pyogrio.raw.write(
        folder / "training.gpkg", shapely.to_wkb(boxes), [np.array(names, object)], ["class"],
        geometry_type="Polygon", crs=place["crs"],
    )  # fmt: skip
    return truth


def map_scene(folder: Path) -> dict[str, float]:
    start = time.process_time()
    X, y = load_scene(folder / "B*.tif", folder / "training.gpkg")
    loaded = time.process_time()
    field = DecisionTreeField(n_estimators=8, offsets=[], stride=4, random_state=0).fit(X, y)
    fitted = time.process_time()
    labels = field.predict(X)[0]
    save_labels(folder / "map.tif", labels, like=folder / "B0.tif", classes=field.classes_)
    saved, peak = time.process_time(), peak_gigabytes()
    part = X[0][:3000, :3000]
    part = part.compute() if hasattr(part, "compute") else part
    before = time.process_time()
    field.predict([part])
    in_memory = (time.process_time() - before) * labels.size / part[..., 0].size
    return {
        "load_scene, s": loaded - start,
        "fit, s": fitted - loaded,
        "predict and save_labels, s": saved - fitted,
        "the same over predict in memory": (saved - fitted) / in_memory,
        "peak memory, GB": peak,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--side", type=int, default=10_000, help=f"a multiple of {TILE}")
    parser.add_argument("--folder", help="where to keep the files meanwhile")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory(dir=arguments.folder) as name:
        folder, side = Path(name), arguments.side
        truth = write_scene(folder, side)
        for what, value in in_own_process(map_scene, folder).items():
            print(f"{what}: {value:.2f}")
        with rasterio.open(folder / "map.tif") as file:
            names = np.array([file.tags(1)[f"CLASS_{n}"] for n in range(len(NAMES))])
            corner = file.read(1, window=((side - TILE, side),) * 2)
        print(f"accuracy in the last tile: {(names[corner] == NAMES[truth]).mean():.3f}")


if __name__ == "__main__":
    main()
