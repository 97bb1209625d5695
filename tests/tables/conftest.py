import pytest

from gradfit.tables.formats import frames, text


@pytest.fixture
def saved(tmp_path):
    def save(content, name="t.csv"):
        path = tmp_path / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return save


@pytest.fixture
def small_blocks(monkeypatch):
    """Makes a file of a few hundred rows run past its sample and through many blocks."""
    monkeypatch.setattr(text, "SAMPLE_BYTES", 600)
    monkeypatch.setattr(text, "BLOCK_BYTES", 1000)
    monkeypatch.setattr(frames, "SAMPLE_CELLS", 100)
    monkeypatch.setattr(frames, "CHUNK_CELLS", 800)
