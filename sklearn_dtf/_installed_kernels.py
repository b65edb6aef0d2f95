"""Lets a source folder run on the kernels that ``pip install .`` compiled from it.

Python started in a checkout imports the package from there, but pip puts the kernels only into the
installed copy. They are taken from that copy if its Cython sources are the same, since a kernel
trusts its callers.
"""

import sys
from importlib.machinery import ExtensionFileLoader, ModuleSpec, PathFinder
from pathlib import Path

PACKAGE = Path(__file__).parent


class InstalledKernels:
    """Finds the package's compiled modules, and no others, in another copy of it."""

    def __init__(self, copy: Path) -> None:
        self._copy = copy

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        package, *parts = name.split(".")
        if package != PACKAGE.name:
            return None
        spec = PathFinder.find_spec(name, [str(self._copy.joinpath(*parts[:-1]))])
        return spec if spec and isinstance(spec.loader, ExtensionFileLoader) else None


def _is_compiled(copy: Path) -> bool:
    return InstalledKernels(copy).find_spec(f"{PACKAGE.name}._runtime.cython_support") is not None


def _sources(copy: Path) -> dict[Path, bytes]:
    paths = [*copy.rglob("*.pyx"), *copy.rglob("*.pxd")]
    return {path.relative_to(copy): path.read_bytes() for path in paths}


def _installed_copy() -> Path:
    copies = [copy for entry in sys.path if _is_compiled(copy := Path(entry, PACKAGE.name))]
    for copy in copies:
        if _sources(copy) == _sources(PACKAGE):
            return copy.absolute()
    others = f"those in {copies[0]} are from other sources" if copies else "none are installed"
    raise ImportError(
        f"sklearn_dtf was imported from {PACKAGE}, which has no compiled kernels for this Python, "
        f"and {others}. Run `pip install .` in {PACKAGE.parent}, or `pip install -e .` to work on "
        "the code. To use a copy that is already installed, start Python in another folder."
    )


if not _is_compiled(PACKAGE):
    sys.meta_path.insert(0, InstalledKernels(_installed_copy()))
