import pytest
from _writing import save

from sklearn_dtf.datasets import load_folder


@pytest.fixture
def read_image(tmp_path):
    def read(name, content, **options):
        save(tmp_path / name, content, **options)
        return load_folder(tmp_path, None)[0][0]

    return read
