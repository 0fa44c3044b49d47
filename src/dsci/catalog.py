"""The jobs: every file in `sessions/` defines one `JOB`."""

import runpy

from dsci.host.package_data import sessions_folder
from dsci.model.errors import Failure
from dsci.model.job import Job


def all_jobs() -> list[Job]:
    return [runpy.run_path(str(file))["JOB"] for file in sorted(sessions_folder().glob("[!_.]*.py"))]


def find_job(name: str) -> Job:
    """A job by its own name or its workflow's."""
    jobs = all_jobs()
    for job in jobs:
        if name.strip().lower().replace("-", "_") in (job.name, job.workflow.name.replace("-", "_")):
            return job
    raise Failure(f"There is no job {name!r}.", f"The jobs are: {', '.join(job.name for job in jobs)}.")
