import pytest

from bev_perception.compute.cache import cached


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    return tmp_path / "bev_perception"


def test_built_once_for_each_key(folder):
    assert cached("plan", 1, lambda: b"first", bytes) == b"first"
    assert cached("plan", 1, lambda: b"second", bytes) == b"first"
    assert cached("plan", 2, lambda: b"third", bytes) == b"third"


@pytest.mark.parametrize("damage", [lambda x: b"", lambda x: x[:-1], lambda x: x[:-1] + b"!"])
def test_a_damaged_entry_is_rebuilt(folder, damage):
    cached("plan", 1, lambda: b"first", bytes)
    [file] = folder.iterdir()
    file.write_bytes(damage(file.read_bytes()))
    assert cached("plan", 1, lambda: b"second", bytes) == b"second"
    assert cached("plan", 1, lambda: b"third", bytes) == b"second"


def test_an_entry_that_will_not_load_is_rebuilt(folder):
    cached("plan", 1, lambda: b"stale", bytes)
    assert cached("plan", 1, lambda: b"fresh", {b"fresh": "loaded"}.get) == "loaded"


def test_a_cache_that_cannot_be_written_only_warns(folder, caplog):
    folder.write_text("in the way")
    assert cached("plan", 1, lambda: b"first", bytes) == b"first"
    assert "XDG_CACHE_HOME" in caplog.text
