"""Files that appear whole or not at all."""

import re
import secrets
import shutil
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

SIDECARS = (".aux.xml", ".msk", ".ovr", ".labels")
"""What GDAL and Labkit keep beside a file, under the file's whole name."""
ABOUT_PIXELS = re.compile(rb"<(PAMRasterBand|SRS|GeoTransform|GCPList)")
"""An ``.aux.xml`` without these holds only notes."""


@contextmanager
def hidden_folder(parent: Path) -> Iterator[Path]:
    """Give a temporary folder with the rights of its parent.

    Those of ``tempfile`` are private, and on Windows a file stays so when it is moved out.
    """
    folder = parent / f".partial-{secrets.token_hex(6)}"
    folder.mkdir()
    try:
        yield folder
    finally:
        shutil.rmtree(folder, ignore_errors=True)


@contextmanager
def written_whole(path: Path) -> Iterator[Path]:
    """Give a path to write to, in a hidden folder, and move it to ``path`` if no error comes."""
    # Beside its final place, the file can be moved there in one step.
    with hidden_folder(path.parent) as folder:
        yield folder / path.name
        move_into_place(folder / path.name, path)


def move_into_place(written: Path, path: Path) -> None:
    """Move a file with its sidecars. Those of an earlier file are renamed, never deleted."""
    for end in SIDECARS:
        old, new = Path(f"{path}{end}"), Path(f"{written}{end}")
        if old.exists() and (
            end != ".aux.xml" or new.exists() or ABOUT_PIXELS.search(old.read_bytes())
        ):
            kept = old.rename(f"{old}.{secrets.token_hex(4)}.old")
            warnings.warn(
                f"{old} describes an earlier {path.name}, and would be shown for the new one. It "
                f"is now named {kept.name}; delete it if you do not need it.",
                stacklevel=2,
            )
        if new.exists():
            new.replace(old)
    written.replace(path)
