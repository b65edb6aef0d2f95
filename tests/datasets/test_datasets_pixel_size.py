"""A pixel's true size, from the units of ImageJ and Bio-Formats, instruments' tags and maps."""

import nibabel
import numpy as np
import pytest
import rasterio
import tifffile
from _writing import LABELS, save, save_raster

from sklearn_dtf.datasets import load_folder, save_labels
from sklearn_dtf.datasets._pixel_size import stated_size
from sklearn_dtf.datasets._reading import open_image

pytestmark = pytest.mark.filterwarnings("error::UserWarning")


def microns(path):
    size = stated_size(open_image(path))
    return size and pytest.approx(size.microns, rel=2e-3)


def described(text, per_unit=1, unit="NONE"):
    resolution = {"resolution": (per_unit, per_unit), "resolutionunit": unit}
    return {"description": text, "metadata": None, **resolution}


def tagged(code, text):
    return {"extratags": [(code, "s", 0, text, True)], **described("", 96, "INCH")}


def metamorph(state):
    values = {"state": ("bool", state), "x": ("float", 0.5), "y": ("float", 0.5)}
    tags = [
        f'<prop id="spatial-calibration-{key}" type="{kind}" value="{value}"/>'
        for key, (kind, value) in (values | {"units": ("string", "um")}).items()
    ]
    return described(f"<MetaData><PlaneInfo>{''.join(tags)}</PlaneInfo></MetaData>") | {
        "software": "MetaSeries"
    }


TIFFS = {
    "microns": (described("ImageJ=1.54f\nunit=microns\n", 2), 0.5),
    "escaped mu": (described("ImageJ=1.54f\nunit=\\u00B5m\n", 2), 0.5),
    "angstrom": (described("ImageJ=1.54f\nunit=\\u00C5\n", 2), 5e-5),
    "spelled out": (described("ImageJ=1.54f\nunit=Nanometres\n", 2), 5e-4),
    "um beside cm": (described("ImageJ=1.54f\nunit=um\n", 20_000, "CENTIMETER"), 0.5),
    "a ruler": (described("ImageJ=1.54f\nunit=cm\n", 100, "CENTIMETER"), 100),
    "pixels": (described("ImageJ=1.54f\nunit=pixels\n", 2), None),
    "no length": (described("ImageJ=1.54f\nunit=a.u.\n", 2), None),
    "a print": (described("", 300, "INCH"), None),
    "a print in cm": (described("", 72 / 2.54, "CENTIMETER"), None),
    "a camera": (described("", 50_800, "INCH"), 0.5),
    "Aperio": (described("Aperio Image Library v12\n48x32|AppMag = 20|MPP = 0.4990"), 0.499),
    "FEI": (tagged(34682, "[Scan]\r\nPixelWidth=2e-009\r\nPixelHeight=2e-009\r\n"), 2e-3),
    "FEI without a size": (tagged(34682, "[User]\r\nUser=me\r\n"), None),
    "Zeiss": (tagged(34118, "AP_IMAGE_PIXEL_SIZE\r\nImage Pixel Size = 2.5 nm\r\n"), 2.5e-3),
    "MetaMorph": (metamorph("on"), 0.5),
    "MetaMorph, not calibrated": (metamorph("off"), None),
}


@pytest.mark.parametrize(("options", "expected"), TIFFS.values(), ids=TIFFS)
def test_a_tiff_and_its_labels_have_the_size_that_it_states(tmp_path, options, expected):
    image = save(tmp_path / "image.tif", LABELS, **options)
    assert microns(image) == (expected and (expected, expected))
    for name in ("a.tif", "a.ome.tif", "a.nii")[: 3 if expected else 2]:
        save_labels(tmp_path / name, LABELS, like=image)
        assert microns(tmp_path / name) == (expected and (expected, expected)), name


def test_a_stack_from_bio_formats_has_no_depth(tmp_path):
    text = "ImageJ=\nhyperstack=true\nimages=5\nchannels=1\nslices=5\nframes=1"
    with tifffile.TiffWriter(tmp_path / "stack.tif") as file:
        for _ in range(5):
            file.write(LABELS, **described(text, 20_000, "CENTIMETER"))
    save_labels(tmp_path / "a.tif", np.stack([LABELS] * 5), like=tmp_path / "stack.tif")
    for name in ("stack.tif", "a.tif"):
        assert stated_size(open_image(tmp_path / name)).microns == (None, 0.5, 0.5)


def test_dots_per_inch_do_not_become_a_voxel_size(tmp_path):
    photo = save(tmp_path / "a.png", LABELS, dpi=(72, 72))
    save_labels(tmp_path / "a.nii", LABELS, like=photo)
    assert nibabel.load(tmp_path / "a.nii").header.get_zooms() == (1, 1)


@pytest.mark.parametrize(
    ("crs", "step", "corner", "metres"),
    [
        ("EPSG:32633", 10, (500_000, 4_000_000), (10, 10)),
        ("EPSG:3857", 10, (1_000_000, 8_399_738), (5.004, 5.013)),
        ("EPSG:4326", 1e-4, (10, 60), (11.141, 5.580)),
        ("EPSG:2264", 100, (2_000_000, 700_000), (30.48, 30.48)),
        ("EPSG:6933", 10, (0, 6_000_000), (10, 10)),
        ('LOCAL_CS["site",UNIT["metre",1]]', 2, (0, 0), (2, 2)),
    ],
    ids=["UTM", "Mercator", "degrees", "feet", "equal areas", "local"],
)
def test_a_map_has_its_size_on_the_ground(tmp_path, crs, step, corner, metres):
    place = rasterio.Affine(step, 0, corner[0], 0, -step, corner[1])
    size = stated_size(
        open_image(save_raster(tmp_path / "a.tif", LABELS, crs=crs, transform=place))
    )
    assert (size.steps, size.unit) == (pytest.approx(metres, rel=1e-3), "m")


def test_a_local_system_without_a_unit_has_no_size(tmp_path):
    crs = 'LOCAL_CS["site",UNIT["unknown",1]]'
    path = save_raster(tmp_path / "a.png", LABELS, crs=crs, driver="PNG")
    assert stated_size(open_image(path)) is None


def test_a_continent_in_mercator_has_no_one_size(tmp_path):
    place = rasterio.Affine(1e5, 0, 0, 0, -1e5, 9e6)
    path = save_raster(tmp_path / "a.tif", LABELS, crs="EPSG:3857", transform=place)
    with pytest.warns(UserWarning, match="a.tif distorts areas.*equal-area"):
        assert stated_size(open_image(path)) is None


def test_the_spacing_of_a_folder_is_a_true_size(tmp_path):
    for dpi in (72, 300):
        save(tmp_path / f"photos/{dpi}.png", LABELS, dpi=(dpi, dpi))
    assert load_folder(tmp_path / "photos", None)[0].spacing is None
    place = rasterio.Affine(1e-4, 0, 10, 0, -1e-4, 60)
    scene = save_raster(tmp_path / "a.tif", LABELS, crs="EPSG:4326", transform=place)
    assert load_folder(scene, None)[0].spacing == pytest.approx((11.141, 5.580), rel=1e-3)
