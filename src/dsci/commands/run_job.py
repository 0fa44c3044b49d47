"""A job inside its nox session."""

import logging
import os
import secrets
import sys
from dataclasses import replace
from pathlib import Path

import nox

from dsci.engine.dry_run import dry_run
from dsci.engine.lifecycle import run_job, signals_restored
from dsci.engine.plan import Plan, make_plan
from dsci.host.secrets import Redactor
from dsci.model.errors import Failure
from dsci.model.job import Job
from dsci.model.options import parse_options

_CANCELLED = 130


def run_in_session(session: nox.Session, job: Job) -> None:
    # nox shows every library's debug messages, and these hold addresses.
    for library in ("urllib3", "filelock", "asyncio", "markdown_it"):
        logging.getLogger(library).setLevel(logging.ERROR)
    try:
        options = parse_options(job, session.posargs)
        if job.phases and options.seed is None and not options.dry_run:
            # Chosen here so that the command that repeats the run has it.
            options = replace(options, seed=secrets.randbelow(2**31))
        whole_matrix = job.python_matrix and not (options.python or options.host_torch)
        plans = [
            make_plan(job, replace(options, python=python), Path(session.invoked_from))
            for python in (job.python_matrix if whole_matrix else [options.python])
        ]
        if options.dry_run:
            print("\n\n".join(map(dry_run, plans)))
            return
        passed = [_run(plan) for plan in plans]
    except (Failure, OSError) as error:
        print(Redactor(os.environ).text(str(error)), file=sys.stderr)
        session.error()
    if not all(passed):
        session.error()


def _run(plan: Plan) -> bool:
    from dsci.report.publish import publish

    through_dsci = Path(sys.argv[0]).name == "dsci"
    launcher = ["dsci", "run", plan.job.name] if through_dsci else ["nox", "-s", plan.job.name, "--"]
    with signals_restored():
        folder, record = run_job(plan, launcher, _tell_github)
        publish(plan.home, folder)
    if record.status == "cancelled":
        # session.error would let nox go on to the next session.
        sys.exit(_CANCELLED)
    return record.status == "passed"


def _tell_github(folder: Path) -> None:
    if output := os.environ.get("GITHUB_OUTPUT"):
        with open(output, "a") as stream:
            stream.write(f"run_folder={folder}\n")
