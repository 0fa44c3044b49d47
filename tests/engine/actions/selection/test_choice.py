"""How sharp the choice is, and in which order it comes. test_hidden_effects.py is about its safety."""

from dataclasses import replace

import pytest
from support.mapped import MappedProject
from support.repositories import commit, git, write

from dsci.engine.actions.selection.choice import can_affect
from dsci.engine.actions.selection.use_map import NoChoice

CODE = "deepspeed/code.py"
SOURCE = '''
    """A module."""
    import dataclasses, inspect, os
    from math import ceil, floor

    LIMIT = 3

    def jit(function):
        inspect.getsource(function)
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
        layers_kept = 1

        def __init__(self):
            self.ready = True

    class Plain(Base):
        pass

    def make_plain():
        return Plain().step()

    @dataclasses.dataclass
    class Config:
        stage: int = 0
        bucket: int = LIMIT

    try:
        import json
    except ImportError:
        json = None
'''
CALLS = {
    "quick": "0",
    "positive": "code.scale(1)",
    "negative": "code.scale(-1)",
    "engine": "code.Engine().step()",
    "plain": "code.make_plain()",
    "launch": "code.launch()",
    "stage": "code.Config().stage",
    "bucket": "code.Config().bucket",
    "printed": "repr(code.Config())",
}
ALL = set(CALLS)
READY = "self.ready = True\n"
FILES = {
    CODE: SOURCE,
    "tests/test_a.py": "from deepspeed import code\n"
    + "".join(f"def test_{name}():\n    {call}\n" for name, call in CALLS.items()),
    "README.md": "",
    "csrc/adam.cpp": '#include "includes/near.h"\n#include <all.h>\n',
    "csrc/comm.cpp": '# include "all.h"\n',
    "csrc/includes/near.h": '#include "deep.h"\n#include "near.h"\n',
}


@pytest.fixture(scope="module")
def recorded(server, tmp_path_factory):
    return MappedProject(server, tmp_path_factory.mktemp("recorded"), FILES).record()


@pytest.fixture
def project(recorded):
    use = recorded.use
    recorded.use = replace(use, tests=list(use.tests), uses=dict(use.uses), sets=list(use.sets))
    yield recorded
    recorded.use = use
    git(recorded.root, "update-index", "--no-assume-unchanged", CODE)
    recorded.undo()


def outcomes(project, **by_name):
    for place, name in enumerate(CALLS):
        if name in by_name:
            test = project.use.tests[place]
            project.use.tests[place] = type(test)("unit", test.id, test.file, *by_name[name], test.start_up)


def uses(project, kind, **by_name):
    project.use.uses[kind] = dict(project.use.uses.get(kind, {}))
    for name, used in by_name.items():
        project.use.uses[kind][used] = {0: len(project.use.sets)}
        project.use.sets.append(f"{1 << list(CALLS).index(name):x}")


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
        ("return os.sep", "return os.pathsep", set()),
        # Each of these reaches callers that never come to the changed line.
        ("x *= factor", "x *= factor; abs = None", {"positive", "negative"}),
        ("x *= factor", "yield factor", {"positive", "negative"}),
        ("return helper()", "return -helper()", {"launch"}),
        ("factor=2", "factor=3", {"positive", "negative"}),
        ("def unused", "def abs(x):\n    return x\n\ndef unused", {"negative"}),
        (READY, f"{READY}\n    def step(self):\n        return 2\n", {"engine"}),
        ("    pass\n", "    def step(self):\n        return 2\n", {"plain"}),
        ("    return os.sep\n", "    return new()\n\ndef new():\n    pass\n", set()),
        ("ceil, floor", "floor, sqrt", set()),
        ("ceil, floor", "floor, ceil", set()),
        ("ceil, floor", "ceil", {"negative"}),
        ("LIMIT = 3", "LIMIT = 3\nOTHER = 1", set()),
        # Only a library may call this one, and nothing can call the next.
        (READY, f"{READY}\n    def flush(self):\n        pass\n", {"engine"}),
        (READY, f"{READY}\n    def _configure_it(self):\n        pass\n", set()),
        ("layers_kept = 1", "layers_kept = 2", set()),
        ("LIMIT = 3", "LIMIT = 4", {"bucket", "printed"}),
        ("stage: int = 0", "stage: int = 1", {"stage", "printed"}),
        ("= LIMIT\n", "= LIMIT\n    pin: bool = False\n", {"printed"}),
        ("    stage: int", "    pin: bool = False\n    stage: int", {"stage", "bucket", "printed"}),
        ("lambda: None", "lambda: 0", {"launch"}),
        ("    import json\n", "    import json, missing\n", set()),
        ("LIMIT = 3", "LIMIT = 3\n_old = os.environ.pop('PATH')", ALL),
        ("LIMIT = 3", "LIMIT = 3\nos.environ['A'] = 'b'", ALL),
        ("LIMIT = 3", "LIMIT = 3\nos.umask(0)", ALL),
        ("def unused", "import atexit\n@atexit.register\ndef hook():\n    pass\n\ndef unused", ALL),
        ("def unused", "@undefined\ndef unused", ALL),
        ("return os.sep", "return os.sep +", ALL),
        ("return os.sep", "break", ALL),
    ],
)
def test_an_edit_chooses_the_tests_that_can_notice_it(project, old, new, expected):
    project.edit(CODE, old, new)
    assert set(project.chosen()) == expected
    assert not project.change().is_empty


def test_an_edit_inside_a_function_needs_no_snapshot(project):
    project.edit("tests/test_a.py", "scale(1)", "scale(2)")
    assert project.change().start_ups_to_compare(["unit"]) == []
    project.edit(CODE, "LIMIT = 3", "LIMIT = 4")
    assert project.change().start_ups_to_compare(["unit"]) == ["key"]
    assert len(project.change().choose({}).chosen) == len(ALL)


def test_words_and_layout_are_no_change_but_a_known_failure_runs(project):
    outcomes(project, quick=("skipped", 0))
    project.edit(
        "tests/test_a.py", "def test_plain():\n", 'def test_plain():\n    """Words."""\n    # Why.\n'
    )
    project.edit("tests/test_a.py", "code.launch()", "(code . launch())")
    project.write({"docs/conf.py": "x = 1", "README.md": "Words", ".github/workflows/a.yml": ""})
    assert project.change().is_empty and not project.chosen()
    outcomes(project, plain=("failed", 1))
    assert project.chosen() == ["plain"]


def test_a_deleted_readme_needs_a_build(project):
    (project.root / "README.md").unlink()
    assert not project.change().is_empty and not project.chosen()


def test_the_closest_tests_come_first_and_doubtful_ones_last(project):
    outcomes(project, quick=("skipped", 0), launch=("failed", 0))
    project.edit(CODE, "return 1\n", "return 2\n")
    project.edit(CODE, "abs(x)", "-x")
    assert project.chosen() == ["negative", "engine", "plain", "launch", "quick"]


def test_a_slow_skip_is_left_out_only_on_the_kind_of_machine_that_saw_it(project):
    outcomes(project, quick=("skipped", 1), positive=("skipped", 100))
    project.edit(CODE, "abs(x)", "-x")
    assert project.chosen() == ["negative", "quick"]
    assert project.chosen(is_exact=False) == ["negative", "quick", "positive"]
    project.edit(CODE, "x *= factor", "x += factor")
    assert "positive" in project.chosen()


def test_changed_code_that_no_passing_test_ran_is_listed(project):
    outcomes(project, negative=("skipped", 0))
    for old, new in (("abs(x)", "-x"), ("os.sep", "os.pathsep"), ("return 1\n", "return 2\n")):
        project.edit(CODE, old, new)
    project.write({"deepspeed/orphan.py": "def f():\n    pass\n", "csrc/new.cu": ""})
    assert project.choice().not_run == [
        "csrc/new.cu",
        "deepspeed/code.py:15 (scale)",
        "deepspeed/code.py:20 (unused)",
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
        ("elsewhere/conftest.py", set()),
        ("op_builder/new.py", ALL),
        ("tests/pytest.ini", ALL),
        ("requirements/requirements.txt", ALL),
        (".dsci/requirements/git.toml", ALL),
        ("setup.py", ALL),
    ],
)
def test_other_files(project, file, expected):
    uses(project, "op", engine="adam", plain="comm")
    uses(project, "read", launch="tests/sizes.json", quick="docs/table.md")
    project.use.op_sources = {"adam": ["adam.cpp"], "comm": ["comm.cpp"]}
    project.write({file: "changed = 1\n"})
    assert set(project.chosen()) == expected


TESTS = """
    import pytest

    def helper():
        return 1

    @pytest.mark.parametrize("n", [1])
    def test_one(n):
        assert n == helper()

    class TestBase:
        def test_base(self):
            assert 2

    class TestHeir(TestBase):
        ranks = 3

        def test_own(self):
            assert self.ranks
"""
IN_FILE = ["one[1]", "TestBase::base", "TestHeir::base", "TestHeir::own"]


def test_an_edit_of_a_test_file(mapped):
    project = mapped({"tests/test_a.py": TESTS}).record()
    for old, new, expected in [
        ("n == helper", "n != helper", IN_FILE[:1]),
        ("[1]", "[1, 2]", IN_FILE[:1]),
        ("return 1", "return 2", IN_FILE[:1]),
        ("assert self", "assert not self", IN_FILE[3:]),
        ("ranks = 3", "ranks = 1", IN_FILE[3:]),
        ("assert 2", "assert 0", IN_FILE[1:3]),
        ("ranks = 3\n", "ranks = 3\n\n    def test_base(self):\n        assert 0\n", IN_FILE[2:3]),
        ("ranks = 3\n", "ranks = 3\n\n    def setup_method(self):\n        assert 0\n", IN_FILE[2:]),
        ("import pytest\n", "import pytest\npytestmark = pytest.mark.skip\n", IN_FILE),
        ("import pytest\n", "import pytest\ndef test_new():\n    pass\n", []),
    ]:
        project.edit("tests/test_a.py", old, new)
        assert sorted(project.chosen()) == sorted(expected), new
        project.undo()


def test_what_changed_between_the_map_and_the_base_counts_in_either_direction(project):
    project.edit(CODE, "abs(x)", "-x")
    project.edit(CODE, "os.sep", "os.pathsep")
    project.base = commit(project.root)
    project.edit(CODE, "x *= factor", "x += factor")
    assert set(project.chosen()) == {"positive", "negative"}
    assert project.choice().not_run == []
    git(project.root, "checkout", "-qf", project.use.origin.commit)
    assert project.chosen() == ["negative"]


@pytest.mark.parametrize(
    ("file", "old", "new"),
    [
        (CODE, "-x", "+x"),
        (CODE, "-x", "abs(x)"),
        ("deepspeed/later.py", "1", "2"),
        ("requirements/later.txt", "1", "2"),
    ],
)
def test_what_the_base_has_changed_since_the_map_is_the_changes_own_if_it_changes_again(
    project, file, old, new
):
    project.edit(CODE, "abs(x)", "-x")
    project.edit(CODE, "os.sep", "os.pathsep")
    project.base = commit(project.root, {"deepspeed/later.py": "A = 1", "requirements/later.txt": "a==1"})
    assert not project.change().own_effects
    project.edit(file, old, new)
    effects = project.change().own_effects
    assert {effect.file for effect in effects} == {file}
    assert {effect.place for effect in effects if effect.line} == ({"scale"} if file == CODE else set())


def test_edits_that_git_status_hides_or_that_the_map_was_recorded_with(project):
    git(project.root, "update-index", "--assume-unchanged", CODE)
    project.edit(CODE, "abs(x)", "-x")
    assert project.chosen() == ["negative"]
    project.edit(CODE, "-x", "abs(x)")
    project.use.origin = replace(project.use.origin, edited=(CODE,))
    assert set(project.chosen()) == {"positive", "negative", "engine", "plain", "launch"}
    project.edit(CODE, "stage: int = 0", "stage: int = 1")
    assert "stage" in project.chosen()


def test_whether_two_commits_can_differ_for_some_tests(project):
    project.edit(CODE, "abs(x)", "-x")
    edited = commit(project.root)
    project.edit(CODE, "inspect, os", "inspect, os, missing")
    broken = commit(project.root)

    def affects(name, new):
        return can_affect(project.use, project.root, [f"test_a.py::test_{name}"], project.base, new)

    project.edit("tests/test_a.py", "scale(1)", "scale(2)")
    assert affects("negative", edited) and affects("unknown", edited) and affects("positive", broken)
    git(project.root, "checkout", "-qf", project.base)
    project.edit("tests/test_a.py", "scale(-1)", "scale(-2)")
    edited = commit(project.root)
    assert affects("negative", edited) and not affects("positive", edited)
    project.use.origin = replace(project.use.origin, commit="1" * 40)
    assert affects("positive", edited)
    with pytest.raises(NoChoice, match="which this clone lacks"):
        project.choice()


@pytest.mark.parametrize(("base", "chosen"), [("_FunctionBase", ["size"]), ("Native", ["kernel", "size"])])
def test_a_native_object_always_counts_as_changed_unless_it_is_an_autograd_function(mapped, base, chosen):
    package = f"""
        class {base}:
            def __new__(cls):
                return super().__new__(cls)
            def __reduce_ex__(self, protocol):
                raise TypeError("cannot pickle")
        class Matmul({base}):
            pass
        kernel = Matmul()
        SIZE = 1
    """
    tests = """
        import deepspeed
        def test_kernel():
            assert deepspeed.kernel
        def test_size():
            assert deepspeed.SIZE
    """
    project = mapped({"deepspeed/__init__.py": package, "tests/test_a.py": tests}).record()
    project.edit("deepspeed/__init__.py", "SIZE = 1", "SIZE = 2")
    assert sorted(project.chosen()) == chosen


def test_an_operator_of_torch_is_compared_by_its_name(mapped, tmp_path):
    handles = """
        class OpOverload:
            def __new__(cls, name):
                return super().__new__(cls)
            def __init__(self, name):
                self.name = name
            def __reduce_ex__(self, protocol):
                raise TypeError("cannot pickle")
            def __repr__(self):
                return self.name
    """
    generator = "import types\ndefault_generator = types.SimpleNamespace(manual_seed=id)\n"
    write(tmp_path, {"site/torch/_ops.py": handles, "site/torch/__init__.py": generator})
    package = f"""
        import sys
        sys.path.append({str(tmp_path / "site")!r})
        from torch._ops import OpOverload
        GATHER = OpOverload("gather")
        SIZE = 1
    """
    tests = (
        "import deepspeed\ndef test_gather():\n    deepspeed.GATHER\ndef test_size():\n    deepspeed.SIZE\n"
    )
    project = mapped({"deepspeed/__init__.py": package, "tests/test_a.py": tests}).record()
    project.edit("deepspeed/__init__.py", "SIZE = 1", "SIZE = 2")
    assert project.chosen() == ["size"]
    project.edit("deepspeed/__init__.py", '"gather"', '"scatter"')
    assert sorted(project.chosen()) == ["gather", "size"]


def test_tests_that_the_maps_own_snapshot_could_not_collect_are_chosen(mapped):
    package = "import os\nSIZE = 1\nassert 'varying' not in os.environ['DSCI_USE']\n"
    tests = "import deepspeed\ndef test_size():\n    assert deepspeed.SIZE\n"
    project = mapped({"deepspeed/__init__.py": package, "tests/test_a.py": tests}).record()
    project.edit("deepspeed/__init__.py", "SIZE = 1", "SIZE = 0")
    assert project.chosen() == ["size"]


def test_forked_tests_do_not_share_their_late_imports_through_a_session_fixture(mapped):
    files = {
        "deepspeed/late.py": "SIZE = 1\n",
        "deepspeed/shared.py": "def make():\n    return 1\n",
        "tests/conftest.py": """
            import pytest
            from deepspeed.shared import make
            @pytest.fixture(scope="session", autouse=True)
            def everywhere():
                yield make()
        """,
        "tests/test_a.py": "def test_late():\n    import deepspeed.late\ndef test_other():\n    pass\n",
    }
    project = mapped(files, forked=True).record()
    project.edit("deepspeed/late.py", "1", "2")
    assert project.chosen() == ["late"]
    project.edit("deepspeed/shared.py", "1", "2")
    assert sorted(project.chosen()) == ["late", "other"]


def test_a_map_of_another_machine_also_chooses_those_near_a_branch_that_it_never_took(mapped):
    code = "import sys\ndef size():\n    if sys.platform == 'other':\n        return 2\n    return 1\n"
    tests = "from deepspeed.a import size\ndef test_size():\n    size()\ndef test_other():\n    pass\n"
    project = mapped({"deepspeed/a.py": code, "tests/test_a.py": tests}).record()
    project.edit("deepspeed/a.py", "return 2", "return 3")
    assert (project.chosen(), project.chosen(is_exact=False)) == ([], ["size"])
