"""Compile every ``.pyx`` of the package; the metadata is in ``pyproject.toml``.

In a checkout, ``python setup.py build_ext --inplace`` compiles again what has changed.
"""

import os
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from Cython.Build import cythonize
from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext

# Cython's own code for memoryviews is larger than any kernel, so it is compiled once, as this
# module. No hot loop runs in it, so it is optimised less.
SHARED = "sklearn_dtf._utils.cython_support"

# A multiplication and an addition are never fused, which would round them once instead of twice:
# a model then gives the same labels on every processor. For MSVC, see also `simd.pxd`.
if sys.platform == "win32":
    FLAGS, HOT, COLD = ["/fp:precise"], "/O2", "/O1"
else:
    FLAGS, HOT, COLD = ["-ffp-contract=off", "-fno-math-errno", "-fno-trapping-math"], "-O3", "-O1"
    if "-g" not in os.environ.get("CFLAGS", "").split():
        FLAGS.append("-g0")

DIRECTIVES = {
    "language_level": 3,
    "boundscheck": False,
    "wraparound": False,
    "cdivision": True,
    "initializedcheck": False,
    # Kernels are neither pickled nor introspected, and the code for that is slow to compile.
    "auto_pickle": False,
    "binding": False,
}


class BuildKernels(build_ext):
    """Translate to C and compile, both on all cores."""

    def run(self) -> None:
        self.parallel = self.parallel or os.cpu_count()
        translated = cythonize(
            self.extensions,
            nthreads=self.parallel,
            force=self.force,
            build_dir=self.build_temp,
            compiler_directives=DIRECTIVES,
            shared_utility_qualified_name=SHARED,
        )
        sources = {extension.name: extension.sources for extension in translated}
        for extension in self.extensions:
            extension.sources = sources[extension.name]
        super().run()


def extensions() -> list[Extension]:
    kernels = [
        Extension(
            ".".join(path.with_suffix("").parts),
            [path.as_posix()],
            extra_compile_args=[*FLAGS, HOT],
        )
        for path in sorted(Path("sklearn_dtf").rglob("*.pyx"))
    ]
    return [Extension(SHARED, [], extra_compile_args=[*FLAGS, COLD]), *kernels]


if __name__ == "__main__":  # Cython's worker processes may import this file.
    with TemporaryDirectory() as scratch:
        # A wheel is built from nothing and elsewhere, so it leaves no binaries in the checkout
        # and takes no stale files from it.
        options = {"build": {"build_base": scratch}} if "bdist_wheel" in sys.argv else {}
        setup(ext_modules=extensions(), cmdclass={"build_ext": BuildKernels}, options=options)
