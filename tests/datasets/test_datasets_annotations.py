"""The files of labelme, QuPath and Labkit as labels, and classes through every vector format."""

import base64
import gzip
import io
import json
import tracemalloc

import numpy as np
import pytest
import shapely
from _writing import LABELS, PHOTO, on_map, save, save_features, save_raster, save_vectors
from numpy.testing import assert_array_equal
from PIL import Image
from shapely import box

from sklearn_dtf import DecisionTreeField
from sklearn_dtf.datasets import load_folder, load_scene
from sklearn_dtf.datasets._label_files import read_labels

pytestmark = pytest.mark.filterwarnings("error::UserWarning")

BOXES = {"forêt": (2, 3, 12, 20), "水田": (20, 10, 30, 30)}
COLORS = {"forêt": (0, 200, 50), "水田": (10, 20, 250)}
EXPECTED = np.full(LABELS.shape, "", object)
EXPECTED[3:20, 2:12], EXPECTED[10:30, 20:30] = BOXES


def labelme(*shapes, size=LABELS.shape):
    keys = ("label", "shape_type", "points", "mask")
    shapes = [
        dict(zip(keys, own, strict=False)) | {"group_id": None, "flags": {}} for own in shapes
    ]
    content = {"version": "5.4.1", "flags": {}, "shapes": shapes, "imagePath": "..\\images\\a.png"}
    return content | {"imageData": None, "imageHeight": size[0], "imageWidth": size[1]}


def qupath(name, shape, **plane):
    geometry = shape.__geo_interface__ | ({"plane": {"c": -1, "z": 0, "t": 0} | plane})
    classification = {"name": name, "color": COLORS.get(name)}
    properties = {"objectType": "annotation", "classification": classification}
    return {"type": "Feature", "geometry": geometry, "properties": properties}


def labkit(labels):
    """Return the content of a file for an array with x last, in which "" is unpainted."""
    interval = {"min": [0] * labels.ndim, "max": [n - 1 for n in labels.shape[::-1]]}
    return {
        "interval": interval | {"n": labels.ndim},
        "labels": {name: np.argwhere(labels == name)[:, ::-1].tolist() for name in [*BOXES, "new"]},
        "colors": {name: "#" + bytes(own).hex().upper() for name, own in COLORS.items()},
    }


CONTENTS = {
    "a.json": labelme(*[(n, "rectangle", [own[2:], own[:2]]) for n, own in BOXES.items()]),
    "a.geojson": {
        "type": "FeatureCollection",
        "features": [qupath(name, box(*own)) for name, own in BOXES.items()],
    },
    "a.png.labeling": labkit(EXPECTED),
}


def save_json(path, content, encoding="utf-8", newline="\n"):
    text = json.dumps(content, indent=1, ensure_ascii=False).replace("\n", newline)
    return save(path, text.encode(encoding))


@pytest.fixture
def photo(tmp_path):
    return save(tmp_path / "a.png", PHOTO)


@pytest.mark.parametrize("name", CONTENTS)
@pytest.mark.parametrize(
    "saved", [("utf-8", "\n"), ("utf-8-sig", "\r\n"), ("utf-16", "\r\n")], ids=str
)
def test_annotations_are_labels_however_the_text_was_saved(tmp_path, photo, name, saved):
    path = save_json(tmp_path / name, CONTENTS[name], *saved)
    for labels in (load_scene(photo, path)[1][0], load_folder(tmp_path, tmp_path)[1][0]):
        assert_array_equal(labels.filled(""), EXPECTED, strict=True)


def test_text_in_a_code_page_is_refused_with_the_remedy(tmp_path, photo):
    content = labelme(("forêt", "point", [[3, 3]]))
    with pytest.raises(ValueError, match=r"a.json.*encoding.*Save it as UTF-8"):
        load_scene(photo, save_json(tmp_path / "a.json", content, "cp1252"))


@pytest.mark.parametrize("name", ["a.geojson", "a.png.labeling"])
def test_colours_are_kept(tmp_path, photo, name):
    assert read_labels(save_json(tmp_path / name, CONTENTS[name]), photo).colors == COLORS


def test_colours_and_derived_classes_of_older_and_newer_qupath(tmp_path, photo):
    classes = [{"name": "Tumor", "colorRGB": -3670016}, {"names": ["Tumor", "Positive"]}]
    properties = [{"isLocked": False, "classification": own} for own in classes]
    path = save_features(tmp_path / "a.json", [box(0, 0, 2, 2), box(4, 4, 6, 6)], properties, True)
    found = read_labels(path, photo)
    assert set(found.values.compressed()) == {"Tumor", "Tumor: Positive"}
    assert found.colors == {"Tumor": (200, 0, 0)}


def test_an_object_of_qupath_within_another_keeps_its_class(tmp_path, photo):
    inner = [qupath(name, box(*own)) for name, own in BOXES.items()]
    features = [inner[0], qupath("tissue", box(2, 0, 40, 32)), inner[1]]
    save(tmp_path / "a.geojson.gz", gzip.compress(json.dumps(features).encode()))
    expected = EXPECTED.copy()
    expected[:, 2:40][expected[:, 2:40] == ""] = "tissue"
    assert_array_equal(load_folder(tmp_path, tmp_path)[1][0].filled(""), expected)


def test_labkit_on_a_nifti_of_one_slice(tmp_path):
    scan = save(tmp_path / "a.nii", LABELS.T[..., None])
    labels = load_folder(scan, save_json(tmp_path / "a.labeling", labkit(EXPECTED)))[1][0]
    assert_array_equal(labels.filled(""), EXPECTED.T[..., None])


def test_a_folder_of_annotations_trains_a_model(tmp_path):
    for name in "abc":
        save(tmp_path / f"images/{name}.png", PHOTO)
    save_json(tmp_path / "drawn/a.json", CONTENTS["a.json"])
    save_json(tmp_path / "drawn/b.png.geojson", CONTENTS["a.geojson"])
    save_json(tmp_path / "drawn/c.json", labelme())
    X, y = load_folder(tmp_path / "images", tmp_path / "drawn")
    assert y[2].count() == 0
    model = DecisionTreeField(4, offsets=[], random_state=0).fit(X, y)
    assert model.classes_.tolist() == list(BOXES)
    assert model.score(X, y) > 0.99


def test_each_shape_of_labelme_and_later_ones_on_top(tmp_path, photo):
    stamp = io.BytesIO()
    Image.fromarray(np.eye(3, dtype=bool)).save(stamp, "PNG")
    content = labelme(
        ("ground", "polygon", [[0, 0], [48, 0], [48, 32], [0, 32]]),
        ("__ignore__", "rectangle", [[40, 0], [48, 4]]),
        ("disc", "circle", [[10, 10], [13, 14]]),
        ("dot", "point", [[30.7, 2.2]]),
        ("wire", "linestrip", [[20.5, 25.5], [25.5, 25.5], [25.5, 28.5]]),
        ("stamp", "mask", [[40, 20], [42, 22]], base64.b64encode(stamp.getvalue()).decode()),
    )
    expected = np.full(LABELS.shape, "ground", object)
    expected[np.hypot(*(np.indices(LABELS.shape) - 9.5)) < 5] = "disc"
    expected[:4, 40:], expected[2, 30], expected[[20, 21, 22], [40, 41, 42]] = "", "dot", "stamp"
    expected[25, 20:26] = expected[25:29, 25] = "wire"
    labels = load_scene(photo, save_json(tmp_path / "a.json", content))[1][0]
    assert_array_equal(labels.filled(""), expected)


@pytest.mark.parametrize("name", ["a.json", "a.png.labeling"])
def test_annotations_of_an_image_that_was_resized_since_are_refused(tmp_path, name):
    with pytest.raises(ValueError, match="16 by 24 pixels"):
        load_scene(
            save(tmp_path / "a.png", PHOTO[::2, ::2]), save_json(tmp_path / name, CONTENTS[name])
        )


@pytest.mark.parametrize("axis", "ZT")
def test_annotations_on_a_stack_land_on_their_plane(tmp_path, axis):
    stack = np.zeros((5, *LABELS.shape), np.uint8)
    save(tmp_path / "a.tif", stack, imagej=True, metadata={"axes": f"{axis}YX"})
    expected = np.full(stack.shape, "", object)
    expected[3] = EXPECTED
    features = [qupath(name, box(*own), **{axis.lower(): 3}) for name, own in BOXES.items()]
    for name, content in [("a.geojson", features), ("a.tif.labeling", labkit(expected))]:
        labels = load_folder(tmp_path / "a.tif", save_json(tmp_path / name, content))[1][0]
        assert_array_equal(labels.filled(""), expected)


@pytest.mark.parametrize(
    ("name", "content", "advice"),
    [
        ("a.seg.nrrd", b"NRRD0004\n", "NIfTI"),
        ("a.mha", b"ObjectType = Image\n", "NIfTI"),
        ("a.roi", b"Iout", "fill them into a mask"),
        ("a.qpdata", b"\xac\xed", "GeoJSON"),
        ("a.json", b'{"images": [], "annotations": []}', "COCO.*PNG masks"),
        ("a.xml", b"<annotations/>", "CVAT.*PNG masks"),
    ],
)
def test_a_format_that_is_not_read_is_named(tmp_path, photo, name, content, advice):
    path = save(tmp_path / "masks" / name, content)
    for masks in (path, path.parent):
        with pytest.raises(ValueError, match=advice):
            load_folder(photo, masks)[1][0]


@pytest.mark.parametrize("ending", ["shp", "gpkg", "geojson", "geojsonl", "fgb", "gml", "sqlite"])
@pytest.mark.parametrize(
    "classes",
    [
        [1, 2, 10],
        [-1, 0, 70_000],
        [1.0, 2.0, 10.0],
        ["1", "02", "1e3"],
        ["2019-06-01", "2021-06-01", "2022-01-31"],
        ["12:30:00", "13:00:00", "14:15:00"],
        ["{unknown}", "[old]", 'a "b", c'],
        ["NA", "null", "None"],
        ["True", "=1+1", "水田"],
    ],
    ids=str,
)
def test_names_stay_text_and_numbers_stay_numbers(tmp_path, ending, classes):
    shapes = on_map([box(n, 0, n + 1, 1) for n in range(3)])
    path = save_vectors(tmp_path / f"a.{ending}", shapes, **{"class": classes})
    scene = save_raster(tmp_path / "scene.tif", PHOTO)
    found = load_scene(scene, path)[1][0][0, :3].tolist()
    assert found == classes
    assert {type(label) for label in found} == {str if isinstance(classes[0], str) else int}


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["1", "2", "10"], [1, 2, 10]),
        (["1.0", " 2.0", "-3.0"], [1, 2, -3]),
        (["1E+00", '"2,0"', "1.0E+01"], [1, 2, 10]),
        (["3.1", "3.10", "4"], ["3.1", "3.10", "4"]),
        (["01", "02", "10"], ["01", "02", "10"]),
        (["NA", "forêt ", "3"], ["NA", "forêt", "3"]),
    ],
)
@pytest.mark.parametrize(
    ("gap", "newline", "encoding", "end"),
    [(",", "\n", "utf-8", ""), (";", "\r\n", "utf-8-sig", ""), ("\t", "\r\n", "utf-8", "\t\r\n")],
)
def test_a_table_of_shapes_as_spreadsheets_save_it(
    tmp_path, photo, cells, expected, gap, newline, encoding, end
):
    rows = [
        f"WKT{gap}class",
        *(f'"POINT ({5 * n}.5 .5)"{gap}{own}' for n, own in enumerate(cells)),
    ]
    path = save(tmp_path / "a.csv", (newline.join(rows) + newline + end).encode(encoding))
    assert load_scene(photo, path)[1][0][0, :15:5].tolist() == expected


def test_a_word_among_class_numbers_and_an_unknown_shape_are_named(tmp_path, photo):
    rows = b"WKT,class\nPOINT (1 1),1\nPOINT (9 9),#N/A\nPOINT (5 5),2\n"
    with pytest.raises(ValueError, match="holds numbers, but also '#N/A' in feature 1"):
        load_scene(photo, save(tmp_path / "a.csv", rows))
    with pytest.raises(ValueError, match="unknown type 'cuboid'"):
        load_scene(photo, save_json(tmp_path / "a.json", labelme(("a", "cuboid", [[1, 1]] * 2))))


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
def test_a_shapefile_is_utf8_unless_it_says_otherwise(tmp_path, encoding):
    scene, shapes = save_raster(tmp_path / "scene.tif", PHOTO), on_map([box(0, 0, 1, 1)])
    path = save_vectors(tmp_path / "a.shp", shapes, encoding=encoding, name=["forêt"])
    assert load_scene(scene, path)[1][0][0, 0] == "forêt"
    path.with_suffix(".cpg").unlink()
    if encoding == "utf-8":
        assert load_scene(scene, path)[1][0][0, 0] == "forêt"
    else:
        with pytest.raises(ValueError, match=r"\.cpg"):
            load_scene(scene, path)


def test_shapes_thinner_than_a_pixel_label_those_that_they_lie_in(tmp_path):
    huts = shapely.MultiPolygon([box(n + 0.1, 2.1, n + 0.4, 2.4) for n in (3, 7)])
    shapes = on_map([huts, box(10.1, 5.6, 19.9, 5.9), box(4.6, 8.6, 5.3, 9.3)])
    path = save_vectors(tmp_path / "a.gpkg", shapes, name=["hut", "ditch", "well"])
    labels = load_scene(save_raster(tmp_path / "scene.tif", PHOTO), path)[1][0].filled("")
    assert np.argwhere(labels == "hut").tolist() == [[2, 3], [2, 7]]
    assert np.argwhere(labels == "ditch").tolist() == [[5, n] for n in range(10, 20)]
    assert np.argwhere(labels == "well").tolist() == [[8, 4]]


@pytest.mark.parametrize("lists_classes", [False, True])
def test_long_names_take_no_more_memory_from_file_to_prediction(tmp_path, lists_classes):
    image = save(tmp_path / "a.png", np.tile(PHOTO, (6, 4, 1)))
    shapes, peaks = [box(*own) for own in BOXES.values()], []
    for length in (1, 1, 400):  # The first run imports.
        names = [name * length for name in BOXES]
        path = save_features(tmp_path / "a.geojson", shapes, [{"class": own} for own in names])
        model = DecisionTreeField(2, offsets=[], classes=names if lists_classes else None)
        tracemalloc.start()
        X, y = load_scene(image, path)
        labels = model.set_params(random_state=0).fit(X, y).predict(X)[0]
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert labels.dtype == object
    assert peaks[2] < 1.2 * peaks[1]
