"""Loading and running networks, against the ``transformers`` library."""

import json
import multiprocessing
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from sklearn_dtf.datasets import make_shapes
from sklearn_dtf.extractors import _backbone, _dinov2
from sklearn_dtf.extractors._backbone import (
    CONFIG,
    DEFAULT_MODEL,
    DEFAULT_REVISION,
    PROCESSOR,
    WEIGHTS,
    load_network,
    model_file,
)
from sklearn_dtf.extractors._bicubic import resample

pytestmark = pytest.mark.network
COLOURS = make_shapes(1, shape=(56, 84), noise=0.03, random_state=0)[0][0] / np.float32(64) - 2
TINY = {"hidden_size": 16, "num_hidden_layers": 3, "num_attention_heads": 2, "patch_size": 14}


def save(folder, kind, dtype="float32", **config):
    """Save a tiny model in which no weight has its initial value, and return its folder's name."""
    import torch
    import transformers

    torch.manual_seed(0)
    config = getattr(transformers, f"{kind}Config")(**TINY, intermediate_size=16, **config)
    model = transformers.AutoModel.from_config(config).requires_grad_(False)
    for weights in model.parameters():
        weights += 0.1 * torch.randn_like(weights)
    model.to(getattr(torch, dtype)).save_pretrained(folder)
    return str(folder)


def run_without_torch(code, **environment):
    """Run code in a process that fails if it imports PyTorch or opens a connection."""
    start = (
        "import socket, sys\n"
        "socket.getaddrinfo = socket.socket.connect = lambda *a, **k: sys.exit('connected')\n"
        "from sklearn_dtf.extractors._backbone import *\n"
    )
    command = [sys.executable, "-c", start + code + "; assert 'torch' not in sys.modules"]
    return subprocess.run(command, env=os.environ | environment, capture_output=True, text=True)


@pytest.mark.parametrize("width", [_dinov2.PANEL_WIDTH, None])
def test_the_default_network_gives_the_features_of_transformers(monkeypatch, width):
    monkeypatch.setattr(_dinov2, "PANEL_WIDTH", width)
    ours = _backbone._load.__wrapped__(DEFAULT_MODEL, DEFAULT_REVISION, frozenset())
    theirs = _backbone._load_with_torch(DEFAULT_MODEL, DEFAULT_REVISION)
    assert isinstance(ours, _dinov2.Dinov2)
    assert (ours.patch, ours.n_blocks) == (theirs.patch, theirs.n_blocks) == (14, 12)
    assert_allclose(ours(COLOURS, [12, 3, 6]), theirs(COLOURS, [12, 3, 6]), atol=1e-3)
    assert_array_equal(ours(COLOURS), ours(COLOURS, [12, 3])[..., :384])


def test_the_default_network_has_the_record_that_format_2_saved():
    network = load_network(DEFAULT_MODEL)
    assert network.revision == DEFAULT_REVISION
    assert network.fingerprint == (
        "c323e901ac246eccfbbb9e63feb2c7b88b1ba8c9d6f8f4d9d19e800a94015ccd"
    )
    assert network.normalization(None) == [[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]]


@pytest.mark.parametrize("dtype", ["float32", "float16"])
def test_a_dinov2_in_a_folder_needs_no_torch(tmp_path, dtype):
    name = save(tmp_path, "Dinov2", dtype, image_size=70)
    ours, theirs = load_network(name), _backbone._load_with_torch(name, None)
    assert isinstance(ours, _dinov2.Dinov2)
    assert (ours.revision, ours.fingerprint) == (None, theirs.fingerprint)
    for colours in [COLOURS, COLOURS[:14, :14], np.tile(COLOURS, (4, 3, 1))]:
        assert_allclose(ours(colours, [1, 3]), theirs(colours, [1, 3]), atol=1e-4)


def test_the_pass_stops_at_the_deepest_block(tmp_path):
    network = load_network(save(tmp_path, "Dinov2"))
    expected = network(COLOURS, [1, 2, 3])[..., :32]
    network._blocks[2] = None
    assert_array_equal(network(COLOURS, [1, 2]), expected)


@pytest.mark.parametrize("depths", [[], [0], [13], [1.5], 3, "6"])
def test_bad_depths_are_named(depths):
    with pytest.raises(ValueError, match=r"depths must .* from 1 to 12"):
        load_network(DEFAULT_MODEL)(COLOURS, depths)


@pytest.mark.parametrize("width", [_dinov2.PANEL_WIDTH, None])
@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_threads_and_forks_give_the_same_bits(tmp_path, monkeypatch, width):
    monkeypatch.setattr(_dinov2, "PANEL_WIDTH", width)
    name, colours = save(tmp_path, "Dinov2"), np.tile(COLOURS, (5, 5, 1))
    expected = features_of(name, colours, 1)
    with ThreadPoolExecutor(3) as pool:
        for features in pool.map(features_of, [name] * 3, [colours] * 3, [1, 2, 5]):
            assert_array_equal(features, expected)
    if sys.platform == "linux":
        with _backbone._loading, multiprocessing.get_context("fork").Pool(1) as pool:
            assert_array_equal(pool.apply_async(features_of, [name, colours, 2]).get(60), expected)


def features_of(name, colours, n_threads):
    return load_network(name)(colours, n_threads=n_threads)


@settings(deadline=None, max_examples=40)
@given(st.lists(st.integers(2, 90), min_size=4, max_size=4), st.booleans())
def test_resampling_is_that_of_torch(sides, antialias):
    import torch

    values = np.random.default_rng(0).random((*sides[:2], 3), np.float32)
    batch = torch.from_numpy(values).permute(2, 0, 1)[None]
    theirs = torch.nn.functional.interpolate(batch, sides[2:], mode="bicubic", antialias=antialias)
    ours = resample(values, sides[2:], antialias=antialias)
    assert ours.dtype == np.float32
    assert_allclose(ours, theirs[0].permute(1, 2, 0), atol=2e-5)


def test_files_put_where_the_offline_error_says_load_without_torch_or_a_connection(tmp_path):
    code, cache = "print(load_network(DEFAULT_MODEL).fingerprint)", {"HF_HUB_CACHE": str(tmp_path)}
    error = run_without_torch(code, HF_HUB_OFFLINE="1", **cache).stderr.strip()
    folder = tmp_path / error.rpartition("put them into ")[2].removesuffix(".")
    assert folder.is_relative_to(tmp_path)
    folder.mkdir(parents=True)
    for file in (CONFIG, PROCESSOR, WEIGHTS):
        assert file in error
        (folder / file).write_bytes(model_file(DEFAULT_MODEL, DEFAULT_REVISION, file).read_bytes())
    result = run_without_torch(code, **cache)
    assert result.returncode == 0, result.stderr
    assert result.stdout.strip() == load_network(DEFAULT_MODEL).fingerprint
    with (folder / WEIGHTS).open("r+b") as weights:
        weights.seek(45_000_000)
        weights.write(bytes(4))
    assert f"{WEIGHTS} is damaged" in run_without_torch(code, **cache).stderr


@pytest.mark.parametrize(
    ("kind", "module", "extra"),
    [("ViT", "torch", "network"), ("Dinov2", "safetensors", "pretrained")],
)
def test_the_error_without_a_package_names_the_extra(tmp_path, monkeypatch, kind, module, extra):
    name = save(tmp_path, kind)
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(ImportError, match=f'extra "{extra}"'):
        load_network(name)


@pytest.mark.parametrize("file", [CONFIG, WEIGHTS])
def test_a_truncated_file_is_named(tmp_path, file):
    name = save(tmp_path, "Dinov2")
    (tmp_path / file).write_bytes((tmp_path / file).read_bytes()[:-50])
    with pytest.raises(OSError, match=f"{file} is damaged"):
        load_network(name)


@pytest.mark.parametrize(
    ("kind", "config"),
    [
        ("ViTMAE", {"mask_ratio": 0.0}),
        ("ViTMAE", {}),
        ("Siglip2Vision", {}),
        ("Yolos", {"image_size": [56, 56], "num_detection_tokens": 1}),
    ],
)
def test_tokens_that_are_not_the_patches_in_order_are_refused(tmp_path, kind, config):
    with pytest.raises(ValueError, match="in the patches' order"):
        load_network(save(tmp_path, kind, **config))


@pytest.mark.parametrize("kind", ["ViT", "DeiT", "Beit", "Dinov2WithRegisters", "CLIPVision"])
def test_other_transformers_give_features_at_any_depth(tmp_path, kind):
    network = load_network(save(tmp_path, kind))
    features = network(COLOURS, [1, 3])
    assert (features.shape, features.dtype) == ((4, 6, 32), np.float32)
    assert_array_equal(features[..., 16:], network(COLOURS))
    assert not np.allclose(features[..., :16], features[..., 16:])


def test_a_setting_that_the_processor_leaves_open_is_the_usual_one(tmp_path):
    (tmp_path / PROCESSOR).write_text(json.dumps({"image_mean": None, "rescale_factor": None}))
    found = load_network(save(tmp_path, "Dinov2")).normalization(None)
    assert found == load_network(DEFAULT_MODEL).normalization(None)


@pytest.mark.parametrize(
    ("kind", "options"),
    [
        ("ViT", {}),
        ("ViT", {"do_normalize": False}),
        ("ViT", {"do_rescale": False, "image_mean": 120.0, "image_std": [50, 60, 70]}),
        ("ViT", {"rescale_factor": 1 / 100}),
        ("EfficientNet", {"rescale_offset": True, "rescale_factor": 1 / 127.5}),
    ],
)
def test_colours_are_normalised_as_the_image_processor_does(tmp_path, kind, options):
    import transformers

    processor = getattr(transformers, f"{kind}ImageProcessor")(do_resize=False, **options)
    (tmp_path / PROCESSOR).write_text(json.dumps(processor.to_dict()))
    mean, deviation = load_network(save(tmp_path, "Dinov2")).normalization(None)
    image = np.random.default_rng(0).integers(256, size=(5, 6, 3), dtype=np.uint8)
    expected = np.moveaxis(np.asarray(processor(image)["pixel_values"][0]), 0, 2)
    assert_allclose((image / 255 - mean) / deviation, expected, atol=1e-4)
