"""The feature maps that ignore rotation: against SciPy, under turns, and with thick slices."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import ndimage

from sklearn_dtf._features.family import Material
from sklearn_dtf._features.invariants import Invariants
from sklearn_dtf._images.image import whole

FAMILY = Invariants(
    scales=(1.5, 2.5), n_pooled=1, pools=(2.5,), smoothings=(1.0, 2.5), spreads=(2.0,)
)
"""Its blurs are narrow, so that the middle of a small image is far from the border."""


def maps_of(image, family=FAMILY, spacing=None, step=(1, 1, 1), n_components=1):
    """Return the feature maps on the image's own axes."""
    ndim, feature_map = image.ndim, np.float32(image).reshape((1,) * (3 - image.ndim) + image.shape)
    sizes = np.array((1,) * (3 - ndim) + (spacing or (1,) * ndim), float)
    lattice = ndim, np.int32(step), sizes, None, whole(feature_map.shape), feature_map.shape
    material = Material(*lattice, np.stack([feature_map] * n_components), None, None, {})
    return np.stack(list(family.feature_maps(material)))[(slice(None),) + (0,) * (3 - ndim)]


def slow_maps(image, spacing, family=FAMILY):
    axes = range(image.ndim)

    def blur(values, sigma):
        return ndimage.gaussian_filter(values, sigma / np.array(spacing), mode="nearest")

    def slope(values, a):
        return np.gradient(values, spacing[a], axis=a)

    def curvature(values, a, b):
        if a != b:
            return slope(slope(values, a), b)
        return ndimage.correlate1d(values, [1, -2, 1], a) / spacing[a] ** 2

    def spectrum(entry):
        matrices = np.moveaxis([[entry(a, b) for b in axes] for a in axes], (0, 1), (-2, -1))
        return np.moveaxis(np.linalg.eigvalsh(matrices), -1, 0)[::-1]

    def shapes(sigma, pools):
        smooth = blur(image, sigma)
        gradient = [slope(smooth, a) for a in axes]
        size, hessian = (
            np.linalg.norm(gradient, axis=0),
            spectrum(lambda *ab: curvature(smooth, *ab)),
        )
        structure = spectrum(lambda a, b: blur(gradient[a] * gradient[b], 2 * sigma))
        responses = hessian[0].clip(0), (-hessian[-1]).clip(0), size
        pooled = [blur(response, width) for response in responses for width in pools]
        return [smooth, size, *hessian, *np.sqrt(structure.clip(0)), *pooled]

    maps = []
    for index, sigma in enumerate(family.scales):
        maps += shapes(sigma, family.pools if index < family.n_pooled else ())
    tones = [blur(image, sigma) for sigma in family.smoothings]
    maps += [tones[0], *-np.diff(tones, axis=0)]
    return maps + [np.sqrt(blur(image**2, s) - blur(image, s) ** 2) for s in family.spreads]


def relative_errors(found, expected):
    """Return each feature map's root mean square error over that of its values."""
    found, expected = (np.reshape(own, (len(own), -1)) for own in (found, expected))
    return np.linalg.norm(found - expected, axis=1) / np.linalg.norm(expected, axis=1)


@pytest.mark.parametrize(
    ("shape", "spacing"),
    [((200,), (1,)), ((60, 63), (1, 1)), ((40, 63), (2, 1)), ((24, 44, 45), (2, 1, 1))],
    ids=["chain", "image", "oblong pixels", "volume"],
)
def test_the_feature_maps_are_those_that_scipy_gives(shape, spacing):
    image = np.random.default_rng(0).normal(size=shape)
    inner = (slice(None), *(slice(16 // size, -16 // size) for size in spacing))
    expected = np.array(slow_maps(image, spacing))[inner]
    assert relative_errors(maps_of(image, spacing=spacing)[inner], expected).max() < 0.04


def test_the_wide_scales_on_the_pyramid_follow_scipy():
    image = ndimage.gaussian_filter(np.random.default_rng(0).normal(size=(220, 220)), 1)
    inner = np.s_[:, 60:-60, 60:-60]
    expected = np.array(slow_maps(image, (1, 1), Invariants()))[inner]
    errors = relative_errors(maps_of(image, Invariants())[inner], expected)
    assert errors.max() < 0.35
    assert np.median(errors) < 0.06


@pytest.mark.parametrize("step", [1, 2])
@pytest.mark.parametrize("shape", [(32, 48), (16, 32, 16)], ids=["image", "volume"])
def test_the_feature_maps_turn_and_flip_with_the_image(shape, step):
    image, ndim = np.random.default_rng(0).normal(size=shape), len(shape)
    steps = (1,) * (3 - ndim) + (step,) * ndim
    maps = maps_of(image, Invariants(), step=steps)
    for change in (
        lambda a: np.rot90(a, axes=(-2, -1)),
        lambda a: np.flip(a, -1),
        lambda a: np.swapaxes(a, -ndim, -1),
    ):
        assert_allclose(maps_of(change(image), Invariants(), step=steps), change(maps), atol=2e-3)


def waves(points, seed):
    """Return a smooth random function at ``(ndim, ...)`` points."""
    rng = np.random.default_rng(seed)
    phases = np.tensordot(rng.normal(0, 0.2, (40, len(points))), points, 1)
    return np.cos(phases.T + rng.uniform(0, 7, 40)).sum(axis=-1).T


@settings(max_examples=10)
@given(st.floats(0, np.pi), st.integers(0, 100))
def test_the_feature_maps_turn_with_the_image_by_any_angle(angle, seed):
    points = np.indices((81, 81)) - 40.0
    turn = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
    turned = np.tensordot(turn, points, 1)
    near = np.hypot(*points) < 20
    expected = [
        ndimage.map_coordinates(feature_map, turned[:, near] + 40)
        for feature_map in maps_of(waves(points, seed))
    ]
    assert relative_errors(maps_of(waves(turned, seed))[:, near], expected).max() < 0.06


def test_with_their_spacing_thick_slices_give_the_feature_maps_of_thin_ones():
    volume, inner = waves(np.indices((48, 44, 44)), 0), np.s_[:, 8:-8, 16:-16, 16:-16]
    thin = maps_of(volume)[:, ::2][inner]
    told, untold = (maps_of(volume[::2], spacing=s)[inner] for s in ((2, 1, 1), None))
    assert relative_errors(told, thin).max() < 0.12
    assert relative_errors(untold, thin).max() > 0.4


@pytest.mark.filterwarnings("error")
@settings(max_examples=40)
@given(
    st.lists(st.integers(1, 9), min_size=1, max_size=3),
    st.integers(1, 4),
    st.integers(1, 3),
    st.sampled_from([0, 1e-20, 1, 1e9]),
)
def test_any_image_gives_one_finite_feature_map_for_each_name(shape, stride, n_components, scale):
    image, ndim = scale * np.random.default_rng(0).normal(size=shape), len(shape)
    step = (1,) * (3 - ndim) + (stride,) * ndim
    maps = maps_of(image, Invariants(), step=step, n_components=n_components)
    names = Invariants().names(ndim, n_components)
    assert maps.shape == (len(set(names)), *-(-np.array(shape) // stride))
    assert np.isfinite(maps).all()
