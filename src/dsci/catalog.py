"""The public way to look jobs up: those that apply in the current folder, and those that are packaged."""

from pathlib import Path

from dsci.model.job import Job
from dsci.project.project import Project, packaged_job

__all__ = ["all_jobs", "find_job", "packaged_job"]


def all_jobs() -> list[Job]:
    """The packaged jobs, with those of the checkout's `.dsci` over them."""
    return Project.find(Path.cwd()).jobs


def find_job(name: str) -> Job:
    """A job by its own name or its workflow's."""
    return Project.find(Path.cwd()).job(name)
