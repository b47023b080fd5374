import pytest


@pytest.fixture
def saved(tmp_path):
    """Write text or bytes to a file, and give its path."""

    def save(content, name="table.csv"):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return save


@pytest.fixture
def small_blocks(monkeypatch):
    """Make a few rows span several batches."""
    monkeypatch.setattr("steelyard.files.source.BLOCK_CHARACTERS", 40)
    monkeypatch.setattr("steelyard.files.parquet._BATCH_BYTES", 200)
    monkeypatch.setattr("steelyard.files.parquet._MAPPED_BYTES", 1000)
    monkeypatch.setattr("steelyard.files.corpus._BATCH_BYTES", 10)
