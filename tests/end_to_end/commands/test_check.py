"""`dsci check` in a contributor's clone, whose remote a nightly has published its map to."""

import re
import shlex
import subprocess
from dataclasses import replace

import pytest
from support.repositories import commit, edit, git, write
from support.rig import PROGRAMS

from dsci.store.home import Home
from dsci.store.residents import residents

JOB = """
from dsci.model.job import *
from dsci.model.workflow import *
WORKFLOW = Workflow({name!r}, Triggers(pull_request=PathFilter()), "ubuntu-24.04")
JOB = Job({name!r}, "Ours.", WORKFLOW, (Stack("current", "mini", "0.20.3"),), {fields})
"""
LINT = '! grep -H TODO "$@" || exit 1; test ! -e no-network || exit 3'
NO_HUB = """raise OSError("We couldn't connect to 'https://hub.invalid'")"""
JOBS = {
    "unit": "phases=(Phase('plain', ('unit/',)), Phase('alone', ('unit/',), marker='sequential', forked=True))",
    "gpu": "needs=Needs('npu'), build=Build(target='cpu'), phases=(Phase('few', ('test_sums.py',), folder='tests/unit'),)",
    "ops": "build=Build(all_ops=True, disabled=('DS_BUILD_AIO',))",
    "lint": f"actions=(RunCommand('lint', ('false',), for_files=('sh', '-c', {LINT!r}, 'lint'), unready_status=3),)",
    "absent": "",
}
FILES = {
    **{f".github/workflows/{name}.yml": "on: pull_request\n" for name in JOBS if name != "absent"},
    ".github/workflows/macos.yml": "on: {pull_request: {paths: ['deepspeed/**']}}\n",
    ".github/workflows/nightly.yml": "on: [schedule]\n",
    "deepspeed/sums.py": """
        def total(numbers):
            if not numbers:
                return 0
            return sum(numbers)

        def unused():
            return 1
    """,
    "tests/unit/test_sums.py": """
        from deepspeed.sums import total

        def test_none():
            assert total([]) == 0

        def test_some():
            assert total([1, 2]) == 3
    """,
    "tests/unit/test_other.py": "def test_elsewhere():\n    pass\n",
}


@pytest.fixture
def clone(rig, checkout, tmp_path):
    """On a branch, with `checkout` as its origin."""
    write(tmp_path / "jobs", {f"{name}.py": JOB.format(name=name, fields=JOBS[name]) for name in JOBS})
    commit(checkout, FILES)
    git(tmp_path, "clone", "-q", checkout, "clone")
    git(tmp_path / "clone", "checkout", "-qb", "change")
    variables = {**rig.variables, "DSCI_SESSIONS": tmp_path / "jobs"}
    yield replace(rig, home=tmp_path / "home", cwd=tmp_path / "clone", variables=variables)
    for resident in residents(Home(tmp_path / "home")):
        resident.stop()


def check(clone, *arguments, status=0):
    done = clone.dsci("check", *arguments)
    assert done.returncode == status, done.stdout + done.stderr
    return done.stdout


def verdicts(printed):
    lines = re.findall(r"^(failed|passed|passed in part|left to GitHub)  +(\S+) *(.*)", printed, re.MULTILINE)
    return {name: (state, remark) for state, name, remark in lines}


def test_a_fresh_clone_gets_its_verdict_by_the_published_map(clone, checkout):
    nightly = replace(clone, cwd=checkout)
    recorded = nightly.run("unit", "--record-use", "--ranks", "2").green()
    assert "is published" in nightly.dsci("publish-map", "--run", recorded.folder, "--remote", ".").stdout
    for file in clone.home.glob("maps/*/*.gz"):
        file.unlink()
    online = clone.options[1:]
    assert "nothing to check" in check(clone, *online)

    edit(clone.cwd / "deepspeed/sums.py", "return 0", "return 1")
    guessed = check(clone, *clone.options, status=1)
    assert not list(clone.home.glob("maps/*/*.gz"))
    assert verdicts(guessed)["unit"] == ("failed", "tests/unit/test_sums.py::test_none")

    red = check(clone, *online, status=1)
    assert red.index("FAILED tests/unit/test_sums.py::test_none") < red.index("left to GitHub")
    assert {name: state for name, (state, _) in verdicts(red).items()} == {
        "unit": "failed",
        "gpu": "failed",
        "lint": "passed",
        "ops": "left to GitHub",
        "macos.yml": "left to GitHub",
    }

    edit(clone.cwd / "deepspeed/sums.py", "return 1\n    return", "return 0 + 0\n    return")
    green = verdicts(check(clone, *online))
    assert green["unit"] == ("passed", "1 affected test")
    assert green["gpu"] == ("passed in part", "1 of its tests on the CPU, in unit")
    assert not git(clone.cwd, "for-each-ref", "refs/dsci")

    skipped = {"tests/unit/conftest.py": "import pytest\ndef pytest_runtest_setup():\n    pytest.skip()\n"}
    write(clone.cwd, skipped)
    assert verdicts(check(clone, *online, "--budget=0.000001"))["unit"][0] == "left to GitHub"
    (clone.cwd / "tests/unit/conftest.py").unlink()

    write(clone.cwd, {"tests/unit/test_model.py": f"def test_model():\n    {NO_HUB}\n"})
    state, remark = verdicts(check(clone, *online))["unit"]
    assert state == "passed in part" and remark.endswith(", 1 could not download a model")
    budgeted = clone.dsci("test", "--job", "unit", *online, "--budget=30")
    assert budgeted.returncode == 0 and "1 test could not download a model" in budgeted.stdout

    write(clone.cwd, {"tests/unit/test_borrowed.py": "from gone import TestSums\n"})
    assert verdicts(check(clone, *online, status=1))["unit"] == ("failed", "tests/unit/test_borrowed.py")


def test_with_no_map_it_guesses_and_as_a_hook_it_stops_a_push(clone):
    edit(clone.cwd / "deepspeed/sums.py", "sum(numbers)", "sum(list(numbers))")
    edit(clone.cwd / "csrc/beta.cpp", "#include", "// An edit.\n#include")
    write(clone.cwd, {"no-network": "", "tests/unit/test_other.py": "def test_elsewhere():\n    assert 1\n"})
    assert "--ops beta" in check(clone, "--dry-run") and not (clone.home / "runs").exists()
    git(clone.cwd, "remote", "add", "upstream", clone.cwd / "gone")
    printed = check(clone, *clone.options[1:])
    assert verdicts(printed)["unit"] == ("passed in part", "3 guessed tests")
    assert verdicts(printed)["ops"] == ("passed in part", "1 op which the change reaches: beta")
    assert verdicts(printed)["lint"] == ("left to GitHub", "It could not start: lint exited with status 3.")
    assert "unit guessed its tests. There is no map" in printed and "upstream gave no map" in printed

    git(clone.cwd, "stash", "-qu")
    commit(clone.cwd, {"docs/index.md": "TODO"})
    hook = clone.cwd / ".git/hooks/pre-push"
    command = shlex.join(map(str, [PROGRAMS / "dsci", "check", *clone.options]))
    hook.write_text(f'#!/bin/sh\nexec {command} "$@"\n')
    hook.chmod(0o755)
    push = ["git", "push", "origin", "change"]
    done = subprocess.run(push, cwd=clone.cwd, env=clone.environment(), capture_output=True, text=True)
    assert done.returncode and verdicts(done.stdout)["lint"][0] == "failed", done.stdout + done.stderr
    assert verdicts(done.stdout)["unit"] == ("left to GitHub", "No test is affected by the change.")


def test_a_job_that_the_change_keeps_from_starting_has_failed(clone):
    git(clone.cwd, "rm", "-rq", "tests", ".github/workflows/lint.yml", ".github/workflows/gpu.yml")
    assert "has no tests" in verdicts(check(clone, *clone.options, status=1))["unit"][1]


def test_sign_offs_are_left_to_github_without_commits_or_history(clone, tmp_path):
    write(
        tmp_path / "jobs",
        {"lint.py": JOB.format(name="lint", fields="actions=(CheckSignOffs(base='master'),)")},
    )
    write(clone.cwd, {"docs/index.md": "Words."})
    assert "has no commit of its own yet" in check(clone, "--dry-run")
    commit(clone.cwd)
    assert "dsci run lint" in check(clone, "--dry-run")
    git(clone.cwd, "fetch", "-q", "--depth=1", "origin")
    assert "This clone is shallow" in check(clone, "--dry-run")


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["main"], "--base REF"),
        (["--budget", "1m"], "number of seconds"),
        (["--base=nope"], "no commit"),
        (["--wheelhouse=nope"], "not a folder"),
    ],
)
def test_a_mistyped_check_is_refused(clone, arguments, words):
    done = clone.dsci("check", *arguments)
    assert done.returncode == 1 and words in done.stderr


def test_an_earlier_failure_runs_although_a_test_before_it_lacks_its_model(clone):
    tests = "def test_a():\n    {}\n\ndef test_b():\n    assert 0\n"
    write(clone.cwd, {"tests/unit/test_other.py": tests.format("assert 0")})
    typed = ("test", "--job", "unit", *clone.options, "tests/unit/test_other.py")
    assert "2 failed" in clone.dsci(*typed).stdout
    write(clone.cwd, {"tests/unit/test_other.py": tests.format(NO_HUB)})
    printed = check(clone, *clone.options, "--budget=0.000001", status=1)
    assert verdicts(printed)["unit"] == ("failed", "tests/unit/test_other.py::test_b")


def test_a_missing_model_does_not_hide_a_failure_of_the_teardown(clone):
    fixture = "import pytest\n\n@pytest.fixture\ndef engine():\n    yield\n    assert 0\n"
    write(clone.cwd, {"tests/unit/test_model.py": f"{fixture}\ndef test_model(engine):\n    {NO_HUB}\n"})
    printed = check(clone, *clone.options, status=1)
    assert verdicts(printed)["unit"] == ("failed", "tests/unit/test_model.py::test_model")
