"""pytest's arguments, typed in one folder and meant for a pytest in the copy's `tests`."""

import pytest
from support.repositories import write

from dsci.engine.core.typed_paths import anchored
from dsci.model.errors import UsageError
from dsci.model.job import Phase

FILES = {
    "ds/tests/unit/ops/test_a.py": "",
    "ds/tests/pytest.ini": "",
    "ds/my.ini": "",
    "other.ini": "",
    "ds/list.txt": "\ufefftests/unit/ops/test_a.py::test[a b]\r\n\r\n@more.txt \r\n",
    "ds/more.txt": "-k\na or b\n",
    "ds/loop.txt": "@loop.txt",
}


@pytest.fixture
def for_pytest(tmp_path):
    write(tmp_path, FILES)

    def for_pytest(words, typed_in=""):
        phases = [Phase("unit", targets=("unit/",))]
        result = anchored(words.split(), phases, tmp_path / "ds", tmp_path / "ds" / typed_in)
        return "|".join(result).replace(str(tmp_path), "TOP")

    return for_pytest


@pytest.mark.parametrize(
    ("typed_in", "words", "expected"),
    [
        ("", ". unit/ops", ".|unit/ops"),
        ("tests/unit", "ops/test_a.py::test[a/*.py]", "unit/ops/test_a.py::test[a/*.py]"),
        ("tests/unit/ops", "--deselect=test_a.py::test", "--deselect|unit/ops/test_a.py::test"),
        ("", "--ignore-glob=tests/unit/*/test_?.py", "--ignore-glob|unit/*/test_?.py"),
        ("tests/unit", "--ignore-glob ops/*_a.py", "--ignore-glob|unit/ops/*_a.py"),
        ("", "--ignore-glob=*_a.py --ignore-glob=unit/o*", "--ignore-glob=*_a.py|--ignore-glob=unit/o*"),
        ("", "-c tests/pytest.ini", "-c|pytest.ini"),
        ("", "-c my.ini --rootdir=.", "-c|../my.ini|--rootdir|.."),
        ("", "-c ../other.ini", "-c|TOP/other.ini"),
        ("", "-x @list.txt", "-x|unit/ops/test_a.py::test[a b]|-k|a or b"),
    ],
)
def test_a_path_means_what_it_means_where_it_was_typed(for_pytest, typed_in, words, expected):
    assert for_pytest(words, typed_in) == expected


@pytest.mark.parametrize(("file", "said"), [("@none.txt", "no such file"), ("@loop.txt", "names itself")])
def test_a_file_of_arguments_that_cannot_be_read_is_refused(for_pytest, file, said):
    with pytest.raises(UsageError, match=said):
        for_pytest(file)
