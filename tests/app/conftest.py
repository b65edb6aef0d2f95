from dataclasses import dataclass

import pytest
from _discs import LEFT, RIGHT, STROKES, discs

from sklearn_dtf import DecisionTreeField
from sklearn_dtf._app.command import main
from sklearn_dtf._app.models import Model
from sklearn_dtf._app.skops_files import save_model
from sklearn_dtf.objects import ObjectSegmenter


@dataclass
class Done:
    status: int
    out: str
    err: str


@pytest.fixture
def run(capsys, tmp_path, monkeypatch):
    """Run the command in a new folder. Its arguments are words, in one string or in several."""
    monkeypatch.chdir(tmp_path)

    def command(line, *more):
        capsys.readouterr()
        status = main([*line.split(), *map(str, more)])
        return Done(status, *capsys.readouterr())

    return command


@pytest.fixture(scope="session")
def field():
    return DecisionTreeField(ignore_label=0, random_state=0).fit([discs()], [STROKES])


@pytest.fixture(scope="session")
def segmenter():
    return ObjectSegmenter(DecisionTreeField(8, random_state=0)).fit([discs()], [LEFT + 2 * RIGHT])


@pytest.fixture
def model(field, tmp_path):
    save_model(Model(field), tmp_path / "model.skops")
    return tmp_path / "model.skops"
