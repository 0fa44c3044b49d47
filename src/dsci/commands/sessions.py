"""The nox sessions: one for each job, and the two gates."""

import traceback
from pathlib import Path

import nox

from dsci.commands.errors import plain_errors
from dsci.commands.gate_sessions import register_gates
from dsci.model.job import Job
from dsci.project.project import Project


def register_sessions() -> None:
    """Call this from a noxfile. None of these sessions starts on a bare `nox`."""
    project = Project.find(_typed_in())
    with plain_errors():
        for job in project.jobs:
            _register_job(project, job)
    register_gates()


def _typed_in() -> Path:
    """nox has moved to the noxfile's folder by now, and tells only a running session where it came from."""
    for frame, _ in traceback.walk_stack(None):
        if settings := frame.f_locals.get("global_config"):
            return Path(settings.invoked_from)
    return Path.cwd()


def _register_job(project: Project, job: Job) -> None:
    def run(session: nox.Session) -> None:
        # Imported late, so that `nox -l` stays quick.
        from dsci.commands.run_job import run_in_session

        run_in_session(session, project, job)

    run.__doc__ = job.summary
    # The job makes its own virtualenv: nox would make one before the hardware is checked.
    nox.session(name=job.name, venv_backend="none", default=False)(run)
