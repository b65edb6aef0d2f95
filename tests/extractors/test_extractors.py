"""``PretrainedExtractor``; the tests marked ``network`` run the real model."""

import json
import multiprocessing
import pickle
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise

import numpy as np
import pytest
import skops.io
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone

from sklearn_dtf import ImageFeatures
from sklearn_dtf._features.digest import digest
from sklearn_dtf._features.image_features import cached_extractor
from sklearn_dtf.datasets import make_shapes
from sklearn_dtf.extractors import PretrainedExtractor, _backbone, _pretrained
from sklearn_dtf.extractors._colours import black_and_white, choose_bands, to_colours
from sklearn_dtf.extractors._patch_grid import windows
from sklearn_dtf.extractors._patch_network import CENTRED, IMAGENET

network = pytest.mark.network
IMAGE = make_shapes(1, shape=(42, 56), noise=0.03, random_state=0)[0][0]


def colours(image, bands=None, value_range="auto"):
    pixels = np.atleast_3d(image)
    return to_colours(pixels, bands, black_and_white(choose_bands(pixels, bands), value_range))


def similarity(first, second):
    norms = np.linalg.norm(first, axis=-1) * np.linalg.norm(second, axis=-1)
    return (first * second).sum(axis=-1) / norms


def test_photographs_are_the_same_in_bytes_and_floats():
    for image in [IMAGE, IMAGE / 255, np.dstack([IMAGE, IMAGE[..., 0]])]:
        assert_allclose(colours(image), IMAGE / 255, atol=1e-6)
    assert_allclose(colours(IMAGE * np.uint16(4), value_range=(0, 1020)), IMAGE / 255, atol=1e-6)


@pytest.mark.parametrize(
    "values",
    [
        np.array([33000, 33040], dtype=np.uint16),
        np.array([33000, 33040], dtype=">u2"),
        np.array([-128, 127], dtype=np.int8),
        np.array([-6e4, 6e4], dtype=np.float16),
        np.array([1e9, 1e9 + 1]),
        np.array([0.001, 0.002]),
        np.array([False, True]),
    ],
)
def test_two_grey_values_of_any_type_become_black_and_white(values):
    pattern = np.eye(8, dtype=int)
    assert_array_equal(colours(values[pattern]), np.dstack([pattern] * 3))


def test_the_stretch_survives_hot_pixels_lone_spots_and_flat_images():
    ramp = np.arange(100.0)[:, None].repeat(100, axis=1)
    ramp[0, 0] = 1e6
    assert colours(ramp)[50, 50, 0] == pytest.approx(0.5, abs=0.01)
    assert colours(7.0 * (ramp == 1e6))[0, :2, 0].tolist() == [1, 0]
    assert not colours(np.full((3, 3), 7.0)).any()


def test_many_bands_are_averaged_or_chosen():
    scene = IMAGE.repeat(2, axis=2) + np.uint8([0, 2] * 3)
    assert_allclose(colours(scene), (IMAGE + 1) / 255, atol=1e-6)
    assert_allclose(colours(scene, bands=(4, 2, 0)), IMAGE[..., ::-1] / 255, atol=1e-6)
    assert_array_equal(colours(scene, bands=2), colours(IMAGE[..., 1]))


@given(st.integers(1, 400))
def test_windows_are_equal_and_cover_an_axis_with_overlap(length):
    parts = windows(length, 40, 8)
    assert (parts[0].start, parts[-1].stop) == (0, length)
    assert len({part.stop - part.start for part in parts}) == 1
    assert parts[0].stop <= 40
    assert all(first.stop - second.start >= 8 for first, second in pairwise(parts))


@pytest.mark.parametrize(
    ("parameters", "image", "message"),
    [
        ({}, IMAGE[None], "one image"),
        ({}, IMAGE[:0], "one image"),
        ({}, IMAGE * np.nan, "NaN"),
        ({"bands": (0, 1, 3)}, IMAGE, "bands must"),
        ({"value_range": (1, 1)}, IMAGE, "value_range must"),
        ({"value_range": "image"}, IMAGE, "value_range must"),
        ({"model": None}, IMAGE, "model must"),
        pytest.param({"scale": 0}, IMAGE, "scale must", marks=network),
    ],
)
def test_bad_input_is_named(parameters, image, message):
    with pytest.raises(ValueError, match=message):
        PretrainedExtractor(**parameters)(image)


def test_torch_is_not_imported_until_it_is_needed():
    code = "import sys, sklearn_dtf.extractors; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


@network
def test_the_error_without_the_model_gives_the_remedy(tmp_path):
    with pytest.raises(OSError, match=r"Could not load the model .*copy its files"):
        PretrainedExtractor(tmp_path)(IMAGE)


@network
def test_features_are_the_patch_tokens_of_the_model():
    import torch
    from transformers import AutoModel

    model = AutoModel.from_pretrained("facebook/dinov2-small")
    pixels = (IMAGE / 255 - (0.485, 0.456, 0.406)) / (0.229, 0.224, 0.225)
    tokens = model(torch.tensor(pixels).float().permute(2, 0, 1)[None]).last_hidden_state
    features = PretrainedExtractor(scale=1)(IMAGE)
    assert_allclose(features, tokens.detach()[0, 1:].reshape(3, 4, 384), atol=1e-3)


@network
@pytest.mark.parametrize(
    ("shape", "grid"),
    [((1, 1), (1, 1)), ((1, 100, 1), (1, 14)), ((37, 23, 2), (5, 3)), ((20, 30, 9), (3, 4))],
)
def test_odd_and_tiny_images(shape, grid):
    image = np.asfortranarray(np.random.default_rng(0).integers(0, 4096, shape))
    image.flags.writeable = False
    features = PretrainedExtractor()(image)
    assert (features.shape, features.dtype) == ((*grid, 384), np.float32)
    assert np.isfinite(features).all()


@network
def test_windows_join_where_they_belong(monkeypatch):
    image = make_shapes(1, shape=(140, 196), noise=0.03, random_state=0)[0][0]
    whole = PretrainedExtractor(scale=1)(image)
    monkeypatch.setattr(_pretrained, "WINDOW", 9)
    monkeypatch.setattr(_pretrained, "OVERLAP", 4)
    joined = PretrainedExtractor(scale=1)(image)
    assert not np.allclose(joined, whole)
    shifts = [(0, 0), (0, 1), (0, -1), (1, 0), (-1, 0)]
    agreement = [similarity(np.roll(joined, shift, (0, 1)), whole).mean() for shift in shifts]
    assert np.argmax(agreement) == 0
    assert agreement[0] > 0.7


@network
@pytest.mark.parametrize(
    ("kind", "settings", "expected"),
    [
        ("ViT", {"hidden_size": 12, "num_hidden_layers": 1}, (5, 7, 12)),
        ("ResNet", {"hidden_sizes": [8] * 4, "depths": [1] * 4}, (3, 4, 8)),
        ("Swin", {"embed_dim": 6, "depths": [1, 1], "num_heads": [1, 1]}, None),
        ("Bert", {"hidden_size": 12, "num_hidden_layers": 1}, None),
    ],
)
def test_other_architectures_from_a_folder(tmp_path, kind, settings, expected):
    import transformers

    config = getattr(transformers, f"{kind}Config")(**settings)
    transformers.AutoModel.from_config(config).save_pretrained(tmp_path)
    extractor = PretrainedExtractor(tmp_path)
    if expected is None:
        with pytest.raises(ValueError, match=f"{kind}Model, which does not give one vector"):
            extractor(IMAGE)
    else:
        assert extractor(IMAGE).shape == expected


@network
def test_copies_hold_no_weights_and_give_the_same_features():
    extractor = PretrainedExtractor(scale=1, bands=(2, 1, 0))
    unused = digest(clone(extractor))
    features = extractor(IMAGE)
    assert digest(extractor) == unused != digest(PretrainedExtractor())
    pickled, archived = pickle.dumps(extractor), skops.io.dumps(extractor)
    assert max(len(pickled), len(archived)) < 10_000
    restored = skops.io.loads(archived, trusted=[PretrainedExtractor])
    for copy in [clone(extractor), pickle.loads(pickled), restored]:
        assert_array_equal(copy(IMAGE), features)


@network
def test_threads_do_not_disturb_each_other():
    extractor = PretrainedExtractor(scale=1)
    images = [IMAGE, IMAGE[:14], IMAGE[:, :28], IMAGE[::-1]]
    with ThreadPoolExecutor(4) as pool:
        together = list(pool.map(extractor, images))
    for image, features in zip(images, together, strict=True):
        assert_array_equal(features, extractor(image))


@network
@pytest.mark.skipif(sys.platform != "linux", reason="only Linux forks safely")
@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_forked_process_does_not_hang():
    extractor = PretrainedExtractor()
    features = extractor(IMAGE)
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert_allclose(pool.apply_async(extractor, [IMAGE]).get(timeout=120), features, atol=1e-3)


def save_vit(folder, seed, mean=None, std=None):
    """Save a tiny ViT that, like the published ones, has a head and no pooler."""
    import torch
    from transformers import ViTConfig, ViTForImageClassification

    torch.manual_seed(seed)
    config = ViTConfig(hidden_size=12, num_hidden_layers=1, intermediate_size=8)
    ViTForImageClassification(config).save_pretrained(folder)
    if mean is not None:
        settings = json.dumps({"image_mean": mean, "image_std": std})
        (folder / "preprocessor_config.json").write_text(settings)
    return PretrainedExtractor(folder)


@network
@pytest.mark.parametrize("cached", [False, True])
def test_other_weights_are_refused(tmp_path, cached):
    def call(extractor, image):
        memory = str(tmp_path / "cache") if cached else None
        return cached_extractor(ImageFeatures(extractor=extractor, memory=memory))(image)

    extractor = save_vit(tmp_path / "vit", 0, *CENTRED)
    features = call(clone(extractor), IMAGE)
    call(extractor, IMAGE)
    saved = pickle.dumps(extractor)
    save_vit(tmp_path / "vit", 1)
    with pytest.raises(ValueError, match=r"weights of .* have changed"):
        call(pickle.loads(saved), IMAGE[::-1])
    assert not np.allclose(call(clone(extractor), IMAGE), features)
    save_vit(tmp_path / "vit", 0)
    assert_array_equal(pickle.loads(saved)(IMAGE), features)
    other = save_vit(tmp_path / "other", 2, *CENTRED)
    assert_array_equal(extractor.set_params(model=other.model)(IMAGE), other(IMAGE))


@network
def test_the_recorded_revision_is_loaded_once_the_hub_has_moved_on(tmp_path, monkeypatch):
    extractor = PretrainedExtractor(scale=1)
    features, revision = extractor(IMAGE), extractor._record["revision"]
    assert re.fullmatch("[0-9a-f]{40}", revision)
    networks = {
        revision: _backbone.load_network(extractor.model),
        None: _backbone.load_network(str(save_vit(tmp_path, 0).model)),
    }
    monkeypatch.setattr(_pretrained, "load_network", lambda name, at=None: networks[at])
    assert_array_equal(pickle.loads(pickle.dumps(extractor))(IMAGE), features)


@network
def test_a_vit_saved_without_its_processor_keeps_its_normalisation(tmp_path):
    bare = save_vit(tmp_path / "bare", 0)
    centred = save_vit(tmp_path / "centred", 0, [0.5] * 3, [0.5] * 3)(IMAGE)
    imagenet = save_vit(tmp_path / "imagenet", 0, *IMAGENET)(IMAGE)
    assert not np.allclose(centred, imagenet)
    # Format 1 saved the parameters alone, and its models were fitted on ImageNet's normalisation.
    earlier = PretrainedExtractor.__new__(PretrainedExtractor)
    earlier.__setstate__(bare.get_params())
    assert_array_equal(pickle.loads(pickle.dumps(earlier))(IMAGE), imagenet)
    with pytest.warns(UserWarning, match="no preprocessor_config"):
        assert_array_equal(pickle.loads(pickle.dumps(bare))(IMAGE), centred)
