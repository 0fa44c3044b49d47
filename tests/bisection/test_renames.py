"""The files in which a test is looked for, just before the commit at which it appears."""

import pytest
from support.repositories import commit

from dsci.bisection.renames import former_files
from dsci.host.git import Git

BEFORE = {
    "tests/unit/test_a.py": "class TestA: pass",
    "tests/unit/test_b.py": "class TestAlso: pass",
    "tests/unit/common.py": "TestA",
}


@pytest.mark.parametrize(
    ("deleted", "written", "test", "files"),
    [
        ("test_a", "test_c", "test_c.py::TestA::test[1]", "test_a"),
        ("test_a", "test_c", "test_c.py::TestRenamedToo::test", "test_a"),
        ("", "test_a test_b common", "test_b.py::TestA::test", "test_b test_a"),
        ("", "test_a test_b", "test_b.py::TestRenamed::test", "test_b"),
        ("test_a test_b", "v1/test_a v1/test_b", "v1/test_b.py", "test_b test_a"),
        ("", "test_a test_c", "test_c.py::test_new", ""),
    ],
)
def test_a_test_comes_from_a_changed_file_that_had_its_name_or_is_gone(
    tmp_path, deleted, written, test, files
):
    old = commit(tmp_path, BEFORE)
    for name in deleted.split():
        (tmp_path / f"tests/unit/{name}.py").unlink()
    new = commit(tmp_path, {f"tests/unit/{name}.py": "changed" for name in written.split()})
    found = former_files(Git(tmp_path), old, new, f"unit/{test}", "tests")
    assert found == [f"unit/{name}.py" for name in files.split()]
