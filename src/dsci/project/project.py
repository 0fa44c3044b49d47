"""The jobs and pins that apply where a command is typed."""

import os
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from dsci.host.package_data import DATA
from dsci.model.errors import Failure
from dsci.model.job import Job
from dsci.model.source import enclosing_checkout
from dsci.project.job_file import load_job
from dsci.project.pins import Layers, Pins

OWN_FOLDER = ".dsci"


@dataclass(frozen=True)
class Project:
    typed_in: Path
    # The DeepSpeed checkout that the command is typed in. `--source` never changes this.
    checkout: Path | None
    sessions: Layers
    pins: Pins

    @classmethod
    def find(cls, typed_in: Path) -> "Project":
        checkout = enclosing_checkout(typed_in)

        def folders(name: str, variable: str) -> tuple[Path, ...]:
            if named := os.environ.get(variable):
                return (typed_in / os.path.expanduser(named),)
            return (checkout / OWN_FOLDER / name, DATA / name) if checkout else (DATA / name,)

        sessions, pins = folders("sessions", "DSCI_SESSIONS"), folders("requirements", "DSCI_REQUIREMENTS")
        return cls(typed_in, checkout, Layers(sessions), Pins(pins))

    @cached_property
    def job_files(self) -> dict[Path, Job]:
        jobs = {file: load_job(file) for file in self.sessions.glob("[!_.]*.py")}
        first_files: dict[str, Path] = {}
        for file, job in jobs.items():
            if (first := first_files.setdefault(job.name, file)) != file:
                raise Failure(
                    f"Both {first} and {file} define the job {job.name}.",
                    "To replace a job, give your file the same name as its own.",
                )
        return jobs

    def file_of(self, job: Job) -> str:
        """For messages. A job that a program made has no file."""
        return next((str(file) for file, known in self.job_files.items() if known.name == job.name), job.name)

    @property
    def jobs(self) -> list[Job]:
        """Those for the CPU first, and the others by their accelerator."""
        return sorted(
            self.job_files.values(), key=lambda job: (job.needs.accelerator != "cpu", job.needs.accelerator)
        )

    def job(self, name: str) -> Job:
        """A job by its own name or its workflow's."""
        found = [job for job in self.jobs if _plain(name) == _plain(job.name)]
        found = found or [job for job in self.jobs if _plain(name) == _plain(job.workflow.name)]
        if len(found) > 1:
            raise Failure(f"{name} is several jobs.", f"Name one of {', '.join(job.name for job in found)}.")
        if found:
            return found[0]
        names = ", ".join(job.name for job in self.jobs)
        raise Failure(f"There is no job {name!r}.", f"The jobs are: {names}.")


def packaged_job(name: str) -> Job:
    """A job as deepspeed-ci ships it, for a job file that differs from it in a few fields."""
    return load_job(DATA / "sessions" / f"{name}.py")


def _plain(name: str) -> str:
    return name.strip().lower().replace("-", "_")
