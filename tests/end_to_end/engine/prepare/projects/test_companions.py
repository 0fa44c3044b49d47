"""What a job can ask of its companions: their imports, no submodules, and tests that it adds."""

import shutil

import pytest
from support.repositories import commit, git, git_settings, write
from support.rig import Rig

JOB = """
    from dsci.model.job import Companion, Job, Phase, Stack
    from dsci.model.workflow import Triggers, Workflow

    JOB = Job(
        name="downstream",
        summary="Test a project that uses the miniature.",
        workflow=Workflow("downstream", Triggers(manual=True), ("ubuntu-24.04",)),
        stacks=(Stack("current", "mini", "0.20.3"),),
        companions=(Companion("user", {companion}),),
        phases=(Phase("user", project="user", targets=("./",), {phase}),),
    )
"""
USER = {
    "setup.py": "from setuptools import setup\nsetup(name='user', version='0.1', packages=['user'])\n",
    "user/__init__.py": "",
    "user/training.py": "import deepspeed.compression.compress\n",
    "tests/test_own.py": "def test_own():\n    import deepspeed\n    assert deepspeed.GREETING\n",
}
IMPORTS = "imports=('deepspeed.ops', 'deepspeed.git_version_info', 'deepspeed.compression.compress')"


@pytest.fixture
def user(tmp_path):
    commit(tmp_path / "user", USER)
    return tmp_path / "user"


@pytest.fixture
def define(rig, shared, user, tmp_path):
    """Writes the job with these fields, and pins the companion's present commit."""
    pins = shutil.copytree(shared / "requirements", tmp_path / "requirements")
    variables = {"DSCI_SESSIONS": tmp_path / "sessions", "DSCI_REQUIREMENTS": pins}
    variables |= git_settings({"protocol.file.allow": "always"})

    def define(companion="", phase=""):
        write(tmp_path, {"sessions/downstream.py": JOB.format(companion=companion, phase=phase)})
        pin = git(user, "rev-parse", "HEAD")
        (pins / "git.toml").write_text(f'[user]\nurl = "{user.as_uri()}"\ncommits.current = "{pin}"\n')
        return Rig(rig.home, rig.cwd, rig.variables | variables, rig.options)

    return define


def steps(result):
    return [step["name"] for step in result.record["steps"]]


def test_a_source_without_an_imported_module_is_refused_before_any_install(define, checkout):
    rig = define(IMPORTS)
    # As in DeepSpeed 0.20.3: the package is still there, and the module is not.
    commit(checkout, {"deepspeed/compression/__init__.py": ""})
    refusal = "has no deepspeed.compression.compress, which user imports"
    result = rig.run("downstream").red()
    assert refusal in result.cause["message"] and steps(result) == ["check machine", "fetch sources"]
    dry = rig.run("downstream", "--dry-run")
    assert dry.status == 1 and refusal in dry.output
    commit(checkout, {"deepspeed/compression/compress.py": ""})
    assert rig.run("downstream", "--dry-run").status == 0


def test_another_commit_is_held_only_to_the_imports_that_it_still_has(define, user):
    rig = define(IMPORTS)
    assert steps(rig.run("downstream", "--latest", "user").red())[-1] == "fetch sources"
    commit(user, {"user/training.py": ""})
    rig.run("downstream", "--latest", "user").green()


def test_a_checkout_without_submodules_is_not_reused_by_a_job_that_needs_them(define, user, tmp_path):
    commit(tmp_path / "vendored", {"test_vendored.py": "def test_vendored():\n    assert __file__\n"})
    git(user, "submodule", "add", (tmp_path / "vendored").as_uri(), "tests/vendored")
    commit(user)
    assert define("submodules=False").run("downstream").green().phases["user"]["tests"]["passed"] == 1
    assert define().run("downstream").green().phases["user"]["tests"]["passed"] == 2


def test_a_wheelhouse_carries_a_companion_whose_submodule_is_out_of_reach(define, user, tmp_path):
    commit(tmp_path / "vendored")
    git(user, "submodule", "add", (tmp_path / "vendored").as_uri(), "vendored")
    commit(user)
    shutil.rmtree(tmp_path / "vendored")
    rig = define("submodules=False")
    wheelhouse = shutil.copytree(rig.options[-1], tmp_path / "wheelhouse")
    filled = rig.dsci("wheelhouse", "downstream", wheelhouse)
    assert filled.returncode == 0, filled.stdout + filled.stderr
    shutil.rmtree(user)
    closed = Rig(tmp_path / "home", rig.cwd, rig.variables, ("--offline", "--wheelhouse", wheelhouse))
    closed.run("downstream").green()


def test_added_tests_run_and_leave_with_the_field(rig, define, user, tmp_path):
    commit(user, {"tests/conftest.py": "raise RuntimeError('the broken conftest')\n"})
    added = {"conftest.py": "", "deeper/test_added.py": "def test_added():\n    assert 1 + 1 == 3\n"}
    write(tmp_path / "sessions/extra", added)
    result = define(phase="added_tests='extra'").run("downstream").red()
    counts = result.phases["user"]["tests"]
    assert (counts["passed"], counts["failed"]) == (1, 1)
    assert "the job replaces tests/conftest.py" in result.output
    (copy,) = rig.home.glob("workspaces/downstream-*/src/user/tests/deeper/test_added.py")
    assert "the broken conftest" in define().run("downstream").red().output and not copy.exists()


def test_added_tests_that_do_not_exist_are_named(define, tmp_path):
    result = define(phase="added_tests='misspelt'").run("downstream").red()
    assert f"{tmp_path}/sessions/misspelt, which is not a folder" in result.cause["message"]
    assert steps(result)[-1] == "fetch sources"
