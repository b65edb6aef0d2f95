"""Save and open models, as skops files.

``skops.io.load`` gives the estimator. The rest of a model is one more part of its field's fitted
state, in JSON. So it lasts wherever the estimator is saved again, and ends with the next fit.
"""

import io
import json
import zipfile
from pathlib import Path
from typing import Any

from ..datasets._files import written_whole
from .class_styles import from_rows, to_rows
from .models import Model
from .trust import TRUSTED, make_safe, safe_schema

SCHEMA, METADATA = "schema.json", "metadata"
CONVERSION = "import sys, joblib, skops.io; skops.io.dump(joblib.load(sys.argv[1]), sys.argv[2])"


def check_model_path(path: Path) -> None:
    """Refuse to replace anything but an earlier model."""
    if path.is_dir():
        raise ValueError(f"{path} is a folder. Name a file, such as {path / 'model.skops'}.")
    if path.exists() and not (path.is_file() and _is_skops(path)):
        raise ValueError(f"{path} exists and is no skops file, so it is kept. Choose another name.")


def save_model(model: Model, path: Path) -> None:
    import skops.io

    check_model_path(path)
    metadata = {
        "classes": to_rows(model.styles),
        "stored_values": model.stored_values,
        "band_endings": model.band_endings,
    }
    saved = model.with_threads(None)
    saved.field._state = saved.field._state | {METADATA: json.dumps(metadata)}
    with written_whole(path) as written:
        skops.io.dump(saved.estimator, written, compression=zipfile.ZIP_DEFLATED)


def load_model(path: Path) -> Model:
    """Open a model that anyone may have made. Nothing runs but this package's code."""
    if not path.is_file():
        raise FileNotFoundError(f"There is no model at {path}. `sklearn-dtf train` makes one.")
    if not _is_skops(path):
        raise ValueError(
            f"{path} is not a skops file, or is damaged. If it is a pickle or a joblib file, it is "
            "not opened, because that could run any code. Only if you trust its author, convert "
            f'it:\n  python -c "{CONVERSION}" OLD_FILE model.skops'
        )
    try:
        estimator = _load_estimator(path)
        metadata = _pop_metadata(Model(estimator).field)
        styles = from_rows(metadata.pop("classes", []))
        return Model(estimator, styles, **metadata).with_threads(None)
    except (ImportError, MemoryError):
        raise
    except Exception as error:  # A damaged archive fails with many types of exception.
        raise ValueError(f"Could not open the model {path}: {error}") from error


def _load_estimator(path: Path) -> Any:
    """Load from a copy of the archive in memory, so that what is checked is what is loaded."""
    import skops.io

    with zipfile.ZipFile(path) as archive, zipfile.ZipFile(checked := io.BytesIO(), "w") as copy:
        for name in set(archive.namelist()):
            content = archive.read(name)
            copy.writestr(name, safe_schema(content) if name == SCHEMA else content)
    estimator = skops.io.loads(checked.getvalue(), trusted=TRUSTED)
    make_safe(estimator)
    return estimator


def _pop_metadata(field: Any) -> Any:
    """Take the metadata out of a field. In format 3 and before, it was the attribute ``_notes``."""
    notes = vars(field).pop("_notes", {})
    if (n_files := notes.pop("n_files", 1)) != 1:
        notes["band_endings"] = [f"_{n:04}" for n in range(min(n_files, field.n_features_in_))]
    return notes | json.loads(field._state.pop(METADATA, "{}"))


def _is_skops(path: Path) -> bool:
    try:
        with zipfile.ZipFile(path) as archive:
            return SCHEMA in archive.namelist()
    except zipfile.BadZipFile:
        return False
