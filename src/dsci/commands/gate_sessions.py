"""The sessions `check_paths` and `check_changes`."""

import argparse
from pathlib import Path

import nox

from dsci.commands.errors import plain_errors
from dsci.model.workflow import ChangesGate, PathsGate
from dsci.project.project import Project


def register_gates() -> None:
    """Register both gates with nox."""
    for gate in (check_paths, check_changes):
        nox.session(venv_backend="none", default=False)(gate)


def check_paths(session: nox.Session) -> None:
    """Say whether the changed files need a job: `-- JOB [--base REF]`."""
    from dsci.github.gates import answer, judge_paths

    parser = _parser(session)
    parser.add_argument("--base", default="", metavar="REF", help="default: upstream's or origin's master")
    options = parser.parse_args(session.posargs)
    folder = Path(session.invoked_from)
    with plain_errors():
        job = Project.find(folder).job(options.job)
        answer(job.name, PathsGate.output, lambda: judge_paths(job.workflow, folder, options.base))


def check_changes(session: nox.Session) -> None:
    """Say whether a job's last green scheduled run tested another commit: `-- JOB [--timeout SECONDS]`."""
    from dsci.github.gates import answer, judge_changes

    parser = _parser(session)
    parser.add_argument("--timeout", type=float, default=20, metavar="SECONDS", help="for GitHub's API")
    options = parser.parse_args(session.posargs)
    if not 0 < options.timeout <= 3600:
        parser.error("--timeout must be above 0 and at most 3600")
    folder = Path(session.invoked_from)
    with plain_errors():
        job = Project.find(folder).job(options.job)
        answer(job.name, ChangesGate.output, lambda: judge_changes(job.workflow, folder, options.timeout))


def _parser(session: nox.Session) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog=f"nox -s {session.name} --")
    parser.add_argument("job", metavar="JOB")
    return parser
