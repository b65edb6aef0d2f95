"""Compile every ``.pyx`` of the package; the metadata is in ``pyproject.toml``."""

import os
import sys
from pathlib import Path

from Cython.Build import cythonize
from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext

FLAGS = ["/O2"] if sys.platform == "win32" else ["-O3", "-fno-math-errno", "-fno-trapping-math"]
if sys.platform != "win32" and "-g" not in os.environ.get("CFLAGS", "").split():
    FLAGS.append("-g0")
DIRECTIVES = {
    "language_level": 3,
    "boundscheck": False,
    "wraparound": False,
    "cdivision": True,
    "initializedcheck": False,
}


class BuildAlsoInPlace(build_ext):
    """Compile on all cores, and leave the kernels beside their sources too.

    Python started in the checkout imports the source folder and not the installed package.
    """

    def run(self) -> None:
        self.parallel = self.parallel or os.cpu_count()
        super().run()
        if not self.inplace:
            self.copy_extensions_to_source()


extensions = [
    Extension(".".join(path.with_suffix("").parts), [path.as_posix()], extra_compile_args=FLAGS)
    for path in sorted(Path("sklearn_dtf").rglob("*.pyx"))
]
setup(
    ext_modules=cythonize(extensions, build_dir="build/cython", compiler_directives=DIRECTIVES),
    cmdclass={"build_ext": BuildAlsoInPlace},
)
