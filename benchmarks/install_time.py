"""The time that ``pip install .`` takes for some commits, without the dependencies.

python benchmarks/install_time.py HEAD OTHER_COMMIT
"""

import argparse
import os
import shutil
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

CHECKOUT = Path(__file__).parents[1]


def install_seconds(commit: str) -> tuple[float, float]:
    """Return the processor time of pip and its compilers, and the time that passed."""
    with TemporaryDirectory() as scratch:
        archive, source, target = (Path(scratch, name) for name in ("a.tar", "source", "target"))
        subprocess.run(["git", "archive", "-o", archive, commit], cwd=CHECKOUT, check=True)
        shutil.unpack_archive(archive, source)
        pip = [sys.executable, "-m", "pip", "install", "--quiet", "--no-deps", "--target", target]
        before = os.times()
        subprocess.run([*pip, source], check=True)
        after = os.times()
    used = after.children_user + after.children_system
    return used - before.children_user - before.children_system, after.elapsed - before.elapsed


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("commits", nargs="+")
    first = None
    for commit in parser.parse_args().commits:
        used, passed = install_seconds(commit)
        first = first or used
        print(
            f"{commit}: {used:.0f} s of processor time, {used / first:.2f} times the first; "
            f"{passed:.0f} s passed on {os.cpu_count()} cores",
            flush=True,
        )


if __name__ == "__main__":
    main()
