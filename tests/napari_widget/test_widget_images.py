"""The kinds of layer that the widget labels, and those it refuses."""

import dask.array as da
import numpy as np
import pytest
from _discs import LEFT, RIGHT, SHAPE, TRUTH, discs, fading_discs, shows_the_discs
from _painter import ON_THE_DISC, Painter, choose
from napari.layers import Image, Labels

from sklearn_dtf._napari.painting import Painting, placement

KINDS = {
    "real": (discs() / 255, {}, "an image, of 48 x 64."),
    "rgb": (np.dstack([discs(seed) for seed in range(3)]), {}, "with 3 channels, of 48 x 64"),
    "channels": (discs(shape=(7, *SHAPE)), {"first_axis": "channels"}, "with 7 channels"),
    "real dask": (da.from_array(discs() / 255, chunks=20), {}, "an image, of 48 x 64."),
    "multiscale": ([discs(), discs()[::2, ::2]], {"multiscale": True}, "an image, of 48 x 64."),
    "placed": (discs(), {"scale": (2, 0.5), "translate": (100, -7), "rotate": 30}, "4 : 1."),
}


@pytest.mark.parametrize("kind", KINDS)
def test_strokes_on_one_disc_find_both(painter, kind):
    data, options, told = KINDS[kind]
    painter.start(data, **options)
    assert told in painter.message
    assert shows_the_discs(painter.result.data)
    image = painter.viewer.layers["discs"]
    corner = image.data_to_world((0, *SHAPE)[-image.ndim :])[-2:]
    np.testing.assert_allclose(painter.result.data_to_world(SHAPE), corner)


@pytest.mark.parametrize("channels", [(), (2,)])
def test_a_volume_is_labelled_from_one_slice_with_its_scale_as_spacing(painter, channels):
    data, scale = discs(shape=(*channels, 5, *SHAPE)), (*(1 for _ in channels), 3, 0.5, 0.5)
    painter.start(data, plane=(2,), scale=scale, first_axis="channels" if channels else "depth")
    assert "of 5 x 48 x 64" in painter.message
    assert "a volume" in painter.message
    assert shows_the_discs(painter.result.data)
    assert (
        tuple(painter.result.scale)
        == painter.widget.views.result.model.field.features.spacing
        == (3, 0.5, 0.5)
    )
    painter.widget.go.click()
    (place,) = painter.viewer.layers["paint here"].data
    assert painter.viewer.dims.point[-3] == 3 * place[0]


@pytest.mark.parametrize("with_doubt", [False, True])
def test_pixels_without_data_get_no_label(painter, with_doubt):
    image = discs().astype(np.float32)
    image[:5, 40:] = np.nan
    painter.widget.views.uncertainty.setChecked(with_doubt)
    painter.start(image)
    np.testing.assert_array_equal(painter.result.data == 0, np.isnan(image))


def test_layers_that_were_there_first_are_taken_with_their_labels(viewer):
    viewer.add_image(discs(), name="discs")
    strokes = np.zeros(SHAPE, np.int64)
    strokes[::8] = np.where(TRUTH == 1, 1000, 7)[::8]
    viewer.add_labels(strokes)
    labels = Painter(viewer).result.data
    assert shows_the_discs(np.select([labels == 1000, labels == 7], [1, 2]))


def test_cutting_out_takes_the_painted_disc_alone_without_a_refit(painted, gate):
    fits = gate("fit")
    fits.open()
    assert np.mean(painted.result.data[RIGHT] == 1) > 0.5
    painted.widget.job.setCurrentText("Cut this out")
    assert np.mean(painted.result.data[LEFT] == 1) > 0.5
    assert np.mean(painted.result.data[RIGHT] == 1) < 0.5
    assert not fits.threads


def test_uncertainty_is_shown_on_request_and_lies_between_the_classes(painter):
    painter.start(fading_discs(0))
    layers, labels = painter.viewer.layers, painter.result.data
    assert "uncertainty" not in layers
    painter.widget.views.uncertainty.click()
    np.testing.assert_array_equal(painter.result.data, labels)
    doubt = layers["uncertainty"].data
    assert 0 <= doubt.min() < doubt.max() <= 1
    assert doubt[RIGHT].mean() > doubt[painter.strokes.data > 0].mean()
    painter.widget.views.uncertainty.click()
    painter.settle()
    assert "uncertainty" not in layers


def test_objects_are_counted_after_each_stroke_and_views_need_no_update(painted, gate):
    calls, layers = [gate("fit"), gate("predict_proba")], painted.viewer.layers
    for method in calls:
        method.open()
    painted.widget.views.uncertainty.click()
    painted.count("class 1")
    assert not any(method.threads for method in calls)
    assert painted.widget.views.counting.label.text() == "2 here"
    assert set(layers["objects"].data[24, [16, 48]]) == {1, 2}
    painted.widget.job.setCurrentText("Cut this out")
    painted.settle()
    assert painted.widget.views.counting.label.text() == "1 here"
    painted.count("None")
    assert "objects" not in layers


def test_strokes_on_another_kind_of_image_are_said_to_be_left_out(painted):
    painted.viewer.add_image(np.dstack([discs()] * 3), name="other")
    choose(painted.widget.choice.image, "other")
    painted.widget.choice.new.click()
    painted.paint_both()
    assert '"discs strokes" does not fit, and is left out' in painted.message


def test_another_image_gets_its_own_strokes_and_one_model_learns_from_both(painted):
    first, choice = painted.strokes, painted.widget.choice
    painted.viewer.add_image(discs(1), name="other")
    choose(choice.image, "other")
    assert "press New" in painted.message
    assert "result" not in painted.viewer.layers
    choice.new.click()
    assert shows_the_discs(painted.result.data)
    painted.stroke(3, [(24, 44), (24, 52)])
    assert "3 classes, from strokes on 2 images" in painted.message
    choose(choice.image, "discs")
    assert painted.strokes is first
    assert "3 classes, from strokes on 2 images" in painted.message


@pytest.mark.parametrize(
    ("place", "spacing"),
    [
        ({"affine": np.diag([5.0, 1, 2, 1])}, (5, 1, 2)),
        ({"scale": (1, 200, 200), "units": ("um", "nm", "nm")}, (1000, 200, 200)),
        ({"scale": (4, -2, 1), "rotate": 30}, (4, 2, 1)),
        ({"scale": (60, 1, 1), "units": ("s", "um", "um")}, None),
    ],
)
def test_the_spacing_is_that_in_the_world(place, spacing):
    image = Image(np.zeros((8, 20, 20)), **place)
    strokes = Labels(np.zeros((8, 20, 20), np.uint8), **placement(image, 3))
    assert Painting.of(image, strokes).spacing == pytest.approx(spacing)


def test_each_missing_thing_is_asked_for_in_turn(painter):
    assert "Open a folder, or choose an image" in painter.message
    painter.viewer.add_image(discs())
    assert "press New" in painter.message
    painter.widget.choice.new.click()
    assert "two classes or more" in painter.message
    painter.stroke(4, ON_THE_DISC)
    assert "Only one class is painted" in painter.message
    assert len(painter.viewer.layers) == 2
    assert not painter.widget.export.save.isEnabled()


@pytest.mark.parametrize(
    ("shape", "options", "told"),
    [
        ((20, 30), {}, '"other" has the shape 20 x 30, but "discs" has 48 x 64'),
        ((3, *SHAPE), {}, "has the shape 3 x 48 x 64"),
        (SHAPE, {"translate": (0, 5)}, '"other" does not lie on "discs"'),
        (SHAPE, {"scale": (1, 2)}, '"other" does not lie on "discs"'),
    ],
)
def test_strokes_on_another_grid_are_refused(painter, shape, options, told):
    painter.viewer.add_image(discs(), name="discs")
    painter.viewer.add_labels(np.ones(shape, np.uint8), name="other", **options)
    assert told in painter.message


@pytest.mark.parametrize(
    ("shape", "told"), [((2, 2, 2, 8, 8), "5 axes"), ((10**6, 20, 20), "400,000,000 pixels")]
)
def test_an_image_with_too_many_axes_or_pixels_gets_no_strokes(painter, shape, told):
    painter.open(np.broadcast_to(np.uint8(1), shape))
    assert told in painter.message
    assert len(painter.viewer.layers) == 1
