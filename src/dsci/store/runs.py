"""Stored runs: `runs/<id>/` holds `record.json`, `logs/`, `junit/` and, if ops were built, a wheel."""

import os
import re
import secrets
from collections.abc import Iterator
from datetime import datetime
from pathlib import Path

import msgspec

from dsci.host.files import write_atomically
from dsci.host.json_files import UnreadableJson, read_json
from dsci.host.secrets import Redactor
from dsci.model.errors import Failure
from dsci.model.record import FORMAT, Cause, Record
from dsci.store.home import Home, unused

RECORD = "record.json"
# In a red run that has been bisected.
BISECTION = "bisection.md"
RUN_ID = re.compile(r"\d{8}-\d{6}-\d{6}-.+-[0-9a-f]{4}")
# What a run writes after its record. CI's artifacts do not keep the name of the folder.
_TRACES = ("past.json.gz", "logs/01-check-machine.log")


def new_run_id(job: str, started: datetime) -> str:
    """Ids sort by time and name their job, so finding a run opens no other run's record."""
    return f"{started:%Y%m%d-%H%M%S-%f}-{job}-{secrets.token_hex(2)}"


def run_folders(home: Home, job: str | None = None) -> Iterator[Path]:
    """The stored runs, newest first."""
    names = os.listdir(home.runs) if home.runs.is_dir() else []
    for name in sorted(names, reverse=True):
        if (job is None or f"-{job}-" in name) and is_run(home.runs / name):
            yield home.runs / name


def is_run(folder: Path) -> bool:
    """Whether a folder holds a run, even one that lost its record: no older run may speak for it."""
    if (folder / RECORD).is_file():
        return True
    if not (folder.is_dir() and os.access(folder, os.R_OK | os.X_OK)):
        return False
    if RUN_ID.fullmatch(folder.name):
        # A run that is just starting, or was killed then, has only the hidden draft of its record.
        used = any(not name.startswith(".") for name in os.listdir(folder))
    else:
        used = any((folder / name).is_file() for name in _TRACES)
    return used and ((folder / RECORD).is_file() or not _is_running(folder))


def save_record(folder: Path, record: Record, redactor: Redactor | None = None) -> None:
    data = msgspec.to_builtins(record, enc_hook=os.fspath)
    encoded = msgspec.json.encode(redactor.data(data) if redactor else data)
    write_atomically(folder / RECORD, msgspec.json.format(encoded))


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
        record = read_json(folder / RECORD, Record)
    except UnreadableJson as error:
        if not error.is_missing:
            raise Failure(f"Cannot read the run in {folder}: {error.reason}") from error
        raise Failure(
            f"The run in {folder} is damaged: it has lost its {RECORD}, so its verdict is unknown.",
            "Repeat the run or download it again. --run names another.",
        ) from error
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


def order_file(run_folder: Path, phase: str) -> Path:
    return run_folder / "order" / f"{phase}.json"
