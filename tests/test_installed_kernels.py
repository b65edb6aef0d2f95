"""Python started in a checkout that was installed, but not as editable."""

import os
import shutil
import subprocess
import sys
from importlib.machinery import EXTENSION_SUFFIXES
from pathlib import Path

import pytest

import sklearn_dtf
from sklearn_dtf._runtime import columns

SCRIPT = (
    "from sklearn_dtf._runtime import columns as c, padding as p; print(c.__file__, p.__file__)"
)
COMPILED = Path(columns.__file__).parents[1]


@pytest.fixture
def checkout(tmp_path):
    binaries = shutil.ignore_patterns("__pycache__", *(f"*{end}" for end in EXTENSION_SUFFIXES))
    shutil.copytree(Path(sklearn_dtf.__file__).parent, tmp_path / "sklearn_dtf", ignore=binaries)
    return tmp_path


def start_python(checkout, *options):
    environment = os.environ | {"PYTHONPATH": str(COMPILED.parent)}
    command = [sys.executable, *options, "-c", SCRIPT]
    return subprocess.run(command, cwd=checkout, env=environment, capture_output=True, text=True)


def test_it_runs_its_own_python_on_the_installed_kernels(checkout):
    stale = checkout / "sklearn_dtf" / "_runtime" / Path(columns.__file__).name
    stale.write_text("left by an earlier build")
    own = checkout / "sklearn_dtf" / "_runtime" / "padding.py"
    assert start_python(checkout).stdout == f"{columns.__file__} {own}\n"


def test_kernels_from_other_sources_are_refused(checkout):
    with open(checkout / "sklearn_dtf" / "_runtime" / "lanes.pxd", "a") as source:
        source.write("# edited\n")
    error = start_python(checkout).stderr
    assert "are from other sources. Run `pip install .`" in error


def test_without_kernels_the_error_names_the_remedy(checkout):
    error = start_python(checkout, "-E", "-S").stderr
    assert "none are installed. Run `pip install .`" in error
