"""The check of whether something can be used again."""

from dataclasses import dataclass, replace

import pytest

from dsci.store.reuse import Made, Reusable, differences


@dataclass(frozen=True)
class Program:
    files_read: list[str]


@pytest.fixture
def sources():
    return {"main.c": "int main;", "unread.c": "", "the token": "hunter2"}


@pytest.fixture
def cache(tmp_path, sources):
    def inputs_of(program):
        return {name: sources.get(name) for name in (*program.files_read, "the token")}

    return Reusable(tmp_path / "entry", Program, inputs_of)


def build(folder):
    (folder / "a.out").write_text("code")
    return Program(["main.c"])


def test_only_an_input_that_was_used_counts_and_it_is_named(cache, sources):
    assert cache.find() == "there is none yet"
    first = cache.make(build)
    sources["unread.c"] = "edited"
    assert cache.find() == first and first.value == Program(["main.c"])
    sources["main.c"] = "edited"
    assert cache.find() == "main.c changed"
    assert cache.make(build).key != first.key and isinstance(cache.find(), Made)


def test_an_input_is_neither_stored_nor_shown(cache, sources):
    cache.make(build)
    assert not any(b"hunter2" in file.read_bytes() for file in cache.folder.iterdir())
    sources["the token"] = "hunter3"
    assert cache.find() == "the token changed"


def test_an_objection_outweighs_equal_inputs(cache):
    cache.make(build)
    assert replace(cache, objection_to=lambda _: "it cannot be checked").find() == "it cannot be checked"


@pytest.mark.parametrize("name", ["a.out", "made.json", ".dsci-entry.json"])
def test_a_file_that_is_cut_short_prevents_reuse(cache, name):
    cache.make(build)
    (cache.folder / name).write_bytes((cache.folder / name).read_bytes()[:-1])
    assert not isinstance(cache.find(), Made)


def test_a_failed_attempt_leaves_nothing_to_reuse(cache):
    cache.make(build)
    with pytest.raises(ZeroDivisionError):
        cache.make(lambda folder: (build(folder), 1 / 0))
    assert cache.find() == "there is none yet"


def test_versions_are_shown_and_a_long_list_is_cut():
    before, now = {"torch": "2.9.0", "old": "1", "same": "1"}, {"torch": "2.10.0", "new": "2", "same": "1"}
    assert differences(before, now) == "new absent -> 2; old 1 -> absent; torch 2.9.0 -> 2.10.0"
    assert differences({}, dict.fromkeys("abcdefghij", "1")).endswith("h absent -> 1; and 2 more")
    assert differences(now, dict(now)) == ""
