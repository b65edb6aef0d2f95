"""The widget's cache on disk, which needs no napari."""

import os

import numpy as np
import pytest

from sklearn_dtf._napari import disk_cache
from sklearn_dtf._napari.disk_cache import remembered

VALUES = np.arange(1000.0)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    return tmp_path / "sklearn-dtf"


@pytest.mark.parametrize("damage", ["none", "a bit", "cut short", "deleted"])
def test_only_a_whole_entry_is_used(folder, damage):
    remembered("key", lambda: VALUES)
    (path,) = folder.iterdir()
    content = bytearray(path.read_bytes())
    if damage == "a bit":
        content[4000] ^= 1
    path.write_bytes(content[:4000] if damage == "cut short" else content)
    if damage == "deleted":
        path.unlink()
    found = remembered("key", lambda: -VALUES)
    np.testing.assert_array_equal(found, VALUES if damage == "none" else -VALUES)


def test_what_was_used_longest_ago_makes_room(folder, monkeypatch):
    monkeypatch.setattr(disk_cache, "MAX_BYTES", 2.5 * VALUES.nbytes)
    for key in "abac":
        for path in folder.glob("*"):
            os.utime(path, (0, path.stat().st_mtime - 10))
        remembered(key, lambda: VALUES)
    assert sum(path.stat().st_size for path in folder.iterdir()) <= disk_cache.MAX_BYTES
    assert [remembered(key, lambda: None) is None for key in "acb"] == [False, False, True]


def test_entries_of_other_code_are_not_used(monkeypatch):
    remembered("key", lambda: "old")
    monkeypatch.setattr(disk_cache, "_code_key", lambda: "upgraded")
    assert remembered("key", lambda: "new") == "new"


def test_work_goes_on_without_a_folder(folder):
    folder.write_text("a file in its place")
    assert remembered("key", lambda: 3) == 3
