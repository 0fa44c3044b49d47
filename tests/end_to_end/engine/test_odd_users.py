"""A disk that fills up, another system, and a clone that was made on Windows."""

import subprocess
import sys

import pytest
from support.repositories import commit, git, write
from support.rig import PROGRAMS

FILLING_TEST = """
    import itertools, os, pathlib
    def test_fills():
        with pathlib.Path(os.environ["DSCI_HOME"], "runs", "filler").open("wb", buffering=0) as file:
            for _ in itertools.count():
                file.write(bytes(1 << 16))
"""
AS_ON_MACOS = """
import os, platform, signal, sys
platform.system = lambda: "Darwin"
del signal.SIGRTMAX, os.sched_getaffinity, os.O_TMPFILE, os.O_DIRECT
from dsci.cli import main
main()
"""


def test_a_disk_that_fills_during_a_test_is_the_first_cause(rig, checkout):
    private = ["unshare", "--map-root-user", "--mount"]
    if subprocess.run([*private, "true"], capture_output=True).returncode:
        pytest.skip("this user cannot mount a small disk")
    write(checkout, {"tests/unit/test_fills.py": FILLING_TEST})
    (rig.home / "runs").mkdir(exist_ok=True)
    small_disk = ["sh", "-c", 'mount -t tmpfs -o size=8m small "$DSCI_HOME/runs" && exec "$@"', "sh"]
    command = [
        *private,
        *small_disk,
        PROGRAMS / "dsci",
        "run",
        "mini_tests",
        *rig.options,
        "--phase",
        "plain",
    ]
    done = subprocess.run(command, cwd=checkout, env=rig.environment(), capture_output=True, text=True)
    said = done.stdout + done.stderr
    assert done.returncode == 1 and "Traceback" not in said, said
    assert "There is no room left in DSCI_HOME" in said.partition("still running")[0], said


@pytest.mark.parametrize("arguments", [["run", "mini_tests"], ["doctor"]])
def test_macos_is_told_that_jobs_need_linux(rig, arguments):
    command = [sys.executable, "-c", AS_ON_MACOS, *arguments]
    done = subprocess.run(command, cwd=rig.cwd, env=rig.environment(), capture_output=True, text=True)
    said = done.stdout + done.stderr
    assert done.returncode == 1 and "Jobs need Linux, and this is macOS" in said and "Traceback" not in said


def test_a_clone_without_links_and_with_crlf_is_clean_and_passes(rig, checkout, tmp_path):
    (checkout / "tests/unit/loop").symlink_to("loop")
    commit(checkout)
    rig.cwd = tmp_path / "clone"
    git(tmp_path, "clone", "-q", "-c", "core.autocrlf=true", "-c", "core.symlinks=false", checkout, rig.cwd)
    (rig.cwd / "deepspeed/itself").symlink_to("itself")
    record = rig.run("mini_tests", "--phase", "plain").green().record
    assert record["revisions"]["deepspeed"]["edits"] == {"deepspeed/itself": "changed"}
