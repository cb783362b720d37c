import pytest

from structattack.engine.data.options import ReadOptions
from structattack.engine.data.source import Source


@pytest.fixture
def source(tmp_path):
    """Opens the given content as a file."""

    def open_source(content, name="data.txt", **options):
        path = tmp_path / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return Source([path], ReadOptions(**options))

    return open_source


@pytest.fixture
def read(source):
    return lambda *args, **options: list(source(*args, **options))
