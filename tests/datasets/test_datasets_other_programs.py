"""Labels lie on their image, and mean the same, in ITK, ImageJ, QuPath, Labkit and labelme."""

import base64
import io
import json
import zipfile

import nibabel
import numpy as np
import pytest
import rasterio
import rasterio.warp
import tifffile
from _writing import CRS, LABELS, PHOTO, save, save_raster, save_vectors
from numpy.testing import assert_array_equal
from PIL import Image, ImageOps
from shapely import box

from sklearn_dtf.datasets import _reading, load_folder, load_scene, save_labels
from sklearn_dtf.datasets._annotation_files import open_annotations
from sklearn_dtf.datasets._grids import on_image
from sklearn_dtf.datasets._reading import open_image
from sklearn_dtf.datasets._saving import save_objects

pytestmark = pytest.mark.filterwarnings("error::UserWarning")


def marked(shape):
    """Return labels with one box, which no flip or turn leaves in place."""
    labels = np.zeros(shape, np.uint8)
    labels[..., 2:6, 10:18] = 1
    return labels


def qupath(name, *bounds, **properties):
    classification = {} if name is None else {"classification": {"name": name}}
    properties = {"objectType": "annotation", **classification, **properties}
    return {"type": "Feature", "geometry": box(*bounds).__geo_interface__, "properties": properties}


def labelme(*shapes):
    keys = ("label", "points", "group_id")
    return {"shapes": [dict(zip(keys, s, strict=False), shape_type="rectangle") for s in shapes]}


def save_json(path, content):
    return save(path, json.dumps(content).encode())


@pytest.fixture
def read_drawn(tmp_path):
    def read(name, content, **options):
        image = open_image(save(tmp_path / "a.png", PHOTO))
        return open_annotations(save_json(tmp_path / name, content), image, **options)[0].values()

    return read


@pytest.mark.parametrize("shape", [(20, 20), (20, 30), (20, 20, 20), (5, 20, 30)])
def test_nifti_has_x_first_and_a_tiff_has_it_last(tmp_path, shape):
    labels = marked(shape)
    tiff, nifti = save(tmp_path / "a.tif", labels), save(tmp_path / "a.nii", labels.T)
    assert_array_equal(load_folder(tiff, nifti)[1][0], labels)
    assert_array_equal(load_folder(nifti, tiff)[1][0], labels.T)
    save_labels(tmp_path / "b.nii", labels, like=tiff)
    assert_array_equal(nibabel.load(tmp_path / "b.nii").dataobj, labels.T)
    with pytest.warns(UserWarning, match="cannot keep the affine"):
        save_labels(tmp_path / "b.tif", labels.T, like=nifti)
    assert_array_equal(tifffile.imread(tmp_path / "b.tif"), labels)


def test_a_nifti_of_one_slice_lies_on_a_picture_and_an_array_keeps_its_axes(tmp_path):
    labels = marked((20, 20))
    nifti = save(tmp_path / "a.nii", labels.T[..., None])
    assert_array_equal(load_folder(save(tmp_path / "a.png", labels), nifti)[1][0], labels)
    assert_array_equal(load_folder(save(tmp_path / "a.npy", labels.T), nifti)[1][0], labels.T)


@pytest.mark.parametrize("shape", [(20, 20), (20, 30), (1, 20, 30)])
def test_shapes_lie_on_a_nifti_image_with_x_first(tmp_path, shape):
    nifti = save(tmp_path / "a.nii", marked(shape).T)
    drawn = save_json(tmp_path / "a.geojson", [qupath("cell", 10, 2, 18, 6)])
    assert_array_equal(load_folder(nifti, drawn)[1][0].filled("") == "cell", marked(shape).T)


@pytest.mark.parametrize("orientation", range(2, 9))
@pytest.mark.parametrize("shape", [(20, 20), (20, 30)])
def test_labels_lie_on_a_tiff_with_an_orientation(tmp_path, orientation, shape):
    stored = marked(shape)
    tiff = save(tmp_path / "a.tif", stored, extratags=[(274, "H", 1, orientation, True)])
    shown = load_folder(tiff, None)[0][0]
    with pytest.warns(UserWarning, match="as ImageJ shows it"):
        assert_array_equal(load_folder(tiff, save(tmp_path / "a.png", stored))[1][0], shown)
    drawn = save_json(tmp_path / "a.geojson", [qupath("cell", 10, 2, 18, 6)])
    assert_array_equal(load_scene(tiff, drawn)[1][0].filled("") == "cell", shown)
    for name in ("b.tif", "b.png", "b.geojson", "b.nii"):
        save_labels(tmp_path / name, shown, like=tiff)
    for name in ("b.tif", "b.png", "b.geojson"):
        assert_array_equal(load_folder(tiff, tmp_path / name)[1][0], shown)
    assert_array_equal(tifffile.imread(tmp_path / "b.tif"), stored)
    assert_array_equal(nibabel.load(tmp_path / "b.nii").dataobj, stored.T)
    with Image.open(tmp_path / "b.png") as picture:
        assert_array_equal(picture, stored)
        assert_array_equal(ImageOps.exif_transpose(picture), shown)


def test_labelme_draws_on_an_upright_photograph_and_qupath_on_the_stored_one(tmp_path):
    exif = Image.Exif()
    exif[274] = 3
    photo = save(tmp_path / "a.jpg", PHOTO, exif=exif)
    upright = save_json(tmp_path / "a.json", labelme(("cell", [[10, 2], [18, 6]])))
    stored = save_json(tmp_path / "a.geojson", [qupath("cell", 10, 2, 18, 6)])
    assert_array_equal(~load_scene(photo, upright)[1][0].mask, marked(LABELS.shape))
    assert_array_equal(~load_scene(photo, stored)[1][0].mask, marked(LABELS.shape)[::-1, ::-1])


def test_a_mask_beside_its_map_is_placed_there_or_refused(tmp_path):
    def read(north):
        place = rasterio.Affine(10, 0, 500_000, 0, -10, north)
        mask = save_raster(tmp_path / "mask.tif", marked(LABELS.shape), transform=place)
        with pytest.warns(UserWarning, match="another grid"):
            return load_folder(save_raster(tmp_path / "a.tif", PHOTO), mask)[1][0]

    labels = read(4_000_000 - 80)
    assert labels.mask[:8].all()
    assert labels[8:].tolist() == marked(LABELS.shape)[:-8].tolist()
    with pytest.raises(ValueError, match=r"mask\.tif lies outside its image"):
        read(4_000_000 - 320)


def test_a_mask_in_another_projection_is_warped_onto_its_map(tmp_path, monkeypatch):
    image = save_raster(tmp_path / "a.tif", PHOTO)
    with rasterio.open(save_raster(tmp_path / "fine.tif", marked(LABELS.shape))) as file:
        place, width, height = rasterio.warp.calculate_default_transform(
            CRS, "EPSG:3035", 48, 32, *file.bounds, resolution=2
        )
        warped = np.zeros((height, width), np.uint8)
        rasterio.warp.reproject(
            rasterio.band(file, 1), warped, dst_transform=place, dst_crs="EPSG:3035"
        )
    mask = save_raster(tmp_path / "mask.tif", warped, crs="EPSG:3035", transform=place)
    monkeypatch.setattr(_reading, "CHUNK_PIXELS", 400)
    by_window = _reading.as_array(on_image(open_image(mask), open_image(image)), lazy=True)
    for labels in (load_folder(image, mask)[1][0], by_window.compute()):
        assert labels.tolist() == marked(LABELS.shape).tolist()


def test_a_label_volume_of_the_same_size_is_placed_by_its_affine(tmp_path):
    labels, shifted = marked((20, 20, 20)), np.eye(4)
    shifted[1, 3] = 5
    image = save(tmp_path / "a.nii", labels)
    with pytest.warns(UserWarning, match="another grid.*placed"):
        found = load_folder(image, save(tmp_path / "b.nii", labels, affine=shifted))[1][0]
    assert_array_equal(found.filled(0), np.roll(labels, 5, axis=1))


@pytest.mark.parametrize("zipped", [False, True])
def test_qupaths_children_are_read_and_its_regions_are_not(tmp_path, zipped):
    parent = qupath("stroma", 0, 0, 20, 20, childObjects=[qupath("tumour", 10, 2, 18, 6)])
    region = qupath("Region*", 0, 0, 48, 32, childObjects=[parent])
    root = {"type": "Feature", "properties": {"objectType": "root", "childObjects": [region]}}
    path = save_json(tmp_path / "a.geojson", root)
    if zipped:
        with zipfile.ZipFile(path := tmp_path / "a.zip", "w") as archive:
            archive.writestr("a.geojson", json.dumps(root))
    labels = load_folder(save(tmp_path / "a.png", PHOTO), path)[1][0]
    assert labels.count() == 400
    assert_array_equal(labels.filled("") == "tumour", marked(LABELS.shape))


def test_labkits_tiff_has_its_classes_beside_it(tmp_path):
    sets = [[], ["cell"], ["ground"], ["ground", "cell"]]
    indices = LABELS.copy()
    indices[0, 0] = 3
    save_json(tmp_path / "mask.tif.labels", {"labelSets": sets})
    image, mask = save(tmp_path / "a.png", PHOTO), save(tmp_path / "mask.tif", indices)
    with pytest.warns(UserWarning, match="overlap: 'cell' and 'ground' in 1 pixel"):
        labels = load_folder(image, mask)[1][0]
    assert_array_equal(labels.filled(""), np.array(["", "cell", "ground"])[LABELS])


def test_labelmes_dragged_mask_is_rounded_to_the_nearest_pixel(read_drawn):
    Image.fromarray(np.ones((2, 2), np.uint8)).save(png := io.BytesIO(), "PNG")
    shape = {"label": "cell", "shape_type": "mask", "points": [[4.8, 6.2], [5.8, 7.2]]}
    shape["mask"] = base64.b64encode(png.getvalue()).decode()
    assert np.argwhere(~read_drawn("a.json", {"shapes": [shape]}).mask)[0].tolist() == [6, 5]


def test_the_background_is_only_where_nothing_is_drawn(read_drawn):
    crossing = [qupath("a", 0, 0, 6, 6), qupath("b", 4, 4, 9, 9)]
    painted = {"a": [[0, 0], [5, 5]], "b": [[5, 5], [8, 8]]}
    for name, content in [
        ("a.geojson", crossing),
        ("a.labeling", {"interval": {"max": [47, 31]}, "labels": painted}),
    ]:
        with pytest.warns(UserWarning, match="overlap"):
            labels = read_drawn(name, content, background="ground")
        assert labels.diagonal()[[0, 5, 8, 20]].tolist() == ["a", None, "b", "ground"]
    void = labelme(("a", [[0, 0], [4, 4]]), ("__ignore__", [[4, 4], [8, 8]]))
    assert read_drawn("a.json", void, background=0).diagonal()[:9:4].tolist() == ["a", None, "0"]


def test_each_shape_is_an_object(read_drawn):
    cells = [qupath(None, n, 0, n + 4, 4, objectType="detection") for n in (0, 4)]
    tissue = qupath("tissue", 0, 0, 20, 20, childObjects=cells)
    assert read_drawn("a.geojson", [tissue], objects=True)[0, :12:4].tolist() == [1, 2, 0]
    groups = [7, None, 7, None]
    parts = [("cell", [[4 * n, 0], [4 * n + 4, 4]], group) for n, group in enumerate(groups)]
    assert read_drawn("a.json", labelme(*parts), objects=True)[0, :20:4].tolist() == [1, 2, 1, 3, 0]


def test_cellposes_pickle_is_refused_with_the_remedy(read_image):
    with pytest.raises(ValueError, match=r"Cellpose.*save the masks as PNG"):
        read_image("a_seg.npy", np.array({"masks": LABELS}))


@pytest.mark.parametrize("metadata", [None, {}])
def test_one_bit_with_white_as_zero_is_read_as_it_is_shown(tmp_path, metadata):
    path = save(tmp_path / "a.tif", LABELS == 1, photometric="miniswhite", metadata=metadata)
    with Image.open(path) as shown:
        assert_array_equal(load_folder(path, None)[0][0], shown)


@pytest.mark.parametrize(
    ("name", "mode"),
    [
        ("a.jfif", "RGB"),
        ("a.jpe", "L"),
        ("a.tga", "P"),
        ("a.pbm", "1"),
        ("a.pnm", "RGB"),
        ("a.j2k", "L"),
    ],
)
def test_rarer_extensions_are_taken_from_a_folder(read_image, tmp_path, name, mode):
    image = read_image(name, Image.fromarray(PHOTO).convert(mode))
    with Image.open(tmp_path / name) as shown:
        assert_array_equal(image, shown.convert("RGB") if mode == "P" else shown)


@pytest.mark.parametrize("is_placed", [False, True])
@pytest.mark.parametrize("highest", [2, 300])
def test_labels_show_in_colour_and_are_read_as_numbers(tmp_path, is_placed, highest):
    like = save_raster(tmp_path / "scene.tif", PHOTO) if is_placed else None
    labels = np.array([0, 1, highest])[LABELS]
    save_labels(tmp_path / "a.tif", labels, like=like)
    with tifffile.TiffFile(tmp_path / "a.tif") as file:
        assert len(np.unique(file.pages.first.colormap.T[:3], axis=0)) == 3
    assert_array_equal(load_folder(tmp_path / "a.tif", None)[0][0], labels)


@pytest.mark.parametrize(("highest", "dtype"), [(2, "u2"), (65_535, "u2"), (65_536, "u4")])
def test_objects_are_written_in_16_or_32_bits(tmp_path, highest, dtype):
    numbers = np.array([0, 1, highest], dtype)[LABELS]
    save_objects(tmp_path / "a.tif", numbers, save(tmp_path / "a.png", PHOTO))
    assert_array_equal(tifffile.imread(tmp_path / "a.tif"), numbers, strict=True)
    with Image.open(tmp_path / "a.tif") as picture:
        assert_array_equal(picture, numbers)


def test_notes_beside_a_file_stay_and_its_statistics_are_set_aside(tmp_path):
    notes = b'<PAMDataset><Metadata><MDI key="site">A</MDI></Metadata></PAMDataset>'
    sidecar = save(tmp_path / "a.tif.aux.xml", notes)
    save_labels(tmp_path / "a.tif", LABELS)
    assert sidecar.read_bytes() == notes
    sidecar.write_bytes(statistics := b'<PAMDataset><PAMRasterBand band="1"/></PAMDataset>')
    with pytest.warns(UserWarning, match="describes an earlier a.tif"):
        save_labels(tmp_path / "a.tif", LABELS)
    assert not sidecar.exists()
    assert [path.read_bytes() for path in tmp_path.glob("*.old")] == [statistics]


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize("name", ["!maps/a.gpkg", "maps/a;b.gpkg"])
def test_a_geopackage_may_have_any_path(tmp_path, name):
    (tmp_path / name).parent.mkdir()
    save_labels(tmp_path / name, LABELS)
    assert_array_equal(load_scene(save(tmp_path / "a.png", PHOTO), tmp_path / name)[1][0], LABELS)


def test_a_shapefile_may_lie_in_any_folder(tmp_path):
    (tmp_path / "maps").mkdir()
    save_vectors(tmp_path / "maps/a.shp", [box(10, 2, 18, 6)], encoding="cp1252", name=["forêt"])
    folder = (tmp_path / "maps").rename(tmp_path / "new!;maps")
    labels = load_scene(save(tmp_path / "a.png", PHOTO), folder / "a.shp")[1][0]
    assert_array_equal(labels.filled("") == "forêt", marked(LABELS.shape))
