import pytest

from sklearn_dtf._model import tiling


@pytest.fixture
def small_tiles(monkeypatch):
    monkeypatch.setattr(tiling, "TILE_BYTES", 3_500_000)
