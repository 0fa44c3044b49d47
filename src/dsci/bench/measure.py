"""Timing the product's own commands, as a user starts them."""

import os
import shutil
import subprocess
import sys
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from dsci.model.errors import Failure
from dsci.model.record import Record
from dsci.store.home import Home
from dsci.store.runs import load_record, run_folders

DSCI = (sys.executable, "-c", "from dsci.cli import main; main()")


@dataclass(frozen=True)
class Row:
    case: str
    seconds: float
    # What the plain way takes for the same case.
    plain_seconds: float = 0.0
    remark: str = ""

    def __str__(self) -> str:
        against = (
            f"{self.plain_seconds:8.1f} s {self.plain_seconds / self.seconds:6.1f}x"
            if self.plain_seconds
            else ""
        )
        return f"{self.case:46}{self.seconds:8.1f} s {against:18}  {self.remark}".rstrip()


def new_home(root: Path) -> Home:
    """Make a DSCI_HOME that holds only the downloads of the user's own."""
    home, own = Home(root), Home.locate()
    for kept in (own.downloads, own.git):
        if kept.is_dir():
            shutil.copytree(kept, root / kept.name, ignore=shutil.ignore_patterns(".locks"))
    return home


def append_line(path: Path, line: str) -> None:
    path.write_text(f"{path.read_text()}\n{line}\n")


def time_dsci(home: Home, *arguments: str | Path) -> float:
    """Downloads come from the user's own cache, so they are left out of the time."""
    uv_cache = os.environ.get("UV_CACHE_DIR") or str(Home.locate().uv_cache)
    variables = {**os.environ, "DSCI_HOME": str(home.root), "UV_CACHE_DIR": uv_cache, "DSCI_REMOTE_CACHE": ""}
    began = time.monotonic()
    done = subprocess.run([*DSCI, *arguments], env=variables, capture_output=True, text=True, check=False)
    if done.returncode:
        raise Failure("A run of the benchmark failed:", (done.stdout + done.stderr)[-3000:])
    return time.monotonic() - began


def time_job(home: Home, job: str, options: Sequence[str | Path]) -> tuple[float, Record]:
    return time_dsci(home, "run", job, *options), load_record(next(run_folders(home)))
