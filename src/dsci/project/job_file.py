"""Loading a job file, and refusing one that cannot mean what it says."""

import posixpath
import runpy
import traceback
from pathlib import Path

from dsci.model.errors import Failure
from dsci.model.job import Job, Phase
from dsci.model.type_check import WrongType, conformed


def load_job(file: Path) -> Job:
    try:
        job = runpy.run_path(str(file)).get("JOB")
        # Inside the `try`, because a generator among the fields runs only now.
        job = conformed(job, Job) if isinstance(job, Job) else None
    except WrongType as error:
        raise Failure(f"In {file}, {error}", " ".join(error.hints)) from error
    except Exception as error:
        lines = [
            frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == str(file)
        ]
        place = f"{file}:{lines[-1]}" if lines else file
        raise Failure(f"Cannot load the job in {place}: {type(error).__name__}: {error}") from error
    if job is None:
        raise Failure(f"{file} does not define `JOB = Job(...)`.", "If it is no job, start its name with _.")
    for phase in job.all_phases:
        _check_targets(file, phase)
    return job


def _check_targets(file: Path, phase: Phase) -> None:
    """pytest imports every test file that it finds under a target."""
    paths = [("folder", phase.folder, "")]
    paths += [("targets", target, phase.folder) for target in phase.targets]
    for field, text, base in paths:
        path = posixpath.normpath(posixpath.join(base, text.partition("::")[0]))
        if path.partition("/")[0] in ("", ".."):
            raise Failure(
                f"In {file}, `{field}` of the phase {phase.name} has {text!r}, which is outside its project.",
                "`folder` starts at the project's root, and `targets` start at `folder`.",
            )
