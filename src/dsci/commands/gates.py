"""The gates `check_paths` and `check_changes`. Each is a nox session, and works after `dsci run` too."""

import argparse
from collections.abc import Sequence
from pathlib import Path

from dsci.commands.errors import plain_errors
from dsci.model.workflow import ChangesGate, PathsGate
from dsci.project.project import Project


def check_paths(command: str, arguments: Sequence[str], folder: Path) -> None:
    """Say whether the changed files need a job: `-- JOB [--base REF]`."""
    from dsci.github.gates import answer, judge_paths

    parser = _parser(command)
    parser.add_argument("--base", default="", metavar="REF", help="default: upstream's or origin's master")
    options = parser.parse_args(arguments)
    with plain_errors():
        job = Project.find(folder).job(options.job)
        answer(job.name, PathsGate.output, lambda: judge_paths(job.workflow, folder, options.base))


def check_changes(command: str, arguments: Sequence[str], folder: Path) -> None:
    """Say whether a job's last green scheduled run tested another commit: `-- JOB [--timeout SECONDS]`."""
    from dsci.github.gates import answer, judge_changes

    parser = _parser(command)
    parser.add_argument("--timeout", type=float, default=20, metavar="SECONDS", help="for GitHub's API")
    options = parser.parse_args(arguments)
    if not 0 < options.timeout <= 3600:
        parser.error("--timeout must be above 0 and at most 3600")
    with plain_errors():
        job = Project.find(folder).job(options.job)
        answer(job.name, ChangesGate.output, lambda: judge_changes(job.workflow, folder, options.timeout))


def _parser(command: str) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog=command)
    parser.add_argument("job", metavar="JOB")
    return parser


GATES = {PathsGate.session: check_paths, ChangesGate.session: check_changes}
