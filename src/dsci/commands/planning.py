"""From what was typed to a plan. Every command that takes a job and its options comes this way."""

from collections.abc import Sequence

from dsci.engine.core.plan import Plan, make_plan
from dsci.host.variables import anchor_paths
from dsci.model.job import Job
from dsci.model.options import parse_options
from dsci.project.project import Project
from dsci.remote.handover import as_handed_over


def plan_job(project: Project, name: str, arguments: Sequence[str], usage: str = "") -> Plan:
    """`usage` is the form of the command, for `--help`."""
    job = job_to_run(project, name)
    return as_handed_over(make_plan(job, parse_options(job, arguments, usage), project.typed_in, project))


def job_to_run(project: Project, name: str) -> Job:
    """Also makes the paths in the job's variables absolute, since its commands start in other folders."""
    job = project.job(name)
    anchor_paths(str(project.typed_in), [data.variable for data in job.needs.data])
    return job
