"""What the tests share with the doctests, which a ``conftest.py`` in this folder would miss."""

import os
from importlib.util import find_spec

import pytest

os.environ.setdefault("MPLBACKEND", "agg")

EXTRAS = {"network": "transformers", "pretrained": "safetensors"}
"""The markers, which are named after extras, and a module that each extra installs."""


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        for example in item.dtest.examples if isinstance(item, pytest.DoctestItem) else []:
            # The fence that closes a Markdown block is not part of the expected output.
            example.want = example.want.partition("```")[0]
            if "PretrainedExtractor(" in example.source or '"pretrained"' in example.source:
                item.add_marker("pretrained")
        for extra, module in EXTRAS.items():
            if item.get_closest_marker(extra) and not find_spec(module):
                item.add_marker(pytest.mark.skip(reason=f'needs the extra "{extra}"'))


@pytest.fixture(autouse=True)
def doctests_run_in_an_empty_folder(request):
    if isinstance(request.node, pytest.DoctestItem):
        request.getfixturevalue("monkeypatch").chdir(request.getfixturevalue("tmp_path"))
