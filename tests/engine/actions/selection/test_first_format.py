"""A map of format 1, as release 77a2dd1 wrote it, still opens and chooses safely."""

import gzip
import json

import pytest

from dsci.engine.actions.selection.stored import store
from dsci.engine.actions.selection.use_map import FORMAT, UseMap, read_map
from dsci.store.home import Home

CODE = "deepspeed/code.py"
FILES = {
    CODE: """
        import functools
        LIMIT = 3

        @functools.lru_cache
        def size():
            return 1

        def double():
            return 2 * cached()

        def other():
            return 5

        cached = size
    """,
    "tests/test_a.py": "from deepspeed import code\nSKIP = code.size()\ndef test_first(): pass\n",
    "tests/test_b.py": "from deepspeed import code\ndef test_double(): code.double()\n",
    "tests/test_c.py": "from deepspeed import code\ndef test_other(): code.other()\n",
    "tests/checks.py": "def check():\n    assert 1\n",
    "tests/sizes.json": "1",
}
NAMES = ["first", "double", "other"]


def first_map(commit):
    """The cached value is charged to test_a.py alone, whose import computed it."""
    return {
        "origin": {
            "identity": {"job": "job", "stack": "current"},
            "setup": "",
            "commit": commit,
            "edited": [],
        },
        "tests": [
            ["unit", f"test_{letter}.py::test_{name}", f"tests/test_{letter}.py", "passed", 1.0]
            for letter, name in zip("abc", NAMES, strict=True)
        ],
        "uses": {
            "imported": {CODE: {"0": 0}},
            "ran": {CODE: {"2": 0, "7": 1, "10": 2, "13": 3}},
            "read": {"tests/sizes.json": {"0": 1}},
        },
        "sets": ["7", "1", "2", "4"],
        "op_sources": {},
        "machines": ["EPYC"],
        "format": 1,
    }


@pytest.fixture
def project(mapped, tmp_path):
    project = mapped(FILES)
    (tmp_path / "use.json.gz").write_bytes(gzip.compress(json.dumps(first_map(project.base)).encode()))
    project.use = read_map(tmp_path / "use.json.gz")
    return project


@pytest.mark.parametrize(
    ("file", "old", "new", "expected"),
    [
        (CODE, "return 5", "return 6", ["other"]),
        (CODE, "return 1", "return 2", ["first", "double"]),
        (CODE, "LIMIT = 3", "LIMIT = 3\nfrom copy import copy", NAMES),
        (CODE, "other()", "other(**rest)", NAMES),
        ("tests/checks.py", "1", "0", NAMES),
        ("tests/sizes.json", "1", "0", NAMES),
    ],
)
def test_it_speaks_only_for_edits_inside_its_functions(project, file, old, new, expected):
    project.edit(file, old, new)
    assert project.chosen() == expected


def test_a_new_map_of_the_same_commit_replaces_it(project, tmp_path):
    home = Home(tmp_path / "home")
    store(home, project.use)
    stored = store(home, UseMap(project.use.origin, project.use.tests[:1]))
    assert (stored.format, len(stored.tests)) == (FORMAT, 1)
