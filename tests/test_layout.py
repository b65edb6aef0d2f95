"""The order in which the package's folders import one another, and its public names."""

import ast
import importlib
import pkgutil
import re
import subprocess
import sys
from importlib.util import resolve_name
from pathlib import Path

import pytest

import sklearn_dtf

ROOT = Path(sklearn_dtf.__file__).parent
ORDER = ["_utils", "_persistence", "_images", "_features", "_trees", "_inference", "_model", "_fit"]
MAY_IMPORT = {folder: set(ORDER[:place]) for place, folder in enumerate(ORDER)}
MAY_IMPORT["_decision"] = {"_utils", "_persistence", "_images"}
MAY_IMPORT["_app"] = {"DecisionTreeField", "ImageFeatures", "IoUDecisionRule", "__version__"}
MAY_IMPORT["_app"] |= {"datasets", "extractors", "metrics"}
MAY_IMPORT["_app"] |= {"_utils", "_images", "objects"}
MAY_IMPORT["_napari"] = {
    "DecisionTreeField",
    "datasets",
    "extractors",
    "objects",
    "_images",
    "_utils",
    "_app",
}
PUBLIC = {
    "": ["DecisionTreeField", "ImageFeatures", "IoUDecisionRule", "PixelClassifier"],
    "datasets": ["load_folder", "load_scene", "make_shapes", "make_snakes", "save_labels"],
    "objects": ["ObjectSegmenter", "split_objects"],
    "extractors": ["PretrainedExtractor"],
    "inspection": [
        "BelievedScoreDisplay",
        "LabelDisplay",
        "LeafDisplay",
        "MarginalDisplay",
        "ReliabilityDisplay",
    ],
    "metrics": [
        "class_accuracy_score",
        "dice_score",
        "mean_iou_score",
        "object_f1_score",
        "pixel_accuracy_score",
        "pixel_confusion_matrix",
        "pixel_report",
    ],
    "model_selection": ["TunedIoUClassifierCV", "cross_val_marginals", "split_regions"],
    "neighborhoods": ["nearest", "rings", "window"],
}
OPTIONAL = {"torch", "transformers", "matplotlib", "dask", "PIL", "tifffile", "zarr"}
OPTIONAL |= {"rasterio", "nibabel", "pyogrio", "shapely", "napari", "qtpy"}


def imports(path):
    """Yield the full name of everything that a source file imports, anywhere in it."""
    source = path.read_text(encoding="utf-8")
    if path.suffix != ".py":
        source = re.sub(r'""".*?"""', "", source, flags=re.DOTALL)
        lines = (line.strip().replace("cimport", "import") for line in source.splitlines())
        # Of a list in brackets only the module matters.
        starts = (line.split("#")[0] for line in lines if line.startswith(("from ", "import ")))
        source = "\n".join(line.replace("import (", "import _ #") for line in starts)
    package = ".".join(path.relative_to(ROOT.parent).parts[:-1])
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            module = resolve_name("." * node.level + (node.module or ""), package)
            yield from (f"{module}.{alias.name}" for alias in node.names)


def imports_under(folder):
    paths = (path for path in folder.rglob("*") if path.suffix in (".py", ".pyx", ".pxd"))
    return [(path, name.split(".")) for path in paths for name in imports(path)]


@pytest.mark.parametrize("folder", MAY_IMPORT)
def test_a_folder_imports_only_from_those_before_it(folder):
    found = imports_under(ROOT / folder)
    assert found
    for path, (package, *parts) in found:
        if package == "sklearn_dtf":
            assert parts[0] in MAY_IMPORT[folder] | {folder}, f"{path} imports {parts}"


def test_every_private_folder_has_its_place_in_the_order():
    assert {path.parent.name for path in ROOT.glob("_*/__init__.py")} == set(MAY_IMPORT)


def test_only_the_extractors_import_torch_and_none_a_private_name_of_scikit_learn():
    for path, (package, *parts) in imports_under(ROOT):
        assert package not in ("torch", "transformers") or path.parent.name == "extractors", path
        assert package != "sklearn" or not any(part.startswith("_") for part in parts), path


def test_importing_the_package_loads_no_optional_dependency():
    modules = ", ".join(f"sklearn_dtf.{name}" for name in PUBLIC if name)
    command = [sys.executable, "-c", f"import sys, {modules}; print(*sys.modules)"]
    loaded = subprocess.run(command, capture_output=True, text=True, check=True).stdout.split()
    assert "sklearn_dtf.extractors" in loaded
    assert not OPTIONAL.intersection(loaded)


def test_the_public_names_are_these():
    modules = {module.name for module in pkgutil.iter_modules([str(ROOT)])}
    assert {name for name in modules if not name.startswith("_")} == set(PUBLIC) - {""}
    for name, public in PUBLIC.items():
        module = importlib.import_module(f"sklearn_dtf.{name}".rstrip("."))
        assert sorted(module.__all__) == public
        assert all(getattr(module, item).__doc__ for item in public)


def test_every_kernel_has_a_stub_that_names_what_it_defines():
    kernels = [*ROOT.rglob("*.pyx"), *ROOT.rglob("*.so"), *ROOT.rglob("*.pyd")]
    stubs = {path.with_name(path.name.split(".")[0] + ".pyi") for path in kernels}
    assert stubs
    for stub in stubs:
        name = ".".join(stub.relative_to(ROOT.parent).with_suffix("").parts)
        defined = {
            key
            for key, value in vars(importlib.import_module(name)).items()
            if getattr(value, "__module__", None) == name and not key.startswith("_")
        }
        nodes = ast.parse(stub.read_text(encoding="utf-8")).body
        assert {node.name for node in nodes if hasattr(node, "name")} == defined, stub
