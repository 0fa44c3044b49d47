"""A job inside its nox session."""

import logging
import os
import secrets
import sys
from dataclasses import replace
from pathlib import Path

import nox

from dsci.engine.core.plan import Plan, make_plan
from dsci.engine.dry_run import dry_run
from dsci.engine.lifecycle import run_job, signals_restored
from dsci.host.actions import in_ci, set_output
from dsci.host.secrets import Redactor
from dsci.host.variables import anchor_paths
from dsci.model.errors import Failure, as_failure
from dsci.model.job import Job
from dsci.model.options import Options, parse_options
from dsci.project.project import Project
from dsci.remote.handover import as_handed_over

_CANCELLED = 130


def run_in_session(session: nox.Session, project: Project, job: Job) -> None:
    # nox shows every library's debug messages, and these hold addresses.
    for library in ("urllib3", "filelock", "asyncio", "markdown_it"):
        logging.getLogger(library).setLevel(logging.ERROR)
    try:
        anchor_paths(session.invoked_from, [data.variable for data in job.needs.data])
        options = _with_nox_options(session, parse_options(job, session.posargs))
        if job.all_phases and options.seed is None and not options.dry_run:
            # Chosen here so that the command that repeats the run has it.
            options = replace(options, seed=secrets.randbelow(2**31))
        whole_matrix = job.python_matrix and not (options.python or options.host_torch)
        plans = [
            as_handed_over(make_plan(job, replace(options, python=python), project.typed_in, project))
            for python in (job.python_matrix if whole_matrix else [options.python])
        ]
        if options.dry_run:
            print("\n\n".join(map(_describe, plans)))
            return
        failed = [folder for folder, passed in map(_run, plans) if not passed]
    except (Failure, OSError) as error:
        print(Redactor(os.environ).text(str(as_failure(error))), file=sys.stderr)
        session.error()
    if failed and len(plans) > 1:
        # The last run may have passed, and must not stand for the job.
        _tell_github(failed[0])
        session.error(f"on {len(failed)} of {len(plans)} Pythons; see `invoke report --run {failed[0].name}`")
    if failed:
        session.error()


def _with_nox_options(session: nox.Session, options: Options) -> Options:
    """Add nox's --force-python and --install-only, which nox applies only to its own virtualenvs."""
    if isinstance(session.python, str):
        if options.python not in ("", session.python):
            raise Failure(f"nox is told to use Python {session.python}, and the job {options.python}.")
        options = replace(options, python=session.python)
    # nox has no public way to ask.
    if session._runner.global_config.install_only:
        options = replace(options, install_only=True)
    return options


def _describe(plan: Plan) -> str:
    if not plan.options.is_remote:
        return dry_run(plan)
    from dsci.remote.run import describe_remote

    return "\n".join([*describe_remote(plan), dry_run(plan)])


def _run(plan: Plan) -> tuple[Path, bool]:
    from dsci.report.publish import publish

    through_dsci = Path(sys.argv[0]).name == "dsci"
    launcher = ["dsci", "run", plan.job.name] if through_dsci else ["nox", "-s", plan.job.name, "--"]
    with signals_restored():
        if plan.options.is_remote:
            from dsci.remote.run import run_remotely

            folder, record = run_remotely(plan, launcher, _tell_github)
        else:
            folder, record = run_job(plan, launcher, _tell_github)
        if not plan.run_folder:
            publish(plan.home, folder, plan.options.verbose or in_ci())
    if record.status == "cancelled":
        # session.error would let nox go on to the next session.
        sys.exit(_CANCELLED)
    return folder, record.status == "passed"


def _tell_github(folder: Path) -> None:
    set_output("run_folder", str(folder))
