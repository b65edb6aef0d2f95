"""The generated data sets."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

from sklearn_dtf.datasets import make_shapes, make_snakes

STEPS = {(255, 0, 0): (-1, 0), (255, 255, 0): (0, 1), (0, 255, 0): (1, 0), (0, 255, 255): (0, -1)}


def test_colours_lead_along_the_snake():
    X, y = make_snakes(50, random_state=0)
    assert len(X) == len(y) == 50
    for image, labels in zip(X, y, strict=True):
        assert np.bincount(labels.ravel())[1:].tolist() == [1] * 10
        cell = np.argwhere(labels == 1)[0]
        for expected in [*range(2, 11), 0]:
            cell += STEPS[tuple(image[tuple(cell)])]
            assert labels[tuple(cell)] == expected
        assert (image[labels == 0] == (0, 0, 255)).all()
        cells = np.argwhere(labels)
        assert (cells.min(axis=0) == 1).all()
        assert (cells.max(axis=0) + 2 == labels.shape).all()


@pytest.mark.parametrize("make", [make_shapes, make_snakes])
def test_the_seed_decides_the_data(make):
    first, again, other = (make(3, random_state=seed) for seed in (0, 0, 1))
    np.testing.assert_equal(first, again)
    assert not np.array_equal(first[0][0], other[0][0])


@given(st.lists(st.integers(1, 20), min_size=1, max_size=3).map(tuple))
def test_shapes_come_in_any_size(shape):
    X, y = make_shapes(2, shape=shape, random_state=0)
    assert (X.shape, y.shape) == ((2, *shape, 3), (2, *shape))
    assert X.dtype == y.dtype == np.uint8
    assert y.max() == 3


@pytest.mark.parametrize("shape", [(400,), (96, 96), (24, 24, 24)])
def test_spots_are_the_rare_class(shape):
    _, y = make_shapes(10, shape=shape, random_state=0)
    shares = np.bincount(y.ravel()) / y.size
    assert shares.argmax() == 0
    assert 0 < shares[3] < shares[:3].min() / 2


def test_noise_changes_the_images_and_not_the_labels():
    clean, y = make_shapes(2, noise=0, random_state=0)
    noisy, same_y = make_shapes(2, noise=0.05, random_state=0)
    np.testing.assert_array_equal(y, same_y)
    assert np.std(noisy / 255 - clean / 255) == pytest.approx(0.05, rel=0.05)


def test_neighbours_help_on_shapes():
    X, y = make_shapes(4, random_state=0)

    def error(images):
        table = images.reshape(-1, 3), y.ravel()
        return 1 - LinearDiscriminantAnalysis().fit(*table).score(*table)

    assert error(ndimage.uniform_filter(X, (1, 3, 3, 1))) < error(X) / 2


@pytest.mark.parametrize(
    ("name", "value"),
    [("n_images", 0), ("shape", 9), ("shape", (0, 4)), ("shape", (4.5, 4)), ("noise", np.nan)],
)
def test_bad_parameters_are_named(name, value):
    with pytest.raises(ValueError, match=name):
        make_shapes(**{name: value})
