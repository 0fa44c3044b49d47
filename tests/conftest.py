"""`rig` and `fresh` run jobs on a miniature DeepSpeed, through real nox, uv, git, g++, ccache and pytest.

`store` holds runs that no job had to make.
"""

import compileall
import os
import re
import shutil

import pytest
from filelock import FileLock
from support.repositories import commit
from support.rig import FIXTURES, PROJECT, Rig, program
from support.store import Store
from support.wheels import make_wheel

from dsci.project.requirement_files import lock_text, read_lock

LOCKED = ("pytest", "setuptools", "packaging", "pluggy", "iniconfig", "pygments", "execnet")
LOCKED_FOR_OLD_PYTHON = ("exceptiongroup", "tomli", "typing-extensions")
MII = {
    "setup.py": """
        from setuptools import setup
        setup(name="deepspeed-mii", version="0.1", packages=["mii"], install_requires=["deepspeed>=0.15.0"])
    """,
    "mii/__init__.py": "",
    "tests/test_mii.py": "def test_deepspeed():\n    import deepspeed, mii\n    assert deepspeed.GREETING\n",
}


@pytest.fixture(scope="session")
def shared(tmp_path_factory):
    """Pins, a companion and a wheelhouse, made once for all workers."""
    base = tmp_path_factory.getbasetemp()
    folder = (base.parent if "PYTEST_XDIST_WORKER" in os.environ else base) / "shared"
    with FileLock(f"{folder}.lock"):
        if not (folder / "ready").exists():
            shutil.rmtree(folder, ignore_errors=True)
            _fill(folder)
    return folder


def _fill(folder):
    pins = folder / "requirements"
    shutil.copytree(PROJECT / "requirements", pins)
    development = read_lock(pins / "development.txt", {})
    locked = {k: v for k, v in development.items() if k.startswith((*LOCKED, *LOCKED_FOR_OLD_PYTHON))}
    (pins / "stacks" / "mini.in").write_text(
        "setuptools\npytest-forked\npytest-randomly\npytest-timeout\npytest-xdist\n"
    )
    (pins / "stacks" / "mini.txt").write_text(lock_text(locked))
    mii = commit(folder / "mii", MII)
    (pins / "git.toml").write_text(
        f'[deepspeed]\nurl = "unused"\n[mii]\nurl = "{(folder / "mii").as_uri()}"\ncommits.current = "{mii}"\n'
    )
    rig = Rig(folder / "home", FIXTURES / "miniature", _variables(folder))
    filled = rig.dsci("wheelhouse", "mini_tests", folder / "wheelhouse")
    assert filled.returncode == 0, filled.stdout + filled.stderr
    make_wheel(folder / "wheelhouse", "newcomer", "1.0")
    make_wheel(folder / "wheelhouse", "demanding", "1.0", ["packaging<20"])
    make_wheel(folder / "wheelhouse", "packaging", "19.0")
    _keep_bytecode_in_uvs_cache(rig, folder)
    (folder / "ready").touch()


def _keep_bytecode_in_uvs_cache(rig, shared):
    """uv links it into each new virtualenv, which would otherwise compile pytest and setuptools again."""
    rig.run("mini_ops", "--offline", "--wheelhouse", shared / "wheelhouse", "--ops", "beta").green()
    compileall.compile_dir(shared / "uv", rx=re.compile(r"/(tests|lexers|styles)/\w+\.py"), quiet=2)


def _variables(shared):
    table = "0, GPU-1, NVIDIA H100, 9.0, 81559, 580.1"
    return {
        "DSCI_SESSIONS": FIXTURES / "miniature_sessions",
        "DSCI_REQUIREMENTS": shared / "requirements",
        "SMALL_TORCH": FIXTURES / "small_torch",
        "UV_CACHE_DIR": shared / "uv",
        "CUDA_VISIBLE_DEVICES": None,
        "PATH": program(shared / f"gpu-{os.getpid()}", "nvidia-smi", f"echo '{table}'"),
    }


@pytest.fixture(scope="session")
def warm_home(tmp_path_factory):
    return tmp_path_factory.mktemp("home")


@pytest.fixture
def checkout(tmp_path):
    folder = tmp_path / "checkout"
    shutil.copytree(
        FIXTURES / "miniature", folder, symlinks=True, ignore=shutil.ignore_patterns("__pycache__")
    )
    # With the same commit in every test, the warm home keeps its installed wheel.
    commit(folder, GIT_AUTHOR_DATE="2026-01-01T12:00Z", GIT_COMMITTER_DATE="2026-01-01T12:00Z")
    return folder


@pytest.fixture
def rig(shared, warm_home, checkout):
    """Offline, in the checkout, on a DSCI_HOME that earlier tests have used."""
    return Rig(warm_home, checkout, _variables(shared), ("--offline", "--wheelhouse", shared / "wheelhouse"))


@pytest.fixture
def fresh(rig, tmp_path):
    """The same on an empty DSCI_HOME."""
    return Rig(tmp_path / "home", rig.cwd, rig.variables, rig.options)


@pytest.fixture
def store(tmp_path, monkeypatch):
    # These tests run on GitHub too, and must not write to its real summary.
    for name in ("GITHUB_ACTIONS", "GITHUB_STEP_SUMMARY", "FORCE_COLOR"):
        monkeypatch.delenv(name, raising=False)
    return Store(tmp_path / "hôme dir")
