"""`invoke doctor` and `invoke wheelhouse`."""

import os
from pathlib import Path

from invoke.context import Context
from invoke.tasks import task

from dsci.commands.errors import plain_errors, refuse_dry
from dsci.commands.job_options import split_options
from dsci.project.project import Project


@task
def doctor(context: Context) -> None:
    """Show this machine, which jobs it can run, and what each of the others lacks."""
    from dsci.maintenance.doctor import diagnose
    from dsci.remote.readiness import diagnose_remote

    with plain_errors():
        print("\n".join([*diagnose(Project.find(Path.cwd())), *diagnose_remote()]))


@task(
    help={
        "job": "The job that will run offline.",
        "folder": "Where the files go. Several jobs can share it.",
        "options": "The job's options, as in --options='--stack original --python 3.12'.",
        "without_torch": "Leave out torch and the CUDA toolkit, for a run with --torch host.",
    }
)
def wheelhouse(
    context: Context, job: str, folder: str, options: str = "", without_torch: bool = False
) -> None:
    """Download all that a job needs into a folder, for --offline --wheelhouse."""
    from dsci.catalog import find_job
    from dsci.engine.core.plan import make_plan
    from dsci.maintenance.wheelhouse import fill_wheelhouse
    from dsci.model.options import parse_options

    refuse_dry(context)
    with plain_errors():
        found = find_job(job)
        parsed = parse_options(found, split_options(options))
        target = Path(os.path.expanduser(folder)).absolute()
        fill_wheelhouse(
            make_plan(found, parsed, Path.cwd()), target, not (without_torch or parsed.host_torch)
        )
    print(f"{target} is ready for {found.name}: pass --offline --wheelhouse and that folder.")
