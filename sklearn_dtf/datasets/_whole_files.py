"""Files that appear whole or not at all."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

SIDECARS = (".aux.xml", ".msk", ".ovr")
"""What GDAL keeps beside a file, under the file's whole name."""


@contextmanager
def written_whole(path: Path) -> Iterator[Path]:
    """Give a path to write to, in a hidden folder, and move it to ``path`` if no error comes."""
    # Beside its final place, the file can be moved there in one step.
    with tempfile.TemporaryDirectory(prefix=".", dir=path.parent) as folder:
        yield Path(folder, path.name)
        for end in SIDECARS:
            written, target = Path(folder, path.name + end), Path(f"{path}{end}")
            if written.exists():
                written.replace(target)
            else:  # The overviews and statistics of an earlier file would be shown for this one.
                target.unlink(missing_ok=True)
        Path(folder, path.name).replace(path)
