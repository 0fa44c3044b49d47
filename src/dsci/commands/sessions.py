"""The nox sessions: one for each job, and the two gates."""

import argparse
import logging
import os
import re
import sys
from pathlib import Path

import nox
from nox.command import CommandFailed

from dsci.commands.errors import CANCELLED, explain, plain_errors
from dsci.commands.gates import GATES
from dsci.model.errors import Failure
from dsci.model.options import parse_options, split_at_dashes
from dsci.project.project import Project


def register_sessions() -> None:
    """Call this from a noxfile. None of these sessions starts on a bare `nox`."""
    # nox has moved to the noxfile's folder by now.
    project = Project.find(Path.cwd())
    with plain_errors():
        for job in project.jobs:
            _register_job(project, job.name, job.summary)
    for name in GATES:
        _register_gate(name)
    typed = _nox_command_line()
    if typed.noxfile and not project.checkout:
        # It may be typed in a checkout with jobs of its own, but only a running session is told where.
        for name in dict.fromkeys(typed.sessions):
            # Not `tests-3.12` or `tests(a=1)`, which stand for another session.
            if re.fullmatch(r"[\w-]+", name) and name not in nox.registry.get():
                _register_job(project, name, "A job of the checkout that nox was started in.")


def _register_job(project: Project, name: str, summary: str) -> None:
    def run(session: nox.Session) -> None:
        # Imported late, so that `nox -l` stays quick.
        from dsci.commands.run_jobs import run_jobs

        # nox shows every library's debug messages, and these hold addresses.
        for library in ("urllib3", "filelock", "asyncio", "markdown_it"):
            logging.getLogger(library).setLevel(logging.ERROR)
        typed_in = Path(session.invoked_from)
        here = project if project.typed_in == typed_in else Project.find(typed_in)
        try:
            status = run_jobs(here, [name], _job_arguments(session, here, name), "nox")
        except (Failure, OSError) as error:
            print(explain(error), file=sys.stderr)
            status = 1
        if status == CANCELLED:
            # After any other ending, nox goes on to the next session.
            sys.exit(status)
        if status:
            # After session.error, nox's summary would say "aborted".
            raise CommandFailed

    run.__doc__ = summary
    # The job makes its own virtualenv: nox would make one before the hardware is checked.
    nox.session(name=name, venv_backend="none", default=False)(run)


def _register_gate(name: str) -> None:
    def run(session: nox.Session) -> None:
        GATES[name](f"nox -s {name} --", session.posargs, Path(session.invoked_from))

    run.__doc__ = GATES[name].__doc__
    nox.session(name=name, venv_backend="none", default=False)(run)


def _job_arguments(session: nox.Session, project: Project, name: str) -> list[str]:
    """With nox's --force-python and --install-only, which nox applies only to its own virtualenvs."""
    arguments = list(session.posargs)
    if isinstance(session.python, str):
        if (python := parse_options(project.job(name), arguments).python) not in ("", session.python):
            raise Failure(f"nox is told to use Python {session.python}, and the job {python}.")
        arguments = ["--python", session.python, *arguments]
    return ["--install-only", *arguments] if _nox_command_line().install_only else arguments


def _nox_command_line() -> argparse.Namespace:
    """The three options of nox's own that matter here. nox has no public way to ask for them."""
    parser = argparse.ArgumentParser(add_help=False)
    named = [name for name in os.environ.get("NOXSESSION", "").split(",") if name]
    parser.add_argument("-s", "-e", "--sessions", "--session", nargs="*", default=named)
    parser.add_argument("-f", "--noxfile")
    parser.add_argument("--install-only", action="store_true")
    # nox's switches may stand in front, as in `-rs JOB`.
    words = [re.sub(r"^-[rRNvxl]+(?=[sef])", "-", word) for word in split_at_dashes(sys.argv[1:])[0]]
    return parser.parse_known_args(words)[0]
