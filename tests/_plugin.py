"""What the tests share with the doctests, which a ``conftest.py`` in this folder would miss."""

import os
from importlib.util import find_spec

import pytest

os.environ.setdefault("MPLBACKEND", "agg")

HAS_NETWORK = all(find_spec(module) for module in ("torch", "transformers"))


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        for example in item.dtest.examples if isinstance(item, pytest.DoctestItem) else []:
            # The fence that closes a Markdown block is not part of the expected output.
            example.want = example.want.partition("```")[0]
            if "PretrainedExtractor(" in example.source:
                item.add_marker("network")
        if item.get_closest_marker("network") and not HAS_NETWORK:
            item.add_marker(pytest.mark.skip(reason='needs the extra "network"'))


@pytest.fixture(autouse=True)
def doctests_run_in_an_empty_folder(request):
    if isinstance(request.node, pytest.DoctestItem):
        request.getfixturevalue("monkeypatch").chdir(request.getfixturevalue("tmp_path"))
