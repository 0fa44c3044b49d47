"""`invoke doctor` and `invoke wheelhouse`."""

import os
from pathlib import Path

from invoke.context import Context
from invoke.tasks import task

from dsci.commands.errors import plain_errors, refuse_dry
from dsci.model.names import split_options
from dsci.project.project import Project


@task
def doctor(context: Context) -> None:
    """Show this machine, which jobs it can run, and what each of the others lacks."""
    from dsci.maintenance.doctor import diagnose
    from dsci.remote.run import diagnose_remote

    with plain_errors():
        print("\n".join([*diagnose(Project.find(Path.cwd()), asks_network=True), *diagnose_remote()]))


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
    from dsci.commands.run_jobs import plan_job
    from dsci.maintenance.wheelhouse import fill_wheelhouse

    refuse_dry(context)
    with plain_errors():
        plan = plan_job(Project.find(Path.cwd()), job, split_options(options))
        target = Path(os.path.expanduser(folder)).absolute()
        fill_wheelhouse(plan, target, not (without_torch or plan.options.host_torch))
    print(f"{target} is ready for {plan.job.name}: pass --offline --wheelhouse and that folder.")
