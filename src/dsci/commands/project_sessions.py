"""The sessions that check deepspeed-ci itself."""

import os

import nox

from dsci.host.capacity import usable_cores
from dsci.host.package_settings import uv_variables


def register_project_sessions() -> None:
    nox.session(venv_backend="uv", reuse_venv=True, default=False)(tests)
    nox.session(venv_backend="uv", reuse_venv=True)(lint)


def tests(session: nox.Session) -> None:
    """Test deepspeed-ci itself. `-- -m torch` runs the slow tests, on the real torch and DeepSpeed."""
    _install(session)
    # The tests start nox hundreds of times, and many images forbid Python to keep bytecode itself.
    session.run("python", "-m", "compileall", "-q", "src")
    # The spare worker keeps the cores busy while a test waits for a deadline.
    session.run("pytest", *(session.posargs or ["-n", str(usable_cores() + 1), "--dist", "worksteal"]))


def lint(session: nox.Session) -> None:
    """Check style, types and the direction of imports."""
    _install(session)
    session.run("ruff", "check", ".")
    session.run("ruff", "format", "--check", ".")
    session.run("mypy")
    session.run("lint-imports")


def _install(session: nox.Session) -> None:
    mirrors = uv_variables(os.environ)
    locked = ("--require-hashes", "--compile-bytecode", "-r", "requirements/development.txt")
    session.install(*locked, env=mirrors)
    session.install("--no-deps", "-e", ".", env=mirrors)
