"""Stored JSON is read whole, or said to be unreadable."""

import pytest

from dsci.host.json_files import UnreadableJson, read_cached_json, read_json, write_json

VALUE = {"é": [1, 2, 3]}
SHAPE = dict[str, list[int]]


@pytest.mark.parametrize("name", ["a.json", "a.json.gz"])
def test_a_file_that_is_cut_short_anywhere_is_unreadable(tmp_path, name):
    file = tmp_path / name
    write_json(file, VALUE)
    assert read_json(file, SHAPE) == VALUE
    whole = file.read_bytes()
    for length in range(len(whole)):
        file.write_bytes(whole[:length])
        assert read_cached_json(file, SHAPE) is None


@pytest.mark.parametrize("content", [None, b'{"a": "b"}', b'{"\xff": []}'])
def test_the_error_names_the_file_and_the_cure(tmp_path, content):
    file = tmp_path / "a.json"
    if content:
        file.write_bytes(content)
    with pytest.raises(UnreadableJson, match=r"Cannot read .*a\.json: .+\nWrite it again\.") as error:
        read_json(file, SHAPE, "Write it again.")
    assert error.value.is_missing == (content is None)


def test_a_byte_order_mark_is_ignored(tmp_path):
    (tmp_path / "a.json").write_text('{"é": [1, 2, 3]}', encoding="utf-8-sig")
    assert read_json(tmp_path / "a.json", SHAPE) == VALUE
