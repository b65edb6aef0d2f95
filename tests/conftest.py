"""Settings for the tests, and for the doctests of the package and the manual."""

import contextlib
import os
import tempfile
from importlib.util import find_spec

import pytest
from hypothesis import HealthCheck, settings

os.environ.setdefault("MPLBACKEND", "agg")
settings.register_profile(
    "seeded", derandomize=True, deadline=None, suppress_health_check=[HealthCheck.too_slow]
)
settings.load_profile("seeded")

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


@pytest.hookimpl(wrapper=True)
def pytest_runtest_protocol(item):
    """Run each doctest in an empty folder, where it may write files."""
    if not isinstance(item, pytest.DoctestItem):
        return (yield)
    with (
        tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder,
        contextlib.chdir(folder),
    ):
        return (yield)
