import pytest

from tyndall_tables.readers.options import ReadOptions
from tyndall_tables.readers.tables import read_hourly


@pytest.fixture
def save(tmp_path):
    """Write text, bytes or lines to a file, and give its path."""

    def save(content, name="data.csv"):
        path = tmp_path / name
        path.parent.mkdir(exist_ok=True)
        if not isinstance(content, str | bytes):
            content = "".join(f"{line}\n" for line in content)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return save


@pytest.fixture
def said():
    return []


@pytest.fixture
def read(save, said):
    """Read some text, lines or a path as `tyndall convert` would."""

    def read(content, name="data.csv", **options):
        path = content if hasattr(content, "stat") else save(content, name)
        return read_hourly([path], ReadOptions(**options), said.append)

    return read
