"""The nox sessions: one for each job, and the two gates."""

import nox

from dsci.catalog import all_jobs
from dsci.commands.gate_sessions import register_gates
from dsci.model.job import Job


def register_sessions() -> None:
    """Call this from a noxfile. None of these sessions starts on a bare `nox`."""
    for job in all_jobs():
        _register_job(job)
    register_gates()


def _register_job(job: Job) -> None:
    def run(session: nox.Session) -> None:
        # Imported late, so that `nox -l` stays quick.
        from dsci.commands.run_job import run_in_session

        run_in_session(session, job)

    run.__doc__ = job.summary
    # The job makes its own virtualenv: nox would make one before the hardware is checked.
    nox.session(name=job.name, venv_backend="none", default=False)(run)
