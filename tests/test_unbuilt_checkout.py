"""Python started in a source folder whose kernels have not been compiled."""

import shutil
import subprocess
import sys
from importlib.machinery import EXTENSION_SUFFIXES
from pathlib import Path

import sklearn_dtf


def test_the_error_says_how_to_build(tmp_path):
    binaries = shutil.ignore_patterns("__pycache__", *(f"*{end}" for end in EXTENSION_SUFFIXES))
    shutil.copytree(Path(sklearn_dtf.__file__).parent, tmp_path / "sklearn_dtf", ignore=binaries)
    command = [sys.executable, "-E", "-S", "-c", "import sklearn_dtf"]
    error = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True).stderr
    assert "ImportError" in error
    assert f"Run `pip install -e .` in {tmp_path.resolve()}" in error
