"""nox and `dsci run` as two spellings of one command."""

import shutil
import subprocess
import sys
from pathlib import Path

import nox
import pytest
from support.own_jobs import add_job
from support.repositories import write
from support.rig import PROGRAMS, PROJECT, Rig, wait_for

from dsci.remote.handover import LAST_LINE, RUN_FOLDER
from dsci.store.runs import load_record


@pytest.fixture
def own(checkout, tmp_path):
    """In a checkout with a job that fails and one that passes. Neither installs anything."""
    add_job(checkout, "red", "actions=(RunCommand('fail', ('false',)),)", pins="none")
    add_job(checkout, "green", "actions=(RunCommand('pass', ('true',)),)", pins="none")
    return Rig(tmp_path / "home", checkout, {"DSCI_SESSIONS": None, "DSCI_REQUIREMENTS": None})


def run_nox(rig, *arguments, **variables):
    command = [sys.executable, "-m", "nox", "-f", PROJECT / "noxfile.py", *arguments]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    return subprocess.run(command, cwd=rig.cwd, env=rig.environment(**variables), **pipes)


def test_dsci_runs_every_job_once_and_ends_with_one_summary(own, tmp_path):
    done = own.dsci("run", "red", "green", "RED", "--offline", GITHUB_OUTPUT=tmp_path / "output")
    red, _ = sorted((own.home / "runs").glob("2*"))
    *_, title, failed, advice, passed = done.stdout.splitlines()
    assert (done.returncode, title) == (1, "Summary: 1 of 2 jobs failed")
    assert failed.startswith("  FAILED: red in") and passed.startswith("  PASSED: green in")
    assert own.dsci(*advice.split()[1:]).stdout.startswith("FAILED: red")
    assert (tmp_path / "output").read_text().splitlines()[-1] == f"run_folder={red}"
    assert "dsci run red --offline" in done.stdout


def test_nox_runs_every_job_and_ends_with_one_summary(own):
    done = run_nox(own, "-rs", "red", "green", "--", "--offline")
    *_, failed, passed = done.stdout.splitlines()
    assert done.returncode == 1 and "red: failed" in failed and "green: success" in passed
    assert "nox -s red -- --offline" in done.stdout and "Summary" not in done.stdout


@pytest.mark.parametrize(
    ("typed", "said"),
    [
        ("green gren", "There is no job 'gren'"),
        ("green red --phase pass", "red has no phase 'pass'"),
        ("green tests/unit/test_basics.py", "Arguments for pytest go after --"),
    ],
)
def test_a_mistake_is_refused_before_any_job_starts(own, typed, said):
    done = own.dsci("run", *typed.split())
    assert done.returncode == 1 and said in done.stderr and not own.home.exists()


def test_the_checkout_is_tested_whatever_nox_calls_its_own_variables(own, tmp_path):
    renamed = shutil.copytree(
        Path(nox.__file__).parent, tmp_path / "site/nox", ignore=shutil.ignore_patterns("__pycache__")
    )
    assert "global_config" in (renamed / "tasks.py").read_text()
    for file in renamed.glob("*.py"):
        file.write_text(file.read_text().replace("global_config", "settings_of_nox"))
    write(own.cwd, {"op_builder/inner/file": ""})
    own.cwd /= "op_builder/inner"
    site = {"PYTHONPATH": tmp_path / "site"}
    through_nox = run_nox(own, "--install-only", "-s", "no_torch", "green", "--", "--dry-run", **site).stdout
    through_dsci = own.dsci("run", "no_torch", "green", "--install-only", "--dry-run", **site).stdout
    for output in (through_nox, through_dsci):
        assert output.count(f"Copies {own.cwd.parents[1]}") == 2 and "==> run pass" not in output, output


def test_a_gate_answers_through_dsci_too(own):
    done = own.dsci("run", "check_changes", "--help")
    assert done.returncode == 0 and done.stdout.startswith("usage: dsci run check_changes")


def test_a_cancelled_job_is_the_last(own, tmp_path):
    started = tmp_path / "started"
    wait = ("sh", "-c", f"touch '{started}'; sleep 600")
    add_job(own.cwd, "slow", f"actions=(RunCommand('wait', {wait}),)", pins="none")
    command = [PROGRAMS / "dsci", "run", "slow", "green", "--offline"]
    process = subprocess.Popen(command, cwd=own.cwd, env=own.environment(), stdout=subprocess.PIPE, text=True)
    wait_for(started.exists)
    process.terminate()
    result = own.finish(process)
    assert (result.status, result.record["status"]) == (130, "cancelled") and "green" not in result.output


def test_a_remote_run_leaves_the_report_to_its_starter_and_says_when_it_has_ended(own, tmp_path):
    done = own.dsci("run", "green", "--offline", **{RUN_FOLDER: tmp_path / "run"})
    assert done.returncode == 0 and load_record(tmp_path / "run").status == "passed"
    assert done.stderr.splitlines()[-1] == LAST_LINE and "PASSED" not in done.stdout
