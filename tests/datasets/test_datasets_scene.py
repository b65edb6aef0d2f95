"""``load_scene``: bands, and labels from vector files."""

import pickle
import sys

import dask.array as da
import numpy as np
import pytest
import rasterio
import rasterio.warp
import shapely
from _writing import (
    COLLAR,
    CRS,
    LABELS,
    PHOTO,
    on_map,
    save,
    save_features,
    save_raster,
    save_vectors,
)
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from PIL import Image
from shapely import box

from sklearn_dtf import DecisionTreeField
from sklearn_dtf.datasets import _annotation_files, _reading, load_scene, save_labels

pytestmark = pytest.mark.filterwarnings("error::UserWarning")

BANDS = np.where(COLLAR[..., None], -9999, PHOTO + np.arange(48)[:, None]).astype(np.int16)
BOXES = [box(2, 2, 12, 20), box(20, 10, 30, 30)]
NAMES = ["forêt", "water"]
EXPECTED = np.full(LABELS.shape, "", "U5")
EXPECTED[2:20, 2:12], EXPECTED[10:30, 20:30] = NAMES
ON_DATA = np.where(COLLAR, "", EXPECTED)


@pytest.fixture
def scene(tmp_path):
    return save_raster(tmp_path / "scene.tif", BANDS, nodata=-9999)


@pytest.fixture
def by_window(monkeypatch):
    monkeypatch.setattr(_reading, "MOST_PIXELS_IN_MEMORY", 100)
    monkeypatch.setattr(_reading, "CHUNK_PIXELS", 400)
    monkeypatch.setattr(_annotation_files, "BLOCK_SIDE", 20)


def in_system(shapes, crs):
    def move(points):
        return np.column_stack(rasterio.warp.transform(CRS, crs, *points.T))

    return shapely.transform(on_map(shapes), move)


def test_band_files_give_what_their_stack_gives(tmp_path, scene):
    files = [
        save_raster(tmp_path / f"B{name}.tif", BANDS[..., band], nodata=-9999)
        for band, name in enumerate([2, 9, 10])
    ]
    for bands in (scene, files, tmp_path / "B*.tif"):
        (image,), y = load_scene(bands)
        assert y is None
        assert_array_equal(image.data, BANDS, strict=True)
        assert_array_equal(image.mask, BANDS == -9999)


def test_a_zero_that_one_band_file_calls_no_data_is_named(tmp_path):
    files = [save_raster(tmp_path / f"{n}.tif", LABELS + np.uint8(n), nodata=0) for n in (0, 1)]
    with pytest.warns(UserWarning, match="only some of the band files"):
        assert_array_equal(load_scene(files)[0][0].mask.all(axis=-1), LABELS == 0)


@pytest.mark.parametrize(
    ("pixels", "place"),
    [
        (LABELS[:16:2, ::2], {"transform": rasterio.Affine(20, 0, 500_000, 0, -20, 4_000_000)}),
        (LABELS, {"transform": rasterio.Affine(10, 0, 500_005, 0, -10, 4_000_000)}),
        (LABELS, {"crs": "EPSG:32634"}),
    ],
)
def test_bands_on_different_grids_are_named(tmp_path, scene, pixels, place):
    with pytest.raises(ValueError, match=r"different grids.*scene.tif.*odd.tif.*resample"):
        load_scene([scene, save_raster(tmp_path / "odd.tif", pixels, **place)])


@pytest.mark.parametrize("crs", [CRS, "EPSG:4326", "EPSG:3857"])
@pytest.mark.parametrize("name", ["a.shp", "a.gpkg", "a.geojson"])
def test_any_format_and_coordinate_system(tmp_path, scene, name, crs):
    path = save_vectors(tmp_path / name, in_system(BOXES, crs), crs, id=[7, 8], Class=NAMES)
    assert_array_equal(load_scene(scene, path)[1][0].filled(""), ON_DATA)
    numbers = load_scene(scene, path, column="id")[1][0]
    assert (numbers.dtype, np.unique(numbers.compressed()).tolist()) == (np.uint8, [7, 8])


def test_points_lines_and_holes(tmp_path, scene):
    ring = box(30, 10, 40, 20).difference(box(32, 12, 38, 18))
    shapes = [shapely.Point(5.9, 7.1), shapely.LineString([(1.5, 25.5), (9.5, 25.5)]), ring]
    path = save_vectors(tmp_path / "a.gpkg", on_map(shapes), code=[0, 300, -1])
    expected = np.full(LABELS.shape, 9)
    expected[7, 5], expected[25, 1:10], expected[10:20, 30:40] = 0, 300, -1
    expected[12:18, 32:38] = 9
    assert_array_equal(load_scene(scene, path)[1][0].filled(9), expected)


@pytest.mark.parametrize("bare", [False, True])
def test_qupath_annotations_are_in_pixels(tmp_path, scene, bare):
    properties = [
        {"objectType": "annotation", "classification": {"name": name, "color": [200, 0, 0]}}
        for name in NAMES
    ]
    path = save_features(tmp_path / "a.geojson", BOXES, properties, bare)
    slide = save(tmp_path / "a.ome.tif", np.moveaxis(BANDS, -1, 0), metadata={"axes": "CYX"})
    (image,), (labels,) = load_scene(slide, path)
    assert_array_equal(image, BANDS)
    assert_array_equal(labels.filled(""), EXPECTED)
    assert_array_equal(load_scene(scene, path)[1][0].filled(""), ON_DATA)


def test_map_coordinates_without_a_system_take_that_of_the_scene(tmp_path, scene):
    path = save_features(tmp_path / "a.geojson", on_map(BOXES), [{"kind": n} for n in NAMES])
    with pytest.warns(UserWarning, match="names no coordinate system"):
        assert_array_equal(load_scene(scene, path)[1][0].filled(""), ON_DATA)


@pytest.mark.parametrize(
    ("shape", "name", "message"),
    [
        (box(100, 0, 110, 10), "far", r"rows 2\) .* outside the scene.*'far'"),
        (box(35, 10, 40, 20), None, r"rows 2\) .* no class"),
        (box(35, 0, 40, 3), "collar", r"\['collar'\] .* label no pixel"),
    ],
)
def test_features_that_label_nothing_are_named(tmp_path, scene, shape, name, message):
    path = save_vectors(tmp_path / "a.gpkg", on_map([*BOXES, shape]), kind=[*NAMES, name])
    with pytest.warns(UserWarning, match=message):
        assert_array_equal(load_scene(scene, path)[1][0].filled(""), ON_DATA)


def test_only_different_classes_conflict_where_they_overlap(tmp_path, scene):
    shapes = on_map([*BOXES, box(4, 6, 8, 10), box(22, 12, 24, 15)])
    path = save_vectors(tmp_path / "a.gpkg", shapes, kind=[*NAMES, "forêt", "forêt"])
    expected = ON_DATA.copy()
    expected[12:15, 22:24] = ""
    with pytest.warns(UserWarning, match="overlap: 'forêt' and 'water' in 6 pixel"):
        assert_array_equal(load_scene(scene, path)[1][0].filled(""), expected)


@pytest.mark.parametrize("far", [box(2, 2, 12, 20), box(-170, 80, -160, 95)])
def test_polygons_of_another_place_are_refused(tmp_path, scene, far):
    path = save_features(tmp_path / "a.geojson", [far], [{"kind": "a"}])
    with pytest.raises(ValueError, match=r"outside the scene.*coordinate system"):
        load_scene(scene, path)


def test_the_column_and_the_layer_are_asked_for(tmp_path, scene):
    path = save_vectors(tmp_path / "a.gpkg", on_map(BOXES), layer="old", kind=NAMES, area=[0.5, 2])
    for column, message in [(None, "column="), ("Kind", "column="), ("area", "whole numbers")]:
        with pytest.raises(ValueError, match=message):
            load_scene(scene, path, column=column)
    save_vectors(path, on_map(BOXES), layer="new", kind=NAMES[::-1])
    with pytest.raises(ValueError, match=r"\['old', 'new'\].*layer="):
        load_scene(scene, path)
    assert load_scene(scene, path, layer="new")[1][0][10, 5] == "water"


def test_missing_and_damaged_files_and_libraries_are_named(tmp_path, scene, monkeypatch):
    with pytest.raises(FileNotFoundError, match=r"a\.shp"):
        load_scene(scene, tmp_path / "a.shp")
    with pytest.raises(ValueError, match=r"Could not read .*a.gpkg"):
        load_scene(scene, save(tmp_path / "a.gpkg", b"no database"))
    monkeypatch.setitem(sys.modules, "pyogrio", None)
    with pytest.raises(ImportError, match='extra "geo"'):
        load_scene(scene, tmp_path / "a.gpkg")


@settings(
    max_examples=25, deadline=None, suppress_health_check=[HealthCheck.function_scoped_fixture]
)
@given(rows=st.slices(32) | st.integers(0, 31), columns=st.slices(48))
def test_any_window_of_a_large_scene(tmp_path, scene, by_window, rows, columns):
    path = save_vectors(tmp_path / "a.geojson", on_map(BOXES), kind=NAMES)
    (image,), (labels,) = pickle.loads(pickle.dumps(load_scene(scene, path)))
    assert_array_equal(
        np.ma.filled(image[rows, columns].compute(), 0), BANDS.clip(0)[rows, columns]
    )
    assert_array_equal(np.ma.filled(labels[rows, columns].compute(), ""), ON_DATA[rows, columns])


def test_the_pages_of_a_large_slide_are_its_channels(tmp_path, by_window):
    slide = save(tmp_path / "a.ome.tif", np.moveaxis(PHOTO, -1, 0), metadata={"axes": "CYX"})
    assert_array_equal(load_scene(slide)[0][0].compute(), PHOTO)


def test_a_large_scene_goes_from_file_to_file(tmp_path, scene, by_window):
    X, y = load_scene(scene, save_vectors(tmp_path / "a.gpkg", on_map(BOXES), kind=NAMES))
    field = DecisionTreeField(8, offsets=[], random_state=0).fit(X, y)
    labels = field.predict(X)[0]
    assert isinstance(labels, da.Array)
    save_labels(tmp_path / "map.tif", labels, like=scene, classes=field.classes_)
    expected = field.predict([X[0].compute()])[0] == "water"
    with rasterio.open(tmp_path / "map.tif") as file:
        assert_array_equal(file.read(1), np.where(COLLAR, 255, expected.data))


def turned():
    exif = Image.Exif()
    exif[274] = 6
    return exif


@pytest.mark.parametrize(
    ("name", "content", "options"),
    [
        ("a.tif", LABELS, {"imagej": True, "colormap": np.tile(np.arange(256), (3, 1)) << 8}),
        ("a.tif", LABELS, {"photometric": "miniswhite"}),
        ("a.tif", Image.fromarray(PHOTO).convert("CMYK"), {}),
        ("a.tif", Image.fromarray(PHOTO), {"exif": turned()}),
        ("a.jpg", PHOTO, {"exif": turned()}),
        ("a.npy", PHOTO, {}),
    ],
)
def test_the_size_of_a_file_does_not_change_how_it_is_read(
    tmp_path, request, name, content, options
):
    path = save(tmp_path / name, content, **options)
    small = load_scene(path)[0][0]
    request.getfixturevalue("by_window")
    assert_array_equal(load_scene(path)[0][0].compute(), small, strict=True)


def test_a_pattern_takes_any_format_that_it_names(tmp_path):
    for band in range(3):
        save_raster(tmp_path / f"B{band}.img", PHOTO[..., band], driver="HFA")
    assert_array_equal(load_scene(tmp_path / "B*.img")[0][0], PHOTO)
    with pytest.raises(ValueError, match=r"a folder\. Give a pattern"):
        load_scene(tmp_path)


def test_shapes_from_a_gis_on_an_image_without_a_place(tmp_path):
    image = save(tmp_path / "a.png", PHOTO)
    below = shapely.transform(BOXES, lambda points: points * (1, -1))
    drawn = save_vectors(tmp_path / "a.shp", below, "EPSG:4326", name=NAMES)
    assert_array_equal(load_scene(image, drawn)[1][0].filled(""), EXPECTED)
    degrees = shapely.points([(15.9, 20.1), (16.1, 20.2)])
    with pytest.raises(ValueError, match="no georeferencing"):
        load_scene(image, save_vectors(tmp_path / "b.gpkg", degrees, "EPSG:4326", name=NAMES))


@pytest.mark.parametrize("mark", ["objectType", "object_type", "isLocked"])
def test_any_version_of_qupath_is_known_by_a_column_that_is_no_class(tmp_path, scene, mark):
    properties = [{mark: "annotation", "classification": {"name": name}} for name in NAMES]
    drawn = save_features(tmp_path / "a.geojson", BOXES, properties)
    assert_array_equal(load_scene(scene, drawn)[1][0].filled(""), ON_DATA)
    with pytest.raises(ValueError, match="no column that could hold the class"):
        load_scene(scene, save_features(drawn, BOXES, [{mark: "annotation"}] * 2))


def test_files_that_hold_no_shapes_are_named(tmp_path, scene):
    with pytest.raises(ValueError, match="labels in a raster are read by load_folder"):
        load_scene(scene, scene)
    with pytest.raises(ValueError, match="a table, but no shapes"):
        load_scene(scene, save(tmp_path / "a.csv", b"x,y,class\n1,2,a\n"))


def test_spellings_of_one_name_are_joined_or_named(tmp_path, scene):
    shapes = on_map(BOXES)
    drawn = save_vectors(tmp_path / "a.gpkg", shapes, name=["forêt", "fore\u0302t "])
    assert set(load_scene(scene, drawn)[1][0].compressed()) == {"forêt"}
    with pytest.warns(UserWarning, match=r"\['Water', 'water'\].*upper and lower case"):
        load_scene(scene, save_vectors(tmp_path / "b.gpkg", shapes, name=["water", "Water"]))


def test_a_feature_that_gdal_would_pass_over_is_read(tmp_path, scene):
    properties = [{"class": name, "objectType": "annotation"} for name in NAMES]
    drawn = save_features(tmp_path / "a.geojson", BOXES, properties)
    drawn.write_text(drawn.read_text().replace('"Feature"', '"Shape"', 1))
    assert_array_equal(load_scene(scene, drawn)[1][0].filled(""), ON_DATA)
