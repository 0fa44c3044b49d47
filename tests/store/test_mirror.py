"""A private copy follows its source, also where it remembers what it has read."""

import os

import pytest

from dsci.store import mirror


@pytest.mark.parametrize("side", ["source", "copy"])
def test_an_edit_that_keeps_the_size_and_the_time_is_seen(tmp_path, monkeypatch, side):
    monkeypatch.setattr(mirror, "_LONGEST_TICK_NS", 0)
    (tmp_path / "source").mkdir()
    (tmp_path / "source" / "a.py").write_text("A = 1")

    def update():
        return mirror.mirror(tmp_path / "source", ["a.py"], tmp_path / "copy", tmp_path / "memory.json")

    before = update()
    assert update() == before and before["a.py"] in (tmp_path / "memory.json").read_text()
    file = tmp_path / side / "a.py"
    old = file.stat()
    while file.stat().st_ctime_ns == old.st_ctime_ns:
        file.write_text("A = 2")
        os.utime(file, ns=(old.st_atime_ns, old.st_mtime_ns))
    assert (update() != before) == (side == "source")
    assert (tmp_path / "copy" / "a.py").read_text() == (tmp_path / "source" / "a.py").read_text()


def test_a_file_that_has_just_changed_is_not_remembered(tmp_path):
    (tmp_path / "a.py").write_text("A = 1")
    for _ in range(2):
        mirror.mirror(tmp_path, ["a.py"], tmp_path / "copy", tmp_path / "memory.json")
    assert not (tmp_path / "memory.json").exists()
