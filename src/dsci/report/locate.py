"""Finding the run that the user means."""

import os
from pathlib import Path

from dsci.model.errors import Failure
from dsci.store.home import Home
from dsci.store.runs import RECORD, is_run, run_folders

_DEEPEST = 6


def find_run(home: Home, wanted: str = "") -> Path | None:
    """The folder that `wanted` names: a path, an id or the start of one, or a job. None before any run."""
    if not wanted:
        return next(run_folders(home), None)
    path = Path(os.path.expanduser(wanted))
    if path.is_file() and path.name == RECORD:
        return path.parent.resolve()
    if path.is_dir() and runs_under(path):
        return path.resolve()
    if os.sep not in wanted and (stored := _stored_run(home, wanted)):
        return stored
    if path.is_dir():
        raise Failure(f"There is no run in {path}.", f"A run is a folder that has a {RECORD}.")
    if path.is_file():
        raise Failure(
            f"{path} is not a run.", f"Name a run's folder or its {RECORD}. Unpack an archive first."
        )
    latest = next(run_folders(home), None)
    raise Failure(
        f"There is no run {wanted!r} in {home.runs}.",
        "--run takes a run's id or the start of one, a job's name, or a folder."
        + (f" The latest run is {latest.name}." if latest else ""),
    )


def runs_under(folder: Path, depth: int = _DEEPEST) -> list[Path]:
    """The folder itself if it is a run, else the runs inside it."""
    if is_run(folder):
        return [folder]
    if depth == 0 or not os.access(folder, os.R_OK | os.X_OK):
        return []
    children = [child for child in sorted(folder.iterdir()) if not child.name.startswith(".")]
    return [
        run
        for child in children
        if not child.is_symlink() and child.is_dir()
        for run in runs_under(child, depth - 1)
    ]


def _stored_run(home: Home, wanted: str) -> Path | None:
    names = os.listdir(home.runs) if home.runs.is_dir() else []
    matches = sorted(name for name in names if name.startswith(wanted) and is_run(home.runs / name))
    if wanted in matches:
        return home.runs / wanted
    if len(matches) > 1:
        newest = "".join(f"\n  {name}" for name in matches[:-6:-1])
        raise Failure(f"{len(matches)} runs start with {wanted!r}.", f"Name one. The newest are:{newest}")
    if matches:
        return home.runs / matches[0]
    # Ids have digits between their dashes too.
    job = wanted.lower().replace("-", "_")
    return None if job.isdigit() else next(run_folders(home, job), None)
