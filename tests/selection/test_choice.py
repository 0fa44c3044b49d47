from dataclasses import replace

import pytest
from support.repositories import commit, git

from dsci.engine.actions.selection.choice import can_affect
from dsci.engine.actions.selection.use_map import NoChoice

SOURCE = '''
    """A module."""
    import os
    from math import ceil, floor

    LIMIT = 3

    def jit(function):
        return lambda: None

    def scale(x, factor=2):
        """Scales."""
        if x < 0:
            return abs(x) + floor(0.5)
        x *= factor
        return x

    def unused():
        return os.sep

    def helper():
        return 7

    @jit
    def kernel():
        return helper()

    def launch():
        return kernel()

    class Base:
        def step(self):
            return 1

    class Engine(Base):
        size = 1

        def __init__(self):
            self.ready = True

    class Plain(Base):
        pass

    def make_plain():
        return Plain().step()

    try:
        import json
    except ImportError:
        json = None
'''
CALLS = {
    "quick": "0",
    "positive": "scale(1)",
    "negative": "scale(-1)",
    "engine": "Engine().step()",
    "plain": "make_plain()",
    "launch": "launch()",
}
ALL = set(CALLS)
READY = "self.ready = True\n"


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ("x *= factor", "x += factor", {"positive"}),
        ("abs(x)", "-x", {"negative"}),
        ("x < 0", "x <= 0", {"positive", "negative"}),
        ("    x *= factor\n", "", {"positive"}),
        ("    return x\n", "    x += 1\n    return x\n", {"positive"}),
        ("floor(0.5)\n", "floor(0.5)\n    else:\n        x += 1\n", {"positive", "negative"}),
        ("return 1\n", "return True\n", {"engine", "plain"}),
        # Each of these reaches callers that never come to the changed line.
        ("x *= factor", "x *= factor; abs = None", {"positive", "negative"}),
        ("x *= factor", "yield factor", {"positive", "negative"}),
        ("return 7", "return 8", {"launch"}),
        # The quickest test shows that the file can still be imported.
        ("factor=2", "factor=3", {"quick", "positive", "negative"}),
        ("def unused", "def abs(x):\n    return x\n\ndef unused", {"quick", "negative"}),
        (READY, f"{READY}\n    def step(self):\n        return 2\n", {"quick", "engine"}),
        ("    pass\n", "    def step(self):\n        return 2\n", {"quick", "plain"}),
        ("    return os.sep\n", "    return new()\n\ndef new():\n    pass\n", {"quick"}),
        ("ceil, floor", "floor, sqrt", {"quick"}),
        ("import os\n", "import os\nOTHER = 1\n", {"quick"}),
        ("ceil, floor", "floor, ceil", {"quick"}),
        # An override that only a library calls.
        (READY, f"{READY}\n    def hook(self):\n        return Base.hook(self)\n", {"quick", "engine"}),
        ("import os\n", "import os\n_old = os.environ.pop('A')\n", ALL),
        ("import json\n", "import json, missing\n", ALL),
        ("ceil, floor", "ceil", ALL),
        ("LIMIT = 3", "LIMIT = 4", ALL),
        ("size = 1", "size = 2", ALL),
        ("lambda: None", "lambda: 0", ALL),
        ("import os\n", "import os\nos.environ['A'] = 'b'\n", ALL),
        ("def unused", "@register\ndef hook():\n    pass\n\ndef unused", ALL),
        ("return os.sep", "return os.sep +", ALL),
        ("return os.sep", "break", ALL),
        ("return os.sep", "return os.pathsep", set()),
    ],
)
def test_an_edit_chooses_the_tests_that_can_notice_it(project, old, new, expected):
    project.record(SOURCE, CALLS)
    project.change(old, new)
    assert set(project.chosen()) == expected
    assert not project.choice().is_idle


def test_words_and_layout_are_no_change(project):
    project.record(SOURCE, CALLS, outcomes={"quick": ("skipped", 0), "plain": ("failed", 1)})
    project.change("Scales.", "Multiplies.")
    project.change("x *= factor", "# Why.\n    x  *=  (factor)")
    project.write({"docs/conf.py": "x = 1", "README.md": "", ".github/workflows/a.yml": ""})
    assert project.choice().is_idle and not project.chosen()


def test_a_deleted_readme_needs_a_build_and_a_package_may_import_to_register(project):
    files = {"README.md": "", "deepspeed/__init__.py": "from .code import scale\nfrom .dense import Dense\n"}
    project.record(
        SOURCE,
        CALLS,
        files,
        dict.fromkeys(CALLS, (("imported", "deepspeed/__init__.py", 0), ("ran", "deepspeed/__init__.py", 1))),
    )
    (project.root / "README.md").unlink()
    assert not project.choice().is_idle and not project.chosen()
    project.change("import scale", "import scale, launch", "deepspeed/__init__.py")
    assert project.chosen() == ["quick"]
    project.change("from .dense import Dense\n", "", "deepspeed/__init__.py")
    assert set(project.chosen()) == ALL


def test_the_closest_tests_come_first_and_doubtful_ones_last(project):
    project.record(SOURCE, CALLS, outcomes={"quick": ("skipped", 0), "launch": ("failed", 0)})
    project.change("return 1\n", "return 2\n")
    project.change("abs(x)", "-x")
    assert project.chosen() == ["negative", "engine", "plain", "launch", "quick"]


def test_a_slow_skip_is_left_out_only_on_the_kind_of_machine_that_saw_it(project):
    project.record(SOURCE, CALLS, outcomes={"quick": ("skipped", 1), "positive": ("skipped", 100)})
    project.use.machines = ["EPYC"]
    project.change("abs(x)", "-x")
    assert project.chosen("EPYC") == ["negative", "quick"]
    assert project.chosen("Xeon") == ["negative", "quick", "positive"]
    project.change("x *= factor", "x += factor")
    assert "positive" in project.chosen("EPYC")


def test_changed_code_that_no_passing_test_ran_is_listed(project):
    project.record(SOURCE, CALLS, outcomes={"negative": ("skipped", 0)})
    for old, new in (("abs(x)", "-x"), ("os.sep", "os.pathsep"), ("return 1\n", "return 2\n")):
        project.change(old, new)
    project.write({"deepspeed/orphan.py": "def f():\n    pass\n", "csrc/new.cu": ""})
    assert project.choice().not_run == [
        "csrc/new.cu",
        "deepspeed/code.py:14 (scale)",
        "deepspeed/code.py:19 (unused)",
        "deepspeed/orphan.py",
    ]


@pytest.mark.parametrize(
    ("file", "expected"),
    [
        ("csrc/adam.cpp", {"engine"}),
        ("csrc/includes/deep.h", {"engine"}),
        ("csrc/includes/all.h", {"engine", "plain"}),
        ("csrc/other.cu", set()),
        ("tests/sizes.json", {"launch"}),
        ("docs/table.md", {"quick"}),
        ("tests/unread.json", ALL),
        ("tests/conftest.py", ALL),
        ("tests/elsewhere/conftest.py", set()),
        ("tests/pytest.ini", ALL),
        ("requirements/requirements.txt", ALL),
        (".dsci/requirements/git.toml", ALL),
        ("setup.py", ALL),
    ],
)
def test_other_files(project, file, expected):
    files = {
        "csrc/adam.cpp": '#include "includes/near.h"\n#include <all.h>\n',
        "csrc/comm.cpp": '# include "all.h"\n',
        "csrc/includes/near.h": '#include "deep.h"\n#include "near.h"\n',
    }
    uses = {
        "engine": [("op", "adam", 0)],
        "plain": [("op", "comm", 0)],
        "launch": [("read", "tests/sizes.json", 0)],
        "quick": [("read", "docs/table.md", 0)],
    }
    project.record(SOURCE, CALLS, files, uses, op_sources={"adam": ["adam.cpp"], "comm": ["comm.cpp"]})
    project.write({file: "changed = 1\n"})
    assert set(project.chosen()) == expected


TESTS = """
    import pytest

    def helper():
        return 1

    @pytest.mark.parametrize("n", [1])
    def test_one(n):
        assert n == 1

    class TestBase:
        def test_base(self):
            assert 2

    class TestHeir(TestBase):
        world_size = 3

        def test_own(self):
            assert 4
"""
IN_FILE = ["test_one[1]", "TestBase::test_base", "TestHeir::test_base", "TestHeir::test_own"]


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ("n == 1", "n == 2", IN_FILE[:1]),
        ("[1]", "[1, 2]", IN_FILE[:1]),
        ("assert 4", "assert 5", IN_FILE[3:]),
        ("world_size = 3", "world_size = 1", IN_FILE[2:]),
        ("assert 2", "assert 0", IN_FILE),
        (
            "assert 4\n",
            "assert 4\n\n    def test_base(self):\n        assert 0\n",
            [*IN_FILE[1:3], IN_FILE[0]],
        ),
        ("return 1", "return 2", IN_FILE),
        ("import pytest\n", "import pytest\npytestmark = pytest.mark.skip\n", IN_FILE),
    ],
)
def test_an_edit_of_a_test_file(project, old, new, expected):
    project.record(SOURCE, dict.fromkeys(IN_FILE, "0"), {"tests/test_a.py": TESTS})
    project.change(old, new, "tests/test_a.py")
    assert project.chosen() == expected


def test_what_changed_between_the_map_and_the_base_counts_in_either_direction(project):
    project.record(SOURCE, CALLS)
    recorded = project.base
    project.change("abs(x)", "-x")
    project.change("os.sep", "os.pathsep")
    project.base = commit(project.root)
    project.change("x *= factor", "x += factor")
    assert set(project.chosen()) == {"positive", "negative"}
    assert project.choice().not_run == []
    git(project.root, "checkout", "-qf", recorded)
    assert project.chosen() == ["negative"]


def test_edits_that_git_status_hides_or_that_the_map_was_recorded_with(project):
    project.record(SOURCE, CALLS)
    git(project.root, "update-index", "--assume-unchanged", project.MODULE)
    project.change("abs(x)", "-x")
    assert project.chosen() == ["negative"]
    project.change("-x", "abs(x)")
    project.use.origin = replace(project.use.origin, edited=(project.MODULE,))
    assert set(project.chosen()) == ALL


def test_whether_two_commits_can_differ_for_some_tests(project):
    project.record(SOURCE, CALLS)
    project.change("abs(x)", "-x")
    edited = commit(project.root)
    project.change("import os", "import os, missing")
    broken = commit(project.root)

    def affects(name, new):
        return can_affect(project.use, project.root, [f"test_a.py::{name}"], project.base, new)

    assert affects("negative", edited) and affects("unknown", edited) and affects("positive", broken)
    assert not affects("positive", edited)
    project.use.origin = replace(project.use.origin, commit="1" * 40)
    assert affects("positive", edited)
    with pytest.raises(NoChoice, match="which this clone lacks"):
        project.choice()
