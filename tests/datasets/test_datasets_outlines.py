"""``save_labels``: the classes' colours, and outlines."""

import json

import numpy as np
import pyogrio
import pytest
import rasterio
import shapely
import tifffile
from _writing import CRS, LABELS, PHOTO, save, save_raster
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from numpy.testing import assert_array_equal
from PIL import Image

from sklearn_dtf.datasets import load_scene, save_labels
from sklearn_dtf.datasets._label_files import read_labels

pytestmark = pytest.mark.filterwarnings("error::UserWarning")

NAMES = ["007", "=forêt", '{"name": "水田"}']
COLORS = [(200, 0, 0), (0, 128, 255), (1, 2, 3)]


@pytest.mark.parametrize("is_placed", [False, True])
@pytest.mark.parametrize("name", ["a.geojson", "a.gpkg"])
@pytest.mark.parametrize("classes", [NAMES, [-1, 0, 300]])
@settings(max_examples=5, deadline=None, derandomize=True)
@given(codes=arrays(np.int8, (7, 9), elements=st.integers(-1, 2), fill=st.nothing()))
def test_outlines_are_valid_and_give_the_labels_back(
    tmp_path_factory, is_placed, name, classes, codes
):
    folder = tmp_path_factory.mktemp("outlines")
    like = (save_raster if is_placed else save)(folder / "image.tif", PHOTO[:7, :9])
    labels = np.ma.masked_array(np.array(classes)[codes], codes < 0)
    save_labels(folder / name, labels, like=like, classes=classes, colors=COLORS)
    found = read_labels(folder / name, like)
    assert found.values.tolist() == labels.tolist()
    assert found.colors == {classes[n]: COLORS[n] for n in set(codes[codes >= 0].tolist())}
    assert shapely.is_valid(shapely.from_wkb(pyogrio.raw.read(folder / name, columns=[])[2])).all()


def test_geojson_in_pixels_has_the_objects_of_qupath(tmp_path):
    labels = np.ma.masked_not_equal(LABELS, 1)
    save_labels(tmp_path / "a.geojson", labels, classes={1: "Tumor"}, colors={1: "#c80000"})
    (feature,) = json.loads((tmp_path / "a.geojson").read_bytes())["features"]
    assert feature["properties"]["objectType"] == "annotation"
    assert feature["properties"]["classification"] == {"name": "Tumor", "color": [200, 0, 0]}
    assert shapely.geometry.shape(feature["geometry"]).equals(shapely.box(16, 0, 32, 32))


def test_geojson_of_a_map_is_in_degrees_and_a_geopackage_in_its_system(tmp_path):
    scene = save_raster(tmp_path / "scene.tif", PHOTO)
    for name, crs, west in [("a.geojson", "EPSG:4326", 15), ("a.gpkg", CRS, 500_000)]:
        save_labels(tmp_path / name, LABELS, like=scene)
        info = pyogrio.read_info(tmp_path / name, force_total_bounds=True)
        assert (info["crs"], info["features"]) == (crs, 3)
        assert info["total_bounds"][0] == pytest.approx(west)


@pytest.mark.parametrize("name", ["a.geojson", "a.gpkg"])
def test_outlines_of_nothing_and_of_a_volume(tmp_path, name):
    image = save(tmp_path / "a.png", PHOTO)
    save_labels(tmp_path / name, np.ma.masked_array(LABELS, True))
    assert load_scene(image, tmp_path / name)[1][0].count() == 0
    with pytest.raises(ValueError, match="one image of whole labels"):
        save_labels(tmp_path / name, np.stack([LABELS] * 2))


@pytest.mark.parametrize("name", ["a.png", "a.tif", "a.ome.tif", "map.tif", "a.nii.gz"])
def test_a_mask_keeps_names_and_colours(tmp_path, name):
    like = save_raster(tmp_path / "scene.tif", PHOTO) if name == "map.tif" else None
    colors = dict(zip(NAMES, COLORS, strict=True))
    save_labels(tmp_path / name, np.array(NAMES)[LABELS], like=like, classes=NAMES, colors=colors)
    found = read_labels(tmp_path / name)
    assert_array_equal(found.values, LABELS)
    assert (found.names, found.colors) == (dict(enumerate(NAMES)), dict(enumerate(COLORS)))


def test_other_programs_show_the_colours(tmp_path):
    scene, shown = save_raster(tmp_path / "scene.tif", PHOTO), np.uint8(COLORS)
    for name, like in [("a.png", None), ("a.tif", None), ("map.tif", scene)]:
        save_labels(tmp_path / name, LABELS + 1, like=like, classes=[1, 2, 3], colors=shown / 255)
    with Image.open(tmp_path / "a.png") as image:
        assert_array_equal(image.convert("RGB"), shown[LABELS])
    with tifffile.TiffFile(tmp_path / "a.tif") as file:
        assert_array_equal(file.pages.first.colormap.T[1:4] >> 8, shown)
    with rasterio.open(tmp_path / "map.tif") as file:
        assert [file.colormap(1)[n][:3] for n in (1, 2, 3)] == COLORS


@pytest.mark.parametrize(
    ("colors", "message"),
    [(COLORS[:2], "2 colours for 3"), ({0: (300, 0, 0)}, "no colour"), ({"a": "red"}, "names")],
)
def test_bad_colours_are_named(tmp_path, colors, message):
    with pytest.raises(ValueError, match=message):
        save_labels(tmp_path / "a.png", LABELS, classes=[0, 1, 2], colors=colors)
    assert not list(tmp_path.iterdir())
