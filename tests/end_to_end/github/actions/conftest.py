"""`adopt` gives the miniature the workflows of `dsci init`, and a hub that executes them."""

import compileall
import os
import shutil
import subprocess
import sys

import pytest
from filelock import FileLock
from support.conda import conda_programs
from support.hub import Hub, Runners, on_loopback
from support.own_jobs import job_text
from support.repositories import commit, git, write
from support.rig import FIXTURES, PROJECT, Rig
from support.wheels import make_wheel
from uv import find_uv_bin

from dsci.host.files import file_sha256

ACT = "0.2.87"
DRIVER_LOCK = PROJECT / "requirements/driver.txt"


def _why_impossible(folder):
    if not (3, 10) <= sys.version_info < (3, 13):
        return "the workflows take only Python 3.10 to 3.12"
    if not shutil.which("unshare"):
        return "there is no unshare"
    done = subprocess.run(on_loopback(folder, folder, "true"), capture_output=True, text=True)
    return (
        f"act needs a network namespace with only loopback: {done.stderr.strip()}" if done.returncode else ""
    )


@pytest.fixture(scope="session")
def runners(request, tmp_path_factory):
    if reason := _why_impossible(tmp_path_factory.getbasetemp()):
        (pytest.fail if os.environ.get("DSCI_TEST_REQUIRE_ACT") else pytest.skip)(reason)
    shared = request.getfixturevalue("shared")
    folder = shared / "runners"
    runners = Runners(
        conda_programs({"act": ACT}) / "act", folder / "packages", folder / "uv", folder / "programs"
    )
    with FileLock(f"{folder}.lock"):
        if not (folder / "ready").exists():
            shutil.rmtree(folder, ignore_errors=True)
            _prepare(runners, folder, shared)
            (folder / "ready").touch()
    return runners


def _prepare(runners, folder, shared):
    shutil.copytree(shared / "wheelhouse", runners.packages)
    Runners.link_programs(runners.programs)
    _download_driver(folder, runners.packages)
    for version in ("1.0", "2.0"):
        make_wheel(runners.packages, "alpha", version)
    subprocess.run([find_uv_bin(), "build", "-q", "--wheel", "-o", folder, PROJECT], check=True)
    # uv links this bytecode into each runner's virtualenv, which saves most of the set-up's time.
    install = [find_uv_bin(), "pip", "install", "-q", "--target", folder / "warm", "-r", DRIVER_LOCK]
    subprocess.run(on_loopback(folder, runners.packages, *install), env=runners.variables(), check=True)
    compileall.compile_dir(runners.uv_cache, quiet=2)


def _download_driver(folder, packages):
    """As the packages of a job."""
    job = job_text("driver", "actions=(RunCommand('nothing', ('true',)),)", pins="driver")
    write(folder, {"sessions/driver.py": job, "pins/stacks/driver.in": ""})
    shutil.copy(DRIVER_LOCK, folder / "pins/stacks")
    variables = {"DSCI_SESSIONS": folder / "sessions", "DSCI_REQUIREMENTS": folder / "pins"}
    done = Rig(folder / "home", FIXTURES / "miniature", variables).dsci("wheelhouse", "driver", packages)
    assert done.returncode == 0, done.stdout + done.stderr


@pytest.fixture
def adopt(runners, shared, run, tmp_path):
    def adopt(job, files=None, options=()):
        """`job` is one of the fixtures' or a packaged one. The clone is left on master."""
        clone = shutil.copytree(
            FIXTURES / "miniature",
            tmp_path / "clone",
            symlinks=True,
            ignore=shutil.ignore_patterns("__pycache__"),
        )
        git(clone, "init", "-q", "-b", "master")
        if (own := FIXTURES / "workflow_sessions" / f"{job}.py").exists():
            write(clone, {f".dsci/sessions/{job}.py": own.read_text()})
        stacks = clone / ".dsci/requirements/stacks"
        alpha = file_sha256(runners.packages / "alpha-1.0-py3-none-any.whl")
        write(stacks, {"alpha.in": "alpha\n", "alpha.txt": f"alpha==1.0 --hash=sha256:{alpha}\n"})
        for name in ("mini.in", "mini.txt"):
            shutil.copy(shared / "requirements/stacks" / name, stacks)
        (wheel,) = runners.packages.parent.glob("*.whl")
        run("dsci", "init", "--package", wheel, "--job", job, *options, cwd=clone)
        commit(clone, files)
        (tmp_path / "hub").mkdir()
        return Hub(tmp_path / "hub", clone, runners)

    return adopt
