"""Save and open models, as skops files."""

import io
import zipfile
from pathlib import Path

from ..datasets._whole_files import written_whole
from .models import Model, portable, styles_of
from .trust import TRUSTED, check_schema, make_safe

SCHEMA = "schema.json"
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
    with written_whole(path) as written:
        skops.io.dump(portable(model), written, compression=zipfile.ZIP_DEFLATED)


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
    import skops.io

    try:
        content = path.read_bytes()  # Once, so that what is checked is what is loaded.
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            check_schema(archive.read(SCHEMA))
        model = skops.io.loads(content, trusted=TRUSTED)
        make_safe(model)
        styles_of(model)
        return portable(model)
    except (ImportError, MemoryError):
        raise
    except Exception as error:  # A damaged archive fails with many types of exception.
        raise ValueError(f"Could not open the model {path}: {error}") from error


def _is_skops(path: Path) -> bool:
    try:
        with zipfile.ZipFile(path) as archive:
            return SCHEMA in archive.namelist()
    except zipfile.BadZipFile:
        return False
