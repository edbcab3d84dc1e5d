import pytest
from harness import DATA, Store


@pytest.fixture
def store(tmp_path):
    with Store(tmp_path / "test.tdb") as opened:
        yield opened


@pytest.fixture
def data():
    """The folder of public sample files, which is not part of the repository."""
    if not DATA.is_dir():
        pytest.skip(f"the public sample files are not at {DATA}")
    return DATA
