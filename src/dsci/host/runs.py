"""Stored runs: `runs/<id>/` holds `record.json`, `logs/`, `junit/` and, if ops were built, a wheel."""

import os
import secrets
from collections.abc import Iterator
from datetime import datetime
from pathlib import Path

import msgspec

from dsci.host.files import write_atomically
from dsci.host.home import Home, unused
from dsci.model.errors import Failure
from dsci.model.record import FORMAT, Cause, Record

RECORD = "record.json"


def new_run_id(job: str, started: datetime) -> str:
    """Ids sort by time and name their job, so finding a run opens no other run's record."""
    return f"{started:%Y%m%d-%H%M%S-%f}-{job}-{secrets.token_hex(2)}"


def run_folders(home: Home, job: str | None = None) -> Iterator[Path]:
    """The stored runs, newest first."""
    names = os.listdir(home.runs) if home.runs.is_dir() else []
    for name in sorted(names, reverse=True):
        if (job is None or f"-{job}-" in name) and (home.runs / name / RECORD).is_file():
            yield home.runs / name


def save_record(folder: Path, record: Record) -> None:
    write_atomically(folder / RECORD, msgspec.json.format(msgspec.json.encode(record)))


def load_record(folder: Path) -> Record:
    """Read a run's record. One that says `running` although its process is gone reads as cancelled."""
    record = _decode(folder)
    if record.status == "running" and not _is_running(folder):
        # It may have finished between the first read and the look at its lock.
        record = _decode(folder)
        if record.status == "running":
            _mark_killed(record)
    return record


def _decode(folder: Path) -> Record:
    try:
        record = msgspec.json.decode((folder / RECORD).read_bytes(), type=Record)
    except (OSError, msgspec.DecodeError) as error:
        raise Failure(f"Cannot read the run in {folder}: {error}") from error
    if record.format > FORMAT:
        raise Failure(f"The run in {folder} has the newer format {record.format}.", "Upgrade deepspeed-ci.")
    return record


def _is_running(folder: Path) -> bool:
    # A folder downloaded from CI has no locks beside it, and reading it must not create any.
    if not (folder.parent / ".locks").is_dir():
        return False
    with unused(folder) as free:
        return not free


def _mark_killed(record: Record) -> None:
    record.status = "cancelled"
    unfinished = [step for step in record.steps if step.status == "running"]
    for step in unfinished:
        step.status = "cancelled"
    for phase in record.phases:
        if phase.status == "running":
            phase.status = "cancelled"
    name = unfinished[0].name if unfinished else ""
    record.causes.append(Cause("The run was killed before it could finish its record.", step=name))
